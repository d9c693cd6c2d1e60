//! Sends a request to the server, and passes its response through the gate.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::http::{request, response};
use hyper::{HeaderMap, Method, Response, StatusCode, header};
use tracing::debug;

use super::buffers::{Reservation, SMALL_BYTES};
use super::events::{self, Spill};
use super::exchange::{Exchange, OnDrop};
use super::fault::{self, Fault};
use super::outbox::{self, EVENT_STREAM};
use super::relay::{MCP_SESSION_HEADER, OAUTH, Relay};
use super::upstream::{LONG_TIMEOUT, SHORT_TIMEOUT};
use crate::domain::text;
use crate::net::forward::body::{Body, Held, Rest, whole};
use crate::net::forward::coding::Coding;
use crate::tap::gate::{Onward, Scope, Sender};
use crate::wire::framing::INSPECTION_LIMIT;
use crate::wire::json::{self, Json};
use crate::wire::jsonrpc::Message;

const QUOTED_BYTES: usize = 3000;
const LOST_SESSION: &str = "the server no longer knows this MCP session, so the client must reconnect";

/// A response, read as far as the gate needs it before the client may have any.
enum Fetched {
    Events(Incoming),
    Whole(Vec<u8>),
    Oversized(Vec<u8>, Incoming),
}

