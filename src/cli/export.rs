//! `mcpops export`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context as _;
use serde_json::json;

use super::{Globals, output, sessions, tail};
use crate::domain::id::SessionId;
use crate::domain::tenancy::Tenancy;
use crate::feed::incidents::Incidents;
use crate::feed::sessions::Sessions;
use crate::feed::tail::Tail;
use crate::store::{audit, clock, files};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops export weekly-refresh --output evidence.json")]
pub struct Args {
    /// Its id, as `mcpops sessions --all` shows it
    session: SessionId,
    /// Write a private file instead of printing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let (context, id, now) = (globals.context_or_last_good(), &args.session, clock::now());
    let mut all = Sessions::open(context.state.clone(), &context.config, now);
    all.read_recent(0, Some(id), now);
    let untapped = all.untapped(id);
    let dir = if untapped.is_some() { context.state.session(id) } else { context.state.existing(id)? };
    all.refresh(id, now);
    let summary = all.get(id).with_context(|| format!("session {id} has nothing to export"))?;

    let mut traffic = Tail::open(dir, untapped, u64::MAX)?;
    traffic.read()?;
    for entry in traffic.traffic.entries.iter_mut().filter(|entry| entry.tenancy() == Some(Tenancy::Mismatched)) {
        // It is another tenant's, and this file may go to this session's.
        entry.response = None;
    }
    let incidents = Incidents::open(&context);
    let (mut actions, _) = audit::read(&context.state)?;
    actions.retain(|action| action.target == id.as_str() && action.time >= summary.started_at);
    let evidence = json!({
        "exported": now.rfc3339(),
        "mcpops": env!("CARGO_PKG_VERSION"),
        "session": sessions::as_json(summary),
        "incidents": incidents.all.iter().filter(|incident| incident.ours && incident.session.as_deref() == Some(id.as_str())).collect::<Vec<_>>(),
        "audit": actions,
        "traffic": traffic.traffic.entries.iter().map(|entry| tail::as_json(id, entry)).collect::<Vec<_>>(),
    });
    match &args.output {
        Some(path) => files::replace(&std::path::absolute(path)?, format!("{evidence:#}\n").as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => output::json(&evidence)?,
    }
    Ok(ExitCode::SUCCESS)
}
