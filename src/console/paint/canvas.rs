//! Puts text and frames into a buffer, in a theme. Nothing is drawn outside the area given.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::{Text, rows, split_left};
use crate::console::field::Field;
use crate::console::theme::{Role, Theme};

/// The console's symbols in groups, each with its ASCII replacement. Any other character outside ASCII becomes `?`.
const ASCII: [(&str, char); 18] = [
    ("╭╮╰╯├┤└┬✔", '+'),
    ("─╌╸", '-'),
    ("│", '|'),
    ("▶", '>'),
    ("✖×", 'x'),
    ("▲", '!'),
    ("●•", '*'),
    ("○", 'o'),
    ("■█", '#'),
    ("░·", '.'),
    ("…", '~'),
    ("▁▂", '_'),
    ("▃▄", ':'),
    ("▅▆▇━", '='),
    ("▓", '%'),
    ("▒", '&'),
    ("▊", '\\'),
    ("↑", '^'),
];

/// Whether the character is a block or Braille dots.
fn is_chart_mark(c: char) -> bool {
    matches!(c, '\u{2580}'..='\u{259f}' | '\u{2800}'..='\u{28ff}')
}

pub struct Canvas<'a> {
    buffer: &'a mut Buffer,
    theme: &'a Theme,
}

impl<'a> Canvas<'a> {
    pub fn new(buffer: &'a mut Buffer, theme: &'a Theme) -> Canvas<'a> {
        buffer.set_style(buffer.area, theme.style(Role::Text));
        Canvas { buffer, theme }
    }

    /// Makes the frame fit for the terminal's character set.
    pub fn finish(self) {
        if !self.theme.is_ascii {
            return;
        }
        // The second half of a wide character has no style, and would show as a hole.
        let mut cells = self.buffer.content.iter_mut();
        while let Some(cell) = cells.find(|cell| !cell.symbol().is_ascii()) {
            let is_wide = cell.symbol().width() > 1;
            let known = ASCII.iter().find(|(symbols, _)| symbols.contains(cell.symbol()));
            cell.set_char(known.map_or('?', |(_, stand_in)| *stand_in));
            if is_wide && let Some(half) = cells.next() {
                half.clone_from(cell);
            }
        }
    }

    pub fn line(&mut self, area: Rect, text: &Text) {
        if area.is_empty() {
            return;
        }
        let mut x = area.x;
        for (role, words) in text.clipped(area.width.into()).spans() {
            let room = usize::from(area.right() - x);
            let start = x;
            (x, _) = self.buffer.set_stringn(x, area.y, words, room, self.theme.style(*role));
            for cell in (start..x).filter(|_| words.contains(is_chart_mark)) {
                let cell = &mut self.buffer[(cell, area.y)];
                if cell.symbol().starts_with(is_chart_mark) {
                    cell.set_style(self.theme.chart_style(*role));
                }
            }
        }
    }

    /// Draws one of the console's own symbols into a cell of a chart.
    pub fn symbol(&mut self, x: u16, y: u16, symbol: &'static str, role: Role) {
        if let Some(cell) = self.buffer.cell_mut((x, y)) {
            cell.reset();
            cell.set_symbol(symbol).set_style(self.theme.style(Role::Text)).set_style(self.theme.chart_style(role));
        }
    }

    /// Draws a line aligned to the right.
    pub fn right(&mut self, area: Rect, text: &Text) {
        self.line(split_left(area, area.width.saturating_sub(rows(text.width()))).1, text);
    }

    pub fn lines(&mut self, area: Rect, lines: &[Text]) {
        for (row, text) in area.rows().zip(lines) {
            self.line(row, text);
        }
    }

    pub fn tint(&mut self, area: Rect, role: Role) {
        self.buffer.set_style(area, self.theme.style(role));
    }

    pub fn clear(&mut self, area: Rect) {
        // A wide character just to the left would reach into the area.
        let x = area.x.saturating_sub(1);
        let area = Rect { x, width: area.right() + 1 - x, ..area }.intersection(self.buffer.area);
        Clear.render(area, self.buffer);
        self.tint(area, Role::Text);
    }

    /// Dims the area behind a dialog.
    pub fn fade(&mut self, area: Rect) {
        self.buffer.set_style(area, Style::reset());
        self.tint(area, Role::Text);
        self.tint(area, Role::Muted);
    }

    /// Draws a border and returns the area inside. A panel that starts on another's last row shares that border.
    pub fn panel(&mut self, area: Rect, title: &str, note: Text, has_focus: bool) -> Rect {
        if area.height < 2 || area.width < 4 {
            return Rect { height: 0, ..area };
        }
        let joins = self.buffer[(area.x, area.y)].symbol() == "╰";
        let border = self.theme.style(Role::Border);
        Block::bordered().border_type(BorderType::Rounded).border_style(border).render(area, self.buffer);
        if joins {
            self.buffer[(area.x, area.y)].set_symbol("├");
            self.buffer[(area.right() - 1, area.y)].set_symbol("┤");
        }
        let edge = Rect { height: 1, ..area.inner(Margin::new(1, 0)) };
        let title = Text::of(if has_focus { Role::Focus } else { Role::Strong }, format!(" {title} "));
        let (title_area, rest) = split_left(edge, rows(title.width()));
        self.label(title_area, &title);
        if note.width() > 0 {
            let note = Text::plain(" ").then(note).and(Role::Text, " ");
            self.label(split_left(rest, rest.width.saturating_sub(rows(note.width()))).1, &note);
        }
        area.inner(Margin::new(2, 1))
    }

    pub fn field(&mut self, area: Rect, lead: &str, field: &Field, has_focus: bool) {
        let (lead_area, area) = split_left(area, rows(lead.len()));
        self.line(lead_area, &Text::of(if has_focus { Role::Key } else { Role::Muted }, lead));
        let mut text_area = field.area.clone();
        text_area.set_cursor_line_style(Style::new());
        text_area.set_cursor_style(self.theme.style(if has_focus { Role::Selected } else { Role::Text }));
        text_area.set_selection_style(self.theme.style(Role::Selected));
        if !area.is_empty() {
            (&*text_area).render(area, self.buffer);
        }
    }

    /// Text over a border, without the border's colour.
    pub fn label(&mut self, area: Rect, text: &Text) {
        Clear.render(area, self.buffer);
        self.tint(area, Role::Text);
        self.line(area, text);
    }
}
