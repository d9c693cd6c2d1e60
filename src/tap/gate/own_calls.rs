//! Calls that the tap makes to its server by itself. The client never sees them, and they are no iterations.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use serde_json::{Map, Value, json};

use super::tasks::{TaskEnd, TaskHandle};
use super::{Gate, Transport};
use crate::wire::json::Json;
use crate::wire::jsonrpc::{Message, Response};
use crate::wire::mcp::{Answer, Cursors, listed_tools};
use crate::wire::mcp_headers;

const MAX_PAGES: usize = 1_000;

#[derive(Default)]
pub struct OwnCalls {
    /// Drawn at the first call, so that no client's id can match ours.
    prefix: Option<String>,
    made: u64,
    awaited: HashMap<String, SyncSender<Vec<u8>>>,
    /// Of the tools that the tap has called over HTTP, by name.
    input_schemas: HashMap<String, Value>,
}

impl OwnCalls {
    /// Returns whether the response was to one of ours, even one that nobody awaits any longer.
    pub fn claim(&mut self, response: &Response<'_>, bytes: &[u8]) -> bool {
        let Some(id) = self.own_id(response) else { return false };
        self.awaited.remove(id.as_ref()).into_iter().for_each(|caller| _ = caller.send(bytes.to_vec()));
        true
    }

    fn own_id<'a>(&self, response: &Response<'a>) -> Option<Cow<'a, str>> {
        self.prefix.as_ref().and_then(|prefix| response.id.text().filter(|id| id.starts_with(prefix)))
    }

    /// For a response whose id may be yet to come. It is then ours only if the client awaits none.
    pub fn would_claim(&self, response: &Response<'_>, is_client_owed: bool) -> bool {
        self.own_id(response).is_some() || response.id.is_null() && self.prefix.is_some() && !is_client_owed
    }

    pub fn abandon(&mut self) {
        self.awaited.clear();
    }
}

/// A server's JSON-RPC error, with its code.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Rejected(Option<i32>, String);

/// Makes the tap's own requests, in the protocol version of one request of the client.
pub struct Caller<'a> {
    gate: &'a Gate,
    transport: &'a dyn Transport,
    /// The protocol's own keys of that request's `_meta`.
    meta: Map<String, Value>,
    /// For each request.
    timeout: Duration,
}

/// One of the tap's own requests, on its way.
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

impl Gate {
    /// `meta` is that of a request of the client.
    pub fn caller<'a>(&'a self, transport: &'a dyn Transport, meta: Json<'_>, timeout: Duration) -> Caller<'a> {
        Caller { gate: self, transport, meta: protocol_meta(meta), timeout }
    }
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
                self.gate.state().own_calls.input_schemas.remove(tool);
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
    /// The tap asks for it, since a client that has cached the tool list never sends one past it.
    fn input_schema(&self, tool: &str) -> Value {
        if !self.needs_headers() {
            return Value::Null;
        }
        if let Some(known) = self.gate.state().own_calls.input_schemas.get(tool) {
            return known.clone();
        }
        let Ok(schema) = self.find_in_tool_list(tool) else { return Value::Null };
        self.gate.state().own_calls.input_schemas.insert(tool.to_owned(), schema.clone());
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
        self.gate.await_answer(self.send(method, params, input_schema)?)
    }

    fn send(&self, method: &str, mut params: Value, input_schema: &Value) -> anyhow::Result<Sent> {
        let (caller, reply) = mpsc::sync_channel(1);
        let id = {
            let state = &mut *self.gate.state();
            if state.closed.is_some() {
                bail!("the server has gone");
            }
            let calls = &mut state.own_calls;
            calls.made += 1;
            let id = format!(
                "{}{}",
                calls
                    .prefix
                    .get_or_insert_with(|| format!("mcpops-{:08x}-", crate::recorder::Recorder::new_writer().0)),
                calls.made
            );
            calls.awaited.insert(id.clone(), caller);
            id
        };
        if !self.meta.is_empty() {
            params["_meta"] = self.meta.clone().into();
        }
        let headers =
            if self.needs_headers() { mcp_headers::for_request(method, &params, input_schema) } else { Vec::new() };
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.transport.ask_server(request.to_string().as_bytes(), &headers);
        Ok(Sent { id, reply, at: Instant::now(), timeout: self.timeout })
    }
}

impl Gate {
    /// Returns the bytes of the request's result.
    pub(super) fn await_answer(&self, Sent { id, reply, at, timeout }: Sent) -> anyhow::Result<Vec<u8>> {
        let reply = reply.recv_timeout(timeout.saturating_sub(at.elapsed()));
        self.state().own_calls.awaited.remove(&id);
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
