//! Server-sent events on their way to the client. Only an unfinished event is ever held back.

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{HeaderMap, header};
use tokio::sync::mpsc;

use super::exchange::{Exchange, Fate};
use super::relay::OldStream;
use super::waiting::{self, Item};
use crate::tap::gate::{Onward, Oversized, Scope, Sender};
use crate::tap::plumbing::body::{Body, after_flush};
use crate::wire::framing::{INSPECTION_LIMIT, TAIL_BYTES};
use crate::wire::json::Json;
use crate::wire::sse::{Parser, Piece};

pub const EVENT_STREAM: &str = "text/event-stream";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub fn is_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..EVENT_STREAM.len()));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(EVENT_STREAM.as_bytes()))
}

pub fn event(message: &[u8]) -> Vec<u8> {
    with_data(b"event: message", message)
}

/// The event with other data, and all its other fields.
fn with_data(event: &[u8], data: &[u8]) -> Vec<u8> {
    let mut changed = Vec::with_capacity(data.len() + 64);
    for field in lines(event).filter(|line| !line.starts_with(b"data:")) {
        changed.extend([field, b"\n"].concat());
    }
    for line in lines(data) {
        [b"data: ", line, b"\n"].iter().for_each(|part| changed.extend_from_slice(part));
    }
    changed.push(b'\n');
    changed
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty())
}

/// A message too large to hold, of which the gate sees the two ends.
pub struct Spill {
    message: Oversized,
    tail: Vec<u8>,
}

impl Spill {
    pub fn begin(exchange: &Exchange, start: &[u8]) -> Spill {
        let message = exchange.relay.gate.begin_oversized(&exchange.via, Sender::Server, start);
        let mut spill = Spill { message, tail: Vec::new() };
        spill.push(start);
        spill
    }

    pub fn is_forwarded(&self) -> bool {
        self.message.is_forwarded()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.message.size += bytes.len();
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// What the client gets in place of a message that was kept back.
    pub fn end(self, exchange: &Exchange) -> Option<Vec<u8>> {
        exchange.relay.gate.end_oversized(self.message, &self.tail)
    }
}

struct Stream {
    exchange: Exchange,
    /// Absent once it has ended.
    body: Option<Incoming>,
    parser: Parser,
    /// The unfinished event as it came, and its data.
    held: Vec<u8>,
    data: Vec<u8>,
    spill: Option<Box<Spill>>,
    may_name_endpoint: bool,
    has_begun: bool,
    /// For the old transport: its endpoint, and our own answers to what is posted there.
    old: Option<(String, mpsc::Receiver<Item>)>,
}

pub fn relay(exchange: Exchange, body: Incoming, may_name_endpoint: bool) -> Body {
    let (parser, held, data, spill, old) = Default::default();
    let stream =
        Stream { exchange, body: Some(body), parser, held, data, spill, may_name_endpoint, has_begun: false, old };
    let frames = stream::unfold(Box::new(stream), async |mut stream| {
        let chunk = stream.next().await?;
        Some((chunk.map(|chunk| Frame::data(Bytes::from(chunk))), stream))
    });
    StreamBody::new(frames).boxed_unsync()
}

impl Stream {
    async fn next(&mut self) -> Option<Result<Vec<u8>, hyper::Error>> {
        loop {
            let ours = async {
                match &mut self.old {
                    // Never in the middle of the server's event.
                    Some((_, outbox)) if self.spill.is_none() => outbox.recv().await,
                    _ => None,
                }
            };
            let body = self.body.as_mut()?;
            let frame = tokio::select! {
                Some(item) = ours => return Some(Ok(item.into_events())),
                frame = body.frame() => frame,
            };
            let out = match frame {
                Some(Ok(frame)) => self.feed(&frame.into_data().unwrap_or_default()),
                None => self.end(),
                Some(Err(error)) => match self.end() {
                    answers if answers.is_empty() => return Some(Err(after_flush(error).await)),
                    answers => answers,
                },
            };
            if !out.is_empty() {
                return Some(Ok(out));
            }
        }
    }

