//! `mcpops rollback`.

use std::process::ExitCode;

use super::{Globals, act};
use crate::domain::id::SessionId;
use crate::domain::view::plan::Request;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops rollback weekly-refresh --dry-run")]
pub struct Args {
    /// The session's id or the start of it, as `mcpops sessions --all` lists it
    #[arg(value_parser = SessionId::named)]
    session: SessionId,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = act::backend(globals)?;
    let plan = act::plan(&backend, Request::Rollback { session: args.session }, globals)?;
    if args.dry_run { act::show(&plan, globals) } else { act::carry_out(&backend, &plan, None, &args.reason, globals) }
}
