//! `mcpops tools`.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::{Globals, naming, output};
use crate::backend::Following;
use crate::domain::event::ToolRef;
use crate::domain::id::SessionId;
use crate::domain::state::images::{ToolUse, by_risk};
use crate::domain::text;
use crate::query::Listed;
use crate::query::sessions::AllSessions;
use crate::query::summary::{Found, SummaryOf};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops tools design-mockups")]
pub struct Args {
    /// List only this session's tools [default: those of every session, live and past]
    #[arg(value_parser = SessionId::named)]
    session: Option<SessionId>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Required, Following::Everything)?;
    let chosen = output::noted(match &args.session {
        Some(id) => {
            let Found { session, problems, is_incomplete } =
                backend.look_up(&SummaryOf(naming::noted(&backend, id)?))?;
            Listed { problems, is_incomplete, ..Listed::whole(vec![Arc::new(session)]) }
        }
        // The warning of a full disk belongs to `mcpops sessions`.
        None => Listed { warnings: Vec::new(), ..backend.ask(&AllSessions)? },
    });
    let mut tools: BTreeMap<ToolRef, ToolUse> = BTreeMap::new();
    for (tool, used) in chosen.all.iter().flat_map(|session| &session.tools) {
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
    Ok(output::status(chosen.is_incomplete))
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