    /// Returns what may go on now.
    fn feed(&mut self, mut chunk: &[u8]) -> Vec<u8> {
        let (mut out, mut parser, mut from) = (Vec::new(), std::mem::take(&mut self.parser), 0);
        if !std::mem::replace(&mut self.has_begun, true)
            && let Some(rest) = chunk.strip_prefix(BYTE_ORDER_MARK)
        {
            (out, chunk) = (BYTE_ORDER_MARK.to_vec(), rest);
        }
        parser.feed(chunk, |piece| match (piece, &mut self.spill) {
            (Piece::Data(data), Some(spill)) => spill.push(data),
            (Piece::Data(data), None) => self.data.extend_from_slice(data),
            (Piece::End(at), _) => {
                self.held.extend_from_slice(&chunk[std::mem::replace(&mut from, at)..at]);
                out.append(&mut self.end_event());
            }
        });
        self.parser = parser;
        self.held.extend_from_slice(&chunk[from..]);
        if self.spill.is_none() && self.held.len() > INSPECTION_LIMIT {
            self.spill = Some(Box::new(Spill::begin(&self.exchange, &std::mem::take(&mut self.data))));
        }
        // A comment keeps a stream alive, and no blank line need follow it.
        let is_comment = || {
            self.data.is_empty()
                && matches!(self.held.last(), Some(b'\n' | b'\r'))
                && lines(&self.held).all(|line| line[0] == b':')
        };
        match &self.spill {
            Some(spill) if !spill.is_forwarded() => self.held = Vec::new(),
            None if !is_comment() => {}
            _ => out.extend(std::mem::take(&mut self.held)),
        }
        out
    }

    fn end_event(&mut self) -> Vec<u8> {
        let (held, data) = (std::mem::take(&mut self.held), std::mem::take(&mut self.data));
        if let Some(spill) = self.spill.take() {
            let rest = if spill.is_forwarded() { held } else { Vec::new() };
            return spill.end(&self.exchange).map_or(rest, |answer| event(&answer));
        }
        if self.exchange.has_mcp_session
            && self.exchange.fate == Fate::Cancelled
            && lines(&held).any(|line| line.starts_with(b"id:"))
        {
            self.exchange.fate = Fate::Resumable;
        }
        let names_endpoint =
            |line: &[u8]| line.strip_prefix(b"event:").is_some_and(|name| name.trim_ascii() == b"endpoint");
        if self.may_name_endpoint && lines(&held).any(names_endpoint) {
            return self.open_endpoint(&data).map_or(Vec::new(), |endpoint| with_data(&held, endpoint.as_bytes()));
        }
        if data.is_empty() {
            return held;
        }
        match self.exchange.relay.pass(&self.exchange.via, Sender::Server, &data).onward {
            Onward::Unchanged => held,
            Onward::Changed(changed) => with_data(&held, &changed),
            Onward::Nothing => Vec::new(),
        }
    }

    /// Returns it without its origin, so that it leads back to us.
    fn open_endpoint(&mut self, reference: &[u8]) -> Option<String> {
        self.close_endpoint();
        let Exchange { relay, via, .. } = &self.exchange;
        let endpoint = relay.upstream.resolve(str::from_utf8(reference).ok()?.trim())?.0.to_string();
        let (outbox, ours) = waiting::outbox();
        relay
            .old_streams()
            .insert(endpoint.clone(), OldStream { channel: via.channel, session: via.session.clone(), outbox });
        self.old = Some((endpoint.clone(), ours));
        Some(endpoint)
    }

    fn close_endpoint(&self) {
        let Some((endpoint, _)) = &self.old else { return };
        let mut streams = self.exchange.relay.old_streams();
        if streams.get(endpoint).is_some_and(|stream| stream.channel == self.exchange.via.channel) {
            streams.remove(endpoint);
        }
    }

    /// The server has closed the stream. Returns an error for each call that now has no other way to be answered.
    fn end(&mut self) -> Vec<u8> {
        self.body = None;
        // Some servers leave out the last blank line.
        let mut out = if Json::parse(&self.data).is_some() { self.feed(b"\n\n") } else { Vec::new() };
        let Exchange { relay, via, fate, .. } = &self.exchange;
        let scope = if self.old.is_some() { Scope::Channel(via.channel) } else { self.exchange.scope() };
        if *fate != Fate::Resumable && relay.gate.is_owed(scope) {
            out.extend(self.spill.as_ref().map_or(&[][..], |_| b"\n\n"));
            out.extend(
                relay.gate.lose(scope, &self.exchange.cut_short().sentence).iter().flat_map(|answer| event(answer)),
            );
        }
        out
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.old.is_some() {
            self.close_endpoint();
            self.exchange.relay.gate.cancel(Scope::Channel(self.exchange.via.channel));
        }
    }
}
