//! Where a value ends, given where it starts. A value that is cut off ends with the text.

use std::borrow::Cow;
use std::ops::Range;

use super::Secret;
use super::strings::is_escaped;

/// How far a reader looks around a label, which keeps the search linear.
pub const NEARBY_BYTES: usize = 100;
pub const QUOTES: [char; 3] = ['"', '\'', '`'];

/// How the value after a key is written.
#[derive(Clone, Copy)]
pub struct Key {
    /// Where the key starts, with its quote.
    pub start: usize,
    /// Whether it is in double quotes and followed by a colon.
    pub is_json: bool,
    /// Whether a value without quotes runs to the end of the line, wherever the key stands.
    pub takes_line: bool,
}

/// The value that follows a key's separator, which ends at `after`.
pub fn after_key(text: &str, key: Key, after: usize) -> Option<Secret> {
    let start =
        if key.is_json { run_end(text, after, |it| it.is_ascii_whitespace()) } else { skip_spaces(text, after) };
    let rest = &text[start..];
    if let Some(content) = quoted(text, start) {
        return Some(content.into());
    }
    // These values cannot be secrets.
    let first_word = start..run_end(text, start, is_word_byte);
    if matches!(&text[first_word.clone()], "true" | "false" | "null" | "None") {
        return None;
    }
    let is_bracketed = rest.starts_with(['{', '[']);
    if key.is_json && (is_bracketed || rest.starts_with(|it: char| it.is_ascii_digit() || it == '-')) {
        let end = if is_bracketed { brackets_end(text, start) } else { number_end(text, start) };
        return Some(Secret { span: start..end, quote: Cow::Borrowed("\"") });
    }
    // `NAME=value` ends at a space, as in a shell. YAML, INI files and headers give a value its whole line.
    let is_tight = text[..start].ends_with('=');
    let column = column(text, key.start).filter(|_| !is_tight);
    if let Some(block) = column.and_then(|column| block(text, start, column)) {
        return Some(block.into());
    }
    let end = if is_bracketed {
        word_end(text, brackets_end(text, start))
    } else if rest.starts_with("${{") || rest.starts_with("$(") {
        brackets_end(text, start + 1)
    } else if column.is_some() {
        line_end(text, start)
    } else if key.takes_line {
        until(text, start, |at| ends_quotation(text, at))
    } else if is_tight && text[..key.start].ends_with(';') {
        until(text, start, |at| text.as_bytes()[at] == b';' || ends_quotation(text, at))
    } else {
        word_end(text, start)
    };
    (start < end).then(|| Secret::from(start..end))
}

/// The content of the quoted value at `start`, which may have a prefix as `b'x'` and `N'x'` do.
pub fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let open = start + usize::from(b"bfruEN$@".contains(bytes.get(start)?));
    let mark = *bytes.get(open).filter(|byte| QUOTES.contains(&char::from(**byte)))?;
    if bytes[open..].starts_with(&[mark; 3]) {
        let length = memchr::memmem::find(&bytes[open + 3..], &[mark; 3]);
        return Some(open + 3..length.map_or(text.len(), |length| open + 3 + length));
    }
    // A quote inside a word, as in SQL's `'it''s'`, does not close the value.
    let mut marks = memchr::memchr_iter(mark, &bytes[open + 1..]).map(|found| open + 1 + found);
    while let Some(at) = marks.next() {
        match bytes.get(at + 1) {
            _ if is_escaped(bytes, at) => {}
            Some(next) if *next == mark && mark == b'\'' => _ = marks.next(),
            Some(next) if next.is_ascii_alphanumeric() => {}
            _ => return Some(open + 1..at),
        }
    }
    Some(open + 1..text.len())
}

/// The text of the XML element whose opening tag ends at `start`, if it has any before its first child.
pub fn element_text(text: &str, start: usize) -> Option<Range<usize>> {
    let start = run_end(text, start, |byte| byte.is_ascii_whitespace());
    let (start, closer) = if text[start..].starts_with("<![CDATA[") { (start + 9, "]]>") } else { (start, "<") };
    let content = text[start..].split(closer).next()?.trim_end();
    (!content.is_empty()).then_some(start..start + content.len())
}

