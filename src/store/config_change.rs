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

/// Resolves the incidents of each account whose limit or window has changed or gone. An incident is known by its limit,
/// so a new limit that is reached too gets a new one, which is filed first.
fn resolve_changed_budgets(before: &Context, now: &Context) {
    let old = alerts(before);
    let new = if old.is_empty() { Vec::new() } else { alerts(now) };
    for alert in old.iter().filter(|old| !new.iter().any(|it| (&it.account, it.limit) == (&old.account, old.limit))) {
        let is_same =
            |it: &&BudgetAlert| (&it.account.name, &it.account.key) == (&alert.account.name, &alert.account.key);
        let proof = match new.iter().find(is_same) {
            Some(successor) => {
                budgets::incidents::file_after_edit(now, successor);
                "the budget was changed in the config, and its new limit has an incident of its own"
            }
            None => "the budget was changed in the config",
        };
        budgets::incidents::resolve(now, alert, proof);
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
