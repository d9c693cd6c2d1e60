//! Calls that run as tasks. Their result comes later, in another message, and belongs to the call that began them.

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::pending::InFlight;
use super::tenant::Asked;
use super::{Gate, Via};
use crate::domain::event::{Call, Event, Images, Role};
use crate::domain::id::{self, Fingerprint, TenantId};
use crate::domain::images::{ImageEvent, TaskResult};
use crate::store::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc;

/// Past this, the oldest is forgotten: its result is still checked, under the method that fetched it.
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
    /// A task must not keep an ended job's files open.
    recorder: Weak<Recorder>,
    call: Call,
    asked: Asked,
    has_ended: bool,
}

#[derive(Default)]
pub struct Tasks {
    /// Oldest first.
    known: VecDeque<Known>,
    /// Stashes that wait for a task's final status.
    subscribers: HashMap<Fingerprint, SyncSender<Vec<u8>>>,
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

impl Gate {
    /// The call that a reply belongs to: for a request about a task, the one that began it.
    pub(super) fn origin_of(&self, flight: &InFlight) -> Origin {
        flight.task.and_then(|key| self.task_origin(key)).unwrap_or_else(|| Origin::of(flight))
    }

    /// For a message that belongs to no known call.
    pub(super) fn stray_origin(&self, via: &Via, name: &str) -> Origin {
        let recorder = self.recorder_of(via);
        let (id, server) = (recorder.next_entry(), self.server.clone());
        let call = Call { id, server, name: id::name(name), role: Role::Request, ..Call::default() };
        Origin { recorder, call, asked: Asked::default(), task: None }
    }

    /// The call that began a task, with its tool, tenant and session.
    pub(super) fn task_origin(&self, key: Fingerprint) -> Option<Origin> {
        let state = self.state();
        let known = state.tasks.known.iter().rfind(|known| known.task.key == key)?;
        let recorder = known.recorder.upgrade();
        let (call, asked, task) = (known.call.clone(), known.asked.clone(), Some(known.task));
        drop(state);
        Some(Origin { recorder: recorder.unwrap_or_else(|| self.seats.own()), call, asked, task })
    }

    /// Remembers a tool call whose result is a task.
    pub(super) fn learn_task(&self, origin: &Origin, result: Json<'_>) {
        let is_new_call = origin.call.role.is_tool() && origin.task.is_none();
        let Some(key) = is_new_call.then(|| key_in(result)).flatten() else { return };
        let task = Task { key, call_number: origin.call_number().unwrap_or(0) };
        let tasks = &mut self.state().tasks.known;
        if tasks.len() >= MAX_TASKS {
            tasks.pop_front();
        }
        let recorder = Arc::downgrade(&origin.recorder);
        tasks.push_back(Known {
            task,
            recorder,
            call: origin.call.clone(),
            asked: origin.asked.clone(),
            has_ended: false,
        });
    }

    /// Returns where the task's final status goes if it passes the tap, and how many tasks now have a subscriber.
    pub(super) fn subscribe_to_task(&self, key: Fingerprint) -> (Receiver<Vec<u8>>, usize) {
        let (subscriber, statuses) = mpsc::sync_channel(1);
        let subscribers = &mut self.state().tasks.subscribers;
        subscribers.insert(key, subscriber);
        (statuses, subscribers.len())
    }

    pub(super) fn unsubscribe_from_task(&self, key: Fingerprint) {
        self.state().tasks.subscribers.remove(&key);
    }

    /// Credits a task's final result to its tool, once. `body` is the result itself, or a status that may hold it.
    pub(super) fn end_task(&self, origin: &Origin, body: Json<'_>, size: usize, images: Option<Images>) {
        let Some(Task { key, call_number }) = origin.task else { return };
        if let Some(subscriber) = self.state().tasks.subscribers.get(&key).filter(|_| TaskEnd::of(body).is_some()) {
            _ = subscriber.try_send(body.bytes().to_vec());
        }
        let [status, result, content] = body.pick(["status", "result", "content"]);
        let has_failed = status.is_some_and(|status| status.is_text("failed"));
        if !has_failed && result.or(content).is_none() {
            return;
        }
        let mut state = self.state();
        let known = state.tasks.known.iter_mut().rfind(|known| known.task.key == key);
        if known.is_none_or(|known| std::mem::replace(&mut known.has_ended, true)) {
            return;
        }
        drop(state);
        let is_error = has_failed || result.unwrap_or(body).get("isError").is_some_and(Json::is_true);
        let (tool, entry) = (origin.call.tool(), origin.call.id);
        let result = TaskResult { tool, entry, call_number, size: size as u64, is_error, images };
        origin.recorder.record(Event::Image(Box::new(ImageEvent::TaskEnded(result))));
    }
}
