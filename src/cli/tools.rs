//! `mcpops tools`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};

use super::{Globals, output};
use crate::domain::event::ToolRef;
use crate::domain::id::SessionId;
use crate::domain::state::images::{ToolUse, by_risk};
use crate::domain::text;
use crate::domain::view::summary::Summary;
use crate::fleet::Following;
use crate::history::sessions::Sessions;
use crate::store::clock;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops tools design-mockups")]
pub struct Args {
    /// Its id, as `mcpops sessions` shows it [default: every session, live and past]
    #[arg(value_parser = SessionId::named)]
    session: Option<SessionId>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let (chosen, is_whole) = match (globals.fleet(Following::Everything)?, &args.session) {
        (Some(fleet), Some(id)) => (vec![Arc::new(fleet.evidence(id)?.session)], true),
        (Some(fleet), None) => output::gathered(fleet.all_sessions()),
        (None, named) => read_here(named.as_ref(), globals)?,
    };
    let mut tools: BTreeMap<ToolRef, ToolUse> = BTreeMap::new();
    for (tool, used) in chosen.iter().flat_map(|session| &session.tools) {
        tools.entry(tool.clone()).or_default().add(*used);
    }
    let tools = Vec::from_iter(tools);
    let ranked = by_risk(&tools).into_iter();
    if globals.json {
        output::json(&ranked.map(as_json).collect::<Vec<_>>())?;
    } else if tools.is_empty() {
        output::note("no tool calls have been seen; `mcpops doctor` shows which servers are wrapped");
    } else {
        let header = ["SERVER", "TOOL", "IMAGE RISK", "CALLS", "ERRORS", "IMAGES", "REPLACED", "LARGEST RESULT"];
        output::table(header, ranked.map(as_row))?;
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_here(named: Option<&SessionId>, globals: &Globals) -> anyhow::Result<(Vec<Arc<Summary>>, bool)> {
    let (context, now) = (globals.context()?, clock::now());
    let mut sessions = Sessions::open(context.state.clone(), &context.config, now);
    let chosen = match named {
        Some(id) => {
            sessions.reread(id, now);
            if sessions.get(id).is_none() {
                context.state.existing(id)?;
            }
            vec![sessions.get(id).with_context(|| format!("cannot read the journal of {id}"))?.clone()]
        }
        None => {
            sessions.read_history(Duration::MAX, now);
            sessions.ranked().to_vec()
        }
    };
    sessions.all_problems().for_each(output::note);
    Ok((chosen, sessions.problems.is_empty()))
}

fn as_row((tool, used): (&ToolRef, &ToolUse)) -> [String; 8] {
    [
        tool.server.to_string(),
        tool.tool.to_string(),
        used.risk.in_words().to_owned(),
        used.calls.to_string(),
        used.errors.to_string(),
        used.images.to_string(),
        used.replaced.to_string(),
        output::or_dash((used.largest_result > 0).then(|| text::bytes(used.largest_result))),
    ]
}

fn as_json((tool, used): (&ToolRef, &ToolUse)) -> Value {
    json!({
        "server": tool.server,
        "tool": tool.tool,
        "image_risk": used.risk,
        "calls": used.calls,
        "errors": used.errors,
        "images": used.images,
        "images_replaced": used.replaced,
        "largest_result_bytes": (used.largest_result > 0).then_some(used.largest_result),
    })
}
