//! The order of a list. Each view names its orders. The first is the snapshot's own, and also breaks the others' ties.

use std::cmp::Ordering;

/// An order's name, and its comparison.
pub type Order<Row> = (&'static str, fn(&Row, &Row) -> Ordering);

pub trait Sortable: Sized + 'static {
    const ORDERS: &'static [Order<Self>];
}

#[derive(Debug, Default)]
pub struct Sort {
    index: usize,
    is_reversed: bool,
    name: &'static str,
}

impl Sort {
    pub fn next(&mut self) {
        (self.index, self.is_reversed) = (self.index + 1, false);
    }

    pub fn reverse(&mut self) {
        self.is_reversed = !self.is_reversed;
    }

    pub fn apply<Row: Sortable>(&mut self, rows: &mut [(usize, &Row)]) {
        self.index %= Row::ORDERS.len();
        let (name, compare) = Row::ORDERS[self.index];
        self.name = name;
        rows.sort_by(|(_, a), (_, b)| compare(a, b));
        if self.is_reversed {
            rows.reverse();
        }
    }

    /// The order in words, or `None` for the default order.
    pub fn in_words(&self) -> Option<String> {
        let turned = if self.is_reversed { ", reversed" } else { "" };
        (self.index > 0 || self.is_reversed).then(|| format!("by {}{turned}", self.name))
    }
}
