//! Splits a stream into its events as they came, so that each can be passed on, changed or kept back.

use super::{Parser, Piece};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A piece of a stream. The `raw` bytes of all parts, joined, are exactly the stream up to its unfinished event.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub kind: Kind,
    pub raw: Vec<u8>,
    pub data: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A whole event, or else a byte-order mark or comments, which have no data.
    Whole,
    /// Part of an event that is too long to hold.
    Spilled { is_last: bool },
}

pub struct Splitter {
    limit: usize,
    parser: Parser,
    /// The unfinished event.
    raw: Vec<u8>,
    data: Vec<u8>,
    is_spilling: bool,
    has_begun: bool,
}

impl Splitter {
    pub fn new(limit: usize) -> Splitter {
        let (parser, raw, data) = Default::default();
        Splitter { limit, parser, raw, data, is_spilling: false, has_begun: false }
    }

    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Part> {
        if self.has_begun {
            return self.split(chunk);
        }
        // A byte-order mark may itself come in pieces, and would then hide the first event's data.
        self.raw.extend_from_slice(chunk);
        if BYTE_ORDER_MARK.starts_with(&self.raw) {
            return Vec::new();
        }
        self.has_begun = true;
        let start = std::mem::take(&mut self.raw);
        let Some(rest) = start.strip_prefix(BYTE_ORDER_MARK) else { return self.split(&start) };
        let mark = Part { kind: Kind::Whole, raw: BYTE_ORDER_MARK.to_vec(), data: Vec::new() };
        std::iter::once(mark).chain(self.split(rest)).collect()
    }

    /// The data so far of the event that has not ended.
    pub fn unfinished_data(&self) -> &[u8] {
        &self.data
    }

    fn split(&mut self, chunk: &[u8]) -> Vec<Part> {
        let (mut parts, mut parser, mut from) = (Vec::new(), std::mem::take(&mut self.parser), 0);
        parser.feed(chunk, |piece| match piece {
            Piece::Data(data) => self.data.extend_from_slice(data),
            Piece::End(at) => {
                self.raw.extend_from_slice(&chunk[std::mem::replace(&mut from, at)..at]);
                let was_spilling = std::mem::take(&mut self.is_spilling);
                parts.push(self.take(if was_spilling { Kind::Spilled { is_last: true } } else { Kind::Whole }));
            }
        });
        self.parser = parser;
        self.raw.extend_from_slice(&chunk[from..]);
        self.is_spilling |= self.raw.len() > self.limit;
        if self.is_spilling {
            parts.push(self.take(Kind::Spilled { is_last: false }));
        } else if self.holds_only_comments() {
            // A comment keeps a stream alive, and no blank line need follow it.
            parts.push(self.take(Kind::Whole));
        }
        parts
    }

    fn holds_only_comments(&self) -> bool {
        matches!(self.raw.last(), Some(b'\n' | b'\r')) && lines(&self.raw).all(|line| line[0] == b':')
    }

    fn take(&mut self, kind: Kind) -> Part {
        Part { kind, raw: std::mem::take(&mut self.raw), data: std::mem::take(&mut self.data) }
    }
}

/// The lines that are not empty.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty())
}

/// The event with other data, and all its other fields.
pub fn with_data(event: &[u8], data: &[u8]) -> Vec<u8> {
    let mut changed = Vec::with_capacity(data.len() + 64);
    for field in lines(event).filter(|line| !line.starts_with(b"data:")) {
        changed.extend([field, b"\n"].concat());
    }
    for line in lines(data) {
        for part in [b"data: ", line, b"\n"] {
            changed.extend_from_slice(part);
        }
    }
    changed.push(b'\n');
    changed
}
