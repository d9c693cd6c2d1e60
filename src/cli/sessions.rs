//! `mcpops sessions`.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Globals, output};
use crate::backend::Following;
use crate::domain::event::hook::Activity;
use crate::domain::event::{RunOutcome, ToolRef};
use crate::domain::id::SessionId;
use crate::domain::money::Usd;
use crate::domain::state::context::{Fullness, ResultCost, cache_hit_rate};
use crate::domain::text::shortened;
use crate::domain::time::{Minutes, Time};
use crate::domain::view::filter::Filter;
use crate::domain::view::summary::{Finding, Summary};
use crate::store::clock;

/// How much of a title the table shows.
const MAX_TITLE_BYTES: usize = 40;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops sessions --all --json")]
pub struct Args {
    /// Include the sessions that have ended
    #[arg(long)]
    all: bool,
    /// List only the sessions that match, such as 'tenant:acme status:error tool:get_* cost>0.2'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<Summary>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let (backend, broken_config) = globals.backend_or_defaults(Following::Everything)?;
    let sessions = output::noted(backend.sessions(args.all)?);
    print(&sessions.all, &sessions.place, args, globals)?;
    backend.orders()?.iter().for_each(|order| output::note(order.in_words()));
    // A broken config is reported last, since it must not hide the session that someone has come to kill.
    broken_config.map_or(Ok(output::status(sessions.is_incomplete)), |error| Err(error.into()))
}

fn print(sessions: &[Arc<Summary>], place: &str, args: &Args, globals: &Globals) -> std::io::Result<()> {
    let now = clock::now();
    let mut shown: Vec<&Summary> =
        sessions.iter().map(AsRef::as_ref).filter(|session| args.all || session.is_live).collect();
    let listed = shown.len();
    shown.retain(|session| args.filter.iter().all(|filter| filter.passes(*session, now)));
    if globals.json {
        output::json(&shown.into_iter().map(as_json).collect::<Vec<_>>())?;
    } else if shown.is_empty() && listed > 0 {
        output::nothing_matches(listed, "session");
    } else if shown.is_empty() {
        let (which, hint) = if args.all {
            ("", "start an agent with `mcpops run`")
        } else {
            ("live ", "--all shows those that have ended")
        };
        output::note(format_args!("no {which}sessions in {place}; {hint}"));
    } else {
        let header = [
            "SESSION",
            "PROJECT",
            "TITLE",
            "TENANT",
            "STATUS",
            "OUTCOME",
            "ACTIVITY",
            "COVERAGE",
            "CALLS",
            "BUILT-IN",
            "COST",
            "SOURCE",
            "$/MIN",
            "ERRORS",
            "STARTED",
            "DETECTIONS",
        ];
        let mut ids: Vec<&str> = sessions.iter().map(|session| session.id.as_str()).collect();
        ids.sort_unstable();
        output::table(header, shown.iter().map(|session| as_row(session, &ids)))?;
        for (id, through) in shown.iter().filter_map(|it| Some((&it.id, it.excerpts_removed_through?))) {
            let through = output::local_time(through);
            output::note(format_args!("retention has removed the excerpts of {id} up to {through}"));
        }
    }
    Ok(())
}

/// `ids` are those of all the sessions, sorted. An id is shortened only if its start is no other's.
fn as_row(session: &Summary, ids: &[&str]) -> [String; 16] {
    let session = &*session.with_jobs();
    let short = session.short_id();
    let is_shared = ids.get(ids.partition_point(|id| *id < short) + 1).is_some_and(|next| next.starts_with(short));
    // A limit applies to each job alone, so it is not shown beside their sum.
    let of = |limit: Option<String>| {
        limit.filter(|_| session.jobs.is_none()).map(|limit| format!("/{limit}")).unwrap_or_default()
    };
    let mut kinds: Vec<&str> = session.findings.iter().map(|finding| finding.detection.kind.as_str()).collect();
    kinds.dedup();
    [
        if is_shared { session.id.as_str() } else { short }.to_owned(),
        output::or_dash(session.project.as_ref()),
        output::or_dash(session.title.as_deref().map(|title| shortened(title, MAX_TITLE_BYTES))),
        output::or_dash(session.tenant.as_ref()),
        session.status().to_owned(),
        output::or_dash(session.outcome.map(RunOutcome::as_str)),
        output::or_dash(session.activity.map(Activity::as_str)),
        session.coverage.as_str().to_owned(),
        format!("{}{}", session.iterations, of(session.policy.max_iterations.map(|cap| cap.to_string()))),
        session.builtin_calls.to_string(),
        output::or_dash(session.cost)
            + if session.cost_is_lower_bound { "+" } else { "" }
            + &of(session.policy.max_cost.map(|ceiling| ceiling.to_string()))
            + if session.is_ceiling_enforced() { "" } else { " NOT ENFORCED" },
        output::or_dash(session.cost.map(|_| format!("{}/{}", names(&session.cost_sources), names(&session.pricings)))),
        output::or_dash(session.burn),
        session.errors_in_window.len().to_string(),
        output::local_time(session.started_at),
        output::or_dash((!kinds.is_empty()).then(|| kinds.join(","))),
    ]
}

