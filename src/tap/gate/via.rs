//! What a transport with many clients knows about a message, and how it ends the calls that got no reply.

use std::sync::Arc;

use super::pending::InFlight;
use super::{Gate, Sender};
use crate::domain::event::Outcome;
use crate::domain::id::Fingerprint;
use crate::recorder::Recorder;
use crate::wire::json::Json;
use crate::wire::jsonrpc::Message;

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
    pub(super) fn has(self, flight: &InFlight) -> bool {
        match self {
            Scope::Exchange(exchange) => flight.via.exchange == exchange,
            Scope::Channel(channel) => flight.via.channel == channel,
        }
    }
}

impl Gate {
    /// The session of a message that the server began: that of the call in whose exchange it came, if there is one.
    pub(super) fn recorder_of(&self, via: &Via) -> Arc<Recorder> {
        let asker = (via.exchange != 0).then(|| self.state().pending.asker(via)).flatten();
        let named = || Some(self.router.for_request(Some(via.session.as_deref()?), Json::unchecked(b"")));
        asker.or_else(named).unwrap_or_else(|| self.router.own())
    }

    pub fn is_owed(&self, scope: Scope) -> bool {
        self.state().pending.has(scope)
    }

    /// The server turned down the whole exchange. Each call is settled as if the server had sent it this error,
    /// which is returned for a client that still needs one.
    pub fn reject(&self, via: &Via, words: &str) -> Vec<Vec<u8>> {
        let settle = |flight: InFlight| {
            // With another status, such as a gateway's 504, the write may have reached the server.
            if let (Some(stash), Some(400..500)) = (&flight.reply_to, via.status.filter(|status| *status != 408)) {
                _ = stash.try_send(Vec::new());
            }
            let answer = flight.address.as_ref()?.failure(words);
            if let Message::Response(response) = Message::parse(Json::unchecked(&answer))? {
                self.contained(|| self.inspect_reply(via, Sender::Server, Some(&flight), &response, &answer));
            }
            Some(answer)
        };
        self.take_calls(Scope::Exchange(via.exchange)).into_iter().filter_map(settle).collect()
    }

    /// The server went away before it answered. Returns the answers for the client.
    pub fn lose(&self, scope: Scope, cause: &str) -> Vec<Vec<u8>> {
        self.take_calls(scope).iter().filter_map(|flight| self.contained(|| flight.lose(cause))?).collect()
    }

    /// The client went away.
    pub fn cancel(&self, scope: Scope) {
        for flight in self.take_calls(scope) {
            self.contained(|| flight.end(Outcome::Cancelled, "the client closed its connection"));
        }
    }

    fn take_calls(&self, scope: Scope) -> Vec<InFlight> {
        self.state().pending.take_all(scope)
    }
}
