//! What the lists share: their table, the note on their border, their marks, and their words when empty.

use ratatui::layout::Rect;

use crate::console::list::List;
use crate::console::paint::table::{self, Column};
use crate::console::paint::{Canvas, Text};
use crate::console::theme::Role;

/// The list of a view that has only one, under its headings.
pub fn draw_table<Id: Ord + Clone, Row>(
    canvas: &mut Canvas,
    area: Rect,
    (title, when_empty): (&str, &str),
    list: &List<Id, Row>,
    columns: &[Column],
    cells: impl Fn(&Row) -> Vec<Text>,
) {
    let inside = canvas.panel(area, title, list_note(list), true);
    if list.len() == 0 {
        return canvas.line(inside, &empty_list(list, when_empty));
    }
    let visible = list.visible(inside.height.saturating_sub(1).into());
    let body = visible.map(|(row, is_selected)| table::Row { cells: cells(row), is_selected });
    table::draw(canvas, inside, columns, body.collect(), true);
}

/// For a panel's border: its marks, filter and order, and where the cursor is.
pub fn list_note<Id: Ord + Clone, Row>(list: &List<Id, Row>) -> Text {
    let marks = (!list.marks().is_empty()).then(|| Text::of(Role::Key, format!("{} marked", list.marks().len())));
    let order = list.sort.in_words().map(|order| Text::of(Role::Warning, order));
    let filter = list.filter.is_set().then(|| Text::of(Role::Warning, format!("/{}", list.filter.text())));
    let position = (list.len() > 0).then(|| Text::of(Role::Muted, format!("{} of {}", list.position(), list.len())));
    Text::spaced([marks, filter, order, position].into_iter().flatten())
}

/// What goes before a row's first cell while any row is marked.
pub fn mark<Id: Ord + Clone, Row>(list: &List<Id, Row>, id: &Id) -> Text {
    match list.marks() {
        marks if marks.is_empty() => Text::default(),
        marks => Text::of(Role::Key, if marks.contains(id) { "✔ " } else { "  " }),
    }
}

/// The line that a list shows when it has no rows.
pub fn empty_list<Id: Ord + Clone, Row>(list: &List<Id, Row>, unfiltered: &str) -> Text {
    Text::of(Role::Muted, if list.filter.is_set() { "Nothing matches the filter." } else { unfiltered })
}
