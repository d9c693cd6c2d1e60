//! A real `mcpops run` whose agent only waits, or a real `mcpops meter`. The test plays both the client and the
//! provider, byte by byte.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpStream;

use serde_json::Value;

use crate::support::{Endpoint, Guard, Message, Peer, Sandbox, wait_for};

const AGENT: &str = "env > env.new && mv env.new env && while [ -e env ]; do sleep 0.05; done";

pub const ANTHROPIC: &str = "ANTHROPIC_BASE_URL";
pub const OPENAI: &str = "OPENAI_BASE_URL";
pub const GEMINI: &str = "GOOGLE_GEMINI_BASE_URL";

pub struct Rig {
    pub run: Guard,
    pub sandbox: Sandbox,
    pub provider: Endpoint,
    /// The agent's environment.
    pub variables: BTreeMap<String, String>,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::with(|_, _| {})
    }

    /// `prepare` gets the stand-in provider's URL.
    pub fn with(prepare: impl FnOnce(&Sandbox, &str)) -> Rig {
        let (sandbox, provider) = (Sandbox::new(), Endpoint::new());
        let url = provider.url.clone();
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
        self.provider.accept()
    }

    /// Answers the next request in one piece, and returns it.
    pub fn serve(&self, status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
        self.provider.serve(status, headers, body)
    }

    /// Answers the next request with the head of a stream.
    pub fn stream(&self) -> Peer {
        stream(&self.provider)
    }

    pub fn session(&self) -> Value {
        self.sandbox.session("job")
    }

    pub fn end_agent(&mut self) {
        fs::remove_file(self.sandbox.work().join("env")).unwrap();
        self.run.finish();
    }
}

/// Answers the provider's next request with the head of a stream.
pub fn stream(provider: &Endpoint) -> Peer {
    let mut provider = provider.accept();
    provider.receive();
    provider.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n");
    provider
}

/// A meter that stands alone. Requests that name no job belong to `own`.
pub struct Sidecar {
    pub process: Guard,
    pub sandbox: Sandbox,
    pub provider: Endpoint,
    pub address: String,
}

impl Sidecar {
    pub fn new() -> Sidecar {
        Sidecar::with(&[], |_| {})
    }

    pub fn with(flags: &[&str], prepare: impl FnOnce(&Sandbox)) -> Sidecar {
        Sidecar::below("", flags, prepare)
    }

    /// `path` ends the upstream's URL.
    pub fn below(path: &str, flags: &[&str], prepare: impl FnOnce(&Sandbox)) -> Sidecar {
        let (sandbox, provider) = (Sandbox::new(), Endpoint::new());
        prepare(&sandbox);
        let (process, address) = sandbox.meter(&format!("{}{path}", provider.url), flags);
        Sidecar { process, sandbox, provider, address }
    }

    /// Sends a request, such as `POST /v1/messages`.
    pub fn ask(&self, call: &str, headers: &[&str], body: &str) -> Peer {
        let mut client = Peer::new(TcpStream::connect(&self.address).unwrap());
        client.send_message(&format!("{call} HTTP/1.1\r\nHost: {}", self.address), headers, body.as_bytes());
        client
    }

    /// One exchange of a job, whose reply must reach the client unchanged. Returns the job's session.
    #[track_caller]
    pub fn exchange(&self, job: &str, call: &str, request: &str, headers: &[&str], reply: impl AsRef<[u8]>) -> Value {
        let mut client = self.ask(call, &[&format!("Mcpops-Session: {job}")], request);
        assert!(self.provider.serve(200, headers, &reply).head.starts_with(call));
        assert_eq!(client.receive().body, reply.as_ref());
        self.sandbox.session(job)
    }
}
