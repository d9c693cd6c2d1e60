//! A client's request: whose it is, and what the gate makes of it.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};

use super::exchange::Exchange;
use super::fault::{self, Fault, JSON};
use super::relay::{MCP_SESSION_HEADER, OldStream, Relay};
use super::waiting::{self, Waiter};
use crate::domain::id::Fingerprint;
use crate::log::OrLog;
use crate::net::forward::body::{Body, whole};
use crate::net::forward::coding::Coding;
use crate::net::forward::naming::take_naming;
use crate::tap::gate::{GateDecision, Onward, Sender, Via};
use crate::wire::framing::INSPECTION_LIMIT;
use crate::wire::json::Json;
use crate::wire::jsonrpc::Message;

impl Relay {
    pub async fn answer(self: &Arc<Relay>, mut head: Parts, mut body: Bytes) -> Response<Body> {
        let old = head.uri.path_and_query().and_then(|target| self.old_streams().get(target.as_str()).cloned());
        let via = match self.prepare(&mut head, &mut body, old.as_ref()) {
            Ok(via) => via,
            Err(fault) => return fault.answering(&body),
        };
        let GateDecision { onward, answer, parked } = self.pass(&via, Sender::Client, &body);
        let exchange = Exchange::new(self.clone(), via, old.is_some());
        let onward = match onward {
            Onward::Unchanged => Some(body.clone()),
            Onward::Changed(changed) => Some(changed.into()),
            Onward::Nothing => None,
        };
        match (onward, answer, old) {
            (Some(body), None, _) if parked.is_empty() => exchange.forward(head, body).await,
            (None, Some(answer), None) if parked.is_empty() => fault::respond(StatusCode::OK, JSON, whole(answer)),
            (None, None, _) if parked.is_empty() => kept_back(&body),
            (onward, answer, old) => {
                let parts = waiting::Parts { onward, answer, parked };
                match old {
                    Some(old) => {
                        parts.start(exchange, head, old.outbox);
                        fault::accepted()
                    }
                    None => parts.respond(exchange, head, &body).await,
                }
            }
        }
    }

    /// Turns the client's request into the one that the server is to get.
    fn prepare(&self, head: &mut Parts, body: &mut Bytes, old: Option<&OldStream>) -> Result<Via, Fault> {
        if old.is_none() {
            self.check_path(head.uri.path())?;
            self.upstream.add_query(&mut head.uri);
        }
        let headers = &mut head.headers;
        match Coding::of(headers) {
            Coding::Identity => {}
            Coding::Unknown => {
                let reason = "the request's Content-Encoding cannot be read; use gzip, deflate, zstd or none";
                return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
            }
            coding => {
                *body = tokio::task::block_in_place(|| coding.decode(body, INSPECTION_LIMIT + 1).into_owned()).into()
            }
        }
        if body.len() > INSPECTION_LIMIT {
            return Err(Fault::too_large());
        }
        for name in [header::HOST, header::CONTENT_LENGTH, header::CONTENT_ENCODING, header::EXPECT] {
            headers.remove(name);
        }
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self.upstream.add_headers(headers).map_err(|error| Fault::of_upstream(format!("{error:#}")))?;

        let exchange = self.next_exchange();
        let naming = take_naming(headers).or(old.map(|old| old.naming.clone()).unwrap_or_default());
        let channel = old.map(|old| old.channel).or_else(|| headers.get(MCP_SESSION_HEADER).map(Fingerprint::of));
        Ok(Via {
            channel: channel.unwrap_or(Fingerprint(exchange)),
            exchange,
            has_mcp_session: channel.is_some(),
            naming,
            credential: self.upstream.credential(headers),
            request: Some(Arc::new(head.clone())),
            ..Via::default()
        })
    }

    /// Refuses other paths, since the added credentials are meant for one endpoint and not for its whole host.
    fn check_path(&self, path: &str) -> Result<(), Fault> {
        if self.upstream.serves(path) {
            return Ok(());
        }
        if path.contains("/.well-known/oauth-") || path.contains("/.well-known/openid-") {
            return Err(Fault::new(StatusCode::NOT_FOUND, "OAuth discovery does not pass through this proxy"));
        }
        let reason = format!("this proxy serves only {}, and the endpoints of open streams", self.upstream.path());
        Err(Fault::new(StatusCode::NOT_FOUND, reason))
    }

    pub fn cancel_killed_tasks(self: &Arc<Relay>) {
        let (relay, runtime) = (self.clone(), tokio::runtime::Handle::current());
        self.gate.tasks.cancel_killed(move |via| {
            let mut head = via.request.as_deref().cloned().unwrap_or_else(|| Request::new(()).into_parts().0);
            // A key may have been rotated since the call.
            relay.upstream.add_headers(&mut head.headers).or_log("read the upstream's headers again");
            let is_old = relay.old_streams().values().any(|stream| stream.channel == via.channel);
            let pattern = Exchange::new(relay.clone(), Via { exchange: relay.next_exchange(), ..via.clone() }, is_old);
            Arc::new(Waiter::without_client(pattern, head, runtime.clone()))
        });
    }
}

/// The response to a body that is neither forwarded nor answered, such as the cancellation of a waiting call.
fn kept_back(body: &[u8]) -> Response<Body> {
    let json = Json::unchecked(body);
    if std::iter::once(json).chain(json.elements()).any(|member| Message::parse(member).is_some()) {
        return fault::accepted();
    }
    let reason = "the request is not JSON-RPC, and this server's writes must be checked";
    Fault::new(StatusCode::BAD_REQUEST, reason).answering(b"")
}
