//! Lays out excerpts for reading. An excerpt may be cut short, so JSON is indented token by token and never parsed.
//! That also keeps every number as it was written.

use serde::de::IgnoredAny;

use super::Text;
use crate::console::theme::Role;

const MAX_INDENT: usize = 16;
/// How many levels of JSON inside strings are laid out.
const MAX_NESTING: usize = 4;

pub struct Line {
    pub text: Text,
    /// If it opens a block: the index of that block's last line.
    pub end: Option<usize>,
    /// If it closes a block with a bracket.
    pub is_closing: bool,
}

pub fn outline(excerpt: &str) -> Vec<Line> {
    let mut layout = Layout::default();
    if is_json(excerpt) {
        layout.json(excerpt, 0);
        layout.break_line();
    } else {
        layout.prose(excerpt, Role::Text);
    }
    layout.lines
}

#[derive(Default)]
struct Layout {
    lines: Vec<Line>,
    current: Option<Line>,
    /// The first line of each block that is still open.
    open: Vec<usize>,
}

impl Layout {
    fn json(&mut self, source: &str, nesting: usize) {
        // Brackets inside a string must not close the blocks around it.
        let floor = self.open.len();
        let mut rest = source.trim();
        while !rest.is_empty() {
            let (token, after) = rest.split_at(token_length(rest));
            rest = after.trim_start();
            match token {
                "{" | "[" => self.open_block(Role::Text, token),
                "}" | "]" if self.open.len() > floor => {
                    self.break_line();
                    self.close_block(self.lines.len());
                    self.add(Role::Text, token).is_closing = true;
                }
                "," if self.current.is_some() => {
                    self.add(Role::Text, token);
                    self.break_line();
                }
                "," => {}
                ":" => _ = self.add(Role::Text, ": "),
                _ if !token.starts_with('"') => _ = self.add(Role::JsonLiteral, token.trim_end()),
                _ if rest.starts_with(':') => _ = self.add(Role::JsonKey, token),
                _ => self.string(token, nesting),
            }
        }
        while self.open.len() > floor {
            self.break_line();
            self.close_block(self.lines.len() - 1);
        }
    }

    /// Lays out a string. Tools often return JSON or many lines inside one, so those are expanded.
    fn string(&mut self, token: &str, nesting: usize) {
        match unquoted(token) {
            Some(inner) if nesting < MAX_NESTING && inner.trim_start().starts_with(['{', '[']) && is_json(&inner) => {
                self.add(Role::Muted, "(in a string) ");
                self.json(&inner, nesting + 1);
            }
            Some(inner) if inner.trim().contains('\n') => {
                self.open_block(Role::Muted, "(a string of lines)");
                self.prose(&inner, Role::JsonString);
                self.close_block(self.lines.len() - 1);
            }
            _ => _ = self.add(Role::JsonString, token),
        }
    }

    fn prose(&mut self, text: &str, role: Role) {
        for line in text.lines() {
            self.add(role, line);
            self.break_line();
        }
    }

    fn open_block(&mut self, role: Role, words: &str) {
        self.add(role, words);
        self.break_line();
        self.open.push(self.lines.len() - 1);
    }

    fn close_block(&mut self, end: usize) {
        if let Some(start) = self.open.pop() {
            self.lines[start].end = (end > start).then_some(end);
        }
    }

    fn add(&mut self, role: Role, words: &str) -> &mut Line {
        let indent = || Text::plain("  ".repeat(self.open.len().min(MAX_INDENT)));
        let line = self.current.get_or_insert_with(|| Line { text: indent(), end: None, is_closing: false });
        line.text = std::mem::take(&mut line.text).and(role, words);
        line
    }

    fn break_line(&mut self) {
        self.lines.extend(self.current.take());
    }
}

/// A string's text, even when it was cut short in the middle of an escape.
fn unquoted(token: &str) -> Option<String> {
    const LONGEST_ESCAPE: usize = r"\ud83d\ude00".len();
    let cuts = token.char_indices().map(|(at, c)| at + c.len_utf8()).rev().take(LONGEST_ESCAPE + 1);
    let mut mended = cuts.map(|end| format!("{}…\"", token[..end].trim_end_matches('…')));
    serde_json::from_str(token).ok().or_else(|| mended.find_map(|token| serde_json::from_str(&token).ok()))
}

/// Whether the text is valid JSON, or starts as an object or an array of objects or strings does.
fn is_json(excerpt: &str) -> bool {
    let start: String = excerpt.chars().filter(|c| !c.is_whitespace()).take(2).collect();
    matches!(start.as_str(), "{\"" | "[{" | "[\"") || serde_json::from_str::<IgnoredAny>(excerpt).is_ok()
}

fn token_length(text: &str) -> usize {
    const PUNCTUATION: [char; 7] = ['{', '}', '[', ']', ',', ':', '"'];
    match text.as_bytes() {
        [b'{', b'}', ..] | [b'[', b']', ..] => 2,
        [b'"', string @ ..] => {
            let mut is_escaped = false;
            let end = string.iter().position(|byte| {
                let ends = *byte == b'"' && !is_escaped;
                is_escaped = *byte == b'\\' && !is_escaped;
                ends
            });
            end.map_or(text.len(), |at| at + 2)
        }
        _ => text.find(PUNCTUATION).unwrap_or(text.len()).max(1),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn laid_out(excerpt: &str) -> Vec<String> {
        outline(excerpt).iter().map(|line| line.text.words()).collect()
    }

    #[test]
    fn json_that_was_cut_short_is_still_indented() {
        let lines = laid_out(r#"{"a":[1.50,{}],"b\"":"x, {y} é"#);
        assert_eq!(lines, ["{", "  \"a\": [", "    1.50,", "    {}", "  ],", r#"  "b\"": "x, {y} é"#]);
    }

    #[test]
    fn other_text_keeps_its_lines() {
        assert_eq!(laid_out("[warn] a, b\nnext"), ["[warn] a, b", "next"]);
    }

    #[test]
    fn strings_that_hold_json_or_lines_are_opened() {
        let lines = laid_out(r#"{"a":"{\"b\":[1","c":"x\ny","d":"[\"e\u00…"#);
        let expected = [
            "{",
            "  \"a\": (in a string) {",
            "    \"b\": [",
            "      1",
            "  \"c\": (a string of lines)",
            "    x",
            "    y",
            "  \"d\": (in a string) [",
            "    \"e…",
        ];
        assert_eq!(lines, expected);
    }

    proptest! {
        #[test]
        fn blocks_end_within_the_text(rest in r#"([\[\]{}:,"é1]|\\"|\\n|\\){0,40}"#) {
            let lines = outline(&format!("{{\"{rest}"));
            for (start, line) in lines.iter().enumerate() {
                prop_assert!(line.end.is_none_or(|end| start < end && end < lines.len()));
            }
        }
    }
}
