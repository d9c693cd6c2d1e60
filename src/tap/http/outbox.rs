//! The queue of what is meant for one client, and its form as server-sent events.

use bytes::Bytes;
use hyper::{HeaderMap, Response, header};
use tokio::sync::mpsc;

use crate::net::forward::body::Body;
use crate::wire::sse::splitter::with_data;

const OUTBOX_ITEMS: usize = 16;
pub const EVENT_STREAM: &str = "text/event-stream";

pub fn is_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

pub fn event(message: &[u8]) -> Vec<u8> {
    with_data(b"event: message", message)
}

pub type Outbox = mpsc::Sender<Item>;

pub fn channel() -> (Outbox, mpsc::Receiver<Item>) {
    mpsc::channel(OUTBOX_ITEMS)
}

pub enum Item {
    Message(Vec<u8>),
    /// Part of the server's own stream.
    Events(Bytes),
    /// The server's failing response, and the JSON-RPC errors to send instead if the proxy's own head has gone out.
    Failure(Box<Response<Body>>, Option<Vec<u8>>),
}

impl Item {
    pub fn into_events(self) -> Vec<u8> {
        match self {
            Item::Message(message) | Item::Failure(_, Some(message)) => event(&message),
            Item::Events(events) => events.into(),
            Item::Failure(_, None) => Vec::new(),
        }
    }
}
