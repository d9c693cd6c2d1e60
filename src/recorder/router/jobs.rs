//! The jobs that requests name. A job shares the tap with others, so it is stopped only by refusing its calls.
//!
//! The tap stays in a job's journal from its first request until it is idle, which is what makes the job live. That
//! does not depend on whether the job's files are open, or its state is in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::joining::{join, separate_id, tap};
use super::{IMPORT_INTERVAL, SessionRouter};
use crate::domain::event::{Event, Identity, Opening};
use crate::domain::id::{SessionId, TenantId, WriterId};
use crate::domain::state::session::Session;
use crate::recorder::Recorder;
use crate::store;

/// Past this many jobs, a quiet one's state is dropped from memory, and read from its journal at its next request.
const MAX_LOADED: usize = 4_096;
const QUIET_BEFORE_UNLOADING: Duration = Duration::from_secs(1);
/// The most jobs whose timers run in one tick. Larger numbers of jobs take turns, so that a tick's cost is bounded.
const JOBS_PER_TURN: usize = 250;
/// The least time between turns. Each kill wakes the tap for a tick, and a thousand kills must not cause a thousand
/// turns.
const TURN_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Jobs {
    /// The jobs, by the id that requests give, joined with any tenant that they give.
    all: BTreeMap<SessionId, Job>,
    /// The last job of the last turn, and the time of that turn.
    last_turn: Option<(SessionId, Instant)>,
}

struct Job {
    /// `None` while its state is not in memory.
    recorder: Option<Arc<Recorder>>,
    session: SessionId,
    /// The tap's id in the job's journal.
    writer: WriterId,
    requested_at: Instant,
    idle_gap: Duration,
}

impl Job {
    fn of(recorder: Arc<Recorder>) -> Job {
        Job {
            session: recorder.dir.id.clone(),
            writer: recorder.writer(),
            requested_at: Instant::now(),
            idle_gap: recorder.read(|session| session.policy().idle_gap()),
            recorder: Some(recorder),
        }
    }

    fn is_in_flight(&self) -> bool {
        self.recorder.as_ref().is_some_and(|recorder| Arc::strong_count(recorder) > 1)
    }

    fn may_be_idle(&self) -> bool {
        self.requested_at.elapsed() >= self.idle_gap
    }
}

impl Jobs {
    /// The jobs whose timers run now.
    fn next_turn(&mut self) -> Vec<SessionId> {
        if self.all.len() <= JOBS_PER_TURN {
            return self.all.keys().cloned().collect();
        }
        let start = match &self.last_turn {
            Some((_, at)) if at.elapsed() < TURN_INTERVAL => return Vec::new(),
            Some((last, _)) => Bound::Excluded(last.clone()),
            None => Bound::Unbounded,
        };
        let round = self.all.range((start, Bound::Unbounded)).chain(&self.all).take(self.all.len());
        let due = round.filter(|(_, job)| job.recorder.is_some() || job.may_be_idle());
        let turn: Vec<SessionId> = due.take(JOBS_PER_TURN).map(|(id, _)| id.clone()).collect();
        self.last_turn = turn.last().map(|last| (last.clone(), Instant::now()));
        turn
    }
}

impl SessionRouter {
    /// The recorder of a job's session, which is joined if need be. A failing disk does not make this fail.
    ///
    /// `tenant` is one that the request names in place of the tap's.
    pub(super) fn job(&self, id: &SessionId, identity: Identity, tenant: Option<&TenantId>) -> Arc<Recorder> {
        let key = tenant.map_or_else(|| id.clone(), |_| separate_id(&self.context, id, tenant));
        let mut jobs = self.jobs.lock();
        if let Some(Job { recorder: Some(recorder), requested_at, .. }) = jobs.all.get_mut(&key)
            && !is_over(recorder)
        {
            *requested_at = Instant::now();
            return recorder.clone();
        }
        let tenant = tenant.or(self.opening.tenant.as_ref()).cloned();
        let opening = Opening { identity, tenant, ..self.opening.clone() };
        let recorder = join(&self.context, id, opening, tap(&self.server, None, true));
        let earlier = jobs.all.insert(key, Job::of(recorder.clone()));
        // The old writer leaves only after the new one has joined, so that the job stays live throughout.
        if let Some(unloaded) = earlier.filter(|job| job.recorder.is_none()) {
            recorder.record(Event::TapLeft(unloaded.writer));
        }
        recorder
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.lock().all.is_empty()
    }

