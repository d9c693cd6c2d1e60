//! Calls that run as tasks. Their result comes later, in another message, and belongs to the call that began them.

mod cancel;
mod ending;

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use self::cancel::await_cancelled_tasks;
pub use self::ending::TaskMessage;
use super::own_calls::protocol_meta;
use super::pending::InFlight;
use super::tenant::Asked;
use super::{Gate, Via, fairness};
use crate::domain::event::{Call, Event, Identity, Role};
use crate::domain::id::{self, Fingerprint, TenantId};
use crate::recorder::Recorder;
use crate::store::SessionDir;
use crate::wire::json::Json;
use crate::wire::jsonrpc;

/// Past this, one is forgotten: its result is still checked, under the method that fetched it.
const MAX_TASKS: usize = 10_000;

/// The call that a message's content belongs to.
#[derive(Clone)]
pub struct Origin {
    pub recorder: Arc<Recorder>,
    pub call: Call,
    pub asked: Asked,
    pub task: Option<Task>,
}

#[derive(Clone, Copy)]
pub struct Task {
    pub key: Fingerprint,
    /// The iteration that began it.
    pub call_number: u64,
}

impl Origin {
    pub fn of(flight: &InFlight) -> Origin {
        Origin { recorder: flight.recorder.clone(), call: flight.call.clone(), asked: flight.asked.clone(), task: None }
    }

    /// The tenant that the call is for.
    pub fn owner(&self) -> Option<&TenantId> {
        self.call.tenant.as_ref().or(self.recorder.tenant.as_ref())
    }

    /// Ask before the reply is recorded.
    pub fn call_number(&self) -> Option<u64> {
        let pending = || self.recorder.read(|session| session.pending.get(&self.call.id).map(|call| call.number));
        self.task.map(|task| task.call_number).or_else(pending).filter(|_| self.call.role.is_tool())
    }
}

struct Known {
    task: Task,
    /// A task must not keep an ended job's state in memory.
    recorder: Weak<Recorder>,
    is_of_job: bool,
    dir: SessionDir,
    /// Tells its session from others that have had the same id.
    run: Fingerprint,
    call: Call,
    asked: Asked,
    via: Via,
    since: Instant,
    stage: Stage,
}

enum Stage {
    /// With what its cancellation needs: its id, and the protocol's keys of its call's `_meta`.
    Running {
        id: String,
        meta: Vec<u8>,
    },
    /// In the older protocol, its result is still to be fetched.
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

#[derive(Default)]
pub struct Tasks {
    /// Oldest first.
    known: VecDeque<Known>,
    /// Stashes that wait for a task's final status, each with its session.
    subscribers: HashMap<Fingerprint, (Fingerprint, SyncSender<Vec<u8>>)>,
    closed: cancel::ClosedSessions,
}

/// What is needed to poll a task.
pub struct TaskHandle {
    pub id: String,
    pub key: Fingerprint,
    pub poll_interval: Duration,
}

impl TaskHandle {
    /// The task that a tool call's result announces, in either protocol era.
    pub fn in_result(result: Json<'_>) -> Option<TaskHandle> {
        let task = result.get("task").unwrap_or(result);
        let [id, modern, legacy] = task.pick(["taskId", "pollIntervalMs", "pollInterval"]);
        let millis = modern.or(legacy).and_then(|millis| serde_json::from_slice::<u32>(millis.bytes()).ok());
        let poll_interval = Duration::from_millis(millis.unwrap_or(1000).max(50).into());
        Some(TaskHandle { id: id?.text()?.into_owned(), key: jsonrpc::id_key(id?), poll_interval })
    }
}

/// How a task ended.
pub enum TaskEnd<'a> {
    /// With the tool's result. A status of the older era does not hold it.
    Completed(Option<Json<'a>>),
    Failed,
    Cancelled,
}

impl TaskEnd<'_> {
    /// From a task's status, or from its result alone. `None` while it runs.
    pub fn of(body: Json<'_>) -> Option<TaskEnd<'_>> {
        let [status, result, content] = body.pick(["status", "result", "content"]);
        match status.and_then(Json::text).as_deref() {
            Some("completed") => Some(TaskEnd::Completed(result)),
            Some("failed") => Some(TaskEnd::Failed),
            Some("cancelled") => Some(TaskEnd::Cancelled),
            _ => content.map(|_| TaskEnd::Completed(Some(body))),
        }
    }
}

/// The task that these params or this result name.
pub fn key_in(body: Json<'_>) -> Option<Fingerprint> {
    let [id, task] = body.pick(["taskId", "task"]);
    id.or_else(|| task?.get("taskId")).map(jsonrpc::id_key)
}

/// Whether a tool call's result announces a task. One that has content may only happen to have a `taskId`.
pub fn is_announcement(result: Json<'_>) -> bool {
    let [id, task, kind, content] = result.pick(["taskId", "task", "resultType", "content"]);
    task.is_some_and(|task| task.get("taskId").is_some())
        || id.is_some() && (content.is_none() || kind.is_some_and(|kind| kind.is_text("task")))
}

impl Gate {
    /// The call that a reply belongs to: for a request about a task, the one that began it.
    pub(super) fn origin_of(&self, flight: &InFlight) -> Origin {
        let of_task = flight.task.and_then(|key| self.task_origin(&flight.via, key, Some(&flight.recorder)));
        of_task.unwrap_or_else(|| Origin::of(flight))
    }

