//! Finds values whose label is in another field of the same record, as in `{"name": "API_KEY", "value": "x"}`.
//!
//! A record is an object, an XML element or a YAML mapping. Its fields may come in any order.

use std::ops::Range;

use super::label::{is_one_of, names_secret};
use super::value::{self, Key, QUOTES, is_word_byte, run_end, run_start, skip_spaces};
use super::{MAX_READINGS, Secret};

#[rustfmt::skip]
const NAME_KEYS: &[&str] = &[
    "name", "key", "id", "field", "header", "variable", "label", "element", "selector", "locator", "placeholder",
    "ParameterKey", "ParameterName", "OptionName",
];
const VALUE_KEYS: &[&str] = &["value", "values", "text", "data", "stringData", "default", "ParameterValue"];

/// Whether a field with this key is secret when another field of its record names a secret.
pub fn is_value_key(key: &str) -> bool {
    is_one_of(key, VALUE_KEYS)
}

/// Whether a field says that the values of its record are secret.
pub fn field_names_secret(key: &str, value: &str) -> bool {
    is_one_of(key, NAME_KEYS) && names_secret(value)
        || matches!((key, value), ("type", "password") | ("kind", "Secret"))
}

/// Whether a label may be in the value of a field that names a secret. If none is, `read` would find nothing.
pub fn may_be_field_value(text: &str, label: usize) -> bool {
    let before = value::before(text, label);
    let separators = before.bytes().enumerate().rev().filter(|(_, byte)| matches!(byte, b':' | b'=' | b'>'));
    let mut keys = separators.map(|(at, _)| before[..at].trim_end_matches(['"', '\'', ' ', '=']));
    keys.any(|key| is_naming_key(&key[run_start(key, key.len(), is_word_byte)..]))
        || before.contains("--name")
        || before.contains("--key")
}

fn is_naming_key(key: &str) -> bool {
    is_one_of(key, NAME_KEYS) || is_one_of(key, &["type", "kind"])
}

pub fn read(text: &str, secrets: &mut Vec<Secret>) {
    let mut reader = Reader { text, open: Vec::new(), bytes_read: 0, secrets };
    let mut at = reader.start_line(0);
    while at < text.len() {
        at = reader.step(at);
    }
    reader.close_while(|_| true);
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Braces,
    /// An element whose attributes are being read. A void one, such as `<input>`, ends with them.
    Tag {
        is_void: bool,
    },
    Element,
    Indented(usize),
}

struct Record<'a> {
    syntax: Syntax,
    /// Its first key of interest. In a flat list, the same key starts the next record.
    first_key: &'a str,
    is_secret: bool,
    values: Vec<Secret>,
}

struct Reader<'a, 'b> {
    text: &'a str,
    open: Vec<Record<'a>>,
    /// The size of the nested values so far, which are read twice.
    bytes_read: usize,
    secrets: &'b mut Vec<Secret>,
}

