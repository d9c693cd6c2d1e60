//! Finds the columns of secrets in CSV, and in tables whose cells are separated by tabs or bars.

use std::ops::Range;

use super::Secret;
use super::label::is_secret_key;
use super::words::unquoted;

const SEPARATORS: [char; 5] = ['\t', '|', '│', ',', ';'];
const MAX_HEADING_WORDS: usize = 4;

/// Whether a separator stands beside the name, as one does beside a column's heading.
pub fn may_be_heading(text: &str, name: Range<usize>) -> bool {
    text[..name.start].trim_end_matches([' ', '"']).ends_with(SEPARATORS)
        || text[name.end..].trim_start_matches([' ', '"']).starts_with(SEPARATORS)
}

struct Table {
    separator: char,
    /// For each column, whether its heading names a secret.
    is_secret: Vec<bool>,
}

pub fn read(text: &str, secrets: &mut Vec<Secret>) {
    let (mut table, mut start) = (None::<Table>, 0);
    for line in text.split_inclusive('\n') {
        let span = start..start + line.trim_end_matches(['\r', '\n']).len();
        start += line.len();
        if is_border(line) {
            continue;
        }
        let row = table.as_ref().and_then(|table| Some((table, table.row(text, span.clone())?)));
        let Some((current, row)) = row else {
            table = Table::with_headings(text, span);
            continue;
        };
        // A separator inside a secret gives its row more cells.
        let extra = row.len().saturating_sub(current.is_secret.len());
        for (column, cell) in row.iter().enumerate().filter(|(column, _)| current.is_secret.get(*column) == Some(&true))
        {
            let span = cell.start..row.get(column + extra).unwrap_or(cell).end;
            if !["true", "false", "null"].iter().any(|word| text[span.clone()].eq_ignore_ascii_case(word)) {
                secrets.push(span.into());
            }
        }
    }
}

impl Table {
    /// The table that starts with this line, if the line holds only headings.
    fn with_headings(text: &str, line: Range<usize>) -> Option<Table> {
        let separator = SEPARATORS.into_iter().find(|it| text[line.clone()].trim_start().contains(*it))?;
        // Prose and code have a space after a comma, and may end in one.
        let whole = &text[line.clone()];
        if [',', ';'].contains(&separator) && (whole.contains(&format!("{separator} ")) || whole.ends_with(separator)) {
            return None;
        }
        let headings = Vec::from_iter(cells(text, line, separator).into_iter().map(|cell| &text[cell]));
        let is_heading = |name: &&str| {
            name.split(' ').count() <= MAX_HEADING_WORDS
                && name.chars().all(|it| it.is_alphanumeric() || " _-.#*`/\u{feff}".contains(it))
        };
        let is_secret = headings.iter().map(|name| is_secret_key(name)).collect();
        headings.iter().all(is_heading).then_some(Table { separator, is_secret })
    }

    /// The cells of the line, if it is a row. The last row of a text may be cut off.
    fn row(&self, text: &str, line: Range<usize>) -> Option<Vec<Range<usize>>> {
        let fewest = if line.end == text.len() { 2 } else { self.is_secret.len() };
        // A wider line may start another table, which matters only if this one has no secrets.
        let most = if self.is_secret.contains(&true) { usize::MAX } else { self.is_secret.len() };
        Some(cells(text, line, self.separator)).filter(|cells| (fewest..=most).contains(&cells.len()))
    }
}

fn is_border(line: &str) -> bool {
    line.contains(['-', '─', '=']) && !line.contains(char::is_alphanumeric)
}

/// The content of each cell, without its padding and its quotes.
fn cells(text: &str, line: Range<usize>, separator: char) -> Vec<Range<usize>> {
    let (mut cells, mut start, mut is_quoted) = (Vec::new(), line.start, false);
    for (offset, character) in text[line.clone()].char_indices().chain([(line.len(), separator)]) {
        let at = line.start + offset;
        if character == '"' && text[start..].starts_with('"') {
            is_quoted = !is_quoted;
        } else if character == separator && (!is_quoted || at == line.end) {
            let content = text[start..at].trim_start_matches(' ');
            let first = at - content.len();
            let cell = first..first + content.trim_end_matches(' ').len();
            cells.push(if cell.len() < 2 { cell } else { unquoted(text, cell) });
            start = at + separator.len_utf8();
        }
    }
    cells
}
