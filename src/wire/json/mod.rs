//! A borrowed view of JSON bytes, read only as far as it is asked.
//!
//! A strict parser will not do here. Real servers send invalid UTF-8, lone surrogates and 30-digit integers, and
//! such a reply must still be matched to its call and forwarded as it came. This view checks structure only, and
//! never recurses.

mod scan;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

pub use self::scan::Index;

/// The exact bytes of one value.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a [u8], &'a Index);

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<'a> Json<'a> {
    /// `None` unless the bytes are one value, apart from white space and a byte-order mark.
    pub fn parse(bytes: &'a [u8]) -> Option<Json<'a>> {
        let (value, rest) = split_value(without_mark(bytes), Index::NONE)?;
        rest.trim_ascii().is_empty().then_some(value)
    }

    /// An object or array whose end may be missing: its members are read as far as they are whole.
    pub fn unchecked(bytes: &'a [u8]) -> Json<'a> {
        Json::indexed(bytes, Index::NONE)
    }

    /// As `unchecked`, for bytes that will be walked more than once.
    pub fn indexed(bytes: &'a [u8], index: &'a Index) -> Json<'a> {
        Json(without_mark(bytes).trim_ascii(), index)
    }

    /// The index of the message that this value is part of.
    pub fn index(self) -> &'a Index {
        self.1
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Where this value lies in the bytes that it was read from.
    pub fn span_in(self, whole: &[u8]) -> Range<usize> {
        let start = self.0.as_ptr().addr() - whole.as_ptr().addr();
        start..start + self.0.len()
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    pub fn is_null(self) -> bool {
        self.0 == b"null"
    }

    pub fn is_true(self) -> bool {
        self.0 == b"true"
    }

    /// The bytes between a string's quotes, still escaped.
    pub fn escaped(self) -> Option<&'a [u8]> {
        self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")
    }

    /// A string's text, with U+FFFD for whatever is not Unicode.
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.escaped().map(unescape)
    }

    /// The bytes of a string's text. Only a string with a `\u` escape is decoded for that, since decoding is slow.
    pub fn text_length(self) -> Option<usize> {
        let escaped = self.escaped()?;
        if memchr::memmem::find(escaped, br"\u").is_some() {
            return Some(unescape(escaped).len());
        }
        let escapes = memchr::memchr_iter(b'\\', escaped).count() - memchr::memmem::find_iter(escaped, br"\\").count();
        Some(escaped.len() - escapes)
    }

    /// As `text`, but decodes only about the first `max_bytes`.
    pub fn text_prefix(self, max_bytes: usize) -> Option<Cow<'a, str>> {
        self.escaped().map(|escaped| unescape(&escaped[..escaped.len().min(max_bytes)]))
    }

    pub fn is_text(self, expected: &str) -> bool {
        // No character takes more than six bytes to escape.
        self.0.len() <= expected.len() * 6 + 2 && self.text().is_some_and(|text| text == expected)
    }

    pub fn number<T: std::str::FromStr>(self) -> Option<T> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    /// An object's members. Empty for any other value.
    pub fn members(self) -> Members<'a> {
        Members { rest: self.0.strip_prefix(b"{").unwrap_or_default(), index: self.1 }
    }

    /// The members of an object whose start is missing, from one of its keys on.
    pub fn members_from(rest: &'a [u8]) -> Members<'a> {
        Members { rest, index: Index::NONE }
    }

    /// An array's elements. Empty for any other value.
    pub fn elements(self) -> impl Iterator<Item = Json<'a>> {
        let mut rest = self.0.strip_prefix(b"[").unwrap_or_default();
        std::iter::from_fn(move || {
            let (element, after) = split_value(rest, self.1)?;
            rest = after_comma(after);
            Some(element)
        })
    }

    pub fn get(self, key: &str) -> Option<Json<'a>> {
        let [value] = self.pick([key]);
        value
    }

    /// Several members in one pass. If a key is repeated the last one counts, as it does for clients and servers.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Json<'a>>; N] {
        self.members().pick(keys)
    }
}

pub struct Members<'a> {
    rest: &'a [u8],
    index: &'a Index,
}

