//! Calls that run as tasks. Their result comes later, in another message, and belongs to the call that began them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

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

/// Oldest first.
#[derive(Default)]
pub struct Tasks(VecDeque<Known>);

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
        let known = state.tasks.0.iter().rfind(|known| known.task.key == key)?;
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
        let tasks = &mut self.state().tasks.0;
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

    /// Credits a task's final result to its tool, once. `body` is the result itself, or a status that may hold it.
    pub(super) fn end_task(&self, origin: &Origin, body: Json<'_>, size: usize, images: Option<Images>) {
        let Some(Task { key, call_number }) = origin.task else { return };
        let [status, result, content] = body.pick(["status", "result", "content"]);
        let has_failed = status.is_some_and(|status| status.is_text("failed"));
        if !has_failed && result.or(content).is_none() {
            return;
        }
        let mut state = self.state();
        let known = state.tasks.0.iter_mut().rfind(|known| known.task.key == key);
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
