//! Requests that the gate does not simply pass or refuse: those that wait, and batches that it splits.
//!
//! Whatever is meant for the client goes into one outbox, from which its response is made.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request;
use hyper::{Response, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::exchange::Exchange;
use super::fault::{self, Fault, JSON};
use super::outbox::{self, EVENT_STREAM, Item, Outbox};
use super::upstream::LONG_TIMEOUT;
use crate::domain::text;
use crate::net::forward::body::{Body, whole};
use crate::tap::gate::{Parked, Sender, Transport};
use crate::wire::json::{self, Json};
use crate::wire::jsonrpc::Message;
use crate::wire::mcp_headers;

/// How long the response's head is held back. After a shorter wait, the client gets the server's own failing status.
const HEAD_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(15);
const QUOTED_BYTES: usize = 1000;

/// The gate's decision on one request body.
pub struct Parts {
    pub onward: Option<Bytes>,
    pub answer: Option<Vec<u8>>,
    pub parked: Vec<Parked>,
}

impl Parts {
    pub fn start(self, exchange: Exchange, head: request::Parts, outbox: Outbox) {
        for mut parked in self.parked {
            let own = exchange.sibling();
            parked.move_to(own.via.exchange);
            let waiter = Waiter {
                pattern: own.sibling(),
                own: Mutex::new(Some(own)),
                head: head.clone(),
                outbox: Mutex::new(Some(outbox.clone())),
                runtime: Handle::current(),
            };
            // A thread of its own, since the runtime's pool is bounded and a hold may last for hours.
            std::thread::spawn(move || {
                let runtime = waiter.runtime.clone();
                let _inside = runtime.enter();
                waiter.pattern.relay.gate.wait(&parked, &waiter);
                drop(waiter);
            });
        }
        if let Some(answer) = self.answer {
            let outbox = outbox.clone();
            tokio::spawn(async move { _ = outbox.send(Item::Message(answer)).await });
        }
        if let Some(body) = self.onward {
            tokio::spawn(send(exchange, head, body, outbox));
        }
    }

    pub async fn respond(self, exchange: Exchange, head: request::Parts, request: &[u8]) -> Response<Body> {
        let mut accepted = head.headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let takes_events = accepted.any(|kinds| kinds.contains(EVENT_STREAM));
        let is_batch = Json::unchecked(request).is_array();
        let (outbox, mut items) = outbox::channel();
        self.start(exchange, head, outbox);
        if !takes_events {
            return gather(items, is_batch).await;
        }
        let first = match timeout(HEAD_TIMEOUT, items.recv()).await {
            Ok(Some(Item::Failure(response, _))) if !is_batch => return *response,
            first => first.ok().flatten().map(Item::into_events),
        };
        let later = stream::unfold((items, true), async |(mut items, mut is_between_events)| {
            let chunk = match timeout(KEEP_ALIVE_EVERY, items.recv()).await {
                Ok(item) => {
                    let item = item?;
                    is_between_events &= !matches!(item, Item::Events(_));
                    item.into_events()
                }
                Err(_) if is_between_events => b": waiting\n\n".to_vec(),
                Err(_) => Vec::new(),
            };
            Some((chunk, (items, is_between_events)))
        });
        let frames = stream::iter(first).chain(later).map(|chunk| Ok(Frame::data(Bytes::from(chunk))));
        let mut response = fault::respond(StatusCode::OK, EVENT_STREAM, StreamBody::new(frames).boxed_unsync());
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }
}

/// Collects the outbox into one response, for a client that accepts only JSON.
async fn gather(mut items: mpsc::Receiver<Item>, is_batch: bool) -> Response<Body> {
    let (mut replies, mut events) = (Vec::new(), Vec::new());
    while let Some(item) = items.recv().await {
        match item {
            Item::Failure(response, _) if !is_batch => return *response,
            Item::Message(message) | Item::Failure(_, Some(message)) => {
                let json = Json::unchecked(&message);
                let members = std::iter::once(json).chain(json.elements());
                let is_reply = |member: &Json<'_>| matches!(Message::parse(*member), Some(Message::Response(_)));
                replies.extend(members.filter(is_reply).map(|reply| reply.bytes().to_vec()));
            }
            other => events.extend(other.into_events()),
        }
    }
    if !events.is_empty() {
        events.extend(replies.iter().flat_map(|reply| outbox::event(reply)));
        return fault::respond(StatusCode::OK, EVENT_STREAM, whole(events));
    }
    let body = if is_batch && !replies.is_empty() { Some(json::array(replies)) } else { replies.pop() };
    body.map_or_else(fault::accepted, |body| fault::respond(StatusCode::OK, JSON, whole(body)))
}

/// Forwards a request and puts its response in the outbox, for as long as the client is there.
async fn send(exchange: Exchange, head: request::Parts, request: Bytes, outbox: Outbox) -> Option<()> {
    let deliver = async {
        let (head, mut body) = exchange.forward(head, request.clone()).await.into_parts();
        if head.status.is_success() && outbox::is_stream(&head.headers) {
            while let Some(Ok(frame)) = body.frame().await {
                outbox.send(Item::Events(frame.into_data().unwrap_or_default())).await.ok()?;
            }
            return None;
        }
        let body = body.collect().await.ok()?.to_bytes();
        let json = Json::unchecked(&body);
        let item = if !head.status.is_success() {
            let errors = match Message::parse(json) {
                Some(Message::Response(reply))
                    if Json::unchecked(&request).get("id").is_some_and(|id| id.bytes() == reply.id.bytes()) =>
                {
                    Some(body.to_vec())
                }
                _ => failure(head.status, &body).errors_for(&request),
            };
            Item::Failure(Box::new(Response::from_parts(head, whole(body))), errors)
        } else if json.is_object() || json.is_array() {
            Item::Message(body.into())
        } else {
            return None;
        };
        outbox.send(item).await.ok()
    };
    tokio::select! {
        biased;
        () = outbox.closed() => None,
        delivered = deliver => delivered,
    }
}

fn failure(status: StatusCode, body: &[u8]) -> Fault {
    let quote = text::prefix(String::from_utf8_lossy(body).trim(), QUOTED_BYTES).to_owned();
    Fault::of_upstream(format!("the server answered HTTP {status}: {quote}"))
}

/// The transport of one waiting request.
pub struct Waiter {
    /// The request's own exchange, which is taken when it is forwarded.
    own: Mutex<Option<Exchange>>,
    /// The model for the exchanges of the tap's own calls.
    pattern: Exchange,
    head: request::Parts,
    /// The client's outbox. Its response ends when this is taken.
    outbox: Mutex<Option<Outbox>>,
    runtime: Handle,
}

impl Waiter {
    /// A transport for the tap's own requests only.
    pub fn without_client(pattern: Exchange, head: request::Parts, runtime: Handle) -> Waiter {
        Waiter { own: Mutex::default(), pattern, head, outbox: Mutex::default(), runtime }
    }

    fn outbox(&self) -> Option<Outbox> {
        self.outbox.lock().clone()
    }
}

impl Transport for Waiter {
    fn to_client(&self, message: &[u8]) {
        if let Some(outbox) = self.outbox() {
            _ = outbox.blocking_send(Item::Message(message.to_vec()));
        }
    }

    fn to_server(&self, message: &[u8]) {
        if let Some(exchange) = self.own.lock().take()
            && let Some(outbox) = self.outbox()
        {
            tokio::spawn(send(exchange, self.head.clone(), Bytes::copy_from_slice(message), outbox));
        }
    }

    fn has_client_left(&self) -> bool {
        self.outbox().is_some_and(|outbox| outbox.is_closed())
    }

    fn release_client(&self) {
        self.outbox.lock().take();
    }

    fn has_headers(&self) -> bool {
        true
    }

    /// The request is sent even if the client has left, since a stash must still learn what was written.
    fn ask_server(&self, message: &[u8], headers: &[(String, String)]) {
        let (exchange, request) = (self.pattern.sibling(), Bytes::copy_from_slice(message));
        let (relay, via, head) = (exchange.relay.clone(), exchange.via.clone(), head_for(&self.head, headers));
        let _inside = self.runtime.enter();
        tokio::spawn(timeout(LONG_TIMEOUT, async move {
            // The gate takes the reply out as it passes.
            let (head, body) = exchange.forward(head, request.clone()).await.into_parts();
            let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
            if head.status != StatusCode::ACCEPTED
                && let Some(error) = failure(head.status, &body).errors_for(&request)
            {
                relay.pass(&via, Sender::Server, &error);
            }
        }));
    }
}

/// The client's request head, with the tap's headers in place of those that repeat the client's body.
fn head_for(client: &request::Parts, ours: &[(String, String)]) -> request::Parts {
    let mut head = client.clone();
    for name in client.headers.keys().filter(|name| mcp_headers::repeats_body(name.as_str())) {
        head.headers.remove(name);
    }
    let valid =
        |(name, value): &(String, String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    head.headers.extend(ours.iter().filter_map(valid));
    head
}
