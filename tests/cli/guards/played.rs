//! Either tap, between a client and a server that the test plays.

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Endpoint, McpClient, Message, Peer, Proxy, Sandbox, wait_for};

/// Sends what the test writes to a pipe, and keeps what it is sent.
const SERVER: &str = "cat replies & exec cat >>received";
const STREAM_HEAD: &[u8] =
    b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Wrap,
    /// `wrap`, inside a `run`.
    Supervised,
    Proxy,
}

enum Ends {
    Stdio { client: McpClient, replies: File, lines_read: usize },
    Http { proxy: Proxy, endpoint: Endpoint, client: Option<(Peer, bool)>, server: Option<Peer> },
}

/// Its own session is `job`, under the `unattended` profile.
pub struct Played {
    ends: Ends,
    /// The last request that the server got over HTTP.
    pub http_request: Option<Message>,
    pub sandbox: Sandbox,
}

impl Played {
    pub fn new(kind: Kind, config: &str) -> Played {
        let sandbox = Sandbox::new();
        sandbox.config(config);
        let ends = if kind == Kind::Proxy {
            let endpoint = Endpoint::new();
            let proxy = sandbox.proxy(&format!("{}/mcp", endpoint.url), &["--profile", "unattended"]);
            Ends::Http { proxy, endpoint, client: None, server: None }
        } else {
            assert!(sandbox.script("mkfifo replies").status().unwrap().success());
            let replies = File::options().read(true).write(true).open(sandbox.work().join("replies")).unwrap();
            let mut command = match kind {
                Kind::Wrap => sandbox
                    .around_script(&["wrap", "--name", "crm", "--session", "job", "--profile", "unattended"], SERVER),
                _ => sandbox
                    .around_script(&["run", "--session", "job"], &format!("$0 wrap --name crm -- sh -c '{SERVER}'")),
            };
            Ends::Stdio { client: McpClient::spawn(&mut command), replies, lines_read: 0 }
        };
        sandbox.session("job");
        Played { ends, http_request: None, sandbox }
    }

    pub fn client_sends(&mut self, message: &Value) {
        match &mut self.ends {
            Ends::Stdio { client, .. } => client.send(message),
            Ends::Http { proxy, client, .. } => {
                let headers = ["Authorization: Bearer dummy", "Mcp-Session-Id: s"];
                *client = Some((proxy.post(&headers, &message.to_string()), false));
            }
        }
    }

    pub fn server_receives(&mut self) -> Value {
        match &mut self.ends {
            Ends::Stdio { lines_read, .. } => {
                *lines_read += 1;
                wait_for("a request", || {
                    let received = fs::read_to_string(self.sandbox.work().join("received")).ok()?;
                    serde_json::from_str(received.lines().nth(*lines_read - 1)?).ok()
                })
            }
            Ends::Http { endpoint, server, .. } => {
                let server = server.insert(endpoint.accept());
                let request = self.http_request.insert(server.receive()).json();
                server.send(STREAM_HEAD);
                request
            }
        }
    }

    pub fn server_sends(&mut self, message: &Value) {
        match &mut self.ends {
            Ends::Stdio { replies, .. } => replies.write_all(format!("{message}\n").as_bytes()).unwrap(),
            Ends::Http { server, .. } => server.as_mut().unwrap().send_chunk(&format!("data: {message}\n\n")),
        }
    }

    /// Over HTTP, each message must be received before the next is sent.
    pub fn client_receives(&mut self) -> Value {
        let (client, has_head) = match &mut self.ends {
            Ends::Stdio { client, .. } => return client.receive(),
            Ends::Http { client, .. } => client.as_mut().unwrap(),
        };
        if !std::mem::replace(has_head, true) {
            client.receive_head();
        }
        let event = String::from_utf8(client.receive_chunk().unwrap()).unwrap();
        serde_json::from_str(event.split_once("data: ").unwrap().1).unwrap()
    }

    /// One request, with the server's result. Returns what the client got.
    pub fn exchange(&mut self, method: &str, params: Value, result: Value) -> Value {
        self.client_sends(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        assert_eq!(self.server_receives()["method"], method);
        self.server_sends(&json!({"jsonrpc": "2.0", "id": 1, "result": result}));
        self.client_receives()
    }
}