impl Exchange {
    /// Sends the request and returns the response. Dropping either closes the connection, which is how HTTP cancels.
    pub async fn forward(mut self, head: request::Parts, request: Bytes) -> Response<Body> {
        let (relay, method) = (self.relay.clone(), head.method.clone());
        self.has_mcp_session = head.headers.contains_key(MCP_SESSION_HEADER);
        self.resumption = head.headers.contains_key("last-event-id").then(|| relay.mark_resumed(self.via.channel));
        let mut reservation = Reservation::default();
        let fetching = fetch(&relay, head, &request, &mut reservation);
        let (mut head, body) = match relay.upstream.within(max_wait(&request), fetching).await {
            Ok(fetched) => fetched,
            Err(fault) => return self.fail(&fault, &request),
        };
        debug!(exchange = self.via.exchange, status = head.status.as_u16(), "the server responded");
        self.via.status = (!head.status.is_success()).then(|| head.status.as_u16());
        self.via.limits = limits(&head.headers);
        if method == Method::DELETE && head.status.is_success() {
            relay.gate.cancel(Scope::Channel(self.via.channel));
            relay.gate.tap.router.end_client(self.via.channel);
        }
        if !matches!(body, Fetched::Whole(_)) {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        match body {
            Fetched::Events(body) => Response::from_parts(head, events::relay(self, body, method == Method::GET)),
            Fetched::Whole(body) => self.finish(head, body, &request),
            Fetched::Oversized(start, rest) => Response::from_parts(head, self.spill(start, rest)),
        }
    }

    fn fail(&self, fault: &Fault, request: &[u8]) -> Response<Body> {
        let is_reopening = self.resumption.is_some() && request.is_empty();
        let answers = self
            .relay
            .gate
            .lose(if is_reopening { Scope::Channel(self.via.channel) } else { self.scope() }, &fault.sentence);
        if !is_reopening || answers.is_empty() {
            return fault.answering(request);
        }
        // The client reconnected to get these replies, and would otherwise wait for ever.
        let events: Vec<u8> = answers.iter().flat_map(|answer| outbox::event(answer)).collect();
        fault::respond(StatusCode::OK, EVENT_STREAM, whole(events))
    }

    fn finish(mut self, mut head: response::Parts, mut body: Vec<u8>, request: &[u8]) -> Response<Body> {
        let json = Json::unchecked(&body);
        let is_protocol = json.is_array() || Message::parse(json).is_some();
        let onward =
            if is_protocol { self.relay.pass(&self.via, Sender::Server, &body).onward } else { Onward::Unchanged };
        let is_oauth = asks_for_oauth(&head);
        if is_oauth {
            self.relay.explain_oauth();
        }
        if self.is_old && head.status.is_success() {
            self.on_drop = OnDrop::HandedOver;
        } else if self.has_mcp_session && head.status == StatusCode::ACCEPTED {
            self.on_drop = OnDrop::Resumable;
        } else if self.relay.gate.is_owed(self.scope()) {
            let is_error = json.get("error").is_some();
            let quote = match onward {
                Onward::Unchanged => text::prefix(String::from_utf8_lossy(&body).trim(), QUOTED_BYTES).to_owned(),
                _ => String::new(),
            };
            if head.status.is_success() && !is_error {
                return self.fail(&self.not_mcp(&head), request);
            }
            let is_lost = self.has_mcp_session && !is_oauth && says_session_is_lost(head.status, &quote);
            let advice = is_oauth.then_some(OAUTH).or(is_lost.then_some(LOST_SESSION));
            let advice = advice.map(|advice| format!(" ({advice})")).unwrap_or_default();
            let mut answers = self.relay.gate.reject(&self.via, &format!("HTTP {}{advice}: {quote}", head.status));
            // A failing status tells the client that its call is over. After a success it would wait for a reply with
            // its id.
            if head.status.is_success() {
                let is_batch = Json::unchecked(request).is_array();
                let answer = if is_batch { json::array(answers) } else { answers.pop().unwrap_or_default() };
                return fault::respond(head.status, fault::JSON, whole(answer));
            }
        }
        if onward != Onward::Unchanged {
            head.headers.remove(header::CONTENT_LENGTH);
            body = if let Onward::Changed(changed) = onward { changed } else { Vec::new() };
        }
        Response::from_parts(head, whole(body))
    }

    fn not_mcp(&self, head: &response::Parts) -> Fault {
        let kind =
            head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or("no content type");
        let (host, status) = (self.relay.upstream.host(), head.status);
        Fault::of_upstream(format!("{host} sent no MCP reply ({status}, {kind}); check the URL in --upstream"))
    }

    /// Streams a reply that is too large to hold.
    fn spill(self, start: Vec<u8>, rest: Incoming) -> Body {
        let spill = Spill::begin(&self, &start);
        let first = Bytes::from(if spill.is_forwarded() { start } else { Vec::new() });
        let rest = stream::unfold(Some((self, spill, rest)), async |state| {
            let (exchange, mut spill, mut rest) = state?;
            match rest.frame().await {
                Some(Ok(frame)) => {
                    let chunk = frame.into_data().unwrap_or_default();
                    spill.push(&chunk);
                    let chunk = if spill.is_forwarded() { chunk } else { Bytes::new() };
                    Some((Ok(chunk), Some((exchange, spill, rest))))
                }
                Some(Err(error)) => {
                    exchange.relay.gate.lose(exchange.scope(), &exchange.relay.upstream.cut_short().sentence);
                    Some((Err(error), None))
                }
                None => Some((Ok(spill.end(&exchange)?.into()), None)),
            }
        });
        StreamBody::new(stream::iter([Ok(first)]).chain(rest).map(|chunk| chunk.map(Frame::data))).boxed_unsync()
    }
}

async fn fetch(
    relay: &Relay,
    head: request::Parts,
    request: &Bytes,
    reservation: &mut Reservation,
) -> Result<(response::Parts, Fetched), Fault> {
    let (mut head, body) = relay.upstream.send_following(head, request.clone()).await?.into_parts();
    let coding = Coding::of(&head.headers);
    let unreadable =
        || Fault::of_upstream(format!("{} compressed its reply, though asked not to", relay.upstream.host()));
    if head.status.is_success() && outbox::is_stream(&head.headers) {
        return if coding == Coding::Identity { Ok((head, Fetched::Events(body))) } else { Err(unreadable()) };
    }
    let mut held = Held::read(body, SMALL_BYTES).await;
    while matches!(held.rest, Rest::Unread(_)) && held.start.len() <= INSPECTION_LIMIT {
        let size = (held.start.len() + SMALL_BYTES).min(INSPECTION_LIMIT + 1);
        relay.buffers.reserve(reservation, size).await;
        held = held.read_on(size).await;
    }
    let Held { start, rest } = held;
    let body = match (rest, coding) {
        (Rest::Cut(_), _) => return Err(relay.upstream.cut_short()),
        (Rest::Nothing, Coding::Identity) => Fetched::Whole(start),
        (Rest::Nothing, Coding::Unknown) if !head.status.is_success() => Fetched::Whole(start),
        (Rest::Unread(rest), Coding::Identity) => Fetched::Oversized(start, rest),
        (Rest::Unread(_), _) | (_, Coding::Unknown) => return Err(unreadable()),
        (Rest::Nothing, coding) => {
            let decode = |limit| tokio::task::block_in_place(|| coding.decode(&start, limit + 1).into_owned());
            let mut decoded = decode(SMALL_BYTES);
            if decoded.len() > SMALL_BYTES {
                relay.buffers.reserve(reservation, start.len() + INSPECTION_LIMIT).await;
                decoded = decode(INSPECTION_LIMIT);
            }
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
            if decoded.len() > INSPECTION_LIMIT { return Err(unreadable()) } else { Fetched::Whole(decoded) }
        }
    };
    Ok((head, body))
}

/// How long the server may take to respond. A stream has no timeout once its head has come.
fn max_wait(request: &[u8]) -> Duration {
    let method = Json::unchecked(request).get("method").and_then(Json::text).unwrap_or_default();
    let is_quick = matches!(&*method, "initialize" | "server/discover" | "ping")
        || method.ends_with("/list")
        || method.starts_with("notifications/");
    if is_quick { SHORT_TIMEOUT } else { LONG_TIMEOUT }
}

fn limits(headers: &HeaderMap) -> Vec<(String, String)> {
    let is_limit =
        |name: &str| name.starts_with("retry-after") || name.contains("ratelimit") || name.contains("rate-limit");
    let limits = headers.iter().filter(|(name, _)| is_limit(name.as_str()));
    limits.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))).collect()
}

fn asks_for_oauth(head: &response::Parts) -> bool {
    let mut challenges = head.headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    head.status == StatusCode::UNAUTHORIZED
        && challenges.any(|it| it.contains("resource_metadata") || it.contains("OAuth"))
}

/// Whether the server has forgotten the MCP session. The specification says 404, and many servers say 400.
fn says_session_is_lost(status: StatusCode, body: &str) -> bool {
    let body = body.to_lowercase();
    let is_about_session =
        body.contains("session") && ["not found", "no valid", "invalid", "unknown"].iter().any(|it| body.contains(it));
    status == StatusCode::NOT_FOUND || matches!(status.as_u16(), 200 | 400) && is_about_session
}
