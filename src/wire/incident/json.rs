//! JSON and JSON Lines, read value by value so that a broken value hides no other.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Deserializer, Value};

use super::{Found, count_lines};

pub fn read(text: &str, is_log: bool, is_settled: bool, found: &mut Found) {
    let text = &*to_strict(text);
    found.is_list = is_log;
    let (mut at, mut line, mut counted) = (0, 1, 0);
    // The line on which the array being read opened.
    let mut array = None;
    let mut is_salvage = false;
    while !found.is_full() {
        let rest =
            text[at..].trim_start_matches(|c: char| c.is_whitespace() || matches!(c, ',' | '\u{1e}' | '\u{feff}'));
        at = text.len() - rest.len();
        line += count_lines(&text[std::mem::replace(&mut counted, at)..at]);
        match rest.as_bytes() {
            [] => break,
            [b'#', ..] | [b'/', b'/', ..] => at += rest.find('\n').unwrap_or(rest.len()),
            [b'[', ..] if array.is_none() && !is_log => (array, found.is_list, at) = (Some(line), true, at + 1),
            [b']', ..] if is_salvage => return,
            [b']', ..] if array.is_some() => (array, at) = (None, at + 1),
            _ => {
                let mut values = Deserializer::from_str(rest).into_iter::<Value>();
                match values.next() {
                    None => break,
                    Some(Ok(value)) => {
                        found.unpack(line, value);
                        at += values.byte_offset();
                    }
                    Some(Err(error)) => {
                        let is_appended = array.is_none() && (is_log || !found.records.is_empty());
                        if error.is_eof() && is_appended && !is_settled && !rest.contains('\n') {
                            found.is_waiting = true;
                            return;
                        }
                        let fault = (if is_log { line } else { line + error.line().max(1) - 1 }, describe(&error));
                        if found.faults.last().is_none_or(|last| last.0 != fault.0) {
                            found.faults.push(fault);
                        }
                        match wrapped_list(rest).filter(|_| array.is_none() && !is_appended) {
                            Some(start) => {
                                (array, is_salvage, found.is_list, at) = (Some(line), true, true, at + start)
                            }
                            None => at = next_value(text, at),
                        }
                    }
                }
            }
        }
    }
    if let Some(line) = array.filter(|_| found.faults.is_empty()) {
        found.fault(line, "this JSON array is never closed, so the file may be cut short");
    }
}

/// Drops the trailing commas that people leave, and makes null of the NaN and Infinity that Python writes.
/// The lenient parsers cannot read one value at a time, which the recovery from a broken value needs.
fn to_strict(text: &str) -> Cow<'_, str> {
    // Strings are matched too, so that nothing inside one is.
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"("(?:[^"\\\n]|\\.)*"?)|,(\s*[}\]])|NaN|-?Infinity"#).expect("the pattern is valid")
    });
    PATTERN.replace_all(text, |found: &Captures| {
        found.get(1).or(found.get(2)).map_or("null", |kept| kept.as_str()).to_owned()
    })
}

fn describe(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.split(" at line ").next().unwrap_or_default() {
        "recursion limit exceeded" => "it is over the limit of 127 levels of nesting".to_owned(),
        _ if error.is_eof() => "the JSON is cut short".to_owned(),
        cause => format!("not valid JSON: {cause}"),
    }
}

/// Where the items of `{"incidents": [` start.
fn wrapped_list(text: &str) -> Option<usize> {
    let (before, _) = text.split_once('[')?;
    let key = before.trim_end().strip_suffix(':')?.trim_end().strip_suffix('"')?.rsplit('"').next()?;
    ["incidents", "items", "data", "results", "records"]
        .contains(&key.to_lowercase().as_str())
        .then_some(before.len() + 1)
}

/// The next line that is not part of the broken value at `at`, going by indentation.
fn next_value(text: &str, at: usize) -> usize {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let depth = indent(&text[text[..at].rfind('\n').map_or(0, |end| end + 1)..]);
    let is_inside =
        |line: &str| indent(line) > depth || line.trim().is_empty() || line.trim_start().starts_with(['}', '"']);
    let lines = text[at..].split_inclusive('\n').enumerate();
    at + lines.take_while(|(index, line)| *index == 0 || is_inside(line)).map(|(_, line)| line.len()).sum::<usize>()
}
