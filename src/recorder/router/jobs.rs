//! The jobs that requests name. A job shares the tap with others, so it is stopped only by refusing its calls.
//!
//! The tap stays in a job's journal from its first request until it is idle, which is what makes the job live. That
//! does not depend on whether the job's files are open, or its state is in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::joining::{free_for_next_run, join, tap};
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

/// What gave a job its id.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Request,
    /// The host's own id for a conversation.
    Host,
    McpSession,
}

/// The id and the tenant that a job's requests give.
type Key = (SessionId, Option<TenantId>);

#[derive(Default)]
pub struct Jobs {
    all: BTreeMap<Key, Job>,
    /// The last job of the last turn, and the time of that turn.
    last_turn: Option<(Key, Instant)>,
}

struct Job {
    /// `None` while its state is not in memory.
    recorder: Option<Arc<Recorder>>,
    session: SessionId,
    /// The tap's id in the job's journal.
    writer: WriterId,
    requested_at: Instant,
    idle_gap: Duration,
    /// Whether the job had its run, and so that run's limits, when the recorder was made.
    had_run: bool,
}

impl Job {
    fn of(recorder: Arc<Recorder>) -> Job {
        Job {
            session: recorder.dir.id.clone(),
            writer: recorder.writer(),
            requested_at: Instant::now(),
            idle_gap: recorder.read(|session| session.policy().idle_gap()),
            had_run: recorder.read(|session| session.opening.parent.is_some()),
            recorder: Some(recorder),
        }
    }

    fn is_in_flight(&self) -> bool {
        self.recorder.as_ref().is_some_and(|recorder| Arc::strong_count(recorder) > 1)
    }

    /// Its recorder, unless the tap must join the session anew: the job has ended, so that its id stands for a new
    /// session, the tap was taken out of it, or another request has since given it a tenant or a run.
    fn usable(&self) -> Option<Arc<Recorder>> {
        let recorder = self.recorder.as_ref()?;
        let (has_ended, is_killed, is_member, has_gained) = recorder.read(|session| {
            let Opening { tenant, parent, .. } = &session.opening;
            let has_gained = tenant.is_some() && recorder.tenant.is_none() || parent.is_some() && !self.had_run;
            (session.ended.is_some(), session.killed.is_some(), has_tap(session, self.writer), has_gained)
        });
        if has_ended && is_killed {
            free_for_next_run(&recorder.context, &recorder.dir.id);
        }
        let is_over = has_ended && (!is_killed || recorder.is_replaced());
        let is_outdated = has_gained && !self.is_in_flight();
        (is_member && !is_over && !is_outdated).then(|| recorder.clone())
    }

    fn has_ended(&self) -> bool {
        let has_ended = |session: &Session| session.ended.is_some() && session.killed.is_none();
        self.recorder.as_ref().is_some_and(|recorder| recorder.read(has_ended))
    }

    fn may_be_idle(&self) -> bool {
        self.requested_at.elapsed() >= self.idle_gap
    }
}

impl Jobs {
    /// The jobs whose timers run now.
    fn next_turn(&mut self) -> Vec<Key> {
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
        let turn: Vec<Key> = due.take(JOBS_PER_TURN).map(|(id, _)| id.clone()).collect();
        self.last_turn = turn.last().map(|last| (last.clone(), Instant::now()));
        turn
    }
}

impl SessionRouter {
    /// The recorder of a job's session, which is joined if need be. A failing disk does not make this fail.
    ///
    /// `tenant` is one that the request names.
    pub(super) fn job(&self, id: &SessionId, source: Source, tenant: Option<&TenantId>) -> Arc<Recorder> {
        let key = (id.clone(), tenant.cloned());
        let mut jobs = self.jobs.lock();
        if let Some(job) = jobs.all.get_mut(&key)
            && let Some(recorder) = job.usable()
        {
            job.requested_at = Instant::now();
            return recorder;
        }
        let tenant = tenant.cloned().or_else(|| self.default_tenant(id));
        let identity = if source == Source::Host { Identity::Host } else { Identity::Job };
        let job = match source {
            // The job keeps its name when its session has to take an id such as `JOB+TENANT`.
            Source::Request => Some(id.clone()),
            // A proxy's clients count as runs of one job, since nobody chose their names.
            Source::McpSession => Some(self.own().dir.id.clone()),
            Source::Host => None,
        };
        let opening = Opening { identity, job, tenant, ..self.opening.clone() };
        let recorder = join(&self.context, id, opening, tap(&self.server, None, true));
        let earlier = jobs.all.insert(key, Job::of(recorder.clone()));
        // The old writer leaves only after the new one has joined, so that the job stays live throughout.
        if let Some(earlier) = earlier.filter(|earlier| recorder.read(|session| has_tap(session, earlier.writer))) {
            recorder.record(Event::TapLeft(earlier.writer));
        }
        recorder
    }

    /// The tenant for a job whose request names none: the tap's. A run's tenant yields to one that an earlier request
    /// gave the job, or the job's calls and its model requests could end up in two sessions.
    fn default_tenant(&self, job: &SessionId) -> Option<TenantId> {
        let is_of_run = self.opening.identity == Identity::Run && self.opening.tenant.is_some();
        let named_earlier = || {
            self.own().read(|run| run.opening.tenant.clone())?;
            let known = self.context.state.session(job).recent().ok().filter(store::goes_on)?.opening;
            known.tenant.filter(|_| known.parent == self.opening.parent)
        };
        is_of_run.then(named_earlier).flatten().or_else(|| self.opening.tenant.clone())
    }

    /// The loaded jobs that requests have named by this id, whatever their tenant.
    pub(super) fn jobs_named(&self, id: &SessionId) -> Vec<Arc<Recorder>> {
        let jobs = self.jobs.lock();
        let named = jobs.all.range((id.clone(), None)..).take_while(|((other, _), _)| other == id);
        named.filter_map(|(_, job)| job.recorder.clone()).collect()
    }

    /// Whether it has ever served a session besides its own.
    pub fn has_jobs(&self) -> bool {
        self.state.lock().is_shared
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

    /// Drops a job that has ended or is idle, or unloads a quiet one if there are too many. The lock is held throughout, so that no request
    /// gets a job while it ends.
    fn end_or_unload(&self, id: &Key) {
        let mut jobs = self.jobs.lock();
        let is_crowded = jobs.all.len() > MAX_LOADED;
        let Some(job) = jobs.all.get_mut(id).filter(|job| !job.is_in_flight()) else { return };
        if job.has_ended() {
            self.importers.lock().remove(&job.session);
            jobs.all.remove(id);
        } else if job.may_be_idle() && self.end_if_idle(job) {
            tracing::debug!(job = %job.session, "dropped an idle job");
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

fn has_tap(session: &Session, writer: WriterId) -> bool {
    session.taps.iter().any(|tap| tap.writer == writer)
}
