//! An MCP client that works in lines, so that a test sees exactly the bytes that a host would.

use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use super::{Guard, TIMEOUT};

pub struct McpClient {
    pub child: Guard,
    lines: Receiver<Vec<u8>>,
    last_id: u64,
}

impl McpClient {
    /// Starts the server and sends nothing.
    pub fn spawn(command: &mut Command) -> McpClient {
        let mut child = Guard::piped(command);
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while stdout.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
        McpClient { child, lines, last_id: 0 }
    }

    /// Starts the server and completes the 2025-11-25 handshake.
    #[track_caller]
    pub fn connect(command: &mut Command) -> McpClient {
        let mut client = McpClient::spawn(command);
        let info = json!({"name": "test", "version": "1"});
        client.request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, message: &Value) {
        self.send_bytes(format!("{message}\n").as_bytes());
    }

    /// The next line, with its line ending.
    #[track_caller]
    pub fn receive_bytes(&mut self) -> Vec<u8> {
        self.lines.recv_timeout(TIMEOUT).expect("no line came from the server")
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        serde_json::from_slice(&self.receive_bytes()).unwrap()
    }

    /// Sends a request and gives its whole reply, dropping any message that comes first.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        loop {
            let message = self.receive();
            if message["id"] == self.last_id && message.get("method").is_none() {
                return message;
            }
        }
    }

    /// The `result` of a tool call.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(reply.get("result").is_some(), "{reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        let reply = self.request("tools/list", json!({}));
        let tools = reply["result"]["tools"].as_array().unwrap();
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }
}
