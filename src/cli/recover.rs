//! `mcpops recover`.

use std::io::IsTerminal;
use std::process::ExitCode;

use super::{Globals, act};
use crate::domain::event::Without;
use crate::domain::id::SessionId;
use crate::domain::plan::{Consent, Request};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops recover design-mockups")]
pub struct Args {
    /// As `mcpops sessions --all` lists it
    session: SessionId,
    /// What the retry may not use
    #[arg(long, value_parser = ["image-tools", "mcp"], default_value = "image-tools")]
    without: String,
    /// The retry's stdin, for an agent that read its task there
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let operator = act::operator(globals)?;
    let without = if args.without == "mcp" { Without::Mcp } else { Without::ImageTools };
    let plan_with = |task: Option<String>| {
        // An agent that reads a line needs its ending.
        let task = task.map(|text| if text.ends_with('\n') { text } else { text + "\n" });
        operator.plan(&Request::Recover { session: args.session.clone(), without, task })
    };
    let mut plan = plan_with(args.task)?;
    if args.dry_run {
        return act::show(&plan, globals);
    }
    if plan.consent == Consent::Task && std::io::stdin().is_terminal() {
        plan = plan_with(Some(act::ask("The first attempt read its task on stdin, which was not kept. Task:")?))?;
    }
    act::carry_out(&operator, &plan, None, &args.reason, globals)
}
