//! One excerpt on screen, with its folds and its cursor.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;

use regex::Regex;

use crate::console::keymap::Action;
use crate::console::list::Scroll;
use crate::console::paint::Text;
use crate::console::paint::json::{self, Line};
use crate::console::theme::Role;
use crate::domain::text::count;

/// A line, and which of the rows that it wraps to. One line can be taller than the screen.
type Place = (usize, usize);

#[derive(Clone)]
struct Hit {
    line: usize,
    bytes: Range<usize>,
}

pub struct Row {
    place: Place,
    pub text: Text,
    pub has_cursor: bool,
}

pub struct Pane {
    lines: Vec<Line>,
    /// The first line of each folded block.
    folded: BTreeSet<usize>,
    hits: Vec<Hit>,
    current_hit: Option<usize>,
    cursor: Place,
    scroll: Scroll,
    /// The width at which it was last drawn.
    width: Cell<usize>,
}

impl Pane {
    pub fn new(excerpt: Option<&str>) -> Pane {
        Pane {
            lines: excerpt.map(json::outline).unwrap_or_default(),
            folded: BTreeSet::new(),
            hits: Vec::new(),
            current_hit: None,
            cursor: (0, 0),
            scroll: Scroll::default(),
            width: Cell::new(usize::MAX),
        }
    }

    pub fn widest(&self) -> usize {
        self.lines.iter().map(|line| line.text.width()).max().unwrap_or(0)
    }

    /// The rows that fit, which ones they are, and how many there are in all.
    pub fn visible(&self, width: usize, height: usize) -> (Vec<Row>, Range<usize>, usize) {
        self.width.set(width);
        let mut rows = self.rows();
        let (cursor, total) = (self.cursor_among(&rows), rows.len());
        if let Some(row) = rows.get_mut(cursor) {
            row.has_cursor = true;
        }
        let window = self.scroll.window_around(cursor, total, height);
        (rows.drain(window.clone()).collect(), window, total)
    }

    pub fn step(&mut self, motion: Action) {
        let rows = self.rows();
        let wanted = self.scroll.moved(self.cursor_among(&rows), motion);
        self.cursor = rows.get(wanted).or(rows.last()).map_or((0, 0), |row| row.place);
    }

    /// Folds or unfolds the innermost block that holds the cursor.
    pub fn fold(&mut self) {
        let Some(start) = self.blocks_around(self.cursor.0).next_back() else { return };
        if !self.folded.remove(&start) {
            self.folded.insert(start);
        }
        self.cursor = (start, 0);
    }

    /// Folds all below the top level, or unfolds everything if anything is folded.
    pub fn fold_all(&mut self) {
        if !self.folded.is_empty() {
            return self.folded.clear();
        }
        self.folded = (1..self.lines.len()).filter(|line| self.lines[*line].end.is_some()).collect();
        let outermost = self.blocks_around(self.cursor.0).find(|start| *start > 0);
        self.cursor = outermost.map_or(self.cursor, |start| (start, 0));
    }

    /// Finds the pattern's matches, in folded lines too.
    pub fn search(&mut self, pattern: Option<&Regex>) {
        (self.hits, self.current_hit) = (Vec::new(), None);
        let Some(pattern) = pattern else { return };
        for (line, Line { text, .. }) in self.lines.iter().enumerate() {
            self.hits.extend(pattern.find_iter(&text.words()).map(|found| Hit { line, bytes: found.range() }));
        }
    }

    pub fn hits(&self) -> usize {
        self.hits.len()
    }

    /// Unfolds what hides the hit, and puts the cursor on it.
    pub fn go_to_hit(&mut self, hit: Option<usize>) {
        self.current_hit = hit;
        let Some(line) = hit.and_then(|hit| self.hits.get(hit)).map(|hit| hit.line) else { return };
        for start in self.blocks_around(line).collect::<Vec<_>>() {
            self.folded.remove(&start);
        }
        let is_lit = |row: &Row| row.text.spans().iter().any(|(role, _)| *role == Role::Selected);
        self.cursor = self.rows().into_iter().find(is_lit).map_or((line, 0), |row| row.place);
    }

    /// The first line of each block that contains the line, outermost first.
    fn blocks_around(&self, line: usize) -> impl DoubleEndedIterator<Item = usize> {
        let starts = 0..self.lines.len().min(line + 1);
        starts.filter(move |start| self.lines[*start].end.is_some_and(|end| line <= end))
    }

    fn cursor_among(&self, rows: &[Row]) -> usize {
        rows.iter().rposition(|row| row.place <= self.cursor).unwrap_or(0)
    }

    fn rows(&self) -> Vec<Row> {
        let (mut rows, mut index) = (Vec::new(), 0);
        while let Some(line) = self.lines.get(index) {
            let mut text = line.text.clone();
            for (number, hit) in self.hits.iter().enumerate().filter(|(_, hit)| hit.line == index) {
                let role = if self.current_hit == Some(number) { Role::Selected } else { Role::Match };
                text = text.with_role(&hit.bytes, role);
            }
            let end = line.end.filter(|_| self.folded.contains(&index));
            if let Some(end) = end {
                let closing = self.lines[end].is_closing.then(|| self.lines[end].text.words());
                let hidden = end - index - usize::from(closing.is_some());
                text = text.and(Role::Info, format!(" … {} ", count(hidden as u64, "line")));
                text = text.and(Role::Text, closing.unwrap_or_default().trim_start());
            }
            let parts = text.wrap(self.width.get()).into_iter().enumerate();
            rows.extend(parts.map(|(part, text)| Row { place: (index, part), text, has_cursor: false }));
            index = end.unwrap_or(index) + 1;
        }
        rows
    }
}