/// The JSON names of these values, joined by `+`.
fn names(values: &impl serde::Serialize) -> String {
    json!(values).as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join("+")
}

pub fn as_json(own: &Summary) -> Value {
    let session = &*own.with_jobs();
    json!({
        "id": session.id.local(),
        "name": session.id,
        "run_id": session.run_id,
        "job": session.job,
        "parent": session.parent.as_ref().map(SessionId::local),
        "parent_run_id": session.parent_run_id,
        "jobs": session.jobs.as_ref().map_or(0, |jobs| jobs.count),
        "own_iterations": own.iterations,
        "own_cost_usd": own.cost.map(|cost| cost.amount.dollars()),
        "stale": session.silent_since.is_some(),
        "last_heard": session.silent_since.map(Time::rfc3339),
        "machine": session.machine,
        "tenant": session.tenant,
        "state": session.state.as_str(),
        "status": session.status(),
        "live": session.is_live,
        "coverage": session.coverage.as_str(),
        "identity": session.identity,
        "profile": session.policy.profile,
        "program": session.program,
        "directory": session.directory,
        "project": session.project,
        "title": session.title,
        "activity": session.activity,
        "servers": session.servers,
        "started": session.started_at.rfc3339(),
        "last_active": session.active_at.rfc3339(),
        "recovery_of": session.recovery_of.as_ref().map(SessionId::local),
        "recovered_as": session.recovered_as.as_ref().map(SessionId::local),
        "controls": session.controls.names(),
        "iterations": session.iterations,
        "builtin_calls": session.builtin_calls,
        "max_iterations": session.policy.max_iterations,
        "turns": session.turns,
        "tokens": session.tokens,
        "cost_usd": session.cost.map(|cost| cost.amount.dollars()),
        "cost_is_estimate": session.cost.map(|cost| cost.is_estimate),
        "cost_is_lower_bound": session.cost.map(|_| session.cost_is_lower_bound),
        "cost_sources": session.cost_sources,
        "pricing": session.pricings,
        "max_cost_usd": session.policy.max_cost.map(Usd::dollars),
        "ceiling_enforced": session.policy.max_cost.map(|_| session.is_ceiling_proven()),
        "usd_per_minute": session.burn.map(|burn| burn.amount.dollars()),
        "burn_rate": session.policy.burn_rate.map(Usd::dollars),
        "max_turns": session.policy.max_turns,
        "turn_cap_enforced": session.policy.max_turns.map(|_| session.is_turn_cap_enforced()),
        "max_minutes": session.policy.max_minutes.map(Minutes::number),
        "cache_hit_rate": session.tokens.and_then(cache_hit_rate),
        "context_tokens": session.context.latest.map(|latest| latest.tokens),
        "context_window": session.context.latest.and_then(|latest| latest.window),
        "context_share": session.context.latest.and_then(Fullness::share),
        "costliest_results": session.context.costliest.iter().map(result_cost_as_json).collect::<Vec<_>>(),
        "errors": session.errors,
        "errors_in_window": session.errors_in_window.len(),
        "detections": session.findings.iter().map(finding_as_json).collect::<Vec<_>>(),
        "tenant_check": session.tenancy,
        "waiting": session.waiting,
        "pending_review": session.has_pending_review,
        "killed_by": session.killed_by,
        "outcome": session.outcome,
        "not_started": session.not_started,
        "ended": session.ended_at.map(Time::rfc3339),
        "exit_status": session.exit_status,
        "dropped_records": session.dropped_records,
        "excerpts_removed_through": session.excerpts_removed_through.map(Time::rfc3339),
    })
}

fn result_cost_as_json((tool, total): &(ToolRef, ResultCost)) -> Value {
    json!({
        "server": tool.server,
        "tool": tool.tool,
        "results": total.results,
        "bytes": total.bytes,
        "cost_usd": total.cost.dollars(),
        "cost_is_estimate": true,
    })
}

fn finding_as_json(Finding { at, active, detection }: &Finding) -> Value {
    json!({
        "kind": detection.kind,
        "message": detection.message,
        "advice": detection.advice,
        "time": at.rfc3339(),
        "active": active,
        "severity": detection.severity,
        "stage": detection.stage,
        "response": detection.response,
        "server": detection.server,
        "tool": detection.tool,
    })
}
