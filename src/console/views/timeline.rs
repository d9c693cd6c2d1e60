//! The selected session's timeline, and the page of one of its rows.

use ratatui::layout::Rect;

use super::listing::list_note;
use super::traffic;
use crate::console::paint::figures::{self, capitalised};
use crate::console::paint::table::{self, Fit, column};
use crate::console::paint::{Canvas, Text};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::detection::Severity;
use crate::domain::id::Fingerprint;
use crate::domain::text::prefix;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::timeline::row::{Content, NoticeKind, Row, is_failure};
use crate::domain::view::traffic::Item;

/// How much of a row's text is laid out, which is more than the widest row can show.
const DETAIL_BYTES: usize = 1024;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (pane, snapshot) = (&console.lists.timeline, &console.lists.snapshot);
    let named = console.lists.session().filter(|_| pane.is_alone).map(|session| format!(" of {}", session.short_id()));
    let trouble = pane.story.as_ref().and_then(|story| story.first_trouble());
    let legend = trouble.map(|_| figures::marked(Role::Critical, "first sign of trouble"));
    let note = Text::spaced(legend.into_iter().chain([list_note(&pane.list)]));
    let inside = canvas.panel(area, &format!("Timeline{}", named.unwrap_or_default()), note, true);
    let Some(story) = pane.story.as_ref().filter(|story| !story.rows.is_empty()) else {
        let words = if pane.story.is_some() { "Nothing has happened in it." } else { "It has not been read yet." };
        return canvas.line(inside, &Text::of(Role::Muted, words));
    };
    let visible: Vec<_> = pane.list.visible(inside.height.into()).collect();
    let label_width = usize::from(inside.width) * 3 / 8;
    // The table measures only the rows that have every cell.
    let widest = |words: fn(&Row) -> String| {
        visible.iter().map(|(place, _)| Text::plain(words(&story.rows[**place])).width()).max().unwrap_or(0)
    };
    let columns = [
        column("", Fit::Word, 8, 0),
        column("", Fit::Word, trouble.is_some().into(), 0),
        column("", Fit::Word, widest(Row::indented_label).min(label_width), 0),
        column("", Fit::Figure, widest(repeats), 0),
        column("", Fit::Rest, 12, 0),
        column("", Fit::Word, 0, 0),
        column("", Fit::Figure, 0, 0),
    ];
    let body = visible.into_iter().map(|(place, is_selected)| table::Row {
        cells: cells(&story.rows[*place], label_width, snapshot),
        is_selected,
    });
    table::draw(canvas, inside, &columns, body.collect(), true);
}

fn cells(row: &Row, label_width: usize, snapshot: &Snapshot) -> Vec<Text> {
    let (label, detail) = match &row.content {
        Content::Entry(entry) if is_failure(&entry.item) => (Role::Text, traffic::role(entry)),
        Content::Entry(entry) if matches!(entry.item, Item::Turn(_)) => (Role::Muted, Role::Muted),
        Content::Entry(_) => (Role::Text, Role::Muted),
        Content::Notice(notice) if notice.severity > Severity::Info => (notice.severity.into(), notice.severity.into()),
        Content::Notice(notice) if notice.kind == NoticeKind::Note => (Role::Muted, Role::Muted),
        Content::Notice(_) | Content::Subagent { .. } | Content::Job { .. } => (Role::Info, Role::Text),
        Content::Omitted(_) => (Role::Muted, Role::Muted),
    };
    let outcome = match row.entry() {
        Some(entry) if is_failure(&entry.item) && traffic::role(entry) == Role::Ok => Role::Critical,
        Some(entry) => traffic::role(entry),
        None => Role::Text,
    };
    let mut cells = vec![
        Text::of(Role::Muted, figures::time_of_day(row.at, snapshot)),
        Text::of(Role::Critical, if row.is_first_trouble { "✖" } else { "" }),
        Text::of(label, row.indented_label()).clipped(label_width),
        Text::of(Role::Strong, repeats(row)),
        Text::of(detail, prefix(&row.detail(), DETAIL_BYTES)),
    ];
    // Any other row's text takes the rest of its line.
    if row.outcome().is_some() || row.cost.is_some() {
        cells.push(Text::of(outcome, row.outcome().unwrap_or_default()));
        cells.push(Text::plain(row.cost.map(|cost| cost.to_string()).unwrap_or_default()));
    }
    cells
}

fn repeats(row: &Row) -> String {
    if row.count > 1 { format!("×{}", row.count) } else { String::new() }
}

/// The title and the whole text of a row that is not traffic, such as a prompt.
pub fn page(console: &Console, key: Fingerprint) -> (String, Vec<Text>) {
    let mut rows = console.lists.timeline.story.iter().flat_map(|story| &story.rows);
    let Some(row) = rows.find(|row| row.key == key) else {
        return ("Timeline".to_owned(), vec![Text::of(Role::Muted, "That row is no longer in the timeline.")]);
    };
    let time = Text::of(Role::Muted, figures::timestamp(row.at, &console.lists.snapshot));
    let mut lines = vec![time, Text::default()];
    lines.extend(row.detail().lines().map(Text::plain));
    if let (Content::Omitted(_), Some(session)) = (&row.content, console.lists.watched()) {
        let flag = if session.machine().is_some() { "--fleet " } else { "" };
        lines.push(Text::plain(format!("`mcpops {flag}show {session} --all` prints every step.")));
    }
    (capitalised(&row.label()), lines)
}
