//! Adds strings to the front of a server's lists and removes them again, in the style of the text around them.
//!
//! Removing them restores every byte, with no record of what was there. To allow that, a list that we create ends right
//! after its last string, while one that was there but empty gets a space after it.

use std::ops::Range;

use super::syntax::{Member, Node, Value};

#[derive(Debug)]
pub struct Splice {
    pub span: Range<usize>,
    pub text: String,
}

impl Splice {
    pub fn replace(node: &Node, text: String) -> Splice {
        Splice { span: node.span.clone(), text }
    }

    pub fn insert(at: usize, text: String) -> Splice {
        Splice { span: at..at, text }
    }

    pub fn remove(span: Range<usize>) -> Splice {
        Splice { span, text: String::new() }
    }
}

/// Applies splices, which must not overlap. Those at one offset keep their order.
pub fn apply(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|splice| splice.span.start);
    let (mut edited, mut kept_from) = (String::with_capacity(text.len()), 0);
    for splice in &splices {
        edited.extend([&text[kept_from..splice.span.start], &splice.text]);
        kept_from = splice.span.end;
    }
    edited + &text[kept_from..]
}

/// Puts `literals` first in the server's list `key`. A missing list is created after `command`.
pub fn prepend(text: &str, server: &Node, command: &Member, key: &str, literals: &[String]) -> Splice {
    let words = literals.join(", ");
    match server.get(key) {
        Some(list) => match list.elements().first() {
            Some(first) => Splice::insert(first.span.start, words + &comma_before(text, first.span.start)),
            None => Splice::insert(list.span.start + 1, words + " "),
        },
        None => {
            let start = command.key_span.start;
            let has_braces = text[server.span.clone()].starts_with('{');
            // Outside braces, the start of the line holds the indent and any dotted keys.
            let separator = match line_start(text, start) {
                _ if has_braces => comma_before(text, start),
                lead if lead.starts_with(['\r', '\n']) => lead.to_owned(),
                first_line => format!("{}{first_line}", if text.contains("\r\n") { "\r\n" } else { "\n" }),
            };
            let name = text[command.key_span.clone()].replace("command", key);
            let sign = if text[command.key_span.end..].trim_start().starts_with('=') { " = " } else { ": " };
            Splice::insert(command.node.span.end, format!("{separator}{name}{sign}[{words}]"))
        }
    }
}

/// Takes the first `count` strings from a list, and the list itself if `prepend` created it. Comments stay.
pub fn drop_first(text: &str, server: &Node, list: &Member, count: usize) -> Vec<Splice> {
    let (elements, inside) = (list.node.elements(), list.node.span.start + 1..list.node.span.end - 1);
    if let Some(last) = elements.last().filter(|_| elements.len() == count) {
        let is_bare = |gap: Range<usize>| text[gap].chars().all(|c| c == ',' || c.is_whitespace());
        let has_no_comment = elements.windows(2).all(|pair| is_bare(pair[0].span.end..pair[1].span.start));
        let (before, after) = (inside.start..elements[0].span.start, last.span.end..inside.end);
        if has_no_comment && is_bare(before.clone()) && is_bare(after.clone()) {
            if let Some(end) = end_of_previous(text, server, list).filter(|_| after.is_empty()) {
                return vec![Splice::remove(end..list.node.span.end)];
            }
            if !before.is_empty() {
                return vec![Splice::remove(inside)];
            }
        }
    }
    let with_its_comma = |element: &Node| {
        let rest = &text[element.span.end..];
        let kept = rest.trim_start().strip_prefix(',').map(str::trim_start).or(rest.strip_prefix(' ')).unwrap_or(rest);
        Splice::remove(element.span.start..text.len() - kept.len())
    };
    elements[..count].iter().map(with_its_comma).collect()
}

/// Where the value before this member ends, if only a separator stands between them.
fn end_of_previous(text: &str, server: &Node, member: &Member) -> Option<usize> {
    let previous = server.members().iter().take_while(|other| other.key != member.key).last()?;
    let gap = text.get(previous.node.span.end..member.key_span.start)?;
    let is_separator = !["#", "//", "/*", "=", "["].iter().any(|mark| gap.contains(mark));
    (is_separator && !matches!(previous.node.value, Value::Table(_))).then_some(previous.node.span.end)
}

/// A comma, and then a new line with the same indent if what stands at `at` starts its line.
fn comma_before(text: &str, at: usize) -> String {
    let start = line_start(text, at);
    format!(",{}", if start.trim().is_empty() { start } else { " " })
}

/// From the line ending before `at`, up to `at`.
fn line_start(text: &str, at: usize) -> &str {
    let Some(ending) = text[..at].rfind(['\n', '\r']) else { return &text[..at] };
    &text[ending - usize::from(text[..=ending].ends_with("\r\n"))..at]
}
