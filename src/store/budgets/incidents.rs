//! Resolves the incidents of budgets, and files the one of a ledger that cannot be relied on.

use parking_lot::Mutex;

use crate::domain::budget::BudgetState;
use crate::domain::event::budgets::BudgetAlert;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::guard::{budget_fault, budget_fault_key};
use crate::domain::money::Usd;
use crate::log::OrLog;
use crate::store::Context;
use crate::store::incidents::{self, Standalone};

pub const WINDOW_ENDED: &str = "the budget's window has ended";

/// Resolves both incidents of an account's window and limit: that it is near, and that it is spent.
pub fn resolve(context: &Context, alert: &BudgetAlert, proof: &str) {
    for state in [BudgetState::Near, BudgetState::Spent] {
        cure(context, alert, state, proof);
    }
}

/// Resolves the incidents of an account's old limit. If the new one is reached too, it gets its own.
pub fn resolve_extended(context: &Context, before: &BudgetAlert, limit: Usd) {
    resolve(context, before, &format!("the budget was extended to {limit}"));
}

/// Files the incident of an account that is near or past a limit which an edit of the config has just given it.
pub fn file_after_edit(context: &Context, alert: &BudgetAlert) {
    let about = Standalone {
        subject: &alert.account.to_string(),
        trigger: "The budget was changed in the config.",
        response: "Requests are refused at the limit.",
        ..Standalone::default()
    };
    incidents::file_standalone(context, &budget_fault(alert, None), &about).or_log("file a budget's incident");
}

/// Resolves the warning of an account that is now spent, which leaves it one open incident.
pub fn resolve_warning(context: &Context, alert: &BudgetAlert) {
    cure(context, alert, BudgetState::Near, "the budget is now spent, which has its own incident");
}

fn cure(context: &Context, alert: &BudgetAlert, state: BudgetState, proof: &str) {
    let key = budget_fault_key(&alert.account, alert.bounds, alert.limit, state);
    incidents::cure_standalone(context, Kind::Budget, &key, proof).or_log("resolve a budget's incident");
}

/// Files the incident of a problem with the ledger, unless it is the one that this process reported last.
pub fn report(context: &Context, problem: &str) {
    static REPORTED: Mutex<Option<String>> = Mutex::new(None);
    if REPORTED.lock().replace(problem.to_owned()).as_deref() == Some(problem) {
        return;
    }
    let advice =
        "Run `mcpops budgets`, which repairs what it can. Until the window ends, check the provider's own figures.";
    let fault =
        Detection::critical(Kind::Budget, Response::Alert, format!("their totals may be too low; {problem}"), advice);
    let about = Standalone {
        subject: "budgets",
        trigger: "The ledger was read or written.",
        response: "Budgets go by the spending that is still known.",
        ..Standalone::default()
    };
    incidents::file_standalone(
        context,
        &Detection { key: problem.into(), severity: Severity::Warning, ..fault },
        &about,
    )
    .or_log("report a problem with the ledger");
}
