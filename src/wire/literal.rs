//! Finds a literal text in excerpts, whatever its letter case and however it is escaped there.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::{Regex, RegexBuilder, bytes};

use super::json::{Json, unescape};
use crate::domain::view::search::Snippet;
use crate::domain::view::traffic::Side;

pub const MAX_BYTES: usize = 1_000;
/// How often a text is decoded again. A tool's text is often JSON itself, with escapes of its own.
const MAX_NESTING: usize = 3;
/// The most bytes that one byte of the text takes when it is escaped at every level.
const MAX_ESCAPED_BYTES: usize = 32;
const CHUNK_BYTES: usize = 192 * 1024;
/// The members of a result, or of one of its blocks, whose values are the protocol's words and not the tool's.
const PROTOCOL_MEMBERS: [&str; 4] = ["type", "resultType", "_meta", "annotations"];

#[derive(Debug, thiserror::Error)]
#[error("the text to search for holds at most {MAX_BYTES} bytes; give a part of it")]
pub struct TooLong;

pub struct Literal {
    decoded: Regex,
    /// Matches the text in stored bytes, and a little more.
    stored: bytes::Regex,
    length: usize,
}

impl Literal {
    pub fn new(text: &str) -> Result<Literal, TooLong> {
        if text.len() > MAX_BYTES {
            return Err(TooLong);
        }
        let stored: String = text.chars().map(stored_forms).collect();
        // Everything is escaped, so only their size can make the patterns fail.
        Ok(Literal {
            decoded: RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().map_err(|_| TooLong)?,
            stored: bytes::RegexBuilder::new(&stored).case_insensitive(true).build().map_err(|_| TooLong)?,
            length: text.len(),
        })
    }

    /// A quick test of JSON as it is stored. If it fails, no string in the JSON holds the text.
    pub fn may_be_in(&self, stored: &[u8]) -> bool {
        self.stored.is_match(stored) || has_needless_escape(stored)
    }

    /// As `may_be_in`, for a file of any size. `buffer` can be used again for the next file.
    pub fn may_be_in_stream(&self, mut stored: impl Read, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let overlap = MAX_ESCAPED_BYTES * self.length;
        buffer.resize(overlap + CHUNK_BYTES, 0);
        let mut kept = 0;
        loop {
            let end = match stored.read(&mut buffer[kept..])? {
                0 => return Ok(false),
                read => kept + read,
            };
            if self.may_be_in(&buffer[..end]) {
                return Ok(true);
            }
            kept = end.min(overlap);
            buffer.copy_within(end - kept..end, 0);
        }
    }

    /// The first match in one side of a call.
    pub fn find(&self, excerpt: &str, side: Side) -> Option<Snippet> {
        if !self.may_be_in(excerpt.as_bytes()) {
            return None;
        }
        texts(excerpt, side).into_iter().find_map(|mut text| {
            for _ in 0..=MAX_NESTING {
                if let Some(found) = self.decoded.find(&text) {
                    return Some(Snippet::new(side, &text, found.range()));
                }
                text = text.contains('\\').then(|| unescape(text.as_bytes()).into_owned())?.into();
            }
            None
        })
    }
}

/// The start of one side of a call, for a search without a text.
pub fn start_of(excerpt: &str, side: Side) -> Snippet {
    Snippet::new(side, &texts(excerpt, side).join(" "), 0..0)
}

/// Whether JSON encoders leave the character as it is.
fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || " _-.".contains(c)
}

/// A pattern for the character in JSON, which may lie in a string of other JSON.
fn stored_forms(c: char) -> String {
    const CODE_UNIT: &str = r"\\+u[0-9a-f]{4}";
    let itself = regex::escape(&c.to_string());
    match c {
        _ if is_plain(c) => itself,
        '"' | '/' | '\\' => format!(r"(?:\\*{itself}|{CODE_UNIT})"),
        _ if c.is_ascii_control() => format!(r"(?:{itself}|\\+[bfnrt]|{CODE_UNIT})"),
        _ => format!("(?:{itself}|(?:{CODE_UNIT}){{{}}})", c.len_utf16()),
    }
}

/// Whether a plain character is escaped, which is valid JSON but too rare to slow the pattern down for.
fn has_needless_escape(stored: &[u8]) -> bool {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(br"\u00"));
    let code = |at: usize| u8::from_str_radix(str::from_utf8(stored.get(at + 4..at + 6)?).ok()?, 16).ok();
    ESCAPE.find_iter(stored).filter_map(code).any(|code| is_plain(code.into()))
}

