//! One account of a budget as a row: what its window has cost, and where that is heading.
//!
//! It travels between the machines of a fleet. A new field needs a default, and no name may change.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::filter::{Field, Filterable};
use super::summary::Summary;
use crate::domain::budget::{Account, Bounds, BudgetState, Per, Scope};
use crate::domain::guard::budget_fault_key;
use crate::domain::id::MachineId;
use crate::domain::money::Usd;
use crate::domain::time::Time;

/// A pace is taken over at least one part in this many of the window, so that its first response forecasts no fortune.
const LEAST_PART_OF_WINDOW: u32 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetView {
    /// A budget per tenant or job under which nobody has spent yet has one row, with no key.
    pub account: Account,
    pub scope: Scope,
    pub bounds: Bounds,
    /// The limit in force, with any extension.
    pub limit: Usd,
    pub configured_limit: Usd,
    /// The counted cost. For a fleet's budget it includes the last known totals of the other machines.
    pub spent: Usd,
    /// The sessions that worked in the window, and whose cost is unknown or is not counted.
    pub uncounted_sessions: u64,
    /// Some of the window's charges are lost, or have not come from the fleet.
    pub is_incomplete: bool,
    /// The machine that reported the row, in a fleet.
    #[serde(skip)]
    pub machine: Option<MachineId>,
}

impl BudgetView {
    pub fn state(&self) -> BudgetState {
        BudgetState::of(self.spent, self.limit)
    }

    /// Whether the true cost may be higher than `spent`.
    pub fn is_lower_bound(&self) -> bool {
        self.is_incomplete || self.uncounted_sessions > 0
    }

    /// The cost, unless none is known although there may be some.
    pub fn known_spent(&self) -> Option<Usd> {
        (self.spent > Usd::ZERO || !self.is_lower_bound()).then_some(self.spent)
    }

    /// The cost for a column: `?` if it is unknown, and with a `+` if it may be higher.
    pub fn spent_in_words(&self) -> String {
        let more = if self.is_lower_bound() { "+" } else { "" };
        self.known_spent().map_or("?".to_owned(), |spent| format!("{spent}{more}"))
    }

    /// The used share of the limit, rounded down, so that 100 means spent.
    pub fn percent_used(&self) -> Option<u64> {
        let percent = (u128::from(self.known_spent()?.0) * 100).checked_div(self.limit.0.into()).unwrap_or(100);
        Some(u64::try_from(percent).unwrap_or(u64::MAX))
    }

    /// The cost by the window's end, if spending went on at the window's pace so far and nothing refused it.
    pub fn forecast(&self, now: Time) -> Option<Usd> {
        let to_come = self.pace(now) * self.bounds.end.since(now).as_secs_f64();
        Some(self.known_spent()? + Usd(to_come as u64))
    }

    /// When that pace reaches the limit, if that is still to come in this window.
    pub fn runs_out_at(&self, now: Time) -> Option<Time> {
        let left = Duration::try_from_secs_f64((self.limit - self.spent).0 as f64 / self.pace(now)).ok()?;
        Some(now + left).filter(|at| self.spent < self.limit && *at < self.bounds.end)
    }

    /// Billionths of a dollar in a second.
    fn pace(&self, now: Time) -> f64 {
        let Bounds { start, end } = self.bounds;
        self.spent.0 as f64 / now.since(start).max(end.since(start) / LEAST_PART_OF_WINDOW).as_secs_f64()
    }

    /// Whether the row is a budget per tenant or job under which nobody has spent yet.
    pub fn is_unused(&self) -> bool {
        self.account.per != Per::Machine && self.account.key.is_none()
    }

    /// The name that `extend --budget` takes. In a fleet it starts with `MACHINE/`.
    pub fn target(&self) -> String {
        self.machine.as_ref().map_or_else(|| self.account.to_string(), |machine| machine.name_of(&self.account))
    }

    /// The name to show. A fleet's budget belongs to no one machine.
    pub fn label(&self) -> String {
        if self.scope == Scope::Fleet { self.account.to_string() } else { self.target() }
    }

    /// Whether the session's worst fault is that this account is spent.
    pub fn refuses(&self, session: &Summary) -> bool {
        let key = budget_fault_key(&self.account, self.bounds, self.limit, BudgetState::Spent);
        session.trouble().is_some_and(|fault| fault.key == key)
            && (self.scope == Scope::Fleet || self.machine == session.id.machine())
    }

