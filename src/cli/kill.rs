//! `mcpops kill`.

use std::process::ExitCode;

use super::selection::Selection;
use super::{Globals, act};
use crate::domain::view::order::Stop;
use crate::domain::view::plan::{Reach, Request};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops kill intel-scrape --reason \"looping on one page\"")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Also end the agent's own process. Without this flag, it is ended only if `mcpops run` started it
    #[arg(long, conflicts_with = "future")]
    host: bool,
    /// End the processes that dead sessions have left running
    #[arg(long, group = "Selection", conflicts_with_all = ["session", "tenant", "server", "future", "host"])]
    orphans: bool,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = act::urgent_backend(globals)?;
    let reach = if args.host { Reach::Host } else { Reach::Session };
    let plan = match args.orphans {
        true => act::plan(&backend, Request::KillOrphans, globals)?,
        false => {
            args.selection.plan(&backend, globals, Some(Stop::Kill), |session| Request::Kill { session, reach })?
        }
    };
    if args.dry_run {
        return act::show(&plan, globals);
    }
    act::carry_out(&backend, &plan, None, &args.reason, globals)
}
