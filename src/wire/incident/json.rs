//! JSON and JSON Lines, read value by value so that a broken value hides no other.

use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ParseStringErrorKind, parse_to_ast};
use serde_json::Value;

use super::{Found, count_lines};

pub fn read(text: &str, is_log: bool, is_settled: bool, found: &mut Found) {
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
            _ => match first_value(rest) {
                Ok(None) => break,
                Ok(Some((value, length))) => {
                    found.unpack(line, value);
                    at += length;
                }
                Err(error) => {
                    let is_appended = array.is_none() && (is_log || !found.records.is_empty());
                    if is_appended && !is_settled && !rest.contains('\n') {
                        found.is_waiting = true;
                        return;
                    }
                    let fault = (if is_log { line } else { line + error.line_display() - 1 }, describe(&error));
                    if found.faults.last().is_none_or(|last| last.0 != fault.0) {
                        found.faults.push(fault);
                    }
                    match wrapped_list(rest).filter(|_| array.is_none() && !is_appended) {
                        Some(start) => (array, is_salvage, found.is_list, at) = (Some(line), true, true, at + start),
                        None => at = next_value(text, at),
                    }
                }
            },
        }
    }
    if let Some(line) = array.filter(|_| found.faults.is_empty()) {
        found.fault(line, "this JSON array is never closed, so the file may be cut short");
    }
}

/// The value at the start of the text, and its length. `None` if the text holds only comments.
fn first_value(text: &str) -> Result<Option<(Value, usize)>, ParseError> {
    // A missing comma may be a line that was cut short, and an unknown escape a Windows path.
    let options =
        ParseOptions { allow_missing_commas: false, allow_extended_string_escapes: false, ..Default::default() };
    let parse = |text: &str| {
        let value = parse_to_ast(text, &CollectOptions::default(), &options)?.value;
        Ok(value.map(|value| (value.into(), text.len())))
    };
    // The parser takes whatever follows a whole value for an error, so the value is the text before that error.
    parse(text).or_else(|error: ParseError| match text.get(..error.range().start).map(parse) {
        Some(Ok(Some(value))) => Ok(Some(value)),
        _ => Err(error),
    })
}

fn describe(error: &ParseError) -> String {
    match error.kind() {
        ParseErrorKind::NestingDepthExceeded => "it is over the limit of 512 levels of nesting".to_owned(),
        ParseErrorKind::UnterminatedArray
        | ParseErrorKind::UnterminatedObject
        | ParseErrorKind::String(ParseStringErrorKind::UnterminatedStringLiteral) => "the JSON is cut short".to_owned(),
        cause => format!("not valid JSON: {}", cause.to_string().to_lowercase()),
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
