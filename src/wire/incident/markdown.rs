//! Markdown and plain text: front matter, `Key: value` headers and the first heading.

use serde_json::Value;

use super::keys::{self, Field};
use super::{Fields, Format, Found, MAX_TITLE_BYTES, Record, Source, yaml};
use crate::domain::text::prefix;

/// How many lines are searched for headers. Further down, `Status: 500` is more likely a quotation.
const HEADER_LINES: usize = 40;

pub fn read(text: &str, source: &Source, found: &mut Found) {
    let (mut fields, body) = match split_front_matter(text) {
        Ok(parts) => parts,
        Err((line, cause)) => return found.fault(line, cause),
    };
    let mut heading = prose(body).find(|line| line.starts_with('#')).map(|line| line.trim_matches('#').trim());
    // The body of an incident that mcpops wrote quotes outside text, which must not be able to set a field.
    if !source.ours {
        let mut headers = Fields::new();
        for (key, value) in prose(body).take(HEADER_LINES).filter_map(header) {
            let is_titled = heading.is_some() && key.eq_ignore_ascii_case("summary");
            if keys::field_of(key).is_some_and(|field| !is_titled && keys::get(&fields, field).is_none()) {
                headers.entry(key).or_insert(value.into());
            }
        }
        fields.extend(headers);
        if source.name.format == Format::Text && heading.is_none() {
            let is_header = |line: &str| header(line).is_some_and(|(key, _)| keys::field_of(key).is_some());
            let is_described = keys::get(&fields, Field::Description).is_some();
            heading = prose(body)
                .find(|line| !is_header(line) && line.contains(char::is_alphanumeric))
                .filter(|_| !is_described);
        }
    }
    fields.extend(heading.map(|heading| ("heading".to_owned(), prefix(heading, MAX_TITLE_BYTES).into())));
    found.records.push(Record { line: 1, fields, body: Some(body.trim().to_owned()) });
}

/// The lines that are neither blank nor fenced as code.
fn prose(body: &str) -> impl Iterator<Item = &str> {
    let mut is_fenced = false;
    body.lines().map(str::trim).filter(move |line| {
        let is_fence = line.starts_with("```") || line.starts_with("~~~");
        is_fenced ^= is_fence;
        !is_fence && !is_fenced && !line.is_empty()
    })
}

/// `Key: value`, which may be bold, bulleted, quoted or a row of a two-column table.
fn header(line: &str) -> Option<(&str, &str)> {
    let (key, value) = match line.strip_prefix('|') {
        Some(row) => row.trim_end_matches('|').split_once('|').filter(|(_, value)| !value.contains('|'))?,
        None => line.split_once(':').filter(|_| !line.starts_with('#'))?,
    };
    let key = key.trim_matches(|c: char| c.is_whitespace() || "-+*_>•`:".contains(c));
    let value = value.trim_start_matches("__").trim_matches(|c: char| c.is_whitespace() || "*`".contains(c));
    (!value.is_empty()).then_some((key, value))
}

fn split_front_matter(text: &str) -> Result<(Fields, &str), (usize, String)> {
    let start = text.trim_start();
    let line = 1 + super::count_lines(&text[..text.len() - start.len()]);
    let (fence, rest) = start.split_once('\n').unwrap_or((start, ""));
    let (fence, separator) = match fence.trim_end() {
        "---" => ("---", ':'),
        "+++" => ("+++", '='),
        _ => return Ok((Fields::new(), text)),
    };
    let is_open = |line: &&str| !line.starts_with(fence) && line.trim_end() != "...";
    let (front, closed) = rest.split_at(rest.split_inclusive('\n').take_while(is_open).map(str::len).sum());
    if closed.is_empty() {
        return Err((line, format!("its front matter has no closing {fence}")));
    }
    let fields = match yaml::parse(front, line + 1) {
        Ok(Value::Object(fields)) if separator == ':' => fields,
        Err(fault) if fault.is_over_limit => return Err((fault.line, fault.cause)),
        // People write `title: db: down`, which is not YAML but is clear.
        _ => front
            .lines()
            .filter_map(|line| line.split_once(separator))
            .map(|(key, value)| (key.trim().to_owned(), unquoted(value.trim()).into()))
            .collect(),
    };
    Ok((fields, closed.split_once('\n').map_or("", |(_, body)| body)))
}

fn unquoted(value: &str) -> String {
    let single = || value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(value).to_owned();
    serde_json::from_str(value).unwrap_or_else(|_| single())
}
