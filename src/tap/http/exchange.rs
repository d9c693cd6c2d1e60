//! One request to the server, with its response. However it ends, each of its calls gets a recorded outcome.

use std::sync::Arc;
use std::time::Duration;

use super::relay::Relay;
use crate::tap::gate::{Scope, Via};

/// How long a client has to reopen a stream, before the calls that it carried count as cancelled.
const RESUME_TIMEOUT: Duration = Duration::from_secs(30);

/// What becomes of the calls that are still open when an exchange is dropped.
#[derive(Clone, Copy, PartialEq)]
pub enum OnDrop {
    Cancelled,
    /// In an MCP session, a closed stream cancels nothing, and the reply may come on another.
    Resumable,
    /// The calls are answered on a stream of the old HTTP+SSE transport.
    HandedOver,
}

pub struct Exchange {
    pub relay: Arc<Relay>,
    pub via: Via,
    pub on_drop: OnDrop,
    /// Whether the request was posted to the endpoint of an old HTTP+SSE stream.
    pub is_old: bool,
    pub has_mcp_session: bool,
    /// Marks the channel as resumed, while this exchange reopens one of its streams.
    pub resumption: Option<Arc<()>>,
}

impl Exchange {
    pub fn new(relay: Arc<Relay>, via: Via, is_old: bool) -> Exchange {
        Exchange { relay, via, on_drop: OnDrop::Cancelled, is_old, has_mcp_session: false, resumption: None }
    }

    /// A new exchange in the same channel.
    pub fn sibling(&self) -> Exchange {
        Exchange::new(self.relay.clone(), Via { exchange: self.relay.next_exchange(), ..self.via.clone() }, self.is_old)
    }

    pub fn scope(&self) -> Scope {
        Scope::Exchange(self.via.exchange)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (scope, channel) = (self.scope(), self.via.channel);
        match self.on_drop {
            OnDrop::Cancelled => self.relay.gate.cancel(scope),
            OnDrop::Resumable if self.relay.gate.is_owed(scope) => {
                let relay = self.relay.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(RESUME_TIMEOUT).await;
                    while relay.is_resumed(channel) && relay.gate.is_owed(scope) {
                        tokio::time::sleep(RESUME_TIMEOUT).await;
                    }
                    relay.gate.cancel(scope);
                });
            }
            OnDrop::Resumable | OnDrop::HandedOver => {}
        }
    }
}
