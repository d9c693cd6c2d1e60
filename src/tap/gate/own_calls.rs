//! Calls that the tap itself makes to its server. The client never sees them, and they do not count as iterations.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tracing::debug;

use super::task_format::{TaskEnd, TaskHandle};
use super::transport::Transport;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc::{Message, Response};
use crate::wire::mcp::{Answer, Cursors, listed_tools};
use crate::wire::mcp_headers;

const MAX_PAGES: usize = 1_000;

#[derive(Default)]
pub struct OwnCalls {
    state: Mutex<State>,
    /// The `_meta` of the client's first request after its handshake.
    pub(super) client_meta: OnceLock<Vec<u8>>,
}

#[derive(Default)]
struct State {
    /// The start of the tap's request ids. It is random, so that no client's id can match one.
    prefix: Option<String>,
    made: u64,
    awaited: HashMap<String, SyncSender<Vec<u8>>>,
    /// The input schemas of the tools that the tap has called over HTTP, by name.
    input_schemas: HashMap<String, Value>,
    is_closed: bool,
}

impl State {
    fn own_id<'a>(&self, response: &Response<'a>) -> Option<Cow<'a, str>> {
        self.prefix.as_ref().and_then(|prefix| response.id.text().filter(|id| id.starts_with(prefix)))
    }
}

impl OwnCalls {
    /// Hands a response to its caller. Returns whether it answers a call of the tap's, even one that has timed out.
    pub fn claim(&self, response: &Response<'_>, bytes: &[u8]) -> bool {
        let mut state = self.state.lock();
        let Some(id) = state.own_id(response) else { return false };
        if let Some(caller) = state.awaited.remove(id.as_ref()) {
            _ = caller.send(bytes.to_vec());
        }
        true
    }

    /// Whether an oversized response answers the tap. While its id is unread, that is assumed only if the client awaits
    /// no reply.
    pub fn would_claim(&self, response: &Response<'_>, is_client_owed: bool) -> bool {
        let state = self.state.lock();
        state.own_id(response).is_some() || response.id.is_null() && state.prefix.is_some() && !is_client_owed
    }

    /// Fails the calls that await an answer, and all later ones.
    pub fn abandon(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.awaited.clear();
    }

    /// `meta` is the `_meta` of a client's request, whose protocol version the caller repeats.
    pub fn caller<'a>(&'a self, transport: &'a dyn Transport, meta: Json<'_>, timeout: Duration) -> Caller<'a> {
        Caller { calls: self, transport, meta: protocol_meta(meta), timeout }
    }

    /// Returns the bytes of the request's result.
    pub fn await_answer(&self, Sent { id, reply, at, timeout }: Sent) -> anyhow::Result<Vec<u8>> {
        let reply = reply.recv_timeout(timeout.saturating_sub(at.elapsed()));
        self.state.lock().awaited.remove(&id);
        let reply = reply.ok().with_context(|| format!("no answer in {} s", timeout.as_secs()))?;
        let Some(Message::Response(response)) = Message::parse(Json::unchecked(&reply)) else {
            bail!("its answer cannot be read")
        };
        match (response.body, Answer::of(response.body)) {
            (Err(error), Answer::Failed(words)) => {
                bail!(Rejected(error.get("code").and_then(|code| serde_json::from_slice(code.bytes()).ok()), words))
            }
            (Ok(result) | Err(result), _) => Ok(result.bytes().to_vec()),
        }
    }
}

/// A server's JSON-RPC error, with its code.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Rejected(Option<i32>, String);

/// Makes the tap's own requests, in the protocol version of one request of the client.
pub struct Caller<'a> {
    calls: &'a OwnCalls,
    transport: &'a dyn Transport,
    /// The protocol's own keys of that request's `_meta`.
    meta: Map<String, Value>,
    /// The timeout of each request.
    timeout: Duration,
}

/// A request of the tap's own that awaits its answer.
pub struct Sent {
    id: String,
    reply: Receiver<Vec<u8>>,
    at: Instant,
    timeout: Duration,
}

/// The protocol's own keys of a request's `_meta`.
pub fn protocol_meta(meta: Json<'_>) -> Map<String, Value> {
    let mut meta: Map<String, Value> = serde_json::from_slice(meta.bytes()).unwrap_or_default();
    meta.retain(|key, _| key.starts_with("io.modelcontextprotocol/"));
    meta
}

