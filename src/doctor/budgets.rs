//! Whether each budget can count what it is set to limit.

use super::{Finding, Setup};
use crate::domain::budget::{BudgetState, Scope};
use crate::domain::text::count;
use crate::domain::view::budget::BudgetView;
use crate::history::budgets::rows;
use crate::history::sessions::Sessions;
use crate::store::budgets::{Access, Tracker};
use crate::store::{Context, watch};

pub fn findings(setup: &Setup) -> Vec<Finding> {
    let context = &setup.context;
    if context.config.budgets.is_empty() {
        return Vec::new();
    }
    let tracker = Tracker::new(context, Access::Read);
    let (rows, _) = rows(&tracker, Sessions::with_history(context).ranked(), usize::MAX);
    let (of_ledger, of_fleet) = tracker.look(|balances| (balances.ledger_problem(), balances.fleet_problem()));
    let fix =
        "run `mcpops budgets`, which repairs what it can; until the window ends, check the provider's own figures";
    let problems =
        of_ledger.map(|problem| Finding::warn("ledger", problem, fix)).into_iter().chain(fleet(context, of_fleet));
    let each = context.config.budgets.iter().filter_map(|budget| {
        let accounts: Vec<&BudgetView> = rows.iter().filter(|row| row.account.name == *budget.name()).collect();
        Some(of_budget(accounts.first()?, accounts.iter().map(|row| row.uncounted_sessions).sum()))
    });
    problems.chain(each).collect()
}

fn fleet(context: &Context, problem: Option<String>) -> Option<Finding> {
    let budget = context.config.budgets.iter().find(|budget| budget.scope == Scope::Fleet)?;
    if context.config.fleet.is_none() {
        let message = "its scope is the fleet, but the config has no [fleet], so it counts this machine alone";
        return Some(Finding::fail(budget.name(), message, "add [fleet], or set scope = \"machine\""));
    }
    let fix = match watch::is_running(&context.state) {
        true => {
            "check that NATS is reachable, and that this machine's role allows `mcpops.budgets`, as in deploy/nats-server.conf"
        }
        false => "start `mcpops watch`, which shares the totals",
    };
    Some(Finding::warn("fleet", problem?, fix))
}

/// `most_used` is the budget's account that is nearest to its limit.
fn of_budget(most_used: &BudgetView, uncounted: u64) -> Finding {
    let (subject, window) = (most_used.label(), most_used.account.window.as_str());
    let used = format!("{} of {} spent in this {window}", most_used.spent_in_words(), most_used.limit);
    let extend = format!("wait for the next {window}, or `mcpops extend --budget {}`", shell_words::quote(&subject));
    match most_used.state() {
        _ if most_used.is_unused() => {
            let per = most_used.account.per.as_str();
            Finding::ok(
                subject,
                format_args!("no {per} has spent in this {window}; it limits only sessions that name one"),
            )
        }
        BudgetState::Spent => Finding::warn(subject, format_args!("{used}, so requests are refused"), extend),
        _ if uncounted > 0 => Finding::warn(
            subject,
            format_args!("{used}, without {} whose cost is unknown or only observed", count(uncounted, "session")),
            "start agents with `mcpops run`, add hooks with `mcpops install`, or send their requests through `mcpops meter`",
        ),
        BudgetState::Near => Finding::warn(subject, used, extend),
        BudgetState::Ok => Finding::ok(subject, used),
    }
}
