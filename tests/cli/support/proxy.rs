//! `mcpops proxy` and requests to it, and `mcpops meter`.

use std::net::TcpStream;

use super::{Guard, Message, Peer, Sandbox, wait_for};

pub struct Proxy {
    pub url: String,
    pub process: Guard,
}

impl Sandbox {
    /// A proxy named `crm` on a free port. Requests that name no session belong to `job`.
    pub fn proxy(&self, upstream: &str, flags: &[&str]) -> Proxy {
        self.named_proxy(upstream, &[&["--name", "crm", "--session", "job"], flags].concat())
    }

    /// A proxy on a free port, with its name among the flags.
    pub fn named_proxy(&self, upstream: &str, flags: &[&str]) -> Proxy {
        let process = Guard::spawn(self.command(&["proxy", "--listen", "0", "--upstream", upstream]).args(flags));
        let url = wait_for("the proxy's address", || {
            Some(process.stderr().split_once("listening on ")?.1.split_once(' ')?.0.to_owned())
        });
        Proxy { url, process }
    }

    /// A meter on a free port, with its host and port. Requests that name no session belong to `own`.
    pub fn meter(&self, upstream: &str, flags: &[&str]) -> (Guard, String) {
        let mut command = self.command(&["meter", "--listen", "0", "--session", "own", "--upstream", upstream]);
        let process = Guard::spawn(command.args(flags));
        let address = wait_for("the meter's address", || {
            Some(process.stderr().split_once("listening on http://")?.1.split_once([' ', '/'])?.0.to_owned())
        });
        (process, address)
    }
}

impl Proxy {
    /// Sends a request, such as `GET /mcp`, and leaves the response to be read.
    pub fn open(&self, request: &str, headers: &[&str], body: &str) -> Peer {
        let mut client = Peer::new(TcpStream::connect(self.url.split('/').nth(2).unwrap()).unwrap());
        let usual =
            ["Host: localhost", "Content-Type: application/json", "Accept: application/json, text/event-stream"];
        let is_given = |line: &str| headers.iter().any(|given| given.split(':').next() == line.split(':').next());
        let all: Vec<_> = usual.into_iter().filter(|line| !is_given(line)).chain(headers.iter().copied()).collect();
        client.send_message(&format!("{request} HTTP/1.1"), &all, body.as_bytes());
        client
    }

    pub fn post(&self, headers: &[&str], body: &str) -> Peer {
        self.open("POST /mcp", headers, body)
    }

    /// For a request that the test need not answer.
    pub fn ask(&self, headers: &[&str], body: &str) -> Message {
        self.post(headers, body).receive()
    }
}
