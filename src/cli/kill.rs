//! `mcpops kill`.

use std::process::ExitCode;

use super::selection::Selection;
use super::{Globals, act};
use crate::domain::plan::Request;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops kill intel-scrape --reason \"looping on one page\"")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let operator = act::urgent_operator(globals);
    let plan = operator.plan(&args.selection.request(globals, |session| Request::Kill { session })?)?;
    act::carry_out(&operator, &plan, None, &args.reason, globals)
}
