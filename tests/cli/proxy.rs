//! The HTTP tap, between a client and a server that the test plays.

mod access;
mod faults;
mod guards;
mod redirects;
mod relay;
mod stalled;
mod webhook;

use serde_json::{Value, json};

use crate::support::{Endpoint, Message, Peer, Proxy, Sandbox, assert_mentions, call_line, detections, wait_for};

const JSON: &str = "Content-Type: application/json";
const REPLY: &str = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#;
const STREAM_HEAD: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

struct Remote {
    proxy: Proxy,
    server: Endpoint,
    sandbox: Sandbox,
}

impl Remote {
    fn new(flags: &[&str]) -> Remote {
        Remote::in_sandbox(Sandbox::new(), flags)
    }

    fn in_sandbox(sandbox: Sandbox, flags: &[&str]) -> Remote {
        let server = Endpoint::new();
        Remote { proxy: sandbox.proxy(&format!("{}/mcp", server.url), flags), server, sandbox }
    }

    /// What the server got, and then what the client got.
    fn exchange(&self, headers: &[&str], request: &str, (status, fields, body): (u16, &[&str], &str)) -> [Message; 2] {
        let mut client = self.proxy.post(headers, request);
        [self.server.serve(status, fields, body), client.receive()]
    }

    /// The client's end and the server's end of a stream that has had only its head.
    fn stream(&self, request: &str, headers: &[&str], body: &str) -> [Peer; 2] {
        let mut client = self.proxy.open(request, headers, body);
        let mut server = self.server.accept();
        server.receive();
        server.send(STREAM_HEAD);
        assert_eq!(client.receive_head().status(), 200);
        [client, server]
    }

    /// The traffic entry of the one call to this tool, once it is over.
    fn settled(&self, tool: &str) -> Value {
        wait_for("the call to settle", || {
            self.sandbox.traffic_named("job", tool).into_iter().find(|call| call["outcome"] != "pending")
        })
    }
}

fn event(data: &str) -> String {
    format!("event: message\ndata: {data}\n\n")
}

fn text(message: &Message) -> String {
    String::from_utf8_lossy(&message.body).into_owned()
}
