//! Finds the double-quoted strings of a text, and decodes their JSON escapes.

use std::borrow::Cow;
use std::ops::Range;

use super::Secret;

/// The content of a string, or the text between two strings with their quotes.
#[derive(Clone)]
pub struct Piece {
    pub span: Range<usize>,
    pub is_string: bool,
}

/// Divides a text into pieces, as far as it is asked to. The division is exact for JSON. In other text, a quote
/// counts only where a string could start or end, so that a stray one does not turn the rest inside out.
pub struct Pieces<'a> {
    bytes: &'a [u8],
    /// Where the text between the last string and the next starts.
    gap_start: usize,
    next_string: Option<Range<usize>>,
}

impl<'a> Pieces<'a> {
    pub fn new(text: &'a str) -> Pieces<'a> {
        Pieces { bytes: text.as_bytes(), gap_start: 0, next_string: next_string(text.as_bytes(), 0) }
    }

    /// The piece that holds a position. Positions must not decrease.
    pub fn at(&mut self, at: usize) -> Piece {
        while let Some(passed) = self.next_string.take_if(|string| string.end <= at) {
            (self.gap_start, self.next_string) = (passed.end, next_string(self.bytes, passed.end + 1));
        }
        match self.next_string.clone() {
            Some(span) if span.start <= at => Piece { span, is_string: true },
            next => Piece { span: self.gap_start..next.map_or(self.bytes.len(), |it| it.start), is_string: false },
        }
    }
}

/// The content of the next string. It lies on one line, and may be cut off by the end of the text.
fn next_string(bytes: &[u8], mut from: usize) -> Option<Range<usize>> {
    loop {
        let start = from + memchr::memchr(b'"', bytes.get(from..)?)? + 1;
        from = start;
        if start > 1 && !b" \t\r\n{[(,:=>'".contains(&bytes[start - 2]) {
            continue;
        }
        let is_end = |at: &usize| bytes[*at] == b'\n' || !is_escaped(bytes, *at);
        match memchr::memchr2_iter(b'"', b'\n', &bytes[start..]).map(|found| start + found).find(is_end) {
            None => return Some(start..bytes.len()),
            Some(end)
                if bytes[end] == b'"' && bytes.get(end + 1).is_none_or(|it| b" \t\r\n}]),:;=>/.'".contains(it)) =>
            {
                return Some(start..end);
            }
            Some(end) => from = end,
        }
    }
}

pub fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// Whether the text has an escaped quote, line break or tab.
pub fn has_escapes(text: &str) -> bool {
    memchr::memchr_iter(b'\\', text.as_bytes()).any(|at| text[at + 1..].starts_with(['"', 'n', 't']))
}

/// A part of a source text, without its escapes.
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    source_start: usize,
    /// For each escape, the position after it in `text`, and how many bytes shorter than the source `text` is by then.
    shifts: Vec<(usize, usize)>,
}

impl<'a> Decoded<'a> {
    pub fn new(source: &'a str, span: Range<usize>) -> Decoded<'a> {
        let raw = &source[span.clone()];
        let (mut text, mut shifts, mut copied) = (String::new(), Vec::new(), 0);
        for at in memchr::memchr_iter(b'\\', raw.as_bytes()) {
            if at >= copied
                && let Some((character, length)) = escape(&raw[at..])
            {
                text.reserve(raw.len() - copied);
                text.push_str(&raw[copied..at]);
                text.push(character);
                copied = at + length;
                shifts.push((text.len(), copied - text.len()));
            }
        }
        let text = if copied == 0 { Cow::Borrowed(raw) } else { Cow::Owned(text + &raw[copied..]) };
        Decoded { text, source_start: span.start, shifts }
    }

    pub fn in_source(&self, Secret { span, quote }: Secret) -> Secret {
        let position = |at: usize| {
            let passed = &self.shifts[..self.shifts.partition_point(|(after, _)| *after <= at)];
            self.source_start + at + passed.last().map_or(0, |(_, shift)| *shift)
        };
        let quote = if quote.is_empty() { quote } else { quote.escape_default().collect() };
        Secret { span: position(span.start)..position(span.end), quote }
    }
}

/// The character that the escape at the start stands for, and the escape's length.
fn escape(text: &str) -> Option<(char, usize)> {
    let character = match *text.as_bytes().get(1)? {
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\x08',
        b'f' => '\x0c',
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'u' => {
            let code = u32::from_str_radix(text.get(2..6)?, 16).ok()?;
            return Some((char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), 6));
        }
        _ => return None,
    };
    Some((character, 2))
}