impl<'a> Members<'a> {
    pub fn pick<const N: usize>(&mut self, keys: [&str; N]) -> [Option<Json<'a>>; N] {
        let mut values = [None; N];
        for (key, value) in self {
            let escaped = key.escaped().unwrap_or_default();
            let is_spelled_otherwise = |wanted: &&str| escaped.len() > wanted.len() && key.is_text(wanted);
            let found = keys.iter().position(|wanted| escaped == wanted.as_bytes());
            let has_escape = || escaped.iter().fold(false, |any, byte| any | (*byte == b'\\'));
            if let Some(place) = found.or_else(|| has_escape().then(|| keys.iter().position(is_spelled_otherwise))?) {
                values[place] = Some(value);
            }
        }
        values
    }

    /// After the last member: whether only the closing brace is left.
    pub fn is_closed(&self) -> bool {
        self.rest.trim_ascii() == b"}"
    }

    /// After the last whole member: the key and the start of the one that was cut off.
    pub fn unfinished(&self) -> Option<(Json<'a>, Json<'a>)> {
        let (key, rest) = split_key(self.rest)?;
        Some((key, Json::unchecked(rest)))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Json<'a>, Json<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (key, rest) = split_key(self.rest)?;
        let (value, rest) = split_value(rest, self.index)?;
        self.rest = after_comma(rest);
        Some((key, value))
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}

fn after_comma(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.trim_ascii_start();
    bytes.strip_prefix(b",").unwrap_or(bytes)
}

#[inline]
fn split_key(bytes: &[u8]) -> Option<(Json<'_>, &[u8])> {
    let bytes = Some(bytes.trim_ascii_start()).filter(|bytes| bytes.first() == Some(&b'"'))?;
    let (key, rest) = bytes.split_at(scan::string_end(bytes, 0)?);
    Some((Json(key, Index::NONE), rest.trim_ascii_start().strip_prefix(b":")?))
}

#[inline]
fn split_value<'a>(bytes: &'a [u8], index: &'a Index) -> Option<(Json<'a>, &'a [u8])> {
    let bytes = bytes.trim_ascii_start();
    let (value, rest) = bytes.split_at(index.value_length(bytes)?);
    Some((Json(value, index), rest))
}

/// Decodes UTF-8 lossily. `from_utf8` goes first, since it is several times faster on valid text.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Decodes the escapes of a string's text, or of every string in some JSON.
pub fn unescape(mut escaped: &[u8]) -> Cow<'_, str> {
    if !escaped.contains(&b'\\') {
        return lossy(escaped);
    }
    let mut text = String::with_capacity(escaped.len());
    while let Some(backslash) = memchr::memchr(b'\\', escaped) {
        text.push_str(&lossy(&escaped[..backslash]));
        escaped = &escaped[backslash..];
        if code_unit(escaped).is_some() {
            let units = std::iter::from_fn(|| code_unit(escaped).inspect(|_| escaped = &escaped[6..]));
            text.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        text.push(match escaped.get(1) {
            Some(b'n') => '\n',
            Some(b't') => '\t',
            Some(b'r') => '\r',
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(byte @ (b'"' | b'\\' | b'/')) => char::from(*byte),
            _ => char::REPLACEMENT_CHARACTER,
        });
        escaped = escaped.get(2..).unwrap_or_default();
    }
    text.push_str(&lossy(escaped));
    Cow::Owned(text)
}

