//! The budgets' rows: the ledger's totals, and the sessions that those totals leave out.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::domain::budget::{Account, BudgetState};
use crate::domain::money::Usd;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::summary::{Coverage, Summary};
use crate::store::budgets::{self, Access, Balances, Freshness, Payer, Tracker};
use crate::store::{Context, clock};

/// The most accounts of one budget in a snapshot. An orchestrator may name thousands of jobs.
const MAX_ACCOUNTS_IN_SNAPSHOT: usize = 100;

/// Every budget's accounts, most used first, and why their totals may be too low.
pub fn rows(tracker: &Tracker, sessions: &[Arc<Summary>], max_accounts: usize) -> (Vec<BudgetView>, Vec<String>) {
    tracker.refresh(Freshness::Now);
    if !tracker.has_budgets() {
        return Default::default();
    }
    tracker.look(|balances| {
        let mut all = Vec::new();
        for budget in &balances.config.budgets {
            let start = balances.bounds(budget).start;
            let mut accounts: BTreeMap<Account, u64> =
                balances.accounts(budget).into_iter().map(|it| (it, 0)).collect();
            for session in sessions.iter().filter(|session| session.active_at >= start && is_uncounted(session)) {
                for account in balances.accounts_of(budget, &payer_of(session)) {
                    *accounts.entry(account).or_default() += 1;
                }
            }
            if accounts.is_empty() {
                accounts.insert(budget.account(None), 0);
            }
            let row =
                |(account, uncounted_sessions)| BudgetView { uncounted_sessions, ..balances.view(budget, account) };
            let mut rows: Vec<BudgetView> = accounts.into_iter().map(row).collect();
            rows.sort_by_cached_key(BudgetView::rank);
            all.extend(rows.into_iter().take(max_accounts));
        }
        all.sort_by_cached_key(BudgetView::rank);
        (all, balances.ledger_problem().into_iter().chain(balances.fleet_problem()).collect())
    })
}

/// Whether the session has worked, and the ledger lacks some or all of its cost. The model requests of a run's job
/// may have gone to the run.
fn is_uncounted(session: &Summary) -> bool {
    match session.cost {
        _ if session.has_unpriced_usage => true,
        Some(cost) => session.coverage == Coverage::Observed && cost.amount > Usd::ZERO,
        None => session.iterations + session.builtin_calls > 0 && session.parent.is_none(),
    }
}

fn payer_of(session: &Summary) -> Payer {
    let tenant = session.tenant.as_ref().map(|tenant| tenant.as_str().into());
    Payer { tenant, jobs: Vec::from_iter(session.is_named.then(|| session.job.clone())), run: None }
}

/// The rows of the console's feed.
pub struct Budgets {
    tracker: Tracker,
    access: Access,
    pub all: Arc<Vec<BudgetView>>,
    pub problems: Vec<String>,
}

impl Budgets {
    /// Reads nothing yet.
    pub fn new(context: &Context, access: Access) -> Budgets {
        Budgets { tracker: Tracker::new(context, access), access, all: Arc::default(), problems: Vec::new() }
    }

    /// Also resolves the incidents of windows that have ended, since no session may be left to see that.
    pub fn refresh(&mut self, context: &Context, sessions: &[Arc<Summary>]) {
        let has_incident = |row: &&BudgetView| self.access == Access::Write && row.state() > BudgetState::Ok;
        for row in self.all.iter().filter(has_incident).filter(|row| row.bounds.end <= clock::now()) {
            budgets::incidents::resolve(context, &Balances::alert(row.clone()), budgets::incidents::WINDOW_ENDED);
        }
        let (all, problems) = rows(&self.tracker, sessions, MAX_ACCOUNTS_IN_SNAPSHOT);
        (self.all, self.problems) = (Arc::new(all), problems);
    }
}
