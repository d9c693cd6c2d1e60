//! Markdown and plain text: front matter, `Key: value` headers, the first heading and the timeline.

use serde_json::Value;

use super::keys::{self, Field};
use super::prose_dates::first_date;
use super::timeline::{self, is_table_header};
use super::{Fields, Format, Found, MAX_TITLE_BYTES, Record, Source, yaml};
use crate::domain::text::prefix;
use crate::domain::view::incident::is_closed;

/// How many lines are searched for headers. Further down, `Status: 500` is more likely a quotation.
const HEADER_LINES: usize = 40;
/// Labels of the second column in a table of keys and values, besides the names of fields.
const VALUE_LABELS: [&str; 8] = ["value", "values", "detail", "info", "information", "notes", "content", "event"];

pub fn read(text: &str, source: &Source, found: &mut Found) {
    let (mut fields, body) = match split_front_matter(text) {
        Ok(parts) => parts,
        Err((line, cause)) => return found.fault(line, cause),
    };
    let mut heading = prose(body).find(|line| line.starts_with('#')).map(|line| line.trim_matches('#').trim());
    let mut timeline_start = None;
    // The body of an incident that mcpops wrote quotes outside text, which must not be able to set a field.
    if !source.ours {
        let lines: Vec<&str> = prose(body).collect();
        let day = heading.and_then(first_date).or_else(|| first_date(&source.name.stem));
        timeline_start = timeline::start(&lines, day);
        let mut headers = Fields::new();
        for (key, value) in headers_of(&lines) {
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
    found.records.push(Record { line: 1, fields, body: Some(body.trim().to_owned()), timeline_start });
}

/// The keys and values of the first lines.
///
/// A table's header row labels its columns, so it is no key and value. The exception is a table of keys and values whose
/// author put the first pair there, since Markdown demands a header. That pair displaces no other, and nor does a
/// value that stands under a heading or after a bar.
fn headers_of<'a>(lines: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let (mut headers, mut weak) = (Vec::new(), Vec::new());
    for (index, line) in lines.iter().enumerate().take(HEADER_LINES) {
        weak.extend(under_heading(line, lines.get(index + 1)));
        if let Some([first, rest @ ..]) = side_by_side(line).as_deref() {
            headers.push(*first);
            weak.extend(rest);
            continue;
        }
        let Some((key, value)) = header(line) else { continue };
        if !is_table_header(lines, index) {
            headers.push((key, value));
            continue;
        }
        let is_label = VALUE_LABELS.contains(&value.to_lowercase().as_str())
            || keys::field_of(value).is_some_and(|field| field != Field::Resolved);
        let mut rows = lines[index + 2..].iter().take_while(|row| row.starts_with('|')).filter_map(|row| header(row));
        if !is_label && rows.any(|(key, _)| keys::field_of(key).is_some()) {
            weak.push((key, value));
        }
    }
    let is_unstated = |key| headers.iter().all(|(other, _)| keys::field_of(other) != keys::field_of(key));
    weak.retain(|(key, _)| is_unstated(key));
    [headers, weak].concat()
}

/// A heading such as `## Status`, with the short line below it as its value.
fn under_heading<'a>(line: &'a str, next: Option<&&'a str>) -> Option<(&'a str, &'a str)> {
    let key = line.strip_prefix("##")?.trim_matches(|c: char| c.is_whitespace() || "#:".contains(c));
    let value = next?.trim_matches(|c: char| c.is_whitespace() || "*`".contains(c));
    let has_label = header(value).is_some_and(|(label, _)| !label.contains(|c: char| c.is_ascii_digit()));
    let words = value.split_whitespace().count();
    let is_wanted = match keys::field_of(key)? {
        _ if has_label || !value.starts_with(char::is_alphanumeric) => false,
        Field::Time | Field::End => first_date(value).is_some() && words <= 6,
        // With no status, the incident is open unless it has ended.
        Field::Status => words <= 3 && is_closed(&keys::keyword(value)),
        Field::Severity => words <= 2,
        _ => false,
    };
    is_wanted.then_some((key, value))
}

/// Several headers on one line, as in `Severity: 1 | Status: Resolved`.
fn side_by_side(line: &str) -> Option<Vec<(&str, &str)>> {
    let known = |part| header(part).filter(|(key, _)| keys::field_of(key).is_some());
    (line.contains(" | ") && !line.starts_with('|')).then(|| line.split(" | ").map(known).collect())?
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
