//! `mcpops prune`.

use std::process::ExitCode;

use super::{Globals, output};
use crate::domain::text::bytes;
use crate::host::Listing;
use crate::store::purges::past_links;
use crate::store::retention::{self, Cause, Removed};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops prune --dry-run")]
pub struct Args {
    /// List what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How the hourly pass is started
    #[arg(long, hide = true)]
    automatic: bool,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    globals.refuse_fleet("pruning")?;
    // A broken config is an error here, since it may be the one that turns retention off.
    let context = globals.context()?;
    let mut pass =
        if args.dry_run { retention::preview(&context) } else { retention::prune(&context, args.automatic)? };
    if !args.dry_run && !pass.sessions.is_empty() {
        let mut transcripts = Listing::default();
        if let Err(error) = past_links::trim(&context.state, |link| transcripts.may_hold(link)) {
            pass.problems.push(format!("cannot trim {}: {error}", past_links::path(&context.state).display()));
        }
    }
    if globals.json {
        output::json(&pass)?;
    } else {
        let row = |kind: &str, removed: &Removed| {
            let bound = if removed.cause == Cause::Age { "age" } else { "size" };
            [kind.into(), removed.id.clone(), output::local_time(removed.changed), bytes(removed.bytes), bound.into()]
        };
        let sessions = pass.sessions.iter().map(|session| row("session", session));
        let incidents = pass.incidents.iter().map(|incident| row("incident", incident));
        let excerpts = pass.excerpts.iter().map(|session| row("excerpts", session));
        let rows: Vec<_> = sessions.chain(incidents).chain(excerpts).collect();
        if !rows.is_empty() {
            output::table(["KIND", "ID", "CHANGED", "SIZE", "BOUND"], rows)?;
        }
        output::line(pass.in_words())?;
    }
    for problem in pass.excess().iter().chain(&pass.problems) {
        output::note(problem);
    }
    Ok(output::status(!pass.problems.is_empty()))
}
