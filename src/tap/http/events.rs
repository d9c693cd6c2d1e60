//! Server-sent events on their way to the client. Only an unfinished event is ever held back.

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::mpsc;

use super::buffers::Reservation;
use super::exchange::{Exchange, OnDrop};
use super::outbox::{self, Item, event};
use super::relay::OldStream;
use crate::net::forward::body::{Body, after_flush};
use crate::net::forward::redirect::local_reference;
use crate::tap::gate::{Onward, Oversized, Scope, Sender};
use crate::wire::framing::{INSPECTION_LIMIT, TAIL_BYTES};
use crate::wire::json::Json;
use crate::wire::sse::splitter::{Kind, Part, Splitter, lines, with_data};

/// A message too large to hold in memory. The gate sees only its start and its end.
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
        self.message.push(bytes);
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
    /// The server's stream, until it ends.
    body: Option<Incoming>,
    splitter: Splitter,
    /// The size so far of the event that has not ended, and the memory set aside for it.
    unfinished: (usize, Reservation),
    spill: Option<Box<Spill>>,
    may_name_endpoint: bool,
    /// For the old transport: its endpoint, and our own answers to what is posted there.
    old: Option<(String, mpsc::Receiver<Item>)>,
}

pub fn relay(exchange: Exchange, body: Incoming, may_name_endpoint: bool) -> Body {
    let splitter = Splitter::new(INSPECTION_LIMIT);
    let stream = Stream {
        exchange,
        body: Some(body),
        splitter,
        unfinished: Default::default(),
        spill: None,
        may_name_endpoint,
        old: None,
    };
    let frames = stream::unfold(Box::new(stream), async |mut stream| {
        let chunk = stream.next().await?;
        Some((chunk.map(|chunk| Frame::data(Bytes::from(chunk))), stream))
    });
    StreamBody::new(frames).boxed_unsync()
}

impl Stream {
    async fn next(&mut self) -> Option<Result<Vec<u8>, hyper::Error>> {
        loop {
            // The splitter holds an event twice: as it came, and its data.
            let (size, reservation) = &mut self.unfinished;
            self.exchange.relay.buffers.reserve(reservation, 2 * *size).await;
            let is_between_events = self.spill.is_none() && reservation.is_empty();
            let ours = async {
                match &mut self.old {
                    // The tap's own answers never interrupt a large event, which a stalled client would keep in memory.
                    Some((_, outbox)) if is_between_events => outbox.recv().await,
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

    /// Takes a chunk from the server, and returns the bytes that may go to the client now.
    fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        let (mut out, parts) = (Vec::new(), self.splitter.feed(chunk));
        if parts.is_empty() {
            self.unfinished.0 += chunk.len();
            return out;
        }
        for Part { kind, raw, data } in parts {
            let onward = match kind {
                Kind::Whole => self.pass_whole(raw, &data),
                Kind::Spilled { is_last } => self.pass_spilled(raw, &data, is_last),
            };
            // A large event is not copied.
            if out.is_empty() { out = onward } else { out.extend(onward) }
        }
        self.unfinished = Default::default();
        out
    }

    fn pass_spilled(&mut self, raw: Vec<u8>, data: &[u8], is_last: bool) -> Vec<u8> {
        if let Some(spill) = &mut self.spill {
            spill.push(data);
        }
        let spill = self.spill.get_or_insert_with(|| Box::new(Spill::begin(&self.exchange, data)));
        let onward = if spill.is_forwarded() { raw } else { Vec::new() };
        let answer = self.spill.take_if(|_| is_last).and_then(|spill| spill.end(&self.exchange));
        answer.map_or(onward, |answer| event(&answer))
    }

    fn pass_whole(&mut self, raw: Vec<u8>, data: &[u8]) -> Vec<u8> {
        if self.exchange.has_mcp_session
            && self.exchange.on_drop == OnDrop::Cancelled
            && lines(&raw).any(|line| line.starts_with(b"id:"))
        {
            self.exchange.on_drop = OnDrop::Resumable;
        }
        let names_endpoint =
            |line: &[u8]| line.strip_prefix(b"event:").is_some_and(|name| name.trim_ascii() == b"endpoint");
        if self.may_name_endpoint && lines(&raw).any(names_endpoint) {
            return self.open_endpoint(data).map_or(Vec::new(), |endpoint| with_data(&raw, endpoint.as_bytes()));
        }
        if data.is_empty() {
            return raw;
        }
        match self.exchange.relay.pass(&self.exchange.via, Sender::Server, data).onward {
            Onward::Unchanged => raw,
            Onward::Changed(changed) => with_data(&raw, &changed),
            Onward::Nothing => Vec::new(),
        }
    }

    /// Registers the endpoint of an HTTP+SSE stream. Returns it without its origin, so that it leads to the proxy.
    fn open_endpoint(&mut self, reference: &[u8]) -> Option<String> {
        self.close_endpoint();
        let Exchange { relay, via, .. } = &self.exchange;
        let endpoint = relay.upstream.resolve(str::from_utf8(reference).ok()?.trim())?.to_string();
        let (outbox, ours) = outbox::channel();
        relay
            .old_streams()
            .insert(endpoint.clone(), OldStream { channel: via.channel, naming: via.naming.clone(), outbox });
        self.old = Some((endpoint.clone(), ours));
        Some(local_reference(&endpoint))
    }

    fn close_endpoint(&self) {
        let Some((endpoint, _)) = &self.old else { return };
        let mut streams = self.exchange.relay.old_streams();
        if streams.get(endpoint).is_some_and(|stream| stream.channel == self.exchange.via.channel) {
            streams.remove(endpoint);
            drop(streams);
            self.exchange.relay.gate.tap.router.end_client(self.exchange.via.channel);
        }
    }

    /// The server has closed the stream. Returns an error for each call that now has no other way to be answered.
    fn end(&mut self) -> Vec<u8> {
        self.body = None;
        // Some servers leave out the last blank line.
        let mut out =
            if Json::parse(self.splitter.unfinished_data()).is_some() { self.feed(b"\n\n") } else { Vec::new() };
        let Exchange { relay, via, on_drop, .. } = &self.exchange;
        let scope = if self.old.is_some() { Scope::Channel(via.channel) } else { self.exchange.scope() };
        if *on_drop != OnDrop::Resumable && relay.gate.is_owed(scope) {
            out.extend(self.spill.as_ref().map_or(&[][..], |_| b"\n\n"));
            out.extend(
                relay.gate.lose(scope, &relay.upstream.cut_short().sentence).iter().flat_map(|answer| event(answer)),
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
