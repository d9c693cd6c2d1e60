//! `mcpops recover`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, ensure};

use super::{Globals, act, output};
use crate::config::bounded;
use crate::domain::event::Without;
use crate::domain::id::SessionId;
use crate::domain::view::plan::{Consent, Instructions, Request};
use crate::wire::encoding;

const MAX_BRIEF_BYTES: u64 = 20_000;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops recover design-mockups\n  mcpops recover nightly --fit")]
pub struct Args {
    /// The session's id or the start of it, as `mcpops sessions --all` lists it
    #[arg(value_parser = SessionId::named)]
    session: SessionId,
    /// Which tools to take away from the retry: those that return images, all MCP tools, or none
    #[arg(long, value_parser = ["image-tools", "mcp", "nothing"], default_value = "image-tools")]
    without: String,
    /// Choose the tools to take away by what went wrong, as the console does: after a loop or repeated errors, the
    /// failing tool
    #[arg(long, conflicts_with = "without")]
    fit: bool,
    /// The text to give the retry on stdin, for an agent that read its task from stdin
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Tell the retry the instructions in this file instead of the standard ones. It is still told what the first
    /// attempt did
    #[arg(long, value_name = "FILE")]
    brief: Option<PathBuf>,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = act::backend(globals)?;
    let without = match args.without.as_str() {
        _ if args.fit => None,
        "mcp" => Some(Without::Mcp),
        "nothing" => Some(Without::Nothing),
        _ => Some(Without::ImageTools),
    };
    let read = |path: &Path| read_instructions(path).with_context(|| format!("cannot use --brief {}", path.display()));
    let instructions = args.brief.as_deref().map_or(Ok(Instructions::STANDARD), read)?;
    let plan_with = |task: Option<String>| {
        // An agent that reads a line needs its ending.
        let task = task.map(|text| if text.ends_with('\n') { text } else { text + "\n" });
        let request = Request::Recover {
            session: args.session.clone(),
            without: without.clone(),
            task,
            instructions: instructions.clone(),
        };
        act::plan(&backend, request, globals)
    };
    let mut plan = plan_with(args.task)?;
    if args.dry_run {
        return act::show(&plan, globals);
    }
    if matches!(plan.consent, Consent::Blocked { .. }) {
        plan.lines.iter().for_each(output::note);
    }
    if plan.consent == Consent::Task && std::io::stdin().is_terminal() {
        plan = plan_with(Some(act::ask("The first attempt read its task on stdin, which was not kept. Task:")?))?;
    }
    act::carry_out(&backend, &plan, None, &args.reason, globals)
}

fn read_instructions(path: &Path) -> anyhow::Result<Instructions> {
    let text = encoding::decode(&bounded::read(path, MAX_BRIEF_BYTES)?);
    ensure!(!text.trim().is_empty(), "it is empty; write the retry's instructions in it");
    Ok(Instructions::Edited(text))
}
