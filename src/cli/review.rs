//! `mcpops review`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::{Globals, act, output};
use crate::domain::id::{self, SessionId};
use crate::domain::plan::Request;
use crate::domain::text::duration;
use crate::store::{self, clock, reviews};
use crate::wire::json;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops review\n  mcpops review approve weekly-refresh")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Forward the write, and the rest of its session's batch
    Approve(Decision),
    /// Refuse the write, and halt its session's batch
    Reject(Decision),
    /// List the gated tools, including those that have left the config
    Gates,
    /// Lift the gate from a tool that has left the config
    Lift {
        server: String,
        /// As `mcpops review gates` shows it
        tool: String,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        reason: String,
    },
}

#[derive(Debug, clap::Args)]
struct Decision {
    /// The review's id, which is its session's
    id: SessionId,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let (request, reason) = match args.command {
        None => return list_pending(globals),
        Some(Command::Gates) => return list_gates(globals),
        Some(Command::Approve(Decision { id, reason })) => (Request::Review { session: id, approve: true }, reason),
        Some(Command::Reject(Decision { id, reason })) => (Request::Review { session: id, approve: false }, reason),
        Some(Command::Lift { server, tool, reason }) => {
            (Request::LiftGate { server: id::name(&server), tool }, act::Reason { reason: Some(reason) })
        }
    };
    let operator = if matches!(request, Request::LiftGate { .. }) {
        act::operator(globals)?
    } else {
        act::urgent_operator(globals)
    };
    act::carry_out(&operator, &operator.plan(&request)?, None, &reason, globals)
}

fn list_pending(globals: &Globals) -> anyhow::Result<ExitCode> {
    let state = globals.locations().state()?;
    let mut pending = Vec::new();
    for dir in state.maybe_live_ids()?.iter().map(|id| state.session(id)) {
        let Some(session) = dir.load().ok().filter(|session| session.killed.is_none() && store::is_live(session))
        else {
            continue;
        };
        if let Some(review) = session.oversight.pending_review() {
            let arguments = std::fs::read(reviews::arguments_path(&dir, &session, &review.call)).unwrap_or_default();
            pending.push((
                dir.id,
                review.call.tenant.clone().or(session.opening.tenant.clone()),
                review.clone(),
                arguments,
            ));
        }
    }
    pending.sort_by_key(|(_, _, review, _)| review.since);
    if globals.json {
        let rows = pending.iter().map(|(id, tenant, review, arguments)| {
            let arguments = serde_json::from_slice(arguments).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(arguments)));
            json!({"id": id, "session": id, "tenant": tenant, "server": review.call.server, "tool": review.call.name, "since": review.since.rfc3339(), "arguments": arguments})
        });
        output::json(&rows.collect::<Vec<_>>())?;
        return Ok(ExitCode::SUCCESS);
    }
    for (id, tenant, review, arguments) in &pending {
        let waited = duration(clock::now().since(review.since));
        output::line(format_args!(
            "{id}  tenant {}  {}  waiting {waited}",
            output::or_dash(tenant.as_ref()),
            review.call.tool()
        ))?;
        json::indented(arguments).lines().try_for_each(|line| output::line(format_args!("  {line}")))?;
    }
    output::note(if pending.is_empty() {
        "no write waits for a review"
    } else {
        "decide with `mcpops review approve ID` or `mcpops review reject ID`"
    });
    Ok(ExitCode::SUCCESS)
}

fn list_gates(globals: &Globals) -> anyhow::Result<ExitCode> {
    let context = globals.context()?;
    let configured = context.config.servers.iter().flat_map(|(server, settings)| {
        settings.review.patterns.iter().map(|tool| ((server.clone(), tool.clone()), true))
    });
    let stored = reviews::gates(&context.state)?.into_iter().map(|gate| ((gate.server, gate.tool), false));
    let gates: std::collections::BTreeMap<_, bool> = stored.chain(configured).collect();
    if globals.json {
        output::json(
            &gates
                .iter()
                .map(|((server, tool), in_config)| json!({"server": server, "tool": tool, "in_config": in_config}))
                .collect::<Vec<_>>(),
        )?;
    } else {
        let source =
            |in_config| if in_config { "the config" } else { "an earlier config, until it is lifted" }.to_owned();
        output::table(
            ["SERVER", "TOOL", "GATED BY"],
            gates.into_iter().map(|((server, tool), in_config)| [server.into(), tool, source(in_config)]),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
