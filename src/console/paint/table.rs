//! Draws tables. When room is short, the least needed columns are dropped, and figures are never cut.

use ratatui::layout::Rect;

use super::{Canvas, Text, rows, split_left, split_top};
use crate::console::theme::Role;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// Shown whole, on the left.
    Word,
    /// Shown whole, on the right.
    Figure,
    /// Like a word, but it comes back if dropping a wider column has left room for it.
    Gauge,
    /// Cut if need be.
    Name,
    /// Takes the room that is left.
    Rest,
}

pub struct Column {
    title: String,
    fit: Fit,
    least: usize,
    /// When room is short, the column with the highest number is dropped first. One with 0 is never dropped.
    spare: u8,
}

/// A row with fewer cells than there are columns gives the rest of its line to its last cell.
pub struct Row {
    pub cells: Vec<Text>,
    pub is_selected: bool,
}

pub fn column(title: &str, fit: Fit, least: usize, spare: u8) -> Column {
    Column { title: title.to_owned(), fit, least: least.max(title.len()), spare }
}

/// Draws a table, with a heading if any column has a title. The cursor's mark goes in the margin to the left of `area`.
pub fn draw(canvas: &mut Canvas, area: Rect, columns: &[Column], body: Vec<Row>, has_focus: bool) {
    let gap = if area.width >= 110 { 2 } else { 1 };
    let widths = widths(columns, &body, usize::from(area.width.saturating_sub(1)), gap);
    let has_heading = columns.iter().any(|column| !column.title.is_empty());
    let titles = columns.iter().map(|column| Text::of(Role::Muted, &column.title)).collect();
    let heading = has_heading.then_some(Row { cells: titles, is_selected: false });
    let mut below = area;
    for row in heading.into_iter().chain(body) {
        let line;
        (line, below) = split_top(below, 1);
        let is_lit = row.is_selected && has_focus;
        let mut rest = split_left(line, 1).1;
        let mut cells = row.cells;
        let spanning = if cells.len() < columns.len() { cells.pop() } else { None };
        for ((column, width), cell) in columns.iter().zip(&widths).zip(cells).filter(|((_, width), _)| **width > 0) {
            // Colours under a reversed bar would turn into patches.
            let cell = if is_lit { cell.in_role(Role::Text) } else { cell };
            let place = split_left(rest, rows(*width)).0;
            match column.fit {
                Fit::Figure => canvas.right(place, &cell),
                Fit::Word | Fit::Gauge | Fit::Name | Fit::Rest => canvas.line(place, &cell),
            }
            rest = split_left(rest, rows(width + gap)).1;
        }
        if let Some(cell) = spanning {
            canvas.line(rest, &cell);
        }
        let with_margins = Rect { x: line.x.saturating_sub(1), width: line.width + 2, ..line };
        if row.is_selected {
            canvas.line(with_margins, &Text::plain("▶"));
        }
        if is_lit {
            canvas.tint(with_margins, Role::Selected);
        }
    }
}

/// The width of each column, which is zero for a dropped one.
fn widths(columns: &[Column], body: &[Row], room: usize, gap: usize) -> Vec<usize> {
    let whole_rows = || body.iter().filter(|row| row.cells.len() >= columns.len());
    let widest = |index: usize| whole_rows().map(|row| row.cells[index].width()).max().unwrap_or(0);
    let needed = |(index, column): (usize, &Column)| match column.fit {
        Fit::Word | Fit::Figure | Fit::Gauge => column.least.max(widest(index)),
        Fit::Name | Fit::Rest => column.least,
    };
    let mut widths: Vec<usize> = columns.iter().enumerate().map(needed).collect();
    let used = |widths: &[usize]| {
        widths.iter().filter(|width| **width > 0).map(|width| width + gap).sum::<usize>().saturating_sub(gap)
    };
    let mut spares: Vec<usize> = (0..columns.len()).filter(|index| columns[*index].spare > 0).collect();
    spares.sort_by_key(|index| columns[*index].spare);
    while let Some(index) = spares.pop_if(|_| used(&widths) > room) {
        widths[index] = 0;
    }
    for (index, column) in columns.iter().enumerate().filter(|(_, column)| column.fit == Fit::Gauge) {
        let width = needed((index, column));
        if widths[index] == 0 && used(&widths) + gap + width <= room {
            widths[index] = width;
        }
    }
    for fit in [Fit::Name, Fit::Rest] {
        for index in (0..columns.len()).filter(|index| columns[*index].fit == fit) {
            let wanted = if fit == Fit::Name { widest(index).min(room / 4) } else { room };
            if widths[index] > 0 {
                widths[index] += wanted.saturating_sub(widths[index]).min(room.saturating_sub(used(&widths)));
            }
        }
    }
    widths
}