fn code_unit(escaped: &[u8]) -> Option<u16> {
    let digits = escaped.strip_prefix(b"\\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Whether a string holds half of a surrogate pair, which model APIs reject for as long as it is in the history.
pub fn has_lone_surrogate(bytes: &[u8]) -> bool {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(b"\\u"));
    let mut at = 0;
    while let Some(found) = bytes.get(at..).and_then(|rest| ESCAPE.find(rest)) {
        let is_itself_escaped = bytes[at..at + found].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        at += found;
        at += match code_unit(&bytes[at..]).filter(|_| !is_itself_escaped) {
            Some(0xd800..0xdc00) if matches!(code_unit(&bytes[at + 6..]), Some(0xdc00..0xe000)) => 12,
            Some(0xd800..0xe000) => return true,
            _ => 2,
        };
    }
    false
}

/// A span, and the bytes that take its place.
pub type Edit = (Range<usize>, Vec<u8>);

/// Replaces spans of `whole`, which must be in order and apart, and leaves every other byte as it was.
pub fn splice(whole: &[u8], edits: impl IntoIterator<Item = Edit>) -> Vec<u8> {
    let (mut edited, mut kept_from) = (Vec::new(), 0);
    for (span, replacement) in edits {
        edited.extend_from_slice(&whole[kept_from..span.start]);
        edited.extend_from_slice(&replacement);
        kept_from = span.end;
    }
    edited.extend_from_slice(&whole[kept_from..]);
    edited
}

/// Indents JSON for a person to read, and keeps every number, repeated key and escape as written.
pub fn indented(bytes: &[u8]) -> String {
    fn write(json: Json<'_>, depth: usize, out: &mut String) {
        const MAX_DEPTH: usize = 32;
        let members = json.members().map(|(key, value)| (Some(key), value));
        let mut parts = members.chain(json.elements().map(|element| (None, element))).peekable();
        if depth == MAX_DEPTH || parts.peek().is_none() {
            return out.push_str(&String::from_utf8_lossy(json.bytes()));
        }
        out.push(char::from(json.0[0]));
        while let Some((key, value)) = parts.next() {
            let key = key.map(|key| format!("{}: ", String::from_utf8_lossy(key.bytes()))).unwrap_or_default();
            out.push_str(&format!("\n{}{key}", "  ".repeat(depth + 1)));
            write(value, depth + 1, out);
            out.extend(parts.peek().map(|_| ','));
        }
        out.push_str(&format!("\n{}{}", "  ".repeat(depth), if json.is_array() { ']' } else { '}' }));
    }
    let mut out = String::new();
    write(Json::unchecked(bytes), 0, &mut out);
    out
}

pub fn array<T: AsRef<[u8]>>(elements: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut array = vec![b'['];
    for element in elements {
        if array.len() > 1 {
            array.push(b',');
        }
        array.extend_from_slice(element.as_ref());
    }
    array.push(b']');
    array
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        let text = "[a\"\\\\/{}\\[\\],: \n\u{1}é😀]{0,8}";
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            text.prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn rebuild(json: Json<'_>) -> Value {
        match json.text() {
            Some(text) => text.into(),
            None if json.is_array() => json.elements().map(rebuild).collect(),
            None if json.is_object() => {
                json.members().map(|(key, value)| (key.text().unwrap(), rebuild(value))).collect()
            }
            None => serde_json::from_slice(json.bytes()).unwrap(),
        }
    }

    proptest! {
        #[test]
        fn agrees_with_a_strict_parser(value in any_value()) {
            for text in [value.to_string(), format!("{value:#}")] {
                prop_assert_eq!(&rebuild(Json::parse(text.as_bytes()).unwrap()), &value);
            }
        }

        #[test]
        fn a_texts_length_is_that_of_the_decoded_text(text in "[\\\\\"\n\u{1}uaé]{0,12}") {
            let string = Value::from(text.as_str()).to_string();
            prop_assert_eq!(Json::parse(string.as_bytes()).unwrap().text_length(), Some(text.len()));
        }

        #[test]
        fn broken_input_never_panics(text in r#"[{}\[\]",:\\ud80a1 ]{0,30}"#) {
            let json = Json::unchecked(text.as_bytes());
            let read = json.members().map(|(_, value)| value).chain(json.elements());
            prop_assert!(read.map(|value| value.text().map_or(0, |text| text.chars().count())).sum::<usize>() <= text.len());
            prop_assert!(!has_lone_surrogate(text.as_bytes()) || text.contains("\\ud"));
        }
    }

    #[test]
    fn reads_what_a_strict_parser_refuses() {
        let json = Json::parse(b"\xef\xbb\xbf{\"a\":\"x\\ud83d\",\"\\u0062\":\"\xff\",\"c\":1,\"c\":2}\r\n").unwrap();
        assert_eq!(json.get("a").unwrap().text().unwrap(), "x\u{fffd}");
        assert_eq!(json.get("b").unwrap().text().unwrap(), "\u{fffd}");
        assert_eq!(json.get("c").unwrap().number(), Some(2));
    }

    #[test]
    fn only_half_a_pair_is_a_lone_surrogate() {
        assert!(has_lone_surrogate(br#""abc\ud83d""#));
        assert!(has_lone_surrogate(br#""\ude00""#));
        assert!(!has_lone_surrogate(br#""\ud83d\ude00 \\ud83d""#));
    }
}
