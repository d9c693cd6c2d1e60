//! A real `mcpops run` whose agent only waits. The test plays both the client and the provider, byte by byte.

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
    run: Guard,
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
