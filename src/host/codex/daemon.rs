//! The daemon that runs the turns of every interactive Codex. It outlives a terminal, and is never signalled.
//!
//! It speaks JSON-RPC over WebSocket on a socket in the Codex home. Codex calls that interface experimental.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::domain::event::Link;
use crate::host::interface::{Daemon, Turn};

const SOCKET: &str = "app-server-control/app-server-control.sock";
const TIMEOUT: Duration = Duration::from_secs(5);

struct Connection {
    socket: WebSocket<UnixStream>,
    conversation: String,
    requests: u64,
}

/// Connects to the daemon in the conversation's Codex home. `None` if no daemon listens there.
pub fn connect(link: &Link) -> anyhow::Result<Option<Box<dyn Daemon>>> {
    // A socket's address has a short limit, so under a long home this path is a link to the socket.
    let stream = match link.home.join(SOCKET).canonicalize().and_then(UnixStream::connect) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            return Ok(None);
        }
        stream => stream?,
    };
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let (socket, _) = tungstenite::client("ws://localhost/", stream).map_err(|error| anyhow!("{error}"))?;
    let mut daemon = Connection { socket, conversation: link.conversation.to_string(), requests: 0 };
    daemon.ask("initialize", json!({"clientInfo": {"name": "mcpops", "version": env!("CARGO_PKG_VERSION")}}))?;
    daemon.socket.send(Message::text(json!({"method": "initialized"}).to_string()))?;
    Ok(Some(Box::new(daemon)))
}

impl Daemon for Connection {
    fn turns(&mut self) -> anyhow::Result<Vec<Turn>> {
        let loaded = self.ask("thread/loaded/list", json!({}))?;
        let mut turns = Vec::new();
        for thread in loaded["data"].as_array().context("it lists no threads")?.iter().filter_map(Value::as_str) {
            let is_main = thread == self.conversation;
            let about = match self.ask("thread/read", json!({"threadId": thread})) {
                // Another session's thread may close at any moment.
                Err(_) if !is_main => continue,
                about => about?["thread"].take(),
            };
            if (is_main || about["sessionId"] == self.conversation) && about["status"]["type"] == "active" {
                let latest = self.ask("thread/turns/list", json!({"threadId": thread, "limit": 1}))?["data"][0].take();
                let id = latest["id"].as_str().filter(|_| latest["status"] == "inProgress");
                turns.extend(id.map(|id| Turn { thread: thread.to_owned(), id: id.to_owned() }));
            }
        }
        Ok(turns)
    }

    fn interrupt(&mut self, turn: &Turn) -> anyhow::Result<()> {
        self.ask("turn/interrupt", json!({"threadId": turn.thread, "turnId": turn.id})).map(drop)
    }
}

impl Connection {
    fn ask(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        self.requests += 1;
        self.socket
            .send(Message::text(json!({"id": self.requests, "method": method, "params": params}).to_string()))?;
        let start = Instant::now();
        while start.elapsed() < TIMEOUT {
            let Message::Text(text) = self.socket.read().with_context(|| format!("no answer to {method}"))? else {
                continue;
            };
            let mut reply: Value = serde_json::from_str(&text).unwrap_or_default();
            if reply["id"] == self.requests && reply["method"].is_null() {
                ensure!(reply["error"].is_null(), "it refused {method}: {}", reply["error"]["message"]);
                return Ok(reply["result"].take());
            }
        }
        bail!("no answer to {method}")
    }
}