/// The YAML value that starts on the next line, after `|`, `>` or nothing, for a key in the given column.
fn block(text: &str, start: usize, column: usize) -> Option<Range<usize>> {
    let has_indicator = text[start..].starts_with(['|', '>']);
    let header_end =
        if has_indicator { run_end(text, start + 1, |byte| b"+-123456789 ".contains(&byte)) } else { start };
    if !text[header_end..].starts_with(['\r', '\n']) {
        return None;
    }
    let (mut block, mut at) = (None::<Range<usize>>, header_end);
    for line in text[header_end..].split_inclusive('\n') {
        let (indent, content) = (line.len() - line.trim_start().len(), line.trim());
        if !content.is_empty() {
            if indent < column || indent == column && (has_indicator || !content.starts_with("- ")) {
                break;
            }
            block.get_or_insert(at + indent..at).end = at + indent + content.len();
        }
        at += line.len();
    }
    block
}

/// The column of a position that has only indentation and list dashes before it on its line.
pub fn column(text: &str, at: usize) -> Option<usize> {
    let start = run_start(text, at, |byte| b" \t-".contains(&byte));
    (start == 0 || text[..start].ends_with('\n')).then_some(at - start)
}

fn number_end(text: &str, start: usize) -> usize {
    run_end(text, start, |byte| is_word_byte(byte) || byte == b'+')
}

/// The position after the bracket that closes the one at `start`.
pub fn brackets_end(text: &str, start: usize) -> usize {
    let (mut depth, mut at) = (0_usize, start);
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' if depth <= 1 => return at + 1,
            b'}' | b']' | b')' => depth -= 1,
            b'"' | b'\'' => at = quoted(text, at).map_or(at, |content| content.end),
            _ => {}
        }
        at += 1;
    }
    text.len()
}

/// The end of a value without quotes. Punctuation ends it only before a space or another `name=`, since a password
/// may hold any.
pub fn word_end(text: &str, start: usize) -> usize {
    let bytes = text.as_bytes();
    until(text, start, |at| match bytes[at] {
        b' ' | b'\t' => true,
        b'&' | b';' | b',' => {
            let name_end = run_end(text, at + 1, |byte| is_word_byte(byte) || b"[]%".contains(&byte));
            matches!(bytes.get(at + 1), None | Some(b' ' | b'\r' | b'\n' | b'&' | b'"' | b'\''))
                || name_end > at + 1 && matches!(bytes.get(name_end), Some(b'=' | b':'))
        }
        b'<' => bytes.get(at + 1) == Some(&b'/'),
        _ => ends_quotation(text, at),
    })
}

/// Whether a quote stands here that closes a quotation around the whole assignment.
fn ends_quotation(text: &str, at: usize) -> bool {
    let bytes = text.as_bytes();
    QUOTES.contains(&char::from(bytes[at])) && bytes.get(at + 1).is_none_or(|next| b" \t\r\n,;:)]}>.".contains(next))
}

/// The first position that `is_end`, or else that of a line break or an escaped quote or line break.
fn until(text: &str, start: usize, is_end: impl Fn(usize) -> bool) -> usize {
    let ends =
        |at: &usize| matches!(text.as_bytes()[*at..], [b'\r' | b'\n', ..] | [b'\\', b'"' | b'n', ..]) || is_end(*at);
    (start..text.len()).find(ends).unwrap_or(text.len())
}

pub fn line_end(text: &str, start: usize) -> usize {
    run_end(text, start, |byte| byte != b'\r' && byte != b'\n')
}

/// The text shortly before a position.
pub fn before(text: &str, at: usize) -> &str {
    &text[text.ceil_char_boundary(at.saturating_sub(NEARBY_BYTES))..at]
}

/// The text shortly after a position.
pub fn after(text: &str, at: usize) -> &str {
    &text[at..text.floor_char_boundary(at + NEARBY_BYTES)]
}

pub fn skip_spaces(text: &str, start: usize) -> usize {
    run_end(text, start, |byte| byte == b' ' || byte == b'\t')
}

/// The word that follows a position, after any spaces.
pub fn next_word(text: &str, at: usize) -> Range<usize> {
    let start = skip_spaces(text, at);
    start..run_end(text, start, is_word_byte)
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

pub fn run_end(text: &str, start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    start + text.as_bytes().get(start..).unwrap_or_default().iter().take_while(|byte| belongs(**byte)).count()
}

pub fn run_start(text: &str, end: usize, belongs: impl Fn(u8) -> bool) -> usize {
    end - text.as_bytes()[..end].iter().rev().take_while(|byte| belongs(**byte)).count()
}