    fn key_if(&self, per: Per) -> Vec<&str> {
        self.account.key.as_deref().filter(|_| self.account.per == per).into_iter().collect()
    }

    /// Sorts the most used first.
    pub fn rank(&self) -> impl Ord + use<> {
        let used = (u128::from(self.spent.0) * 1_000_000).checked_div(self.limit.0.into()).unwrap_or(u128::MAX);
        (Reverse(used), self.account.clone(), self.machine.clone())
    }
}

impl Filterable for BudgetView {
    const FIELDS: &'static [(&'static str, Field<BudgetView>)] = &[
        ("budget", Field::Names(|row| vec![row.account.name.as_str()])),
        ("tenant", Field::Names(|row| row.key_if(Per::Tenant))),
        ("job", Field::Names(|row| row.key_if(Per::Job))),
        ("state", Field::Names(|row| vec![row.state().as_str()])),
        ("window", Field::Names(|row| vec![row.account.window.as_str()])),
        ("scope", Field::Names(|row| vec![row.scope.as_str()])),
        ("machine", Field::Names(|row| row.machine.iter().map(MachineId::as_str).collect())),
        ("cost", Field::Dollars(BudgetView::known_spent)),
        ("used", Field::Count(BudgetView::percent_used)),
    ];
}

/// The rows of several machines as one list, most used first. A fleet's budget gets one row for each account, from the
/// machine that knows of the most spending.
pub fn merge(parts: impl IntoIterator<Item = (MachineId, Vec<BudgetView>)>) -> Vec<BudgetView> {
    let mut merged: BTreeMap<(Account, Option<MachineId>), BudgetView> = BTreeMap::new();
    for (machine, rows) in parts {
        for row in rows {
            let key = (row.account.clone(), (row.scope == Scope::Machine).then(|| machine.clone()));
            let row = BudgetView { machine: Some(machine.clone()), ..row };
            let known = merged.entry(key).or_insert_with(|| BudgetView { uncounted_sessions: 0, ..row.clone() });
            let uncounted_sessions = known.uncounted_sessions.saturating_add(row.uncounted_sessions);
            if row.spent > known.spent {
                *known = row;
            }
            known.uncounted_sessions = uncounted_sessions;
        }
    }
    let mut rows: Vec<BudgetView> = merged.into_values().collect();
    rows.sort_by_cached_key(BudgetView::rank);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::budget::Window;

    fn hours(hours: u64) -> Time {
        Time(0) + Duration::from_hours(hours)
    }

    fn daily(spent: f64) -> BudgetView {
        let limit = Usd::from_dollars(20.0).unwrap();
        BudgetView {
            account: Account { name: "daily".into(), per: Per::Machine, key: None, window: Window::Day },
            scope: Scope::Machine,
            bounds: Bounds { start: hours(0), end: hours(24) },
            limit,
            configured_limit: limit,
            spent: Usd::from_dollars(spent).unwrap(),
            uncounted_sessions: 0,
            is_incomplete: false,
            machine: None,
        }
    }

    #[test]
    fn a_forecast_continues_the_pace_of_the_window() {
        let forecast = |spent, now| daily(spent).forecast(now).unwrap().to_string();
        assert_eq!(forecast(10.0, hours(6)), "$40.00");
        assert_eq!(forecast(1.0, hours(0)), "$11.00");
        assert!(daily(10.0).runs_out_at(hours(6)).unwrap().0.abs_diff(hours(12).0) <= 1);
        assert_eq!([0.0, 4.0, 20.0].map(|spent| daily(spent).runs_out_at(hours(6))), [None; 3]);
    }

    #[test]
    fn an_unknown_cost_is_not_zero() {
        let shown = |spent| BudgetView { uncounted_sessions: 1, ..daily(spent) }.spent_in_words();
        assert_eq!([shown(0.0), shown(2.0), daily(0.0).spent_in_words()], ["?", "$2.00+", "$0.00"]);
    }

    #[test]
    fn a_fleets_budget_has_one_row_and_a_machines_has_one_for_each() {
        let part = |machine: &str, spent| {
            (machine.parse().unwrap(), vec![daily(spent), BudgetView { scope: Scope::Fleet, ..daily(spent + 10.0) }])
        };
        let rows = merge([part("a", 1.0), part("b", 2.0)]);
        let shown: Vec<String> = rows.iter().map(|row| format!("{} {}", row.label(), row.spent)).collect();
        assert_eq!(shown, ["daily $12.00", "b/daily $2.00", "a/daily $1.00"]);
    }
}
