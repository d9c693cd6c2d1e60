//! Splits a byte stream into lines, holding at most one line of bounded size.

/// The size of the longest message that is inspected. A longer one is only relayed.
pub const INSPECTION_LIMIT: usize = 32 << 20;
/// How much of an oversized line's end is kept: enough for the members that follow its large one.
pub const TAIL_BYTES: usize = 512;
/// A buffer that grew past this size is freed after its line.
const KEPT_CAPACITY: usize = 2 << 20;

/// A piece of a stream. All the frames, joined, are exactly the stream's bytes.
#[derive(Debug, PartialEq)]
pub enum Frame<'a> {
    /// A whole line, with its line ending if it has one.
    Line(&'a [u8]),
    /// The first part of a line that is too long to hold.
    Head(&'a [u8]),
    Middle(&'a [u8]),
    /// The last part of an oversized line, and that line's last few bytes however they were split.
    End {
        rest: &'a [u8],
        tail: &'a [u8],
    },
}

pub struct Framer {
    limit: usize,
    /// The line so far, or while `is_streaming` its tail.
    held: Vec<u8>,
    is_streaming: bool,
}

impl Framer {
    pub fn new(limit: usize) -> Framer {
        Framer { limit, held: Vec::new(), is_streaming: false }
    }

    pub fn push(&mut self, mut chunk: &[u8], mut visit: impl FnMut(Frame<'_>)) {
        while !chunk.is_empty() {
            let newline = memchr::memchr(b'\n', chunk);
            let (piece, rest) = chunk.split_at(newline.map_or(chunk.len(), |at| at + 1));
            self.take(piece, newline.is_some(), &mut visit);
            chunk = rest;
        }
    }

    /// Emits a last line that has no newline. Call it at the end of the stream.
    pub fn finish(&mut self, mut visit: impl FnMut(Frame<'_>)) {
        if !self.held.is_empty() {
            self.take(b"", true, &mut visit);
        }
    }

    fn take(&mut self, piece: &[u8], ends_line: bool, visit: &mut impl FnMut(Frame<'_>)) {
        if ends_line && self.held.is_empty() {
            return visit(Frame::Line(piece));
        }
        self.held.extend_from_slice(piece);
        match (self.is_streaming, ends_line) {
            (false, true) => visit(Frame::Line(&self.held)),
            (false, false) if self.held.len() <= self.limit => return,
            (false, false) => visit(Frame::Head(&self.held)),
            (true, false) => visit(Frame::Middle(piece)),
            (true, true) => {
                visit(Frame::End { rest: piece, tail: &self.held[self.held.len().saturating_sub(TAIL_BYTES)..] })
            }
        }
        self.is_streaming = !ends_line;
        self.held.drain(..self.held.len().saturating_sub(if ends_line { 0 } else { TAIL_BYTES }));
        self.held.shrink_to(KEPT_CAPACITY);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_chunking_gives_the_same_bytes_and_lines(chunks in prop::collection::vec("[ab\r\n]{0,12}", 0..12), limit in 1..20_usize) {
            let (mut framer, mut lines) = (Framer::new(limit), Vec::<Vec<u8>>::new());
            let mut visit = |frame: Frame<'_>| match frame {
                Frame::Line(bytes) => lines.push(bytes.to_vec()),
                Frame::Head(bytes) => {
                    assert!(bytes.len() > limit);
                    lines.push(bytes.to_vec());
                }
                Frame::Middle(bytes) | Frame::End { rest: bytes, .. } => lines.last_mut().unwrap().extend(bytes),
            };
            for chunk in &chunks {
                framer.push(chunk.as_bytes(), &mut visit);
            }
            framer.finish(&mut visit);
            let stream = chunks.concat();
            prop_assert_eq!(lines, stream.split_inclusive('\n').map(str::as_bytes).collect::<Vec<_>>());
        }
    }
}
