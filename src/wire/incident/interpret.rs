//! Turns the records of one file into incidents. A time that is in doubt stays unknown, and is reported.

use std::time::Duration;

use serde_json::Value;

use super::dates::{self, Order, Stated};
use super::keys::{self, Field};
use super::prose_dates::{first_date, is_clock};
use super::{Fields, Found, MAX_TITLE_BYTES, Reading, Record, SETTLES_AFTER, Source, status};
use crate::domain::id::Fingerprint;
use crate::domain::text::prefix;
use crate::domain::time::Time;
use crate::domain::view::incident::Incident;

const MAX_SHOWN_FAULTS: usize = 20;
const ONE_DAY: Duration = Duration::from_secs(86_400);

/// A time as its file writes it, and as it was read.
type Written = (String, Result<Stated, &'static str>);

pub fn interpret(found: Found, text: &str, source: &Source) -> Reading {
    let Found { records, mut faults, is_list, is_waiting } = found;
    let starts: Vec<_> = records.iter().map(|record| start(record, is_list, source)).collect();
    let ends: Vec<_> = records.iter().map(|record| end(record, source)).collect();
    let dates = || starts.iter().flatten().filter_map(|(_, stated)| stated.as_ref().ok());
    let is_undated = dates().next().is_none() && first_date(&source.name.stem).is_none();
    if is_undated && source.name.stem.to_lowercase().contains("template") {
        return Reading::default();
    }
    let order = Order::settled_by(dates().chain(ends.iter().flatten()));
    let mut outdated_at: Vec<Time> = is_waiting.then(|| source.modified + SETTLES_AFTER).into_iter().collect();
    let (mut incidents, mut last_fault) = (Vec::new(), 0);
    for ((record, start), end) in records.into_iter().zip(starts).zip(ends) {
        let (written, stated) = start.unzip();
        let written = written.unwrap_or_default();
        let time = match stated.map(|stated| stated?.resolve(order)) {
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
        let end = end.map(|end| end.latest(order));
        outdated_at.extend(end.filter(|end| *end > source.now));
        let status = status::of(&record.fields, end.is_some_and(|end| end <= source.now));
        incidents.push(incident(record, time, &written, status, is_list, source));
    }
    let (path, unshown) = (source.path.display(), faults.len().saturating_sub(MAX_SHOWN_FAULTS));
    faults.truncate(MAX_SHOWN_FAULTS);
    faults.sort();
    let mut problems: Vec<_> = faults.iter().map(|(line, cause)| format!("{path}: line {line}: {cause}")).collect();
    problems.extend((unshown > 0).then(|| format!("{path}: and {unshown} more")));
    Reading { incidents, problems, outdated_at: outdated_at.into_iter().min() }
}

/// When the incident began: the time that it states, or else the first that can be read of its timeline's start, a date
/// in its title and one in its file's name.
fn start(record: &Record, is_list: bool, source: &Source) -> Option<Written> {
    let read = |text: &str| (text.to_owned(), dates::parse(text, source.zone));
    if let Some(stated) = keys::time(&record.fields, Field::Time) {
        return Some(read(&keys::with_zone(&record.fields, &stated).unwrap_or(stated)));
    }
    if is_list {
        return None;
    }
    let title = keys::get(&record.fields, Field::Title).unwrap_or_default();
    // A date in the future, as in "The key expires on ...", is not when the incident began.
    let is_future = |(_, stated): &Written| matches!(stated, Ok(Stated::Plain(time)) if *time > source.now + ONE_DAY);
    let titled = first_date(&title).map(read).filter(|date| !is_future(date));
    let named = titled.into_iter().chain(first_date(&source.name.stem).map(read));
    let timeline = record.timeline_start.as_deref().map(read);
    timeline.iter().cloned().chain(named).find(|(_, stated)| stated.is_ok()).or(timeline)
}

/// When the incident ended. Words such as `ongoing` give no time, and are no fault.
fn end(record: &Record, source: &Source) -> Option<Stated> {
    let written = keys::time(&record.fields, Field::End).or_else(|| keys::get(&record.fields, Field::Resolved))?;
    // An end that has only a time of day is no earlier than the start.
    let text = if is_clock(&written) { keys::time(&record.fields, Field::Time)? } else { written };
    // Programs write the start of 1970 for an end that has not come.
    dates::parse(&text, source.zone).ok().filter(|end| end.latest(None) > Time(0) + ONE_DAY)
}

/// The first line from `from` on that holds the time, or else its first word, since a zone or a clock may stand apart.
fn line_of(time: &str, text: &str, from: usize) -> Option<usize> {
    let find = |part: &str| text.lines().zip(1..).skip(from - 1).find(|(line, _)| line.contains(part));
    find(time).or_else(|| find(time.split(' ').next()?)).map(|(_, number)| number)
}

fn incident(
    record: Record,
    time: Option<Time>,
    written_time: &str,
    status: String,
    is_list: bool,
    source: &Source,
) -> Incident {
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
        silenced_until: None,
        aliases: Vec::new(),
        job: record.fields.get("job").and_then(Value::as_str).map(str::to_owned),
        key: Fingerprint::of(file.as_os_str().as_encoded_bytes())
            .and(Fingerprint::of(&id))
            .and(Fingerprint::of(written_time)),
        title: title.unwrap_or_else(|| if is_list { id.clone() } else { stem.clone() }),
        id,
        time,
        severity: keys::severity(&record.fields).unwrap_or_else(|| "unknown".to_owned()),
        status,
        category: field(Field::Category),
        session: field(Field::Session),
        sessions: Vec::new(),
        session_count: field(Field::Session).is_some().into(),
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
