//! Calls that run as tasks. Their result comes later, in another message, and belongs to the call that began them.

mod cancel;
mod ending;

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

pub use self::cancel::await_cancelled_tasks;
pub use self::ending::TaskMessage;
use super::context::TapContext;
use super::fairness;
use super::flight::{Asked, InFlight, Origin, Task};
use super::own_calls::{OwnCalls, protocol_meta};
use super::task_format::{TaskHandle, is_announcement};
use super::via::Via;
use crate::domain::event::{Call, Event, Identity};
use crate::domain::id::Fingerprint;
use crate::recorder::Recorder;
use crate::store::SessionDir;
use crate::wire::json::Json;

/// Past this, a task is forgotten. Its result is still checked, under the method that fetched it.
const MAX_TASKS: usize = 10_000;

struct Known {
    task: Task,
    /// Weak, so that a task does not keep an ended job's state in memory.
    recorder: Weak<Recorder>,
    is_of_job: bool,
    dir: SessionDir,
    /// The session's run, which tells it from other sessions that have had the same id.
    run: Fingerprint,
    call: Call,
    asked: Asked,
    via: Via,
    since: Instant,
    stage: Stage,
}

enum Stage {
    /// Holds what a cancellation needs: the task's id, and the protocol's keys of its call's `_meta`.
    Running {
        id: String,
        meta: Vec<u8>,
    },
    /// The task is done, and in the older protocol its result is still to be fetched.
    Completed,
    Ended,
}

impl Known {
    fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended)
    }

    fn origin(&self, recorder: Arc<Recorder>) -> Origin {
        Origin { recorder, call: self.call.clone(), asked: self.asked.clone(), task: Some(self.task) }
    }
}

pub struct Tasks {
    tap: Arc<TapContext>,
    own_calls: Arc<OwnCalls>,
    state: Mutex<State>,
}

/// The sessions that have unfinished tasks, and that the tap no longer has open.
#[derive(Default)]
struct ClosedSessions {
    checked_at: Option<Instant>,
    /// The size of each journal, by run. A journal is read again only when it has grown.
    journal_sizes: HashMap<Fingerprint, u64>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    known: VecDeque<Known>,
    /// Stashes that wait for a task's final status, each with its session.
    subscribers: HashMap<Fingerprint, (Fingerprint, SyncSender<Vec<u8>>)>,
    closed: ClosedSessions,
}

impl Tasks {
    pub fn new(tap: &Arc<TapContext>, own_calls: &Arc<OwnCalls>) -> Arc<Tasks> {
        Arc::new(Tasks { tap: tap.clone(), own_calls: own_calls.clone(), state: Mutex::default() })
    }

    /// The call that a reply belongs to: for a request about a task, the one that began it.
    pub fn origin_of(&self, flight: &InFlight) -> Origin {
        let of_task = flight.task.and_then(|key| self.origin(&flight.via, key, Some(&flight.recorder)));
        of_task.unwrap_or_else(|| Origin::of(flight))
    }

    /// The call that began a task, with its tool, tenant and session. `asker` is the session that asks about it.
    pub fn origin(&self, via: &Via, key: Fingerprint, asker: Option<&Arc<Recorder>>) -> Option<Origin> {
        let own = self.tap.router.own();
        let tasks = &mut self.state.lock().known;
        // Two MCP sessions may number their tasks alike.
        let in_channel = tasks.iter().rposition(|known| known.task.key == key && known.via.channel == via.channel);
        let index = in_channel.or_else(|| tasks.iter().rposition(|known| known.task.key == key))?;
        let known = &mut tasks[index];
        // The tap may have closed the job's session, and opened it again for this request.
        if let Some(reopened) = asker.filter(|asker| known.recorder.strong_count() == 0 && asker.dir.id == known.dir.id)
        {
            known.recorder = Arc::downgrade(reopened);
        }
        let job = || known.is_of_job.then(|| self.tap.router.for_job(&known.dir.id));
        Some(known.origin(known.recorder.upgrade().or_else(job).unwrap_or(own)))
    }

    /// Remembers a tool call whose result announces a task, and returns it with that task.
    pub fn learn_start(&self, flight: &InFlight, result: Json<'_>) -> Option<Origin> {
        let is_task = flight.call.role.is_tool() && is_announcement(result);
        let TaskHandle { id, key, .. } = is_task.then(|| TaskHandle::in_result(result)).flatten()?;
        let (origin, recorder) = (Origin::of(flight), &flight.recorder);
        let task = Task { key, call_number: origin.call_number().unwrap_or(0) };
        let meta = protocol_meta(Json::unchecked(flight.meta.as_deref().unwrap_or_default()));
        let known = Known {
            task,
            recorder: Arc::downgrade(recorder),
            is_of_job: recorder.read(|session| session.opening.identity == Identity::Job),
            dir: recorder.dir.clone(),
            run: recorder.read(|session| session.opening.run),
            call: flight.call.clone(),
            asked: flight.asked.clone(),
            via: flight.via.clone(),
            since: flight.since,
            stage: Stage::Running { id, meta: serde_json::to_vec(&meta).unwrap_or_default() },
        };
        recorder.record(Event::TaskStarted(flight.call.id));
        // Ended tasks are counted apart, so that a session's many short tasks do not displace its long one.
        let group = |known: &Known| known.run.and(Fingerprint(known.has_ended().into()));
        fairness::push(&mut self.state.lock().known, known, MAX_TASKS, group);
        Some(Origin { task: Some(task), ..origin })
    }

    /// Subscribes to a task's final status. Also returns whether the session is within its share of `limit`.
    pub fn subscribe(&self, recorder: &Recorder, key: Fingerprint, limit: usize) -> (Receiver<Vec<u8>>, bool) {
        let (owner, (subscriber, statuses)) = (fairness::owner(recorder), mpsc::sync_channel(1));
        let subscribers = &mut self.state.lock().subscribers;
        let own = subscribers.values().filter(|(other, _)| *other == owner).count();
        let has_room = own < fairness::share(limit, subscribers.len());
        subscribers.insert(key, (owner, subscriber));
        (statuses, has_room)
    }

    pub fn unsubscribe(&self, key: Fingerprint) {
        self.state.lock().subscribers.remove(&key);
    }
}
