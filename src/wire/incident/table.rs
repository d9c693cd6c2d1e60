//! CSV and TSV, as spreadsheets save them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use csv::{ReaderBuilder, StringRecord};

use super::keys::{self, Field};
use super::{Fields, Found, Record, count_lines};
use crate::domain::text::prefix;

const HEADER_ROWS: usize = 30;
const HEADER_BYTES: usize = 64 * 1024;
const MAX_COLUMNS: usize = 1_000;
/// A limit on unclosed quotes, since the rest of the file is read again after each.
const MAX_UNCLOSED_QUOTES: usize = 20;

struct Header {
    delimiter: u8,
    names: Vec<String>,
    end: usize,
}

pub fn read(text: &str, is_settled: bool, found: &mut Found) {
    found.is_list = true;
    let Some(header) = find_header(text) else {
        return found.fault(1, "no header row names an id, title or time column; add one");
    };
    if header.names.len() > MAX_COLUMNS {
        return found.fault(1, format!("it is over the limit of {MAX_COLUMNS} columns"));
    }
    let (mut at, mut line) = (header.end, 1 + count_lines(&text[..header.end]));
    'restart: for _ in 0..MAX_UNCLOSED_QUOTES {
        for (raw, cells) in rows(&text[at..], header.delimiter) {
            let row = raw.trim_start_matches('\n');
            let blank_lines = raw.len() - row.len();
            (at, line) = (at + blank_lines, line + blank_lines);
            // An odd quote inside a bare cell, as in `5" disk`, opens nothing.
            let runs_on = |cell: &str| {
                cell.contains('\n')
                    || row.strip_suffix(cell).is_some_and(|before| !cell.is_empty() && before.ends_with('"'))
            };
            let has_open_quote = row.matches('"').count() % 2 == 1 && cells.iter().any(runs_on);
            if !row.contains('\n') && !is_settled && (has_open_quote || cells.len() < header.names.len()) {
                found.is_waiting = true;
                return;
            }
            if has_open_quote {
                found.fault(line, "a quote in this row is never closed");
                (at, line) = (at + row.find('\n').map_or(row.len(), |end| end + 1), line + 1);
                continue 'restart;
            }
            add_row(&header.names, &cells, line, found);
            if found.is_full() {
                return;
            }
            (at, line) = (at + row.len(), line + count_lines(row));
        }
        return;
    }
    found.faults.insert(0, (line, "too many quotes are never closed, so the rest is not read".to_owned()));
}

/// Each row, with the text that it came from.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (&str, StringRecord)> {
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut start = 0;
    std::iter::from_fn(move || {
        let mut cells = StringRecord::new();
        // With text in memory and rows of any length, reading cannot fail.
        reader.read_record(&mut cells).ok().filter(|has_row| *has_row)?;
        let end = usize::try_from(reader.position().byte()).ok()?;
        Some((text.get(std::mem::replace(&mut start, end)..end)?, cells))
    })
}

/// The row and delimiter that name the most fields. This passes over title rows and `sep=` lines.
fn find_header(text: &str) -> Option<Header> {
    let declared = text.trim_start_matches('"').strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let mut candidates = Vec::new();
    for delimiter in declared.filter(u8::is_ascii).into_iter().chain(*b",;\t|") {
        let mut end = 0;
        for (raw, cells) in rows(prefix(text, HEADER_BYTES), delimiter).take(HEADER_ROWS) {
            end += raw.len();
            let fields: BTreeSet<Field> = cells.iter().filter_map(keys::field_of).collect();
            if fields.first().is_some_and(|field| *field <= Field::Time) {
                candidates.push((fields.len(), Header { delimiter, names: cells.iter().map(clean).collect(), end }));
            }
        }
    }
    candidates.into_iter().min_by_key(|(fields, _)| Reverse(*fields)).map(|(_, header)| header)
}

/// A cell without its padding, the quotes that padding hid from the CSV reader, or the `="007"` that keeps leading
/// zeros.
fn clean(cell: &str) -> String {
    let is_padded = cell.starts_with([' ', '=']);
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let quoted = cell.trim_start_matches('=').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|_| is_padded).unwrap_or(cell).to_owned()
}

fn add_row(names: &[String], cells: &StringRecord, line: usize, found: &mut Found) {
    let cells: Vec<String> = cells.iter().map(clean).collect();
    let filled: Vec<&String> = cells.iter().filter(|cell| !cell.is_empty()).collect();
    let Some(first) = filled.first() else { return };
    let is_total = ["total", "totals", "grand total"].contains(&first.trim_end_matches(':').to_lowercase().as_str());
    if is_total || cells == names || filled.len() == 1 && first.starts_with('#') {
        return;
    }
    if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
        let (has, expected) = (cells.len(), names.len());
        return found.fault(
            line,
            format!("this row has {has} cells and the header {expected}; quote any cell that holds the delimiter"),
        );
    }
    if filled.len() == 1 && names.len() > 2 {
        return found.fault(line, format!("this row holds only {:?}, so it is not listed", prefix(first, 60)));
    }
    let mut fields = Fields::new();
    for (name, cell) in names.iter().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
        fields.entry(name.as_str()).or_insert(cell.into());
    }
    if keys::is_incident(&fields) {
        found.records.push(Record::new(line, fields));
    } else {
        found.fault(line, "this row has no id, title or time; give it one of them");
    }
}
