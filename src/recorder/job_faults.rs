//! Files the faults of a job's runs, for the job's next success to resolve.

use super::Recorder;
use crate::domain::engine::grouping;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::event::{Event, RunOutcome};
use crate::domain::id::SessionId;
use crate::domain::state::job::JobKey;
use crate::domain::state::session::Session;
use crate::history::jobs::runs_of;
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::{self, Context, clock, incidents, job_incidents, jobs};

impl Recorder {
    /// Records the fault, files its incident, and returns that one's id. While the job has an open incident of that
    /// kind, the fault is added to that one, so that a job that fails every minute pages once.
    pub fn report_for_job(&self, job: &JobKey, fault: &Detection) -> Option<String> {
        let context = &self.context;
        let is_same_kind = |id: &&String| {
            Record::read(context, id).is_ok_and(|record| {
                record.field("category").as_deref() == Some(fault.kind.as_str()) && record.field("shared").is_none()
            })
        };
        let (incident, saved) = jobs::update(context, job, |record| {
            record.incidents.retain(|id| job_incidents::is_open(context, id));
            let Some(open) = record.incidents.iter().find(is_same_kind) else {
                let filed = self.file(fault);
                // An incident of another cause, which the failure may have joined, is not the job's to resolve.
                record.incidents.extend(filed.iter().filter(is_same_kind).cloned());
                return filed;
            };
            if !self.read(|session| session.has_detected(fault)) {
                self.record_unguarded(Event::Detected(Box::new(fault.clone())));
                let again =
                    format!("again in {}: {}", self.read(|session| session.run_id(&self.dir.id)), fault.message);
                Record::update(context, open, |incident| incident.log("mcpops", &again))
                    .or_log("add a run to its job's incident");
            }
            Some(open.clone())
        });
        saved.or_log("save a job's incident");
        incident
    }

    /// Records the fault, files its incident, and returns that one's id.
    pub fn file(&self, fault: &Detection) -> Option<String> {
        let (context, now) = (&self.context, clock::now());
        // A fault that joined its cause's incident after that was resolved would page nobody.
        let is_resolved = |group: &str| {
            let id = incidents::latest(context, group);
            incidents::path_of(context, &id).exists() && !job_incidents::is_open(context, &id)
        };
        let group = self.read(|session| {
            let joined = grouping::grouped(session, now, fault.clone()).group;
            joined.filter(|group| is_resolved(&group.id)).map(|_| Box::new(grouping::alone(session, now, fault)))
        });
        self.detect(&Detection { group, ..fault.clone() });
        self.read(|session| incidents::ids_of(context, session, |known| known.is_same_fault(fault))).pop()
    }

    /// Acts on the outcome that an orchestrator's job has given, as a supervisor does for its run.
    pub(super) fn conclude_job(&self, outcome: RunOutcome) {
        let context = &self.context;
        let (job, run_id, pages) =
            self.read(|it| (jobs::key_of(context, &self.dir, it), it.run_id(&self.dir.id), pages_on_failure(it)));
        match outcome {
            RunOutcome::Succeeded => {
                if let Some((at, started_at)) = self.read(|it| Some((it.ended.as_ref()?.0, it.opened_at))) {
                    job_incidents::note_success(context, &job, at, started_at);
                }
            }
            RunOutcome::Failed if pages => {
                let advice = format!("`mcpops show {run_id}` shows what it did; its orchestrator's log may say why.");
                let message = "the job reported that it failed".to_owned();
                self.report_for_job(&job, &Detection::critical(Kind::JobFailed, Response::Alert, message, advice));
            }
            RunOutcome::Failed | RunOutcome::Stopped => {}
        }
    }
}

fn pages_on_failure(session: &Session) -> bool {
    session.policy().on_job_failed != Response::Off
}

/// Files `job_failed` for a named run whose supervisor died before it could record the end, unless the job has
/// succeeded since. Returns false while the run may still go on, and so must be looked at again.
pub fn report_if_lost(context: &Context, id: &SessionId) -> bool {
    let dir = context.state.session(id);
    let is_lost = |session: &Session| {
        let has_no_end = session.opening.supervisor.is_some() && session.ended.is_none() && session.killed.is_none();
        has_no_end && session.is_named(id) && pages_on_failure(session)
    };
    let Some(run) = dir.outline().ok().filter(is_lost) else { return true };
    if store::is_live(&run) || dir.is_supervised() {
        return false;
    }
    let job = jobs::key_of(context, &dir, &run);
    let is_later_success = |(_, other): &(_, Session)| {
        other.opened_at > run.opened_at && other.outcome(false) == Some(RunOutcome::Succeeded)
    };
    let has_succeeded = jobs::read(context, &job).last_success > run.opened_at
        || runs_of(context, &job).unwrap_or_default().iter().any(is_later_success);
    let message = "the run's supervisor died, so it is not known whether the work was done".to_owned();
    let advice = format!("Look for a reboot, a KILL or a lack of memory, then `mcpops rerun {}`.", run.run_id(id));
    let fault = Detection::critical(Kind::JobFailed, Response::Alert, message, advice);
    // The journal is read again, since the supervisor may have recorded the end just before it exited.
    let is_news = |now: &Session| now.opening.run == run.opening.run && is_lost(now) && !now.has_detected(&fault);
    if !has_succeeded && let Some(recorder) = Recorder::attach(context, id).ok().filter(|it| it.read(is_news)) {
        recorder.report_for_job(&job, &fault);
    }
    true
}
