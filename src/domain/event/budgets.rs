//! What a session's writer found in the ledger: the limits on its spending that other sessions use up too.

use serde::{Deserialize, Serialize};

use crate::domain::budget::{Account, Bounds, BudgetState, Scope};
use crate::domain::money::Usd;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BudgetStatus {
    /// The session's accounts that are near their limit or spent.
    pub alerts: Vec<BudgetAlert>,
    /// What the run and its jobs had spent, once that reached `--max-total-cost`.
    pub total_reached: Option<Usd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetAlert {
    pub account: Account,
    pub scope: Scope,
    pub bounds: Bounds,
    /// Seconds east of UTC at the window's end.
    pub utc_offset: i32,
    pub limit: Usd,
    /// The total when the alert was recorded.
    pub spent: Usd,
}

impl BudgetStatus {
    /// Whether the two differ in their totals at most, which change with every response and are not recorded again.
    pub fn is_like(&self, other: &BudgetStatus) -> bool {
        let is_same = |(ours, theirs): (&BudgetAlert, &BudgetAlert)| {
            (&ours.account, ours.bounds, ours.limit, ours.state())
                == (&theirs.account, theirs.bounds, theirs.limit, theirs.state())
        };
        self.total_reached.is_some() == other.total_reached.is_some()
            && self.alerts.len() == other.alerts.len()
            && self.alerts.iter().zip(&other.alerts).all(is_same)
    }

    /// The spent account that stays spent the longest.
    pub fn spent(&self) -> Option<&BudgetAlert> {
        self.alerts.iter().filter(|alert| alert.state() == BudgetState::Spent).max_by_key(|alert| alert.bounds.end)
    }

    pub fn refuses(&self) -> bool {
        self.total_reached.is_some() || self.spent().is_some()
    }
}

impl BudgetAlert {
    pub fn state(&self) -> BudgetState {
        BudgetState::of(self.spent, self.limit)
    }
}
