//! Ties incidents to a job's record, so that the job's next success resolves them.

use super::incident_record::Record;
use super::jobs::{key_of, paths, read, update};
use super::{Context, SessionDir, clock, resolution};
use crate::domain::event::detection::Kind;
use crate::domain::event::{Identity, RunOutcome};
use crate::domain::id::SessionId;
use crate::domain::state::job::{JobKey, JobRecord};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::paging::Signal;
use crate::log::OrLog;

/// Notes the session's success, if it is a named job's, and resolves the incidents of that job's earlier runs.
pub fn note_if_succeeded(context: &Context, dir: &SessionDir, session: &Session) {
    if let Some((at, _)) = &session.ended
        && session.is_named(&dir.id)
        && session.outcome(false) == Some(RunOutcome::Succeeded)
    {
        // A retry may have gone without the tool at fault, so its success does not show that a loop is cured.
        let started_at = session.opened_at.filter(|_| session.opening.recovery.is_none());
        note_success(context, &key_of(context, dir, session), *at, started_at);
    }
}

/// With `started_at`, it also resolves the guards' incidents from before the run that succeeded.
pub fn note_success(context: &Context, job: &JobKey, at: Time, started_at: Option<Time>) {
    if context.config.jobs.contains_key(&job.name) {
        take_over_first_wait(context, job);
    } else if !paths(context, job).iter().any(|path| path.exists()) {
        return;
    }
    let (cured, saved) = update(context, job, |record| {
        let of_guards = started_at.map(|start| record.take_guard_incidents(start));
        [record.note_success(at), of_guards.unwrap_or_default()].concat()
    });
    saved.or_log("save a job's success");
    for id in cured {
        resolution::cure(context, &id, &format!("a run of {job} succeeded"))
            .map(drop)
            .or_log("resolve a job's incident");
    }
}

/// Notes the incident of a guard in a job's run, if the success of a later run shows that its fault is gone.
pub fn note_guard_incident(context: &Context, id: &SessionId, session: &Session, kind: Kind, incident: &str) {
    let ends_with_run =
        kind.is_limit() || kind.is_corruption() || matches!(kind, Kind::Loop | Kind::ErrorStorm | Kind::HungCall);
    let can_succeed = session.opening.supervisor.is_some() || session.opening.identity == Identity::Job;
    if !(ends_with_run && can_succeed && session.is_named(id)) {
        return;
    }
    let job = key_of(context, &context.state.session(id), session);
    let is_noted = |record: &JobRecord| record.guard_incidents.iter().any(|(_, known)| known == incident);
    if is_noted(&read(context, &job)) {
        return;
    }
    let ((), saved) = update(context, &job, |record| {
        record.guard_incidents.retain(|(_, known)| known != incident && is_open(context, known));
        record.guard_incidents.push((clock::now(), incident.to_owned()));
    });
    saved.or_log("save a job's incident");
}

/// Gives a tenant's job the wait that `watch` began for its name, before any run had shown the tenant. The miss then
/// has one incident, which that tenant's success resolves.
pub fn take_over_first_wait(context: &Context, job: &JobKey) {
    let unassigned = JobKey::without_tenant(job.name.clone());
    let is_first_wait = |record: JobRecord| record.last_success.is_none() && record.expected_since.is_some();
    if job.tenant.is_none() || read(context, job).waits_since().is_some() || !is_first_wait(read(context, &unassigned))
    {
        return;
    }
    let ((since, missed_wait, incidents), saved) = update(context, &unassigned, |record| {
        let misses: Vec<String> = record.incidents.extract_if(.., |id| is_miss(context, id)).collect();
        (record.expected_since.take(), record.missed_wait.take(), misses)
    });
    let ((), also_saved) = update(context, job, |record| {
        record.expected_since = since.or(record.expected_since);
        record.missed_wait = missed_wait.or(record.missed_wait);
        record.incidents.extend(incidents);
    });
    saved.and(also_saved).or_log("save a job's record");
}

fn is_miss(context: &Context, incident: &str) -> bool {
    Record::read(context, incident).is_ok_and(|it| it.field("category").as_deref() == Some(Kind::JobMissed.as_str()))
}

/// Whether the job's present miss was reported, and a person has resolved that incident.
pub fn is_miss_dismissed(context: &Context, record: &JobRecord) -> bool {
    let is_reported = record.missed_wait.is_some() && record.missed_wait == record.waits_since();
    is_reported && !record.incidents.iter().any(|id| is_miss(context, id) && is_open(context, id))
}

/// Whether an incident of a job is still to be resolved.
pub fn is_open(context: &Context, incident: &str) -> bool {
    Record::read(context, incident).is_ok_and(|record| record.status() != Signal::Resolve)
}