/// What an excerpt says, with its escapes decoded. Arguments keep their names. A reply loses the names around its
/// content, which every reply has.
fn texts(excerpt: &str, side: Side) -> Vec<Cow<'_, str>> {
    let mut texts = Vec::new();
    match Json::parse(excerpt.as_bytes()) {
        None => texts.push(excerpt.into()),
        Some(reply) if side == Side::Response && reply.is_object() => add_values(reply, &mut texts),
        Some(reply) if side == Side::Response && is_list_of_blocks(reply) => {
            reply.elements().for_each(|block| add_values(block, &mut texts));
        }
        Some(value) => texts.push(decoded(value)),
    }
    texts
}

fn add_values<'a>(object: Json<'a>, texts: &mut Vec<Cow<'a, str>>) {
    if !object.is_object() {
        return texts.push(decoded(object));
    }
    for (key, value) in object.members() {
        let is_flag = matches!(value.bytes(), b"true" | b"false" | b"null");
        if key.is_text("content") && is_list_of_blocks(value) {
            value.elements().for_each(|block| add_values(block, texts));
        } else if !is_flag && !PROTOCOL_MEMBERS.iter().any(|name| key.is_text(name)) {
            texts.push(decoded(value));
        }
    }
}

fn is_list_of_blocks(value: Json<'_>) -> bool {
    let is_block =
        |first: Json<'_>| ["text", "image", "audio", "resource", "resource_link"].iter().any(|it| first.is_text(it));
    value.elements().next().and_then(|first| first.get("type")).is_some_and(is_block)
}

fn decoded(value: Json<'_>) -> Cow<'_, str> {
    unescape(value.escaped().unwrap_or(value.bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn is_found(text: &str, excerpt: &str, side: Side) -> bool {
        Literal::new(text).unwrap().find(excerpt, side).is_some()
    }

    /// The JSON with everything but ASCII escaped, as Python writes it.
    fn in_ascii(json: &str) -> String {
        let unit = |unit| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
        json.encode_utf16().map(unit).collect()
    }

    #[test]
    fn the_names_around_a_replys_content_never_match() {
        let reply = r#"{"content":[{"type":"text","text":"a\nb"}],"structuredContent":{"sku":7},"isError":false}"#;
        for text in ["content", "type", "text", "isError", "false", r"a\nb", "nb"] {
            assert!(!is_found(text, reply, Side::Response), "{text}");
        }
        assert!(is_found("a\nb", reply, Side::Response) && is_found(r#""sku":7"#, reply, Side::Response));
        assert!(is_found(r#""type":"text""#, r#"{"type":"text"}"#, Side::Request));
    }

    #[test]
    fn a_text_is_literal_and_any_valid_escape_is_read() {
        assert!(!is_found("a.c", r#"{"q":"abc"}"#, Side::Request) && !is_found("a*", r#"{"q":"aa"}"#, Side::Request));
        for (text, stored) in
            [("a/b", r"a\/b"), ("<b>", r"\u003cb\u003E"), ("need", r"n\u0065ed"), (r"C:\new", r"C:\\new")]
        {
            assert!(is_found(text, &format!(r#"{{"q":"{stored}"}}"#), Side::Request), "{text}");
        }
        assert!(is_found("cut \"here", r#"{"q":"cut \"here…"#, Side::Request));
    }

    #[test]
    fn a_match_across_two_reads_is_found() {
        let literal = Literal::new("größe").unwrap();
        let stored = br"GR\\u00d6\\u00dfE";
        for split in 0..stored.len() {
            let (start, end) = stored.split_at(split);
            let start = [&[b'x'; 1_000][..], start].concat();
            assert!(literal.may_be_in_stream(start.as_slice().chain(end), &mut Vec::new()).unwrap(), "{split}");
        }
    }

    #[test]
    fn the_longest_text_is_accepted_whatever_it_holds() {
        for part in ["k", "\"", "\n", "é"] {
            assert!(Literal::new(&part.repeat(MAX_BYTES / part.len())).is_ok(), "{part}");
        }
        assert!(Literal::new(&"k".repeat(MAX_BYTES + 1)).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]
        #[test]
        fn a_text_is_found_at_any_depth_of_escaping(text in "[aZ \"\\\\/\n\t\u{1}.*(éÖж😀]{1,6}", is_nested: bool) {
            let said = if is_nested { in_ascii(&json!({"note": text}).to_string()) } else { text.clone() };
            let excerpt = in_ascii(&json!({"content": [{"type": "text", "text": said}]}).to_string());
            let literal = Literal::new(&text.to_uppercase()).unwrap();
            let line = json!({"text": excerpt}).to_string();
            prop_assert!(literal.may_be_in(line.as_bytes()));
            prop_assert!(literal.find(&excerpt, Side::Response).is_some());
        }
    }
}
