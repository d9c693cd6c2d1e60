//! What a transport with many clients knows about a message, and how it ends the calls that got no reply.

use std::sync::Arc;

use crate::domain::id::Fingerprint;

/// The way that a message came. The default is that of stdio, which has one client.
#[derive(Clone, Default)]
pub struct Via {
    /// Request ids mean something only within a channel: an MCP session, or else one exchange.
    pub channel: Fingerprint,
    /// One HTTP request with its response.
    pub exchange: u64,
    /// From the `Mcpops-Session` header.
    pub session: Option<String>,
    /// Stands for the credential that the server is shown.
    pub credential: Option<Fingerprint>,
    /// The head of the HTTP request, as the server gets it. A task's cancellation is sent with the same.
    pub request: Option<Arc<hyper::http::request::Parts>>,
    /// Of a response that failed.
    pub status: Option<u16>,
    /// The response's `Retry-After` and rate-limit headers, with their names in lower case.
    pub limits: Vec<(String, String)>,
}

/// Whose calls have come to an end.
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
