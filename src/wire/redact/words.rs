//! Splits a command that stands in a text into its words, whether it is shell text or a JSON or YAML list.

use std::ops::Range;

use super::value::{self, run_end};

pub fn unquoted(text: &str, word: Range<usize>) -> Range<usize> {
    match text.as_bytes()[word.clone()] {
        [first @ (b'"' | b'\''), .., last] if first == last => word.start + 1..word.end - 1,
        [b'"' | b'\'', ..] if word.end == text.len() => word.start + 1..word.end,
        _ => word,
    }
}

/// The words of one command, with their quotes, up to the end of its line or list.
pub struct Words<'a> {
    pub text: &'a str,
    pub at: usize,
    /// Whether commas separate the words.
    pub is_list: bool,
}

impl Words<'_> {
    pub fn next_word(&mut self) -> Option<Range<usize>> {
        let (text, bytes) = (self.text, self.text.as_bytes());
        let start = self.skip_separators()?;
        while let Some(byte) = bytes.get(self.at) {
            self.at = match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b';' | b'|' | b'`' => break,
                b',' | b']' | b'}' | b':' if self.is_list && (*byte != b':' || bytes[self.at - 1] == b'"') => break,
                b'&' if !bytes.get(self.at + 1).is_some_and(u8::is_ascii_alphanumeric) => break,
                // A quote at the end of a word closes a quotation around the whole command.
                b'"' | b'\''
                    if self.at > start && bytes.get(self.at + 1).is_none_or(|it| b" \r\n,)]}".contains(it)) =>
                {
                    break;
                }
                b'"' | b'\'' => text.len().min(value::quoted(text, self.at)?.end + 1),
                b'\\' if matches!(bytes.get(self.at + 1), Some(b'n' | b'"')) => break,
                b'\\' => text.ceil_char_boundary(self.at + 2),
                _ => self.at + 1,
            };
        }
        let is_key = self.is_list && text[value::skip_spaces(text, self.at)..].starts_with(':');
        (self.at > start && !is_key).then_some(start..self.at)
    }

    /// Moves to the start of the next word.
    fn skip_separators(&mut self) -> Option<usize> {
        let text = self.text;
        loop {
            self.at = value::skip_spaces(text, self.at);
            let rest = &text[self.at..];
            if let Some(skipped) = ["\\\n", "\\\r\n"].iter().find(|it| rest.starts_with(**it)) {
                self.at += skipped.len();
            } else if let Some(key) = [",", "\"args\":", "'args':", "args:"].iter().find(|it| rest.starts_with(**it)) {
                self.at = run_end(text, self.at + key.len(), |byte| {
                    byte.is_ascii_whitespace() || byte == b'[' && *key != ","
                });
                self.is_list = true;
                self.at += if text[self.at..].starts_with("- ") { 2 } else { 0 };
            } else if rest.starts_with(['\r', '\n']) {
                self.at = run_end(text, self.at, |byte| byte.is_ascii_whitespace());
                match &text[self.at..] {
                    item if item.starts_with("- ") => self.at += 2,
                    key if key.starts_with("args:") => {}
                    _ => return None,
                }
            } else {
                let is_over =
                    rest.starts_with(['<', '>', '}', ']', ':']) || self.is_list && rest.starts_with(['{', '[']);
                return (!is_over).then_some(self.at);
            }
        }
    }
}