    /// Runs the jobs' timers, and ends the idle ones. Returns warnings for the operator, each once.
    pub fn tick_jobs(&self) -> Vec<String> {
        self.tick_jobs_with(|_| None)
    }

    /// As `tick_jobs`, and `check` may add a warning about each job.
    pub(super) fn tick_jobs_with(&self, check: impl Fn(&Recorder) -> Option<String>) -> Vec<String> {
        let (turn, mut warnings) = (self.jobs.lock().next_turn(), Vec::new());
        for id in turn {
            let loaded = self.jobs.lock().all.get(&id).and_then(|job| job.recorder.clone());
            if let Some(recorder) = loaded {
                self.import_transcript(&recorder, IMPORT_INTERVAL);
                warnings.extend(check(&recorder).into_iter().chain(recorder.tick()));
            }
            self.end_or_unload(&id);
        }
        warnings
    }

    /// Ends an idle job, or unloads a quiet one if there are too many. The lock is held throughout, so that no request
    /// gets a job while it ends.
    fn end_or_unload(&self, id: &SessionId) {
        let mut jobs = self.jobs.lock();
        let is_crowded = jobs.all.len() > MAX_LOADED;
        let Some(job) = jobs.all.get_mut(id).filter(|job| !job.is_in_flight()) else { return };
        if job.may_be_idle() && self.end_if_idle(job) {
            tracing::debug!(job = %id, "dropped an idle job");
            jobs.all.remove(id);
        } else if is_crowded && job.requested_at.elapsed() >= QUIET_BEFORE_UNLOADING {
            // A job stays loaded while it has unwritten records or open calls, or a transcript, which only a loaded job
            // imports.
            let is_spare =
                |session: &Session| session.pending.is_empty() && session.tasks.is_empty() && session.links.is_empty();
            job.recorder.take_if(|recorder| recorder.is_written() && recorder.read(is_spare));
        }
    }

    /// Ends the job if it is idle, and returns whether the tap can forget it.
    fn end_if_idle(&self, job: &Job) -> bool {
        let Some(recorder) = self.recorder_of(job) else { return !self.context.state.session(&job.session).exists() };
        let (is_idle, is_killed, is_held) =
            recorder.read(|session| (store::is_idle(session), session.killed.is_some(), session.held.is_some()));
        match (is_idle, is_killed, is_held) {
            (false, ..) | (true, false, true) => false,
            // The tap stays in a killed job's journal, which keeps the job killed for as long as the tap runs.
            (true, true, _) => {
                self.importers.lock().remove(&job.session);
                recorder.leave();
                recorder.is_written()
            }
            (true, false, false) => {
                self.leave_session(&recorder, job.writer);
                true
            }
        }
    }

    pub fn leave_jobs(&self) {
        let all = std::mem::take(&mut self.jobs.lock().all);
        for job in all.into_values() {
            if let Some(recorder) = self.recorder_of(&job) {
                self.leave_session(&recorder, job.writer);
            }
        }
    }

    /// The job's recorder. It is `None` if the job is unloaded and its journal cannot be opened.
    fn recorder_of(&self, job: &Job) -> Option<Arc<Recorder>> {
        let exists = || self.context.state.session(&job.session).exists();
        let attach = || exists().then(|| Recorder::attach(&self.context, &job.session).ok())?.map(Arc::new);
        job.recorder.clone().or_else(attach)
    }
}

/// Whether the job named a run that has ended, so that its id now stands for a new session.
fn is_over(job: &Recorder) -> bool {
    job.read(|session| session.ended.is_some().then_some(session.killed.is_none()))
        .is_some_and(|ended_well| ended_well || job.is_replaced())
}
