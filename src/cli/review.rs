//! `mcpops review`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::{Globals, act, output};
use crate::backend::Following;
use crate::domain::id::{self, SessionId};
use crate::domain::text::duration;
use crate::domain::view::plan::Request;
use crate::history::reviews::Pending;
use crate::query::Listed;
use crate::query::reviews::PendingReviews;
use crate::store::{clock, reviews};
use crate::wire::json;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops review\n  mcpops review approve spring-launch")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Let the waiting call through, and the session's later writes too
    #[command(after_help = "Example:\n  mcpops review approve spring-launch")]
    Approve(Decision),
    /// Refuse the waiting call, and the session's later writes too
    #[command(after_help = "Example:\n  mcpops review reject spring-launch --reason \"wrong voice\"")]
    Reject(Decision),
    /// List the tools that need approval, including those since removed from the config
    #[command(after_help = "Example:\n  mcpops review gates")]
    Gates,
    /// Stop requiring approval for a tool, once you have removed it from `review` in the config
    #[command(after_help = "Example:\n  mcpops review lift catalog update_product --reason \"now judged\"")]
    Lift {
        /// The tool's server
        server: String,
        /// The tool, as `mcpops review gates` lists it
        tool: String,
        /// Why the tool no longer needs approval, for the audit log
        #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        reason: String,
    },
}

#[derive(Debug, clap::Args)]
struct Decision {
    /// The id of the session whose call waits, as `mcpops review` lists it
    #[arg(value_parser = SessionId::named)]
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
    let backend = if matches!(request, Request::LiftGate { .. }) {
        act::backend(globals)?
    } else {
        act::urgent_backend(globals)?
    };
    act::carry_out(&backend, &act::plan(&backend, request, globals)?, None, &reason, globals)
}

fn list_pending(globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Unused, Following::Beats)?;
    let Listed { all: mut pending, is_incomplete, place, .. } = output::noted(backend.ask(&PendingReviews)?);
    let status = output::status(is_incomplete);
    pending.sort_by_key(|review| review.since);
    if globals.json {
        output::json(&pending.iter().map(as_json).collect::<Vec<_>>())?;
        return Ok(status);
    }
    for Pending { session, tenant, tool, since, arguments } in &pending {
        let (tenant, waited) = (output::or_dash(tenant.as_ref()), duration(clock::now().since(*since)));
        output::line(format_args!("{session}  tenant {tenant}  {tool}  waiting {waited}"))?;
        json::indented(arguments.as_bytes()).lines().try_for_each(|line| output::line(format_args!("  {line}")))?;
    }
    match pending[..] {
        [] if !is_incomplete => output::note("no write waits for a review"),
        [] => output::note(format_args!("no write waits for a review in {place}")),
        _ => output::note("decide with `mcpops review approve ID` or `mcpops review reject ID`"),
    }
    Ok(status)
}

fn as_json(Pending { session, tenant, tool, since, arguments }: &Pending) -> Value {
    json!({
        "id": session,
        "session": session.local(),
        "tenant": tenant,
        "server": tool.server,
        "tool": tool.tool,
        "since": since.rfc3339(),
        "arguments": serde_json::from_str(arguments).unwrap_or_else(|_| Value::from(arguments.as_str())),
    })
}

fn list_gates(globals: &Globals) -> anyhow::Result<ExitCode> {
    globals.refuse_fleet("`review gates`")?;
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
