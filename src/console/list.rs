//! Positions on screen: a list whose cursor follows an id, and a scrolled text.
//!
//! Only drawing knows how many rows fit, so it stores that number in a `Cell` for the next key to use.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::filter::Filter;
use super::keymap::Action;
use super::sort::{Sort, Sortable};
use crate::domain::time::Time;
use crate::domain::view::filter::Filterable;

/// The visible part of a longer list of rows.
#[derive(Debug, Default)]
pub struct Scroll {
    top: Cell<usize>,
    height: Cell<usize>,
    /// The next window puts its row in the middle.
    is_centring: Cell<bool>,
}

impl Scroll {
    pub fn step(&self, action: Action) {
        self.top.set(self.moved(self.top.get(), action));
    }

    /// The rows to draw.
    pub fn window(&self, rows: usize, height: usize) -> Range<usize> {
        let top = self.top.get().min(rows.saturating_sub(height));
        self.top.set(top);
        self.height.set(height);
        top..rows.min(top + height)
    }

    /// The rows to draw, moved as little as it takes to include `row`.
    pub fn window_around(&self, row: usize, rows: usize, height: usize) -> Range<usize> {
        if self.is_centring.take() {
            self.top.set(row.saturating_sub(height / 2));
        }
        self.top.set(self.top.get().max((row + 1).saturating_sub(height)).min(row));
        self.window(rows, height)
    }

    pub fn moved(&self, from: usize, action: Action) -> usize {
        let page = self.height.get().saturating_sub(1).max(1);
        match action {
            Action::Up => from.saturating_sub(1),
            Action::Down => from.saturating_add(1),
            Action::PageUp => from.saturating_sub(page),
            Action::PageDown => from.saturating_add(page),
            Action::First => 0,
            Action::Last => usize::MAX,
            _ => from,
        }
    }
}

/// The rows that pass a filter. Each has an id, and a value that locates it in the snapshot.
pub struct List<Id, Row = usize> {
    pub filter: Filter,
    pub sort: Sort,
    rows: Vec<(Id, Row)>,
    marks: BTreeSet<Id>,
    index: usize,
    /// Whether moving to the last row starts following.
    is_log: bool,
    is_following: bool,
    scroll: Scroll,
}

impl<Id: Ord + Clone, Row> List<Id, Row> {
    pub fn new() -> Self {
        let (filter, sort, marks, scroll) = Default::default();
        List { filter, sort, rows: Vec::new(), marks, index: 0, is_log: false, is_following: false, scroll }
    }

    /// A list whose cursor stays on the newest row until it is moved.
    pub fn log() -> Self {
        List { is_log: true, is_following: true, ..List::new() }
    }

    /// Lists the items that pass the filter, in the chosen order. Each comes with its place in the snapshot.
    pub fn fill<'a, Item: Filterable + Sortable>(
        &mut self,
        items: impl Iterator<Item = (usize, &'a Item)>,
        now: Time,
        row: impl Fn(usize, &Item) -> (Id, Row),
    ) {
        let mut items: Vec<_> = items.filter(|(_, item)| self.filter.passes(*item, now)).collect();
        self.sort.apply(&mut items);
        self.replace(items.into_iter().map(|(place, item)| row(place, item)).collect());
    }

    /// Replaces the rows. The cursor stays on its id, or moves to the first row if that is gone. A row that is no
    /// longer listed loses its mark, so that no action hits a hidden row.
    pub fn replace(&mut self, rows: Vec<(Id, Row)>) {
        let kept = self.rows.get(self.index).and_then(|(selected, _)| rows.iter().position(|(id, _)| id == selected));
        self.index = if self.is_following { rows.len().saturating_sub(1) } else { kept.unwrap_or(0) };
        self.marks = rows.iter().map(|(id, _)| id).filter(|id| self.marks.contains(*id)).cloned().collect();
        self.rows = rows;
    }

    /// Moves the cursor to the row with this id, and returns whether there is one.
    pub fn select(&mut self, wanted: &Id) -> bool {
        self.rows.iter().position(|(id, _)| id == wanted).map(|index| self.index = index).is_some()
    }

    /// Stops following, and moves the cursor to this row, with those around it in sight.
    pub fn go_to(&mut self, wanted: &Id) {
        if self.select(wanted) {
            self.is_following = false;
            self.scroll.is_centring.set(true);
        }
    }

    pub fn step(&mut self, action: Action) {
        let last = self.rows.len().saturating_sub(1);
        match (action, self.rows.get(self.index)) {
            (Action::Sort, _) => return self.sort.next(),
            (Action::Reverse, _) => return self.sort.reverse(),
            (Action::MarkAll, _) if self.marks.len() < self.rows.len() => {
                return self.marks.extend(self.rows.iter().map(|(id, _)| id.clone()));
            }
            (Action::MarkAll | Action::Back, _) => return self.marks.clear(),
            (Action::Mark, Some((id, _))) => {
                if !self.marks.remove(id) {
                    self.marks.insert(id.clone());
                }
                return self.step(Action::Down);
            }
            (Action::Up | Action::Down | Action::PageUp | Action::PageDown | Action::First | Action::Last, _) => {}
            _ => return,
        }
        self.index = self.scroll.moved(self.index, action).min(last);
        self.is_following = self.is_log && self.index == last;
    }

    pub fn unmark(&mut self, id: &Id) {
        self.marks.remove(id);
    }

    pub fn marks(&self) -> &BTreeSet<Id> {
        &self.marks
    }

    pub fn marked(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|(id, _)| self.marks.contains(id)).map(|(_, row)| row)
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows.get(self.index).map(|(_, row)| row)
    }

    pub fn selected_id(&self) -> Option<&Id> {
        self.rows.get(self.index).map(|(id, _)| id)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn stop_following(&mut self) {
        self.is_following = false;
    }

    pub fn is_following(&self) -> bool {
        self.is_following
    }

    /// The cursor's position, counted from 1.
    pub fn position(&self) -> usize {
        self.rows.len().min(self.index + 1)
    }

    /// The rows that fit, and whether each is selected.
    pub fn visible(&self, height: usize) -> impl Iterator<Item = (&Row, bool)> {
        let window = self.scroll.window_around(self.index, self.rows.len(), height);
        window.map(|index| (&self.rows[index].1, index == self.index))
    }
}
