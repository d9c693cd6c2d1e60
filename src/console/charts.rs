//! What the charts show: the period that they cover, and the rows of the Spending view.

use std::cmp::Reverse;

use super::keymap::Action;
use super::list::List;
use super::row_budgets;
use super::screen::Panel;
use super::sort::{Order, Sortable};
use crate::domain::id::Name;
use crate::domain::view::buckets::Period;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::filter::{Field, Filterable};
use crate::domain::view::series::{Amounts, Series};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::Dimension;

const DIMENSIONS: [Dimension; 5] =
    [Dimension::Tenant, Dimension::Job, Dimension::Project, Dimension::Model, Dimension::Machine];
/// How many groups a chart tells apart.
const LEADERS: usize = 4;

/// A row of the Spending view.
#[derive(Clone, Debug)]
pub struct Share {
    /// `None` for the total.
    pub name: Option<Name>,
    /// Its sum over the period.
    pub amounts: Amounts,
}

impl Filterable for Share {
    const FIELDS: &'static [(&'static str, Field<Share>)] = &[
        ("name", Field::Names(|share| share.name.as_deref().into_iter().collect())),
        ("cost", Field::Dollars(|share| share.amounts.cost().map(|cost| cost.amount))),
    ];
}

impl Sortable for Share {
    const ORDERS: &'static [Order<Share>] =
        &[("cost", |_, _| std::cmp::Ordering::Equal), ("name", |a, b| a.name.cmp(&b.name))];
}

pub struct Charts {
    /// The period that a key chose. Without one, it suits the data.
    chosen: Option<Period>,
    pub period: Period,
    pub dimension: Dimension,
    pub shares: List<Option<Name>, Share>,
    /// The groups that cost the most, whatever the list's filter and order.
    pub leaders: Vec<Name>,
    pub total: Amounts,
}

impl Charts {
    pub fn new() -> Charts {
        let (chosen, leaders, total) = Default::default();
        Charts { chosen, period: Period::DAY, dimension: DIMENSIONS[0], shares: List::new(), leaders, total }
    }

    /// The budget that is charted beside the selected row.
    pub fn budget<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a BudgetView> {
        row_budgets::most_used(snapshot, self.dimension, self.shares.selected().and_then(|share| share.name.as_ref()))
    }

    pub fn forget_period(&mut self) {
        self.chosen = None;
    }

    /// Follows a key. `refresh` must come next.
    pub fn adjust(&mut self, action: Action) {
        match action {
            Action::Longer => self.chosen = Some(self.period.longer()),
            Action::Shorter => self.chosen = Some(self.period.shorter()),
            _ => {
                let mut after = DIMENSIONS.into_iter().skip_while(|it| *it != self.dimension).skip(1);
                (self.dimension, self.shares) = (after.next().unwrap_or(DIMENSIONS[0]), List::new());
            }
        }
    }

    pub fn refresh(&mut self, snapshot: &Snapshot, view: Panel) {
        if self.dimension == Dimension::Machine && snapshot.machines.is_none() {
            self.dimension = DIMENSIONS[0];
        }
        let Some(usage) = &snapshot.usage else { return };
        let (now, zone) = (snapshot.now, snapshot.zone());
        let most = if matches!(view, Panel::Spending | Panel::Tenants) { Period::LONGEST } else { Period::DAY };
        self.period = self.chosen.unwrap_or_else(|| Period::suiting(&usage.total, most, now, zone));
        if view != Panel::Spending {
            return;
        }
        let range = self.period.range(now, zone);
        self.total = usage.total.sum(&range);
        let groups = usage.groups_by(self.dimension).map(|(name, series)| (name, series.sum(&range)));
        let groups = groups.filter(|(_, amounts)| !amounts.is_empty());
        let mut shares: Vec<Share> =
            groups.map(|(name, amounts)| Share { name: Some(name.clone()), amounts }).collect();
        shares.sort_by_key(|share| Reverse((share.amounts.spent, share.amounts.calls)));
        let costly = shares.iter().take(LEADERS).filter(|share| share.amounts.spent.0 > 0);
        self.leaders = costly.filter_map(|share| share.name.clone()).collect();
        let total = (!shares.is_empty()).then_some(Share { name: None, amounts: self.total });
        self.shares.fill(total.iter().chain(&shares).enumerate(), now, |_, share| (share.name.clone(), share.clone()));
    }

    /// The series of a row.
    pub fn series<'a>(&self, snapshot: &'a Snapshot, name: Option<&Name>) -> Option<&'a Series> {
        let usage = snapshot.usage.as_ref()?;
        name.map_or(Some(&usage.total), |name| usage.group(self.dimension, name))
    }
}
