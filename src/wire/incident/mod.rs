//! Incident files, ours and other systems'. Each format yields records, and one step turns records into incidents.

mod dates;
mod json;
mod keys;
mod markdown;
mod name;
mod table;
mod yaml;

use std::path::Path;

use serde_json::{Map, Value};

use self::dates::{LocalZone, Order, Stated};
use self::keys::Field;
pub use self::name::{Format, Name};
use super::encoding;
use crate::domain::id::Fingerprint;
use crate::domain::text::prefix;
use crate::domain::time::Time;
use crate::domain::view::incident::Incident;

const MAX_RECORDS: usize = 20_000;
const MAX_SHOWN_FAULTS: usize = 20;
const MAX_TITLE_BYTES: usize = 500;

type Fields = Map<String, Value>;

pub struct Source<'a> {
    pub path: &'a Path,
    pub name: &'a Name,
    pub modified: Time,
    /// Whether its writer has had time to finish the last line.
    pub is_settled: bool,
    pub ours: bool,
    pub zone: LocalZone,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub incidents: Vec<Incident>,
    /// What could not be read. Each problem names the file, and the line where there is one.
    pub problems: Vec<String>,
    /// A half-written last line was left out, so the file must be read again once it has settled.
    pub is_waiting: bool,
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
                None if keys::is_incident(&fields) => self.records.push(Record { line, fields, body: None }),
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
    let mut found = Found::default();
    match source.name.format {
        _ if text.trim().is_empty() => {}
        Format::Workbook => return Reading::refused(source.path, "workbooks are not read; save it as CSV"),
        Format::Text if text.trim_start().starts_with('{') => json::read(&text, true, source.is_settled, &mut found),
        Format::Markdown | Format::Text => markdown::read(&text, source, &mut found),
        Format::Json => json::read(&text, false, source.is_settled, &mut found),
        Format::JsonLines => json::read(&text, true, source.is_settled, &mut found),
        Format::Yaml => yaml::read(&text, &mut found),
        Format::Table => table::read(&text, source.is_settled, &mut found),
    }
    if found.is_full() {
        return Reading::refused(source.path, format_args!("it is over the limit of {MAX_RECORDS} records; split it"));
    }
    found.is_list |= found.records.len() > 1;
    interpret(found, &text, source)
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

fn interpret(found: Found, text: &str, source: &Source) -> Reading {
    let Found { records, mut faults, is_list, is_waiting } = found;
    let written: Vec<_> = records.iter().map(|record| keys::time(&record.fields)).collect();
    let stated: Vec<_> = written.iter().map(|time| Some(dates::parse(time.as_ref()?, source.zone))).collect();
    let order = Order::settled_by(stated.iter().flatten().flatten());
    let (mut incidents, mut last_fault) = (Vec::new(), 0);
    for ((record, written), stated) in records.into_iter().zip(written).zip(stated) {
        let written = written.unwrap_or_default();
        let time = match stated.map(|stated| stated.and_then(|stated: Stated| stated.resolve(order))) {
            None => (!is_list).then_some(source.modified),
            Some(Ok(time)) => Some(time),
            Some(Err(cause)) => {
                let from = record.line.max(last_fault + 1);
                let line = (faults.len() < MAX_SHOWN_FAULTS).then(|| line_of(&written, text, from)).flatten();
                last_fault = line.unwrap_or(record.line);
                let shown = prefix(&written, 60);
                faults.push((last_fault, format!("the time {shown:?} {cause}; write it like 2026-12-25T03:04:05Z")));
                None
            }
        };
        incidents.push(incident(record, time, &written, is_list, source));
    }
    let (path, unshown) = (source.path.display(), faults.len().saturating_sub(MAX_SHOWN_FAULTS));
    faults.truncate(MAX_SHOWN_FAULTS);
    faults.sort();
    let mut problems: Vec<_> = faults.iter().map(|(line, cause)| format!("{path}: line {line}: {cause}")).collect();
    problems.extend((unshown > 0).then(|| format!("{path}: and {unshown} more")));
    Reading { incidents, problems, is_waiting }
}

/// The first line from `from` on that holds the value.
fn line_of(value: &str, text: &str, from: usize) -> Option<usize> {
    text.lines().zip(1..).skip(from - 1).find(|(line, _)| line.contains(value)).map(|(_, number)| number)
}

fn incident(record: Record, time: Option<Time>, written_time: &str, is_list: bool, source: &Source) -> Incident {
    let field = |field| keys::get(&record.fields, field);
    let title = field(Field::Title).or_else(|| {
        let description = field(Field::Description)?;
        Some(prefix(description.lines().next()?, MAX_TITLE_BYTES).to_owned())
    });
    let stem = &source.name.stem;
    let id = field(Field::Id).unwrap_or_else(|| {
        // The tag does not depend on the record's position, which changes when a row is added above it.
        let tag = Fingerprint::of(title.as_deref().unwrap_or_default())
            .and(Fingerprint(time.unwrap_or_default().0.unsigned_abs()));
        if is_list { format!("{stem}-{:06x}", tag.0 >> 40) } else { stem.clone() }
    });
    let file = source.path.with_file_name(&source.name.unrotated);
    Incident {
        machine: None,
        key: Fingerprint::of(file.as_os_str().as_encoded_bytes())
            .and(Fingerprint::of(&id))
            .and(Fingerprint::of(written_time)),
        title: title.unwrap_or_else(|| if is_list { id.clone() } else { stem.clone() }),
        id,
        time,
        severity: field(Field::Severity).map_or("unknown".to_owned(), |severity| keys::keyword(&severity)),
        status: keys::status(&record.fields),
        category: field(Field::Category),
        session: field(Field::Session),
        server: field(Field::Server),
        tenant: field(Field::Tenant),
        recovery_seconds: field(Field::RecoverySeconds).and_then(|seconds| seconds.parse().ok()),
        path: source.path.to_owned(),
        ours: source.ours,
        body: record.body.unwrap_or_else(|| listing(&record.fields)).into(),
    }
}

/// Lists every field as `key: value`, so that an incident's page hides nothing that its file says.
fn listing(fields: &Fields) -> String {
    let line = |(key, value): (&String, &Value)| match value {
        Value::Null => None,
        Value::String(text) => (!text.trim().is_empty()).then(|| format!("{key}: {}", text.trim())),
        other => Some(format!("{key}: {other}")),
    };
    fields.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

fn count_lines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
