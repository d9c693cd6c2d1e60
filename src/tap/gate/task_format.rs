//! Reads what MCP messages say about tasks, in both versions of the protocol.

use std::time::Duration;

use crate::domain::id::Fingerprint;
use crate::wire::json::Json;
use crate::wire::jsonrpc;

/// What is needed to poll a task.
pub struct TaskHandle {
    pub id: String,
    pub key: Fingerprint,
    pub poll_interval: Duration,
}

impl TaskHandle {
    /// The task that a tool call's result announces, in either version of the protocol.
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
    /// Holds the tool's result. A status in the older protocol has none.
    Completed(Option<Json<'a>>),
    Failed,
    Cancelled,
}

impl TaskEnd<'_> {
    /// Reads a task's status, or its result alone. `None` while the task runs.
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

/// Whether a tool call's result announces a task. A result with content may have a `taskId` of its own meaning.
pub fn is_announcement(result: Json<'_>) -> bool {
    let [id, task, kind, content] = result.pick(["taskId", "task", "resultType", "content"]);
    task.is_some_and(|task| task.get("taskId").is_some())
        || id.is_some() && (content.is_none() || kind.is_some_and(|kind| kind.is_text("task")))
}
