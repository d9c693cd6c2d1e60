//! Excerpts laid out for reading. They are bounded, so JSON that was cut short must still come out well:
//! it is indented token by token and never parsed, which also keeps every number as it was written.

use serde::de::IgnoredAny;

use super::Text;
use crate::console::theme::Role;

const MAX_INDENT: usize = 16;

pub fn pretty(excerpt: &str) -> Vec<Text> {
    if !is_json(excerpt) {
        return excerpt.lines().map(Text::plain).collect();
    }
    let (mut lines, mut line, mut depth) = (Vec::new(), Text::default(), 0usize);
    let mut break_line = |line: Text, depth: usize| {
        lines.push(line);
        Text::plain("  ".repeat(depth.min(MAX_INDENT)))
    };
    let mut rest = excerpt.trim();
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after.trim_start();
        line = match token {
            "{" | "[" => {
                depth += 1;
                break_line(line.and(Role::Text, token), depth)
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                break_line(line, depth).and(Role::Text, token)
            }
            "," => break_line(line.and(Role::Text, token), depth),
            ":" => line.and(Role::Text, ": "),
            _ if !token.starts_with('"') => line.and(Role::JsonLiteral, token),
            _ if rest.starts_with(':') => line.and(Role::JsonKey, token),
            _ => line.and(Role::JsonString, token),
        };
    }
    break_line(line, 0);
    lines
}

/// Whole, or the start of an object or of an array of them.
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
    use super::*;

    fn laid_out(excerpt: &str) -> Vec<String> {
        pretty(excerpt).iter().map(|line| line.spans().iter().map(|(_, words)| words.as_str()).collect()).collect()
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
}
