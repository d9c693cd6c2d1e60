//! Where a message came from.

use std::sync::Arc;

use crate::domain::id::Fingerprint;
use crate::wire::naming::Naming;

/// The connection that a message came on. The default is that of stdio, which has one client.
#[derive(Clone, Default)]
pub struct Via {
    /// The scope of request ids: an MCP session, or else one exchange.
    pub channel: Fingerprint,
    /// One HTTP request with its response.
    pub exchange: u64,
    /// Whether `channel` is an MCP session, which lasts for more than one exchange.
    pub has_mcp_session: bool,
    /// What the request's headers say of its job.
    pub naming: Naming,
    /// The fingerprint of the credential that the server gets.
    pub credential: Option<Fingerprint>,
    /// The head of the HTTP request, as the server gets it. A task's cancellation is sent with the same.
    pub request: Option<Arc<hyper::http::request::Parts>>,
    /// The HTTP status of a response that failed.
    pub status: Option<u16>,
    /// The response's `Retry-After` and rate-limit headers, with their names in lower case.
    pub limits: Vec<(String, String)>,
}

impl Via {
    pub fn mcp_session(&self) -> Option<Fingerprint> {
        self.has_mcp_session.then_some(self.channel)
    }
}

/// A set of calls that end together.
#[derive(Clone, Copy)]
pub enum Scope {
    Exchange(u64),
    Channel(Fingerprint),
}

impl Scope {
    pub(super) fn has(self, via: &Via) -> bool {
        match self {
            Scope::Exchange(exchange) => via.exchange == exchange,
            Scope::Channel(channel) => via.channel == channel,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Client,
    Server,
}

impl Sender {
    pub fn peer(self) -> Sender {
        match self {
            Sender::Client => Sender::Server,
            Sender::Server => Sender::Client,
        }
    }
}
