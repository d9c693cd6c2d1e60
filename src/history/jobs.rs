//! The jobs of this machine: its named runs, joined with the config and the jobs' records.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::state::job::{JobKey, JobRecord};
use crate::domain::state::session::Session;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::jobs::JobView;
use crate::domain::view::summary::{Coverage, Summary};
use crate::log::OrLog;
use crate::store::incidents::{self, Standalone};
use crate::store::tenants::Retired;
use crate::store::{self, Context, SessionDir, StateDir, job_incidents, jobs};

/// The jobs, worst first: those of the config, those in a restart loop, and those that these sessions are runs of.
pub fn views<'a>(context: &Context, sessions: impl IntoIterator<Item = &'a Arc<Summary>>, now: Time) -> Vec<JobView> {
    let records = jobs::all(context);
    let runs = runs_by_job(context, &records, sessions);
    let record_of = |job: &JobKey| records.get(job).cloned().unwrap_or_default();
    let mut all: Vec<JobView> = Vec::with_capacity(runs.len());
    for (job, runs) in runs {
        let (settings, record) = (context.config.job(&job.name), record_of(&job));
        let view = JobView::new(job.name, runs, now);
        let is_latest =
            |at: Time| view.runs.last().is_none_or(|run| !run.is_live && run.started_at + run.duration < at);
        let removed = record.last_removed.filter(|(at, _)| is_latest(*at));
        all.push(JobView {
            removed_outcome: removed.map(|(_, outcome)| outcome),
            tenant: job.tenant,
            last_success: view.last_success.max(record.last_success),
            is_in_restart_loop: record.is_in_restart_loop(settings.loop_rule(), now),
            has_rerun_command: settings.rerun().is_some(),
            ..view
        });
    }
    let retired = LazyCell::new(|| Retired::read(&context.state));
    for tenants in all.chunk_by_mut(|one, other| one.name == other.name) {
        let Some(every) = tenants.first().and_then(|job| context.config.job(&job.name).expect_every()) else {
            continue;
        };
        let latest_success = tenants.iter().filter_map(|job| job.last_success).max();
        for job in tenants {
            let record = record_of(&job.key());
            let is_retired = job.tenant.as_ref().is_some_and(|tenant| retired.iter().any(|it| it.tenant == *tenant));
            // The job goes on for other tenants, and a person has accepted that it no longer runs for this one.
            let is_dropped = latest_success > job.last_success && job_incidents::is_miss_dismissed(context, &record);
            if !is_retired && !is_dropped {
                job.expect_every = Some(every);
                job.due_at = job.last_success.or(record.expected_since).map(|at| at + every);
                job.is_overdue = job.due_at.is_some_and(|due| now > due);
            }
        }
    }
    all.sort_by_cached_key(JobView::rank);
    all
}

/// The jobs that are listed, each with its runs among these sessions.
fn runs_by_job<'a>(
    context: &Context,
    records: &BTreeMap<JobKey, JobRecord>,
    sessions: impl IntoIterator<Item = &'a Arc<Summary>>,
) -> BTreeMap<JobKey, Vec<&'a Summary>> {
    let is_configured = |job: &JobKey| context.config.jobs.contains_key(&job.name);
    let is_listed = |(job, record): &(&JobKey, &JobRecord)| {
        record.restart_loop.is_some()
            || is_configured(job)
                && (job.tenant.is_some() || record.last_success.is_some() || record.last_removed.is_some())
    };
    let mut runs: BTreeMap<JobKey, Vec<&Summary>> =
        records.iter().filter(is_listed).map(|(job, _)| (job.clone(), Vec::new())).collect();
    // Most sessions that only a tap sees never say how they ended, and would fill the list with unknowns.
    let is_run = |session: &Summary| session.coverage == Coverage::Supervised || session.outcome.is_some();
    let looping = records.iter().filter(|(_, record)| record.restart_loop.is_some()).map(|(job, _)| &job.name);
    let listed_names = Vec::from_iter(context.config.jobs.keys().chain(looping).map(SessionId::as_str));
    // A console does this every second, so a key is made once for each job, and not for each session.
    let mut as_named = BTreeMap::<_, Vec<&Summary>>::new();
    for session in sessions.into_iter().filter(|session| session.is_named) {
        if is_run(session) || listed_names.contains(&session.job.as_str()) {
            as_named.entry((session.job.as_str(), session.tenant.as_ref())).or_default().push(session);
        }
    }
    for ((name, tenant), mut sessions) in as_named {
        let Ok(name) = name.parse() else { continue };
        let job = jobs::key(context, &name, tenant);
        let takes_all = is_configured(&job) || records.get(&job).is_some_and(|record| record.restart_loop.is_some());
        sessions.retain(|session| takes_all || is_run(session));
        if !sessions.is_empty() {
            runs.entry(job).or_default().extend(sessions);
        }
    }
    for first in context.config.jobs.keys().cloned().map(JobKey::without_tenant) {
        if runs.range(&first..).next().is_none_or(|(job, _)| job.name != first.name) {
            runs.insert(first, Vec::new());
        }
    }
    runs
}

