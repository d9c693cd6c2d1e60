//! `mcpops export`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context as _;
use serde_json::json;

use super::{Globals, output, sessions, tail};
use crate::domain::id::SessionId;
use crate::feed::evidence::{self, Evidence};
use crate::fleet::Following;
use crate::store::{clock, files};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops export weekly-refresh --output evidence.json")]
pub struct Args {
    /// Its id, as `mcpops sessions --all` shows it
    #[arg(value_parser = SessionId::named)]
    session: SessionId,
    /// Write a private file instead of printing
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let Evidence { session, incidents, audit, traffic } = match globals.fleet(Following::Beats)? {
        Some(fleet) => fleet.evidence(&args.session)?,
        None => evidence::of(&globals.context_or_last_good(), &args.session)?,
    };
    let evidence = json!({
        "exported": clock::now().rfc3339(),
        "mcpops": env!("CARGO_PKG_VERSION"),
        "session": sessions::as_json(&session),
        "incidents": incidents,
        "audit": audit,
        "traffic": traffic.iter().map(|entry| tail::as_json(&session.id, entry)).collect::<Vec<_>>(),
    });
    match &args.output {
        Some(path) => files::replace(&std::path::absolute(path)?, format!("{evidence:#}\n").as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => output::json(&evidence)?,
    }
    Ok(ExitCode::SUCCESS)
}
