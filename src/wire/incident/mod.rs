//! Incident files, ours and other systems'. Each format yields records, and one step turns records into incidents.

mod dates;
mod interpret;
mod json;
mod keys;
mod markdown;
mod name;
mod prose_dates;
mod status;
mod table;
mod timeline;
mod yaml;

use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value};

use self::dates::LocalZone;
pub use self::name::{Format, Name};
use super::encoding;
use crate::domain::text::prefix;
use crate::domain::time::Time;
use crate::domain::view::incident::Incident;

const MAX_RECORDS: usize = 20_000;
const MAX_TITLE_BYTES: usize = 500;
/// How long a file's writer is given to finish the last line. After that it is read as it is.
const SETTLES_AFTER: Duration = Duration::from_secs(60);

type Fields = Map<String, Value>;

pub struct Source<'a> {
    pub path: &'a Path,
    pub name: &'a Name,
    pub modified: Time,
    pub now: Time,
    pub ours: bool,
    pub zone: LocalZone,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub incidents: Vec<Incident>,
    /// What could not be read. Each problem names the file, and the line where there is one.
    pub problems: Vec<String>,
    /// When the file must be read again even if it is unchanged: a half-written last line settles, or an incident ends.
    pub outdated_at: Option<Time>,
}

impl Reading {
    pub fn refused(path: &Path, cause: impl std::fmt::Display) -> Reading {
        Reading { problems: vec![format!("{}: {cause}", path.display())], ..Reading::default() }
    }
}

struct Record {
    /// The line on which the record starts, or else the list that holds it.
    line: usize,
    fields: Fields,
    /// Prose, where the format has it.
    body: Option<String>,
    timeline_start: Option<String>,
}

impl Record {
    fn new(line: usize, fields: Fields) -> Record {
        Record { line, fields, body: None, timeline_start: None }
    }
}

/// What a format found in a file.
#[derive(Default)]
struct Found {
    records: Vec<Record>,
    faults: Vec<(usize, String)>,
    /// The file is a list, so its name and age say nothing of any one record.
    is_list: bool,
    is_waiting: bool,
}

impl Found {
    fn fault(&mut self, line: usize, cause: impl Into<String>) {
        self.faults.push((line, cause.into()));
    }

    fn is_full(&self) -> bool {
        self.records.len() + self.faults.len() > MAX_RECORDS
    }

    /// Takes one incident, a list of them, or whatever wraps either.
    fn unpack(&mut self, line: usize, value: Value) {
        match value {
            _ if self.is_full() => {}
            Value::Null => {}
            Value::Array(items) => {
                self.is_list = true;
                for item in items {
                    self.unpack(line, item);
                }
            }
            Value::Object(mut fields) => match keys::wrapper(&fields).and_then(|key| fields.remove(&key)) {
                Some(inner) => self.unpack(line, inner),
                None if keys::is_incident(&fields) => self.records.push(Record::new(line, fields)),
                None if !fields.is_empty() && fields.values().all(Value::is_object) => {
                    for (id, mut inner) in fields {
                        if let Some(inner) = inner.as_object_mut().filter(|inner| keys::is_incident(inner)) {
                            inner.entry("key").or_insert(id.into());
                        }
                        self.unpack(line, inner);
                    }
                }
                None => self.fault(line, "this record has no id, title or time; give it one of them"),
            },
            other => self.fault(line, format!("expected keys and values, found {}", prefix(&other.to_string(), 60))),
        }
    }
}

pub fn read(bytes: &[u8], source: &Source) -> Reading {
    let text = encoding::decode(bytes);
    // A few runs of NUL bytes are only padding, left by a crash or a fixed-width export.
    let is_binary = text.trim_matches('\0').split('\0').filter(|run| !run.is_empty()).count() > 3 + text.len() / 40;
    if is_binary && source.name.format != Format::Workbook {
        return Reading::refused(source.path, "it is not text, or is UTF-16 with no byte-order mark; save it as UTF-8");
    }
    let text = tidy(&text, source.name.format);
    let is_settled = source.now.since(source.modified) >= SETTLES_AFTER;
    let mut found = Found::default();
    match source.name.format {
        _ if text.trim().is_empty() => {}
        Format::Workbook => return Reading::refused(source.path, "workbooks are not read; save it as CSV"),
        Format::Text if text.trim_start().starts_with('{') => json::read(&text, true, is_settled, &mut found),
        Format::Markdown | Format::Text => markdown::read(&text, source, &mut found),
        Format::Json => json::read(&text, false, is_settled, &mut found),
        Format::JsonLines => json::read(&text, true, is_settled, &mut found),
        Format::Yaml => yaml::read(&text, &mut found),
        Format::Table => table::read(&text, is_settled, &mut found),
    }
    if found.is_full() {
        return Reading::refused(source.path, format_args!("it is over the limit of {MAX_RECORDS} records; split it"));
    }
    found.is_list |= found.records.len() > 1;
    interpret::interpret(found, &text, source)
}

/// Undoes what copying from a chat or a web page adds. Every line keeps its number.
fn tidy(text: &str, format: Format) -> String {
    let text = text.replace('\0', "").replace('\u{a0}', " ");
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    match fenced.filter(|_| !matches!(format, Format::Markdown | Format::Text)) {
        Some((_, inside)) => "\n".repeat(1 + count_lines(&text[..text.len() - text.trim_start().len()])) + inside,
        None => text,
    }
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
