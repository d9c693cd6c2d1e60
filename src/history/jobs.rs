//! The jobs of this machine: its named runs, joined with the config and the jobs' records.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::jobs::JobView;
use crate::domain::view::summary::{Coverage, Summary};
use crate::log::OrLog;
use crate::store::incidents::{self, Standalone};
use crate::store::{Context, SessionDir, StateDir, jobs};

/// The jobs, worst first: those of the config, those in a restart loop, and those that these sessions are runs of.
pub fn views<'a>(context: &Context, sessions: impl IntoIterator<Item = &'a Arc<Summary>>, now: Time) -> Vec<JobView> {
    let mut records = jobs::all(&context.state);
    let looping = records.iter().filter(|(_, record)| record.restart_loop.is_some()).map(|(name, _)| name);
    let listed: Vec<SessionId> = context.config.jobs.keys().chain(looping).cloned().collect();
    let mut runs: BTreeMap<&str, Vec<&Summary>> = listed.iter().map(|name| (name.as_str(), Vec::new())).collect();
    for session in sessions.into_iter().filter(|session| session.is_named) {
        // Most sessions that only a tap sees never say how they ended, and would fill the list with unknowns.
        let is_run = session.coverage == Coverage::Supervised || session.outcome.is_some();
        if is_run || listed.iter().any(|name| name.as_str() == session.job) {
            runs.entry(&session.job).or_default().push(session);
        }
    }
    let describe = |(name, runs): (&str, Vec<&Summary>)| {
        let name: SessionId = name.parse().ok()?;
        let (settings, record) = (context.config.job(&name), records.remove(&name).unwrap_or_default());
        let job = JobView::new(name, runs, now);
        let last_success = job.last_success.max(record.last_success);
        let due_at = last_success.or(record.expected_since).zip(settings.expect_every()).map(|(at, every)| at + every);
        Some(JobView {
            last_success,
            expect_every: settings.expect_every(),
            due_at,
            is_overdue: due_at.is_some_and(|due| now > due),
            is_in_restart_loop: record.is_in_restart_loop(settings.loop_rule(), now),
            has_rerun_command: settings.rerun().is_some(),
            ..job
        })
    };
    let mut all: Vec<JobView> = runs.into_iter().filter_map(describe).collect();
    all.sort_by_cached_key(JobView::rank);
    all
}

/// Files `job_missed` for each job whose success is overdue, once for each miss. `all` must come from the whole history.
pub fn report_missed(context: &Context, all: &[JobView], now: Time) {
    for (job, every) in all.iter().filter_map(|job| Some((job, job.expect_every?))) {
        let name = &job.name;
        // No supervisor notes the success of an orchestrator's job.
        if let Some(at) = job.last_success.filter(|at| jobs::read(&context.state, name).last_success < Some(*at)) {
            jobs::note_success(context, name, at);
        }
        let ((), saved) = jobs::update(&context.state, name, |record| {
            let since =
                record.waits_since().max(job.last_success).unwrap_or_else(|| *record.expected_since.insert(now));
            if now > since + every && record.missed_wait != Some(since) {
                file_missed(context, job, since).map(|id| record.incidents.push(id)).or_log("file a missed job");
                record.missed_wait = Some(since);
            }
        });
        saved.or_log("save a job's record");
    }
}

fn file_missed(context: &Context, job: &JobView, since: Time) -> std::io::Result<String> {
    let (name, every) = (&job.name, job.expect_every.map(duration).unwrap_or_default());
    let last = match job.last_success {
        Some(_) => format!("last succeeded at {}", since.rfc3339()),
        None => format!("has not succeeded since `watch` began to expect it at {}", since.rfc3339()),
    };
    let (cause, advice) = match job.runs.last().filter(|run| run.is_live || run.started_at > since) {
        _ if job.is_in_restart_loop => {
            ("it is in a restart loop".to_owned(), format!("Cure the cause, then `mcpops release {name}`."))
        }
        Some(run) if run.is_live => ("a run is still going".to_owned(), format!("See `mcpops tail {}`.", run.run_id)),
        Some(run) => (
            format!("its latest run is marked {}", run.status().0),
            format!("Cure the cause, then `mcpops rerun {name}`."),
        ),
        None => ("no run has started".to_owned(), format!("Check its timer. `mcpops rerun {name}` starts it now.")),
    };
    let message = format!("{name} is expected every {every}, and {last}; {cause}");
    let key = format!("{} {name}", since.0).into();
    let about = Standalone {
        subject: name.as_str(),
        job: Some(name.as_str()),
        tenant: job.tenant.as_ref().map(TenantId::as_str),
        trigger: "`mcpops watch` saw the job's `expect_every` pass.",
        response: "An alert only. The job's next success resolves it.",
    };
    let fault = Detection { key, ..Detection::critical(Kind::JobMissed, Response::Alert, message, advice) };
    incidents::file_standalone(context, &fault, &about)
}

/// Those of these sessions that are runs of the job, the latest first. Only their outlines are read.
pub fn runs_among(state: &StateDir, job: &SessionId, ids: Vec<SessionId>) -> Vec<(SessionDir, Session)> {
    // A long name is cut to make room for a run's number.
    let stem = SessionId::derived(job.as_str(), "-refused4294967295");
    let stem = stem.as_str().trim_end_matches("-refused4294967295");
    let dirs = ids.iter().filter(|id| id.as_str().starts_with(stem)).map(|id| state.session(id));
    let read = dirs.filter_map(|dir| dir.outline().ok().map(|session| (dir, session)));
    let mut runs: Vec<_> = read.filter(|(dir, session)| dir.job(session) == *job).collect();
    runs.sort_by_key(|(_, session)| std::cmp::Reverse(session.opened_at));
    runs
}
