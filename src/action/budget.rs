//! Extends one account of a budget until its window ends.

use std::time::Duration;

use anyhow::{Context as _, bail, ensure};

use super::Target;
use crate::config::Budget;
use crate::domain::budget::{Account, Per, Scope};
use crate::domain::id::Fingerprint;
use crate::domain::money::Usd;
use crate::domain::text::{and_list, suggestion};
use crate::domain::view::budget::BudgetView;
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::budgets::{self, Access, Balances, Extension, Freshness, Tracker};
use crate::store::{Context, clock, watch};

const MAX_SUGGESTED_ACCOUNTS: usize = 5;

/// An account as it stands, and the limit that it is to get.
pub struct Change {
    tracker: Tracker,
    before: BudgetView,
    limit: Usd,
    /// No session or ledger line has named the account's tenant or job in this window.
    is_unknown: bool,
}

impl Change {
    /// `typed` is `NAME` or `NAME:KEY`. With no `limit`, the one in force is doubled.
    pub fn of(context: &Context, typed: &str, limit: Option<Usd>) -> anyhow::Result<Change> {
        let (name, key) = typed.split_once(':').map_or((typed, None), |(name, key)| (name, Some(key)));
        let all = &context.config.budgets;
        ensure!(!all.is_empty(), "no budget is set, so there is none to extend");
        let hint = || suggestion(name, all.iter().map(|budget| budget.name().as_str()));
        let budget = all.iter().find(|budget| budget.name() == name);
        let budget = budget.with_context(|| format!("there is no budget `{name}`; {}", hint()))?;
        let tracker = Tracker::new(context, Access::Read);
        tracker.refresh(Freshness::Now);
        let (before, is_unknown) = tracker.look(|balances| {
            let account = account(balances, budget, key)?;
            let is_unknown = !balances.accounts(budget).contains(&account);
            anyhow::Ok((balances.view(budget, account), is_unknown))
        })?;
        let limit = limit.unwrap_or(before.limit + before.limit);
        ensure!(limit != before.limit, "{typed} already has a limit of {limit}; give another with --max-cost");
        ensure!(
            limit >= before.configured_limit,
            "{limit} is below the {} that the config gives {name}; to lower that, edit max_cost_usd",
            before.configured_limit
        );
        Ok(Change { tracker, before, limit, is_unknown })
    }

    fn until(&self) -> String {
        self.before.bounds.end_in_words(clock::utc_offset(self.before.bounds.end))
    }
}

fn account(balances: &Balances<'_>, budget: &Budget, key: Option<&str>) -> anyhow::Result<Account> {
    let (name, per) = (budget.name(), budget.per.as_str());
    match (budget.per, key.filter(|key| !key.is_empty())) {
        (Per::Machine, None) => Ok(budget.account(None)),
        (Per::Machine, Some(_)) => bail!("budget {name} has one total for all sessions; name it as `{name}` alone"),
        (_, Some(key)) => match balances.key(budget, key) {
            Some(key) => Ok(budget.account(Some(&key))),
            None => bail!("budget {name} does not apply to {per} {key}, which its `only` does not list"),
        },
        (_, None) => {
            let mut rows: Vec<_> = balances.accounts(budget).into_iter().map(|it| balances.view(budget, it)).collect();
            rows.sort_by_cached_key(BudgetView::rank);
            let targets: Vec<String> = rows.iter().take(MAX_SUGGESTED_ACCOUNTS).map(BudgetView::target).collect();
            let targets: Vec<&str> = targets.iter().map(String::as_str).collect();
            let most_used = if targets.is_empty() { String::new() } else { format!("; it has {}", and_list(&targets)) };
            bail!("budget {name} has a total for each {per}, so name one as {name}:{}{most_used}", per.to_uppercase())
        }
    }
}

pub fn plan(context: &Context, request: &Request, change: &Change) -> anyhow::Result<Plan> {
    Target::ensure_operator_is_outside_all(context)?;
    let Change { before, limit, is_unknown, .. } = change;
    let mut lines = vec![
        Line::Text(format!(
            "Changes the limit from {} to {limit}; {} is spent.",
            before.limit,
            before.spent_in_words()
        )),
        Line::Text(format!("From {} on, its limit is {} again.", change.until(), before.configured_limit)),
    ];
    let warnings = [
        (before.spent >= *limit, "that is no more than it has spent, so its requests are refused."),
        (*is_unknown, "nothing has been charged to that name in this window; check its spelling."),
        (
            before.scope == Scope::Fleet && !watch::is_running(&context.state),
            "`mcpops watch` is not running here, so the other machines do not learn of it yet.",
        ),
    ];
    lines.extend(warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| Line::Warning(words.into())));
    Ok(Plan {
        request: request.clone(),
        // Two operators who each agreed to double a limit must not quadruple it, nor may a plan reach the next window.
        target: Fingerprint::of(format!("{} {:?} {}", before.account, before.bounds, before.limit.0)),
        title: format!("Extend {} to {limit}?", before.account.in_words()),
        lines,
        consent: Consent::Yes,
    })
}

pub fn run(context: &Context, change: &Change) -> anyhow::Result<Outcome> {
    let Change { tracker, before, limit, .. } = change;
    let extension = || tracker.look(|balances| balances.extension(&before.account).cloned());
    // The latest extension holds, even if the clock has been set back since the last one.
    let at = clock::now().max(extension().map(|last| last.at + Duration::from_millis(1)).unwrap_or_default());
    let new = Extension { at, account: before.account.clone(), bounds: before.bounds, limit: *limit };
    let path = budgets::ledger_path(&context.state);
    tracker.extend(new.clone()).with_context(|| format!("cannot write {}, so nothing has changed", path.display()))?;
    tracker.refresh(Freshness::Now);
    let account = before.account.in_words();
    ensure!(extension() == Some(new), "{account} was extended by someone else meanwhile, or its window has ended");

    budgets::incidents::resolve_extended(context, &Balances::alert(before.clone()), *limit);
    let shared = (before.scope == Scope::Fleet)
        .then(|| Line::Text("Each other machine takes it up when its `mcpops watch` hears of it.".to_owned()));
    Ok(Outcome::new(true, format!("Extended {account} to {limit} until {}.", change.until()), Vec::from_iter(shared)))
}
