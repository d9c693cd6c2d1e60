//! Cancels the tasks of killed sessions. A task outlives its request, so refusing calls would not stop it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{Known, Stage, Tasks};
use crate::domain::event::{Event, NoteKind, Outcome, Reply};
use crate::domain::id::Fingerprint;
use crate::domain::state::session::Session;
use crate::log::OrLog;
use crate::recorder::Recorder;
use crate::store::SessionDir;
use crate::tap::gate::flight::Origin;
use crate::tap::gate::transport::Transport;
use crate::tap::gate::via::Via;
use crate::wire::json::Json;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a kill leaves a server running, so that it can answer the cancellations.
const KILL_DELAY: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(5);
/// How many cancellations are sent at once. Over HTTP, each takes a connection.
const MAX_AT_ONCE: usize = 128;
/// How often the journals of sessions that the tap no longer has open are looked at.
const CLOSED_CHECK_EVERY: Duration = Duration::from_secs(1);

struct Cancellation {
    origin: Origin,
    via: Via,
    since: Instant,
    /// The task's id and its call's `_meta`. `None` for a completed task whose result was never fetched.
    request: Option<(String, Vec<u8>)>,
}

/// Waits briefly until the taps of a killed session have cancelled its tasks. Call it before ending taps or servers.
pub fn await_cancelled_tasks(recorder: &Recorder) {
    let is_cancelling = |session: &Session| {
        let has_tap = |writer| session.taps.iter().any(|tap| tap.writer == writer);
        session.killed.is_some() && session.tasks.keys().any(|call| has_tap(call.writer()))
    };
    let start = Instant::now();
    while recorder.read(is_cancelling) && start.elapsed() < KILL_DELAY {
        std::thread::sleep(POLL);
    }
}

impl Tasks {
    /// Sends `tasks/cancel` for each running task of a killed session, once, from a thread of its own.
    ///
    /// `transport_for` gives a transport like the one that carried the task's call.
    pub fn cancel_killed<W: Transport>(self: &Arc<Tasks>, transport_for: impl Fn(&Via) -> Arc<W> + Send + 'static) {
        let due = self.tap.contained(|| self.take_killed_tasks()).unwrap_or_default();
        if !due.is_empty() {
            let tasks = self.clone();
            let cancel = move || {
                for chunk in due.chunks(MAX_AT_ONCE) {
                    tasks.cancel(chunk, &transport_for);
                }
            };
            std::thread::Builder::new().spawn(cancel).or_log("start the thread that cancels tasks");
        }
    }

    fn take_killed_tasks(&self) -> Vec<Cancellation> {
        let killed = self.killed_sessions();
        let take = |known: &mut Known| {
            let recorder = killed.get(&known.run).filter(|_| !known.has_ended())?;
            let request = match std::mem::replace(&mut known.stage, Stage::Ended) {
                Stage::Running { id, meta } => Some((id, meta)),
                Stage::Completed | Stage::Ended => None,
            };
            let via = known.via.clone();
            known.via.request = None;
            Some(Cancellation { origin: known.origin(recorder.clone()), via, since: known.since, request })
        };
        if killed.is_empty() { Vec::new() } else { self.state.lock().known.iter_mut().filter_map(take).collect() }
    }

    /// The killed sessions that have unfinished tasks, by run.
    fn killed_sessions(&self) -> HashMap<Fingerprint, Arc<Recorder>> {
        let mut sessions: HashMap<Fingerprint, (Weak<Recorder>, SessionDir)> = HashMap::new();
        let mut closed = {
            let tasks = &mut *self.state.lock();
            for known in tasks.known.iter().rev().filter(|known| !known.has_ended()) {
                sessions.entry(known.run).or_insert_with(|| (known.recorder.clone(), known.dir.clone()));
            }
            std::mem::take(&mut tasks.closed)
        };
        let is_due = closed.checked_at.is_none_or(|at| at.elapsed() >= CLOSED_CHECK_EVERY);
        if is_due {
            closed.checked_at = Some(Instant::now());
            closed.journal_sizes.retain(|run, _| sessions.contains_key(run));
        }
        let mut reopen = |run, dir: &SessionDir| {
            let size = is_due.then(|| dir.journal().metadata().ok()).flatten()?.len();
            let has_grown = closed.journal_sizes.insert(run, size) != Some(size);
            has_grown.then(|| Recorder::attach(&self.tap.router.context, &dir.id).ok()).flatten().map(Arc::new)
        };
        let killed = sessions.into_iter().filter_map(|(run, (recorder, dir))| {
            let recorder = recorder.upgrade().or_else(|| reopen(run, &dir))?;
            recorder.read(|session| session.killed.is_some() && session.opening.run == run).then_some((run, recorder))
        });
        let killed = killed.collect();
        self.state.lock().closed = closed;
        killed
    }

    /// Sends every request before it waits for any answer, so that one slow answer delays no other request.
    fn cancel<W: Transport>(&self, tasks: &[Cancellation], transport_for: impl Fn(&Via) -> Arc<W>) {
        let send = |task: &Cancellation| {
            let ((id, meta), transport) = (task.request.as_ref()?, transport_for(&task.via));
            Some(self.own_calls.caller(&*transport, Json::unchecked(meta), ANSWER_TIMEOUT).cancel_task(id))
        };
        let requests: Vec<_> = tasks.iter().map(send).collect();
        for (Cancellation { origin, since, .. }, request) in tasks.iter().zip(requests) {
            if let Some(request) = request {
                let outcome = match request.and_then(|request| self.own_calls.await_answer(request)) {
                    Ok(_) => "the server accepted it".to_owned(),
                    Err(error) => format!("it failed, so the task may still run: {error:#}"),
                };
                let text = format!("mcpops sent tasks/cancel for a task of {}; {outcome}", origin.call.tool());
                self.tap.note_for(Some(origin), NoteKind::TaskCancel, 0, &text);
            }
            let micros = since.elapsed().as_micros().try_into().unwrap_or(u64::MAX);
            origin.recorder.record(Event::TaskEnded(Reply::without_result(origin.call.id, Outcome::Cancelled, micros)));
        }
    }
}
