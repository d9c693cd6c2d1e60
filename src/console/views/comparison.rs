//! Two runs side by side: where they part, their figures, and their calls.

use crate::console::message::Compared;
use crate::console::paint::{Text, figures};
use crate::console::theme::Role;
use crate::domain::view::comparison::figures::Figure;
use crate::domain::view::comparison::whole::{Comparison, Line};
use crate::domain::view::snapshot::Snapshot;

/// The width of a figure's change.
const CHANGE_WIDTH: usize = 9;

pub fn page(
    runs: &Compared,
    found: Option<&Result<Box<Comparison>, String>>,
    width: u16,
    snapshot: &Snapshot,
) -> (String, Vec<Text>) {
    let title = format!("Compare {}", runs.run);
    let comparison = match found {
        None => return (title, vec![Text::of(Role::Muted, "Reading both runs…")]),
        Some(Err(cause)) => return (title, vec![figures::marked(Role::Warning, &figures::capitalised(cause))]),
        Some(Ok(comparison)) => comparison,
    };
    let width = usize::from(width);
    let names = comparison.runs.each_ref().map(|run| run.session.short_id());
    let mut lines: Vec<Text> = comparison.verdict().iter().map(Text::plain).collect();
    for (index, line) in lines.iter_mut().enumerate() {
        let role = if comparison.parting.is_some() { Role::Warning } else { Role::Ok };
        *line = if index == 0 { line.clone().in_role(role) } else { line.clipped(2 * width - 8) };
    }

    let name_width = (width / 4).min(32);
    let value_width = ((width - name_width - CHANGE_WIDTH) / 2).min(48);
    let row = |role, name: &str, [a, b]: [&str; 2], change: &str| {
        let values = cell(role, a, value_width).then(cell(role, b, value_width));
        cell(role, name, name_width).then(values).then(Text::of(Role::Warning, change).clipped(CHANGE_WIDTH))
    };
    for (index, (title, figures)) in comparison.tables.iter().enumerate() {
        lines.extend([Text::default(), row(Role::Strong, title, ["A", "B"], "")]);
        if index == 0 {
            let [a, b] = comparison.runs.each_ref().map(|run| figures::timestamp(run.session.started_at, snapshot));
            lines.push(row(Role::Text, "started", [&a, &b].map(|time| time.get(..16).unwrap_or(time)), ""));
        }
        let of_figure = |Figure { name, values: [a, b], change }: &Figure| {
            row(if a == b { Role::Muted } else { Role::Text }, name, [a, b], change)
        };
        lines.extend(figures.iter().map(of_figure));
    }
    if comparison.parting.is_some() {
        let half = (width - 2) / 2;
        let heading = Text::plain("  ").then(cell(Role::Strong, "Calls of A", half)).and(Role::Strong, "Calls of B");
        lines.extend([Text::default(), heading]);
        let of_line = |line: &Line| {
            let (mark, [a, b]) = comparison.cells(*line);
            let role = if mark == " " { Role::Muted } else { Role::Text };
            Text::of(Role::Warning, format!("{mark} ")).then(cell(role, &a, half)).then(Text::of(role, b).clipped(half))
        };
        lines.extend(comparison.lines.iter().map(of_line));
    }
    (format!("A is {}, B is {}", names[0], names[1]), lines)
}

/// The words in exactly `width` columns, of which the last is blank.
fn cell(role: Role, words: &str, width: usize) -> Text {
    let text = Text::of(role, words).clipped(width.saturating_sub(1));
    let padding = " ".repeat(width - text.width());
    text.and(role, padding)
}