impl Caller<'_> {
    /// Calls a tool, and returns its result's bytes. If the server runs the call as a task, it waits for that.
    pub fn call(&self, tool: &str, arguments: &Map<String, Value>) -> anyhow::Result<Vec<u8>> {
        let send =
            || self.request("tools/call", json!({"name": tool, "arguments": arguments}), &self.input_schema(tool));
        let is_mismatch =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Rejected(Some(mcp_headers::MISMATCH), _)));
        let mut result = match send() {
            // The tool's schema has changed since it was listed.
            Err(error) if is_mismatch(&error) => {
                self.calls.state.lock().input_schemas.remove(tool);
                send()?
            }
            result => result?,
        };
        if let Some(task) = TaskHandle::in_result(Json::unchecked(&result)) {
            result = self.await_task(&task)?;
        }
        match Answer::of(Ok(Json::unchecked(&result))) {
            Answer::Failed(words) => bail!(words),
            Answer::InputRequired => bail!("it asked for more input"),
            Answer::Complete => Ok(result),
        }
    }

    /// The task's status, as `tasks/get` gives it.
    pub fn poll(&self, task: &TaskHandle) -> anyhow::Result<Vec<u8>> {
        self.request("tasks/get", json!({"taskId": task.id}), &Value::Null)
    }

    pub fn cancel_task(&self, id: &str) -> anyhow::Result<Sent> {
        self.send("tasks/cancel", json!({"taskId": id}), &Value::Null)
    }

    fn await_task(&self, task: &TaskHandle) -> anyhow::Result<Vec<u8>> {
        let start = Instant::now();
        while let Some(left) = self.timeout.checked_sub(start.elapsed()) {
            std::thread::sleep(task.poll_interval.min(left));
            match TaskEnd::of(Json::unchecked(&self.poll(task)?)) {
                Some(TaskEnd::Completed(Some(result))) => return Ok(result.bytes().to_vec()),
                Some(_) => bail!("its task ended without a result"),
                None => {}
            }
        }
        bail!("its task did not end in {} s", self.timeout.as_secs())
    }

    fn needs_headers(&self) -> bool {
        self.transport.has_headers() && self.meta.contains_key("io.modelcontextprotocol/protocolVersion")
    }

    /// The schema that says which arguments go into headers. Null if none do, or if it cannot be learned.
    ///
    /// The tap lists the tools itself, since a client that has cached them sends no listing through it.
    fn input_schema(&self, tool: &str) -> Value {
        if !self.needs_headers() {
            return Value::Null;
        }
        if let Some(known) = self.calls.state.lock().input_schemas.get(tool) {
            return known.clone();
        }
        let Ok(schema) = self.find_in_tool_list(tool) else { return Value::Null };
        self.calls.state.lock().input_schemas.insert(tool.to_owned(), schema.clone());
        schema
    }

    fn find_in_tool_list(&self, tool: &str) -> anyhow::Result<Value> {
        let (mut params, mut cursors) = (json!({}), Cursors::default());
        for _ in 0..MAX_PAGES {
            let page = self.request("tools/list", params, &Value::Null)?;
            let page = Json::unchecked(&page);
            let listed = listed_tools(page).find(|listed| listed.name == tool);
            if let Some(schema) = listed.and_then(|listed| listed.json.get("inputSchema")) {
                return Ok(serde_json::from_slice(schema.bytes())?);
            }
            let next = page.get("nextCursor").and_then(Json::text);
            let Some(cursor) = next.filter(|cursor| cursors.leads_on(cursor)) else { break };
            params = json!({"cursor": cursor});
        }
        Ok(Value::Null)
    }

    /// Sends one request, and returns its result's bytes.
    fn request(&self, method: &str, params: Value, input_schema: &Value) -> anyhow::Result<Vec<u8>> {
        self.calls.await_answer(self.send(method, params, input_schema)?)
    }

    fn send(&self, method: &str, mut params: Value, input_schema: &Value) -> anyhow::Result<Sent> {
        let (caller, reply) = mpsc::sync_channel(1);
        let id = {
            let calls = &mut *self.calls.state.lock();
            ensure!(!calls.is_closed, "the server has gone");
            calls.made += 1;
            let prefix = calls.prefix.get_or_insert_with(|| format!("mcpops-{:08x}-", Recorder::new_writer().0));
            let id = format!("{prefix}{}", calls.made);
            calls.awaited.insert(id.clone(), caller);
            id
        };
        if !self.meta.is_empty() {
            params["_meta"] = self.meta.clone().into();
        }
        let headers =
            if self.needs_headers() { mcp_headers::for_request(method, &params, input_schema) } else { Vec::new() };
        debug!(method, id, "sending a request of the tap's own");
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.transport.ask_server(request.to_string().as_bytes(), &headers);
        Ok(Sent { id, reply, at: Instant::now(), timeout: self.timeout })
    }
}
