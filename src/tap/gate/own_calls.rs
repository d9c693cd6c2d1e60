//! Calls that the tap makes to its server by itself. The client never sees them, and they are no iterations.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::{Context as _, bail};
use serde_json::{Map, Value, json};

use super::{Gate, Wire};
use crate::wire::json::Json;
use crate::wire::jsonrpc::{Message, Response};
use crate::wire::mcp::Answer;

#[derive(Default)]
pub struct OwnCalls {
    /// Drawn at the first call, so that no client's id can match ours.
    prefix: Option<String>,
    made: u64,
    awaited: HashMap<String, SyncSender<Vec<u8>>>,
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

impl Gate {
    /// The result's bytes. `meta` is that of a request of the client, from which the protocol's own keys are copied.
    pub fn call_server(
        &self,
        wire: &dyn Wire,
        tool: &str,
        arguments: &Map<String, Value>,
        meta: Json<'_>,
        timeout: Duration,
    ) -> anyhow::Result<Vec<u8>> {
        let (caller, reply) = mpsc::sync_channel(1);
        let id = {
            let state = &mut *self.state();
            if state.closed.is_some() {
                bail!("the server has gone");
            }
            let calls = &mut state.own_calls;
            calls.made += 1;
            let id = format!(
                "{}{}",
                calls.prefix.get_or_insert_with(|| format!("mcpops-{:08x}-", crate::store::Recorder::new_writer().0)),
                calls.made
            );
            calls.awaited.insert(id.clone(), caller);
            id
        };
        let mut meta: Map<String, Value> = serde_json::from_slice(meta.bytes()).unwrap_or_default();
        meta.retain(|key, _| key.starts_with("io.modelcontextprotocol/"));
        let mut params = json!({"name": tool, "arguments": arguments});
        if !meta.is_empty() {
            params["_meta"] = meta.into();
        }
        wire.ask_server(
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string().as_bytes(),
        );

        let reply = reply.recv_timeout(timeout);
        self.state().own_calls.awaited.remove(&id);
        let reply = reply.ok().with_context(|| format!("no answer in {} s", timeout.as_secs()))?;
        let Some(Message::Response(response)) = Message::parse(Json::unchecked(&reply)) else {
            bail!("its answer cannot be read")
        };
        match (Answer::of(response.body), response.body) {
            (Answer::Failed(words), _) => bail!(words),
            (Answer::Complete, Ok(result)) => Ok(result.bytes().to_vec()),
            _ => bail!("it asked for more input"),
        }
    }
}
