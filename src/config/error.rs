//! A config mistake in one line: the file, the line, the cause and the nearest valid key.

use std::fmt::Display;
use std::path::Path;

use crate::domain::text::{lookalike, lookalike_in_toml, printable, suggestion};
use crate::wire::redact::redact;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub fn new(message: impl Display) -> ConfigError {
        ConfigError(printable(&message.to_string()).into_owned())
    }

    pub fn in_file(path: &Path, cause: impl Display) -> ConfigError {
        ConfigError::new(format_args!("{}: {cause}", path.display()))
    }

    pub fn from_toml(error: &toml::de::Error, text: &str, path: &Path) -> ConfigError {
        let message = error.message();
        let start = error.span().map_or(0, |span| span.start).min(text.len());
        let first_line = text.as_bytes()[..start].iter().filter(|byte| **byte == b'\n').count();
        let lines: Vec<&str> = text.lines().collect();

        // Inside a table that is chosen by its `kind`, the span is the whole table's.
        let culprit =
            message.split(['`', '"']).nth(1).filter(|culprit| !culprit.is_empty() && !message.starts_with("missing"));
        let mut table = lines
            .iter()
            .enumerate()
            .skip(first_line)
            .take_while(|(index, line)| *index == first_line || !line.starts_with('['));
        let is_culprit = |line: &str, culprit: &str| match message.starts_with("unknown field") {
            true => key_of(line) == Some(culprit),
            false => line.contains(culprit),
        };
        let is_header = lines.get(first_line).is_some_and(|line| line.trim_start().starts_with("[["));
        let found = culprit.filter(|_| is_header).and_then(|culprit| table.find(|(_, line)| is_culprit(line, culprit)));
        let line = found.map_or(first_line, |(index, _)| index);

        let written = lines.get(line).copied().unwrap_or_default();
        let unknown_name = culprit.filter(|_| message.starts_with("unknown")).unwrap_or_default();
        let cause = lookalike_in_toml(written)
            .or_else(|| unknown_name.chars().find_map(lookalike))
            .unwrap_or_else(|| explain(message, written));
        ConfigError::new(format_args!("{}:{}: {cause}", path.display(), line + 1))
    }
}

fn key_of(line: &str) -> Option<&str> {
    Some(line.split_once('=')?.0.trim()).filter(|key| !key.is_empty() && !key.contains(' '))
}

/// The parser's message about this line, in the words of the manual.
fn explain(message: &str, line: &str) -> String {
    let key = key_of(line).map(|key| format!("`{key}`: ")).unwrap_or_default();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let suggestion = suggestion(typed, quoted);
    if message.starts_with("unknown field `incident_dirs`") {
        "`incident_dirs` belongs at the top of the file, before any [section]".to_owned()
    } else if message.starts_with("unknown field") {
        format!("unknown key `{typed}`; {suggestion}")
    } else if message.starts_with("unknown variant") {
        format!("{key}unknown value `{}`; {suggestion}", redact(typed))
    } else if message.starts_with("missing field") {
        format!("{key}the key `{typed}` is missing; add it")
    } else if message == "invalid type: map, expected a sequence" && key.is_empty() && !line.trim().starts_with("[[") {
        "this section can be repeated, so write its name in double brackets, as in [[budgets]]".to_owned()
    } else if message == "duplicate key" {
        let item = if key.is_empty() { "section" } else { "key" };
        format!("{key}this {item} is already set above; keep one of the two")
    } else if let Some(expected) = expectation(message) {
        // The value is left out: it may be a misplaced secret, and this message becomes an incident and a page.
        format!("{key}expected {expected}")
    } else {
        format!("{key}{}", redact(message))
    }
}

/// What a value of the wrong type should have been. The parser names Rust's types, which mean nothing in a config.
fn expectation(message: &str) -> Option<&str> {
    let expected = match message {
        "wanted string or table" => "a string",
        "invalid socket address syntax" => "socket address",
        _ if message.starts_with("invalid type") || message.starts_with("invalid value") => {
            message.rsplit_once(", expected ")?.1
        }
        _ => return None,
    };
    Some(match expected {
        "u32" | "u64" => "a whole number, 0 or more",
        "a nonzero u8" => "a whole number from 1 to 255",
        "a nonzero u16" => "a whole number from 1 to 65535",
        "a nonzero u32" | "a nonzero u64" => "a whole number above 0",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a string" => "text in quotes",
        "path string" => "a path in quotes",
        "socket address" => "an IP address and a port, such as \"127.0.0.1:9464\"",
        "a sequence" => "a list in square brackets, such as [\"a\", \"b\"]",
        "a map" => "a table, such as { name = value }",
        _ if expected.starts_with("struct ") || expected.contains("enum ") => "a section with keys of its own",
        _ => expected,
    })
}
