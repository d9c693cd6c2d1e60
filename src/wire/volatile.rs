//! Finds the parts of a text that change on every call and say nothing: times, durations and fresh ids.
//!
//! It reads words, not syntax, so it treats plain text and JSON inside a string alike. When in doubt a word
//! is kept: a missed loop still meets the cap, but masked progress stops a healthy agent.

use crate::domain::id::Fingerprint;

/// Room for the two words before a value.
const LABEL_BYTES: usize = 64;
const SHORTEST_ID: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Text {
    /// A result whose id is the answer, so no id is masked, whatever its label.
    NewId,
    /// A result in which a UUID may name something that the call created.
    Result,
    /// The result of a look-up. That creates nothing, so every UUID is masked.
    Lookup,
    /// An error, in which offsets, attempt numbers and opaque ids are masked too.
    Error,
    /// An error about something that is missing, where an id most likely names the thing.
    Absence,
}

impl Text {
    fn is_result(self) -> bool {
        matches!(self, Text::NewId | Text::Result | Text::Lookup)
    }
}

/// What a key, or the word before a value, says about that value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    Other,
    /// A place in the data. It is never masked in a result.
    Cursor,
    /// How far some work has got. It is never masked.
    Progress,
    /// A place that is progress in a result, and an offset in an error.
    Position,
    Instant,
    Incidental,
    /// A word such as `request`, which marks the `id` after it as incidental.
    Exchange,
    Id,
    Offset,
}

impl Label {
    fn of(key: &[u8]) -> Label {
        let parts = key.chunk_by(|a, b| {
            a.is_ascii_alphabetic() && b.is_ascii_lowercase() || b.is_ascii_uppercase() && a.is_ascii_uppercase()
        });
        parts.take(12).fold(Label::Other, |label, part| label.then(Label::of_part(part)))
    }

    fn then(self, next: Label) -> Label {
        match (self, next) {
            (Label::Cursor, _) | (_, Label::Cursor) => Label::Cursor,
            (Label::Incidental, _) | (Label::Exchange, Label::Id) => Label::Incidental,
            (label, Label::Other) => label,
            (_, label) => label,
        }
    }

    fn of_part(part: &[u8]) -> Label {
        let mut buffer = [0; 12];
        let Some(lower) = buffer.get_mut(..part.len()) else { return Label::Other };
        lower.copy_from_slice(part);
        lower.make_ascii_lowercase();
        match &*lower {
            b"cursor" | b"token" | b"offset" | b"next" | b"page" | b"after" | b"since" | b"continuation"
            | b"marker" => Label::Cursor,
            b"progress" | b"playhead" | b"watermark" | b"checkpoint" | b"through" => Label::Progress,
            b"position" | b"pos" => Label::Position,
            b"at" | b"time" | b"ts" | b"now" | b"date" | b"checked" | b"updated" => Label::Instant,
            b"timestamp" | b"elapsed" | b"duration" | b"latency" | b"took" | b"uptime" | b"nonce" => Label::Incidental,
            b"request" | b"req" | b"trace" | b"span" | b"correlation" | b"scrape" | b"ray" | b"invocation" => {
                Label::Exchange
            }
            b"id" | b"uuid" | b"guid" => Label::Id,
            // A line is no offset: an error that moves to another line is another error.
            b"column" | b"col" | b"char" | b"byte" | b"index" | b"messages" | b"content" | b"input" | b"attempt"
            | b"retry" | b"pid" | b"port" => Label::Offset,
            _ => Label::Other,
        }
    }
}

/// The fingerprint of a text without its volatile words. `key` is the JSON key of the text. An id or a time that
/// the call's `arguments` hold is what the text is about, and is kept.
pub fn fingerprint(text: &[u8], key: &[u8], sort: Text, arguments: &[u8]) -> Fingerprint {
    let (mut all, mut kept_from, mut at) = (Fingerprint::default(), 0, 0);
    let (mut before, mut next_digit) = ([&b""[..], key], 0);
    while let Some(byte) = text.get(at) {
        // In a result only a word with a digit is masked, so prose is passed over up to the words that label one.
        if sort.is_result() && at >= next_digit {
            let Some(found) = find_digit(&text[at..]) else { break };
            next_digit = at + found + 1;
            if let Some(space) = memchr::memrchr(b' ', &text[at..at + found.saturating_sub(LABEL_BYTES)]) {
                at += space + 1;
                continue;
            }
        }
        if !byte.is_ascii_alphanumeric() {
            at += if *byte == b'\\' { 2 } else { 1 };
            continue;
        }
        let rest = &text[at..];
        let instant = instant_length(rest);
        let (word, after) = rest.split_at(instant.unwrap_or_else(|| word_length(rest)));
        if word.iter().any(u8::is_ascii_digit) || word.starts_with(b"req_") {
            let label = match Label::of(before[1]) {
                Label::Id if Label::of(before[0]) == Label::Exchange => Label::Incidental,
                label => label,
            };
            // Without this, "in progress, 12:00:05" would pass for progress.
            let label = if label == Label::Progress && before[0] == b"in" { Label::Other } else { label };
            let is_masked = match label {
                Label::Progress => false,
                Label::Cursor | Label::Position if sort.is_result() => false,
                _ if instant.is_some() => is_time_of_day(&text[..at], before[1], word, after, label),
                // As in "Created request 5e0c…".
                _ if sort.is_result() && text[..at].ends_with(b" ") && says_created(before[0]) && is_id(word) => false,
                _ => is_volatile(&text[..at], word, after, label, sort),
            };
            let is_subject = || {
                label != Label::Incidental
                    && word.len() >= SHORTEST_ID
                    && memchr::memmem::find(arguments, word).is_some()
            };
            if is_masked && (arguments.is_empty() || !is_subject()) {
                all = all.and(Fingerprint::of(&text[kept_from..at]));
                kept_from = at + word.len();
            }
        }
        before = [before[1], word];
        at += word.len();
    }
    all.and(Fingerprint::of(&text[kept_from..]))
}

