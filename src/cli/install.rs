//! `mcpops install`.

use std::process::ExitCode;

use super::{Globals, act};
use crate::action::{Act, install};
use crate::domain::view::plan::{Line, Request};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only put `mcpops wrap` in front of the MCP servers, and add no hooks for the hosts' built-in tools
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    common: Common,
}

// The flags that `uninstall` has too.
#[derive(Debug, clap::Args)]
pub struct Common {
    /// Show the diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also edit the hosts' config files that git tracks
    #[arg(long)]
    pub tracked: bool,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let request = Request::Install { tracked: args.common.tracked, hooks: !args.no_hooks };
    edit_configs(&act::backend(globals)?, &request, &args.common, globals)
}

pub fn edit_configs(
    operator: &dyn Act,
    request: &Request,
    args: &Common,
    globals: &Globals,
) -> anyhow::Result<ExitCode> {
    let plan = operator.plan(request)?;
    if !args.dry_run && !install::is_idle(&plan) {
        return act::carry_out(operator, &plan, None, &args.reason, globals);
    }
    let shown = act::show(&plan, globals)?;
    let has_failed = !args.dry_run && plan.lines.iter().any(|line| matches!(line, Line::Warning(_)));
    Ok(if has_failed { ExitCode::FAILURE } else { shown })
}