impl<'a> Reader<'a, '_> {
    /// Reads what starts at a position, and returns the position after it.
    fn step(&mut self, at: usize) -> usize {
        let text = self.text;
        match text.as_bytes()[at..] {
            [b'\n', ..] => return self.start_line(at + 1),
            [b'{', ..] => self.push(Syntax::Braces),
            [b'}', ..] if self.syntax() == Some(Syntax::Braces) => self.close(),
            [b'<', b'/', ..] if self.syntax() == Some(Syntax::Element) => self.close(),
            [b'<', next, ..] if next.is_ascii_alphabetic() => return self.start_tag(at + 1),
            [b'>', ..] => return self.end_tag(at + 1),
            [b'"' | b'\'', ..] if at == 0 || !is_word_byte(text.as_bytes()[at - 1]) => {
                let Some(content) = value::quoted(text, at) else { return at + 1 };
                return self.field(at, content.clone(), (content.end + 1).min(text.len()));
            }
            [byte, ..] if is_word_byte(byte) => {
                let end = run_end(text, at, is_word_byte);
                return self.field(at, at..end, end);
            }
            _ => {}
        }
        at + 1
    }

    fn start_line(&mut self, start: usize) -> usize {
        let end = run_end(self.text, start, |byte| b" \t-".contains(&byte));
        let indent = &self.text[start..end];
        if self.text[end..].starts_with(['\r', '\n']) && indent != "---" {
            return end;
        }
        let column = if indent == "---" { 0 } else { indent.trim_end_matches('-').len() };
        let is_new_item = indent == "---" || indent.contains("- ");
        self.close_while(|syntax| matches!(syntax, Syntax::Indented(it) if it > column || it == column && is_new_item));
        if self.syntax().is_none_or(|syntax| matches!(syntax, Syntax::Indented(it) if it < column)) {
            self.push(Syntax::Indented(column));
        }
        start + column
    }

    fn start_tag(&mut self, start: usize) -> usize {
        let end = run_end(self.text, start, is_word_byte);
        let tag = &self.text[start..end];
        let is_field = is_value_key(tag) || is_one_of(tag, NAME_KEYS);
        let content = (is_field && self.text[end..].starts_with('>')).then(|| value::element_text(self.text, end + 1));
        let next = content.flatten().map_or(end, |content| self.add(tag, content.into()));
        self.push(if next > end {
            Syntax::Element
        } else {
            Syntax::Tag { is_void: is_one_of(tag, &["input", "meta"]) }
        });
        next
    }

    fn end_tag(&mut self, end: usize) -> usize {
        let Some(record @ Record { syntax: Syntax::Tag { .. }, .. }) = self.open.last_mut() else { return end };
        if record.syntax == (Syntax::Tag { is_void: true }) || self.text[..end].ends_with("/>") {
            self.close();
            return end;
        }
        record.syntax = Syntax::Element;
        let content = if record.is_secret { value::element_text(self.text, end) } else { None };
        content.map_or(end, |content| self.add("text", content.into()))
    }

    /// Reads the field that a word starts, if it is a key of interest. `start..end` is the word with its quotes.
    fn field(&mut self, start: usize, word: Range<usize>, end: usize) -> usize {
        let text = self.text;
        let (is_flag, key) = (text[word.clone()].starts_with("--"), text[word.clone()].trim_start_matches('-'));
        if !is_value_key(key) && !is_naming_key(key) {
            return end;
        }
        let separator = skip_spaces(text, end);
        let is_in_list = || value::before(text, start).trim_end().ends_with([',', '[']);
        let after = match text.as_bytes()[separator..] {
            [b'=', b'>', ..] => separator + 2,
            [b':' | b'=', ..] => separator + 1,
            [b',', ..] if is_flag && is_in_list() && text[skip_spaces(text, separator + 1)..].starts_with(QUOTES) => {
                separator + 1
            }
            [next, ..] if is_flag && word.end == end && separator > end && next != b'-' => separator,
            _ => return end,
        };
        let is_json = text[..end].ends_with('"') && text[separator..].starts_with(':');
        let first = run_end(text, after, |byte| byte.is_ascii_whitespace());
        let is_nested = text[first..].starts_with(['{', '[']) || !is_json && text[after..first].contains('\n');
        if is_nested && !is_value_key(key) {
            return after;
        }
        let Some(value) = value::after_key(text, Key { start, is_json, takes_line: false }, after) else {
            return after;
        };
        let end = self.add(key, value);
        // An object or a block may hold records of its own.
        if is_nested && self.bytes_read > MAX_READINGS * text.len() {
            self.secrets.push(Secret::from(first..end));
        } else if is_nested {
            self.bytes_read += end - after;
            return after;
        }
        end + usize::from(!is_nested && text[end..].starts_with(QUOTES))
    }

    /// Adds a field to the innermost record, and returns the end of its value.
    fn add(&mut self, key: &'a str, value: Secret) -> usize {
        let (end, content) = (value.span.end, &self.text[value.span.clone()]);
        if let Some(syntax) = self.open.last().filter(|record| record.first_key == key).map(|record| record.syntax) {
            self.close();
            self.push(syntax);
        }
        let Some(record) = self.open.last_mut() else { return end };
        if record.first_key.is_empty() {
            record.first_key = key;
        }
        if is_value_key(key) {
            record.values.push(value);
        } else {
            record.is_secret |= field_names_secret(key, content);
        }
        end
    }

    fn syntax(&self) -> Option<Syntax> {
        self.open.last().map(|record| record.syntax)
    }

    fn push(&mut self, syntax: Syntax) {
        self.open.push(Record { syntax, first_key: "", is_secret: false, values: Vec::new() });
    }

    fn close(&mut self) {
        self.secrets.extend(self.open.pop().filter(|record| record.is_secret).into_iter().flat_map(|it| it.values));
    }

    fn close_while(&mut self, is_over: impl Fn(Syntax) -> bool) {
        while self.syntax().is_some_and(&is_over) {
            self.close();
        }
    }
}
