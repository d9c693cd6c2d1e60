//! The orders that each list can take. The first is the snapshot's own, and it also breaks the others' ties.

use std::cmp::Ordering::{self, Equal};

use crate::domain::money::Usd;
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::cost::Cost;
use crate::domain::view::incident::Incident;
use crate::domain::view::roster::Tenant;
use crate::domain::view::servers::ServerView;
use crate::domain::view::summary::Summary;

type Order<Row> = (&'static str, fn(&Row, &Row) -> Ordering);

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

    /// Nothing for the usual order.
    pub fn in_words(&self) -> Option<String> {
        let turned = if self.is_reversed { ", reversed" } else { "" };
        (self.index > 0 || self.is_reversed).then(|| format!("by {}{turned}", self.name))
    }
}

fn amount(cost: Option<Cost>) -> Option<Usd> {
    cost.map(|cost| cost.amount)
}

impl Sortable for Summary {
    const ORDERS: &'static [Order<Summary>] = &[
        ("trouble", |_, _| Equal),
        ("cost", |a, b| amount(b.cost).cmp(&amount(a.cost))),
        ("$/min", |a, b| amount(b.burn).cmp(&amount(a.burn))),
        ("calls", |a, b| b.iterations.cmp(&a.iterations)),
        ("errors", |a, b| b.errors_in_window.len().cmp(&a.errors_in_window.len())),
        ("start", |a, b| b.started_at.cmp(&a.started_at)),
        ("name", |a, b| a.id.cmp(&b.id)),
    ];
}

impl Sortable for Incident {
    const ORDERS: &'static [Order<Incident>] = &[
        ("status", |_, _| Equal),
        ("severity", |a, b| b.level().cmp(&a.level())),
        ("time", |a, b| b.time.cmp(&a.time)),
        ("title", |a, b| a.title.cmp(&b.title)),
    ];
}

impl Sortable for ServerView {
    const ORDERS: &'static [Order<ServerView>] = &[
        ("trouble", |_, _| Equal),
        ("calls", |a, b| b.used.calls.cmp(&a.used.calls)),
        ("error rate", |a, b| b.used.error_rate().unwrap_or(-1.0).total_cmp(&a.used.error_rate().unwrap_or(-1.0))),
        ("p95", |a, b| b.used.latency(95).cmp(&a.used.latency(95))),
        ("name", |a, b| a.name.cmp(&b.name)),
    ];
}

impl Sortable for Tenant {
    const ORDERS: &'static [Order<Tenant>] = &[
        ("name", |_, _| Equal),
        ("cost", |a, b| amount(b.cost).cmp(&amount(a.cost))),
        ("sessions", |a, b| b.sessions.len().cmp(&a.sessions.len())),
        ("activity", |a, b| b.active_at.cmp(&a.active_at)),
    ];
}

impl Sortable for AuditedAction {
    const ORDERS: &'static [Order<AuditedAction>] = &[
        ("time", |_, _| Equal),
        ("who", |a, b| a.who.cmp(&b.who)),
        ("action", |a, b| a.action.cmp(&b.action)),
        ("target", |a, b| a.target.cmp(&b.target)),
    ];
}
