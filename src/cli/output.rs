//! Printing: tables for people, JSON and CSV for scripts, and diagnostics on stderr. Outside text stays text in all.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use chrono::Local;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::domain::text::{count, prefix, printable};
use crate::domain::time::Time;
use crate::query::Listed;

/// The size at which a table cell is cut. Any id of ours, and any ordinary path or message, fits.
const MAX_CELL_BYTES: usize = 1024;
/// The widest that a column is padded to. A wider cell shifts only the rest of its own row.
const MAX_COLUMN_WIDTH: usize = 160;

pub fn note(message: impl Display) {
    _ = writeln!(io::stderr(), "mcpops: {}", printable(&message.to_string()));
}

pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&text.to_string()))
}

pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    write_json(|out| serde_json::to_writer_pretty(out, value))
}

/// Prints JSON on one line, for streams.
pub fn json_line(value: &impl serde::Serialize) -> io::Result<()> {
    write_json(|out| serde_json::to_writer(out, value))
}

/// A JSON array that is printed as its elements come, one on each line.
#[derive(Default)]
pub struct JsonArray {
    has_begun: bool,
}

impl JsonArray {
    pub fn extend(&mut self, elements: impl Iterator<Item = Value>) -> io::Result<()> {
        let mut out = JsonOutput(io::BufWriter::new(io::stdout().lock()));
        for element in elements {
            out.write_all(if std::mem::replace(&mut self.has_begun, true) { b",\n" } else { b"[\n" })?;
            serde_json::to_writer(&mut out, &element)?;
        }
        out.flush()
    }

    pub fn finish(self) -> io::Result<()> {
        writeln!(io::stdout(), "{}]", if self.has_begun { '\n' } else { '[' })
    }
}

fn write_json(serialize: impl FnOnce(&mut JsonOutput) -> serde_json::Result<()>) -> io::Result<()> {
    let mut out = JsonOutput(io::BufWriter::new(io::stdout().lock()));
    serialize(&mut out)?;
    writeln!(out)?;
    out.flush()
}

/// Escapes DEL and the C1 controls. JSON need not escape them, but a terminal obeys them.
struct JsonOutput(io::BufWriter<io::StdoutLock<'static>>);

impl Write for JsonOutput {
    /// The serializer never splits a character between two writes.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        while let Some((at, control)) = rest.char_indices().find(|(_, c)| ('\u{7f}'..='\u{9f}').contains(c)) {
            write!(self.0, "{}\\u{:04x}", &rest[..at], u32::from(control))?;
            rest = &rest[at + control.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|text| cell(&text)));
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).filter(|width| *width <= MAX_COLUMN_WIDTH).max().unwrap_or(0)
    });
    let mut out = io::BufWriter::new(io::stdout().lock());
    for row in &rows {
        let padded = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()) + 2)));
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    out.flush()
}

fn cell(text: &str) -> String {
    let text = printable(text);
    format!("{}{}", prefix(&text, MAX_CELL_BYTES), if text.len() > MAX_CELL_BYTES { "…" } else { "" })
}

pub fn csv_row<'a>(cells: impl Iterator<Item = &'a Value>) -> io::Result<()> {
    line(cells.map(csv_cell).collect::<Vec<_>>().join(","))
}

/// A spreadsheet runs a cell that starts like a formula, even a quoted one. An apostrophe keeps it text.
fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let text = printable(text);
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
        }
        number => number.as_f64().map_or_else(|| number.to_string(), |number| number.to_string()),
    }
}

/// Prints the problems and warnings that came with an answer.
pub fn noted<T>(listed: Listed<T>) -> Listed<T> {
    for problem in listed.problems.iter().chain(&listed.warnings) {
        note(problem);
    }
    listed
}

pub fn status(has_failed: bool) -> ExitCode {
    if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// Passes on the exit status of a child.
pub fn exit_code(status: i32) -> ExitCode {
    u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from)
}

pub fn nothing_matches(listed: usize, noun: &str) {
    note(format_args!("nothing matches the filter, out of {}", count(listed as u64, noun)));
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

pub fn local_time(at: Time) -> String {
    at.utc().with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}
