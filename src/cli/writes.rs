//! `mcpops writes`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::{Globals, output};
use crate::backend::Following;
use crate::domain::view::writes::{Radius, Write};
use crate::query::writes::WritesOf;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops writes weekly-refresh --json")]
pub struct Args {
    /// A session's id, to list all its writes; or an incident's id, to list those made since the reply that it reports
    #[arg(value_name = "SESSION|INCIDENT")]
    subject: String,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::LastGood, Following::Beats)?;
    let radius = backend.look_up(&WritesOf(args.subject.clone()))?;
    backend.unreadable_receipts().iter().for_each(output::note);
    if globals.json {
        let Radius { session, since, writes } = &radius;
        let by_tool: BTreeMap<String, u64> =
            radius.by_tool().into_iter().map(|(tool, total)| (tool.to_string(), total)).collect();
        let writes: Vec<Value> = writes.iter().map(as_json).collect();
        output::json(
            &json!({"session": session, "since": since.map(|since| since.rfc3339()), "by_tool": by_tool, "writes": writes}),
        )?;
    } else {
        if !radius.writes.is_empty() {
            output::table(["TIME", "TOOL", "TENANT", "TARGET", "RESULT"], radius.writes.iter().map(as_row))?;
        }
        output::line(radius.in_words())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_row(write: &Write) -> [String; 5] {
    [
        output::local_time(write.at),
        write.tool.to_string(),
        output::or_dash(write.tenant.as_ref()),
        output::or_dash(write.target.as_ref()),
        write.result().to_owned(),
    ]
}

fn as_json(write: &Write) -> Value {
    let Write { at, tool, tenant, target, arguments, .. } = write;
    json!({"time": at.rfc3339(), "server": tool.server, "tool": tool.tool, "tenant": tenant, "target": target, "arguments": arguments, "result": write.result()})
}