fn find_digit(text: &[u8]) -> Option<usize> {
    const BLOCK: usize = 32;
    // With no early exit inside a block, the compiler tests it all at once.
    let block =
        text.chunks(BLOCK).position(|block| block.iter().fold(false, |any, byte| any | byte.is_ascii_digit()))?;
    Some(block * BLOCK + text[block * BLOCK..].iter().position(u8::is_ascii_digit)?)
}

/// Whether a word such as `00:01:15` is a time of day. It may be a position, so something must mark it as a time.
fn is_time_of_day(before: &[u8], previous_word: &[u8], word: &[u8], after: &[u8], label: Label) -> bool {
    let has_date = word.get(4) == Some(&b'-');
    let has_zone =
        word.ends_with(b"Z") || [&b" UTC"[..], b" GMT", b" AM", b" PM"].iter().any(|zone| after.starts_with(zone));
    let follows_date = before.ends_with(b" ")
        && previous_word.last().is_some_and(u8::is_ascii_digit)
        && !previous_word.contains(&b':');
    let is_marked = matches!(label, Label::Instant | Label::Incidental) || follows_date || before.ends_with(b"[");
    // Most positions are in their first hour, whatever they are called.
    has_date || has_zone || is_marked && !word.starts_with(b"00")
}

fn is_volatile(before: &[u8], word: &[u8], after: &[u8], label: Label, sort: Text) -> bool {
    let digits = word.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let unit = match &word[digits..] {
        b"" => after.strip_prefix(b" ").map_or(&b""[..], |next| &next[..word_length(next)]),
        unit => unit,
    };
    let whole_digits = word.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_epoch = label == Label::Instant && word.starts_with(b"1") && matches!(whole_digits, 10 | 13 | 16 | 19);
    let is_timing = digits > 0 && (unit == b"ms" || unit == b"s" && word.contains(&b'.'));
    // Some servers put untrusted data between tags with a fresh name.
    let is_tag = || before.ends_with(b"<") || before.ends_with(b"</");
    if sort == Text::NewId && is_id(word) {
        return is_tag();
    }
    if label == Label::Incidental || word.starts_with(b"req_") || is_epoch || is_timing {
        return true;
    }
    let is_amount = digits > 0 && matches!(unit, b"s" | b"seconds" | b"tokens" | b"bytes");
    let is_opaque = word.len() >= 20 || word.len() >= SHORTEST_ID && word.iter().all(|byte| byte.is_ascii_hexdigit());
    let is_offset = matches!(label, Label::Offset | Label::Position | Label::Exchange);
    match sort {
        Text::NewId | Text::Result => ends_with_uuid(word) && (label == Label::Exchange || is_tag()),
        Text::Lookup => ends_with_uuid(word),
        Text::Error => is_opaque || is_amount || is_offset || label == Label::Cursor,
        Text::Absence => is_amount || is_offset,
    }
}

/// Whether a word looks like a generated id.
pub fn is_id(word: &[u8]) -> bool {
    let is_mixed = || word.iter().any(u8::is_ascii_digit) && word.iter().any(u8::is_ascii_alphabetic);
    let is_opaque = || word.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') && is_mixed();
    ends_with_uuid(word) || word.starts_with(b"req_") || word.len() >= 2 * SHORTEST_ID && is_opaque()
}

/// Whether a word is a date with a time, or the seconds or milliseconds since 1970.
pub fn is_timestamp(word: &[u8]) -> bool {
    let is_epoch = matches!(word.len(), 10 | 13) && word.starts_with(b"1") && word.iter().all(u8::is_ascii_digit);
    is_epoch || word.get(4) == Some(&b'-') && instant_length(word).is_some()
}

pub fn says_created(word: &[u8]) -> bool {
    ["created", "generated", "started", "opened", "submitted", "issued"]
        .iter()
        .any(|verb| word.eq_ignore_ascii_case(verb.as_bytes()))
}

fn word_length(text: &[u8]) -> usize {
    let is_decimal_point =
        |at: usize| at > 0 && text[at - 1].is_ascii_digit() && text.get(at + 1).is_some_and(u8::is_ascii_digit);
    let is_inside = |at: usize| match text[at] {
        b'.' => is_decimal_point(at),
        byte => byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-',
    };
    (0..text.len()).find(|at| !is_inside(*at)).unwrap_or(text.len())
}

/// The length of a time of day, with its date if that comes first. A date alone is not volatile.
fn instant_length(text: &[u8]) -> Option<usize> {
    let fits = |shape: &[u8]| {
        let is_like = |(wanted, byte): (&u8, &u8)| match wanted {
            b'0' => byte.is_ascii_digit(),
            b'T' => matches!(byte, b'T' | b' '),
            _ => wanted == byte,
        };
        text.len() >= shape.len() && shape.iter().zip(text).all(is_like)
    };
    let shape = [&b"0000-00-00T00:00"[..], b"00:00:00"].into_iter().find(|shape| fits(shape))?;
    let rest = text[shape.len()..].iter().take_while(|byte| byte.is_ascii_digit() || b":.+-Z".contains(byte));
    Some(shape.len() + rest.count())
}

fn ends_with_uuid(word: &[u8]) -> bool {
    let is_like = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    word.last_chunk::<36>().is_some_and(|end| end.iter().enumerate().all(is_like))
}
