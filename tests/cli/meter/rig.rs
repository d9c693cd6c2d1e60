//! A real `mcpops run` whose agent only waits. The test plays both the client and the provider, byte by byte.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::support::{Guard, PATIENCE, Sandbox, wait_for};

const AGENT: &str = "env > env.new && mv env.new env && while [ -e env ]; do sleep 0.05; done";

pub const ANTHROPIC: &str = "ANTHROPIC_BASE_URL";
pub const OPENAI: &str = "OPENAI_BASE_URL";
pub const GEMINI: &str = "GOOGLE_GEMINI_BASE_URL";

pub struct Rig {
    run: Guard,
    pub sandbox: Sandbox,
    pub provider: TcpListener,
    /// The agent's environment.
    pub variables: BTreeMap<String, String>,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::with(|_, _| {})
    }

    /// `prepare` gets the stand-in provider's URL.
    pub fn with(prepare: impl FnOnce(&Sandbox, &str)) -> Rig {
        let (sandbox, provider) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        provider.set_nonblocking(true).unwrap();
        let url = format!("http://{}", provider.local_addr().unwrap());
        for (name, path) in [(ANTHROPIC, "/gateway/"), (OPENAI, "/v1"), (GEMINI, "")] {
            sandbox.set_env(name, format!("{url}{path}"));
        }
        // Guards that killed would take the meter away from the test.
        sandbox.config("[profiles.unattended]\non_cost_ceiling = 'refuse'\non_error_storm = 'alert'");
        prepare(&sandbox, &url);
        let run = Guard::spawn(&mut sandbox.around(&["run", "--session", "job"], &["sh", "-c", AGENT]));
        let listing = wait_for("the agent to start", || fs::read_to_string(sandbox.work().join("env")).ok());
        let pairs = listing.lines().filter_map(|line| line.split_once('='));
        let variables = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Rig { run, sandbox, provider, variables }
    }

    /// Sends a request, such as `POST /v1/messages`, to the base URL that the agent was given.
    pub fn ask(&self, base: &str, call: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Peer {
        let (address, prefix) = self.variables[base].trim_start_matches("http://").split_once('/').unwrap();
        let (method, path) = call.split_once(' ').unwrap();
        let mut client = Peer::new(TcpStream::connect(address).unwrap());
        client.send_message(&format!("{method} /{prefix}{path} HTTP/1.1\r\nHost: {address}"), headers, body.as_ref());
        client
    }

    /// The provider's end of the next request.
    pub fn accept(&self) -> Peer {
        Peer::new(wait_for("a request to reach the provider", || self.provider.accept().ok()).0)
    }

    /// Answers the next request in one piece, and returns it.
    pub fn serve(&self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
        let mut provider = self.accept();
        let request = provider.receive();
        provider.send_message(&format!("HTTP/1.1 {status} X\r\nConnection: close"), headers, body.as_ref());
        request
    }

    /// Answers the next request with the head of a stream.
    pub fn stream(&self) -> Peer {
        let mut provider = self.accept();
        provider.receive();
        provider.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n");
        provider
    }

    pub fn session(&self) -> Value {
        self.sandbox.session("job")
    }

    pub fn end_agent(&mut self) {
        fs::remove_file(self.sandbox.work().join("env")).unwrap();
        self.run.finish();
    }
}

#[derive(Debug)]
pub struct Message {
    pub head: String,
    pub body: Vec<u8>,
}

impl Message {
    pub fn status(&self) -> u16 {
        self.head["HTTP/1.1 ".len()..][..3].parse().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// One end of an HTTP connection.
pub struct Peer(BufReader<TcpStream>);

impl Peer {
    fn new(stream: TcpStream) -> Peer {
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Peer(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    fn send_message(&mut self, start: &str, headers: &[&str], body: &[u8]) {
        let head = [&[start], headers].concat().join("\r\n");
        self.send(&[format!("{head}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat());
    }

    pub fn send_chunk(&mut self, chunk: &str) {
        self.send(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes());
    }

    pub fn receive_head(&mut self) -> Message {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "the connection closed after {head:?}");
        }
        Message { head, body: Vec::new() }
    }

    /// Empty at the proper end of a stream, and `None` if it was cut.
    pub fn receive_chunk(&mut self) -> Option<Vec<u8>> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        let mut chunk = self.receive_bytes(usize::from_str_radix(line.trim(), 16).ok()? + 2);
        chunk.truncate(chunk.len() - 2);
        Some(chunk)
    }

    /// Reads a stream up to and including this text.
    pub fn expect(&mut self, text: &str) {
        let mut seen = Vec::new();
        while seen.len() < text.len() {
            seen.extend(self.receive_chunk().unwrap());
        }
        assert_eq!(String::from_utf8_lossy(&seen), text);
    }

    pub fn receive(&mut self) -> Message {
        let mut message = self.receive_head();
        if message.header("transfer-encoding").is_some() {
            let chunks = std::iter::repeat_with(|| self.receive_chunk().unwrap());
            message.body = chunks.take_while(|chunk| !chunk.is_empty()).flatten().collect();
        } else {
            message.body = self.receive_bytes(message.header("content-length").map_or(0, |size| size.parse().unwrap()));
        }
        message
    }

    fn receive_bytes(&mut self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}
