//! What follows when a config has loaded: a copy is kept, and the incidents that an edit has cured are resolved.

use std::sync::Arc;

use super::budgets::{self, Access, Balances, Freshness, Tracker};
use super::{Context, cures, last_good};
use crate::domain::budget::BudgetState;
use crate::domain::event::budgets::BudgetAlert;

pub fn adopt(context: &Context) {
    let Some(path) = context.config_path() else { return };
    if let Some(replaced) = last_good::save(&context.state, path, context.config_text()) {
        let mut before = Context::with_defaults(context.state.clone());
        before.config = Arc::new(replaced);
        resolve_changed_budgets(&before, context);
    }
    cures::after_config_loaded(context, path);
}

/// Resolves the incidents of each account that now has more room, or no limit.
fn resolve_changed_budgets(before: &Context, now: &Context) {
    let old = alerts(before);
    let new = if old.is_empty() { Vec::new() } else { alerts(now) };
    let still_holds = |old: &BudgetAlert| {
        let is_same = |it: &&BudgetAlert| (&it.account.name, &it.account.key) == (&old.account.name, &old.account.key);
        new.iter().filter(is_same).any(|it| it.state() >= old.state())
    };
    for alert in old.iter().filter(|old| !still_holds(old)) {
        budgets::incidents::resolve(now, alert, "the budget was changed in the config");
    }
}

/// The accounts that are near their limits, or spent.
fn alerts(context: &Context) -> Vec<BudgetAlert> {
    if context.config.budgets.is_empty() {
        return Vec::new();
    }
    let tracker = Tracker::new(context, Access::Read);
    tracker.refresh(Freshness::Now);
    tracker.look(|balances| {
        let rows = |budget| balances.accounts(budget).into_iter().map(move |account| balances.view(budget, account));
        let all = balances.config.budgets.iter().flat_map(rows);
        all.filter(|row| row.state() > BudgetState::Ok).map(Balances::alert).collect()
    })
}