/// Files `job_missed` for each job whose success is overdue, once for each miss. `all` must come from the whole history.
pub fn report_missed(context: &Context, all: &[JobView], now: Time) {
    for (job, every) in all.iter().filter_map(|job| Some((job, job.expect_every?))) {
        let key = job.key();
        job_incidents::take_over_first_wait(context, &key);
        // A success from before the config listed the job is in no record.
        if let Some(at) = job.last_success.filter(|at| jobs::read(context, &key).last_success < Some(*at)) {
            job_incidents::note_success(context, &key, at, None);
        }
        let ((), saved) = jobs::update(context, &key, |record| {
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

fn file_missed(context: &Context, job: &JobView, since: Time) -> io::Result<String> {
    // The job's name alone may lead to another tenant's run.
    let (id, latest) = (job.id(), job.runs.last().map(|run| run.run_id.to_string()));
    let rerun = format!("mcpops rerun {}", latest.unwrap_or_else(|| id.to_string()));
    let (name, every) = (&job.name, job.expect_every.map(duration).unwrap_or_default());
    let last = match job.last_success {
        Some(_) => format!("last succeeded at {}", since.rfc3339()),
        None => format!("has not succeeded since `watch` began to expect it at {}", since.rfc3339()),
    };
    let (cause, advice) = match job.runs.last().filter(|run| run.is_live || run.started_at > since) {
        _ if job.is_in_restart_loop => {
            ("it is in a restart loop".to_owned(), format!("Fix the cause, then `mcpops release {id}`."))
        }
        Some(run) if run.is_live => ("a run is still going".to_owned(), format!("See `mcpops tail {}`.", run.run_id)),
        Some(run) => {
            (format!("its latest run is marked {}", run.status().0), format!("Fix the cause, then `{rerun}`."))
        }
        None => ("no run has started".to_owned(), format!("Check its timer. `{rerun}` starts it now.")),
    };
    let message = format!("{} is expected every {every}, and {last}; {cause}", job.key());
    let key = format!("{} {id}", since.0).into();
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

/// The job's runs, the latest first. Only their outlines are read.
pub fn runs_of(context: &Context, job: &JobKey) -> io::Result<Vec<(SessionDir, Session)>> {
    let mut runs = runs_among(&context.state, &job.name, context.state.session_ids()?);
    runs.retain(|(dir, session)| jobs::key_of(context, dir, session) == *job);
    Ok(runs)
}

/// Those of these sessions that have this job name, for any tenant, the latest first. Only their outlines are read.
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

/// The outline of the run that has this job name and is still going. It may be a retry, under an id of its own.
pub fn live_run(state: &StateDir, job: &SessionId) -> Option<(SessionDir, Session)> {
    runs_among(state, job, state.maybe_live_ids().ok()?).into_iter().find(|(_, session)| store::is_live(session))
}
