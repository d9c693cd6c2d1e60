//! `mcpops jobs`.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::globals::ConfigUse;
use super::report::moment;
use super::{Globals, output};
use crate::backend::Following;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::filter::Filter;
use crate::domain::view::jobs::{JobView, Run};
use crate::query::Listed;
use crate::query::jobs::AllJobs;
use crate::store::clock;

const LEGEND: &str =
    "RUNS, oldest first: ✔ succeeded, ▲ succeeded with a warning, ✖ failed, ■ stopped, ● running, ? unknown";

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops jobs --filter '!status:ok'")]
pub struct Args {
    /// Count only the runs since this local day (2026-12-25), RFC 3339 time or age (90m, 12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| moment(text, 0))]
    since: Option<Time>,
    /// List only the jobs that match, such as 'job:nightly* outcome:failed cost>1'
    #[arg(long, value_name = "TERMS", allow_hyphen_values = true, value_parser = Filter::parse::<JobView>)]
    filter: Option<Filter>,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let backend = globals.backend(ConfigUse::Required, Following::Beats)?;
    let Listed { all: mut jobs, is_incomplete, place, .. } =
        output::noted(backend.ask(&AllJobs { since: args.since })?);
    let (listed, now) = (jobs.len(), clock::now());
    jobs.retain(|job| args.filter.iter().all(|filter| filter.passes(job, now)));
    if globals.json {
        output::json(&jobs.iter().map(as_json).collect::<Vec<_>>())?;
    } else if listed == 0 {
        output::note(format_args!("no jobs in {place}; `mcpops run --session NAME` starts a run of one"));
    } else if jobs.is_empty() {
        output::nothing_matches(listed, "job");
    } else {
        let header = [
            "JOB",
            "TENANT",
            "STATUS",
            "RUNS",
            "LAST SUCCESS",
            "COST (USUAL)",
            "CALLS (USUAL)",
            "TIME (USUAL)",
            "NOTE",
        ];
        output::table(header, jobs.iter().map(as_row))?;
        output::note(LEGEND);
    }
    Ok(output::status(is_incomplete))
}

fn as_row(job: &JobView) -> [String; 9] {
    let (last, usual) = (job.last_run(), job.usual);
    let beside = |own: Option<String>, usual: Option<String>| {
        output::or_dash(own) + &usual.map(|usual| format!(" ({usual})")).unwrap_or_default()
    };
    let note = match job.due_at {
        _ if job.is_in_restart_loop => "not started until it is released".to_owned(),
        Some(due) if job.is_overdue => format!("a success was due at {}", output::local_time(due)),
        _ => job.note(),
    };
    [
        job.name.to_string(),
        output::or_dash(job.tenant.as_ref()),
        job.status().0.to_owned(),
        output::or_dash((!job.runs.is_empty()).then(|| job.runs.iter().map(Run::symbol).collect::<String>())),
        output::or_dash(job.last_success.map(output::local_time)),
        beside(
            last.and_then(|it| it.cost).map(|it| it.to_string()),
            usual.and_then(|it| it.cost).map(|it| it.to_string()),
        ),
        beside(last.map(|it| it.calls.to_string()), usual.map(|it| it.calls.to_string())),
        beside(last.map(|it| duration(it.duration)), usual.map(|it| duration(it.duration))),
        note,
    ]
}

fn as_json(job: &JobView) -> Value {
    json!({
        "job": job.name.local(),
        "name": job.name,
        "machine": job.name.machine(),
        "tenant": job.tenant,
        "status": job.status().0,
        "outcomes": job.runs.iter().map(|run| run.outcome).collect::<Vec<_>>(),
        "last_success": job.last_success.map(Time::rfc3339),
        "expect_every_seconds": job.expect_every.map(|every| every.as_secs_f64()),
        "due": job.due_at.map(Time::rfc3339),
        "missed": job.is_overdue,
        "restart_loop": job.is_in_restart_loop,
        "last_run": job.last_run().map(run_as_json),
        "usual": job.usual.map(|usual| json!({
            "runs": usual.runs,
            "cost_usd": usual.cost.map(|cost| cost.amount.dollars()),
            "calls": usual.calls,
            "duration_seconds": usual.duration.as_secs_f64(),
        })),
        "kept_runs": job.kept_runs,
        "runs": job.runs.iter().map(run_as_json).collect::<Vec<_>>(),
    })
}

fn run_as_json(run: &Run) -> Value {
    let unusual = [("cost", run.has_unusual_cost), ("calls", run.has_unusual_calls)];
    json!({
        "id": run.id.local(),
        "run_id": run.run_id,
        "live": run.is_live,
        "outcome": run.outcome,
        "exit_status": run.exit_status,
        "not_started": run.not_started,
        "started": run.started_at.rfc3339(),
        "duration_seconds": run.duration.as_secs_f64(),
        "calls": run.calls,
        "cost_usd": run.cost.map(|cost| cost.amount.dollars()),
        "cost_is_estimate": run.cost.map(|cost| cost.is_estimate),
        "unusual": unusual.iter().filter(|(_, holds)| *holds).map(|(figure, _)| figure).collect::<Vec<_>>(),
        "most_calls_denied": run.was_denied,
    })
}