    /// For a message that belongs to no known call.
    pub(super) fn stray_origin(&self, via: &Via, name: &str) -> Origin {
        let recorder = self.recorder_of(via);
        let (id, server) = (recorder.next_entry(), self.server.clone());
        let call = Call { id, server, name: id::name(name), role: Role::Request, ..Call::default() };
        Origin { recorder, call, asked: Asked::default(), task: None }
    }

    /// The call that began a task, with its tool, tenant and session. `asker` is the session that asks about it.
    pub(super) fn task_origin(&self, via: &Via, key: Fingerprint, asker: Option<&Arc<Recorder>>) -> Option<Origin> {
        let own = self.router.own();
        let tasks = &mut self.state().tasks.known;
        // Two MCP sessions may number their tasks alike.
        let in_channel = tasks.iter().rposition(|known| known.task.key == key && known.via.channel == via.channel);
        let index = in_channel.or_else(|| tasks.iter().rposition(|known| known.task.key == key))?;
        let known = &mut tasks[index];
        // The tap may have let go of the job, and joined it again for this request.
        if let Some(reopened) = asker.filter(|asker| known.recorder.strong_count() == 0 && asker.dir.id == known.dir.id)
        {
            known.recorder = Arc::downgrade(reopened);
        }
        let job =
            || known.is_of_job.then(|| self.router.for_request(Some(known.dir.id.as_str()), Json::unchecked(b"")));
        Some(known.origin(known.recorder.upgrade().or_else(job).unwrap_or(own)))
    }

    /// Remembers a tool call whose result announces a task, and returns it with that task.
    pub(super) fn learn_task(&self, flight: &InFlight, result: Json<'_>) -> Option<Origin> {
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
        fairness::push(&mut self.state().tasks.known, known, MAX_TASKS, group);
        Some(Origin { task: Some(task), ..origin })
    }

    /// Returns where the task's final status goes if it passes the tap, and whether the session's subscriptions are
    /// within its share of `limit`.
    pub(super) fn subscribe_to_task(
        &self,
        recorder: &Recorder,
        key: Fingerprint,
        limit: usize,
    ) -> (Receiver<Vec<u8>>, bool) {
        let (owner, (subscriber, statuses)) = (fairness::owner(recorder), mpsc::sync_channel(1));
        let subscribers = &mut self.state().tasks.subscribers;
        let own = subscribers.values().filter(|(other, _)| *other == owner).count();
        let has_room = own < fairness::share(limit, subscribers.len());
        subscribers.insert(key, (owner, subscriber));
        (statuses, has_room)
    }

    pub(super) fn unsubscribe_from_task(&self, key: Fingerprint) {
        self.state().tasks.subscribers.remove(&key);
    }
}
