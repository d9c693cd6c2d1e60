//! The config's budgets set against the totals, at one moment.

use std::collections::BTreeSet;

use super::charge::Payer;
use super::ledger::Extension;
use super::peers::Peers;
use super::totals::Totals;
use crate::config::{Budget, Config};
use crate::domain::budget::{Account, Bounds, BudgetState, Per, Scope};
use crate::domain::event::budgets::{BudgetAlert, BudgetStatus};
use crate::domain::id::Name;
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::domain::view::budget::BudgetView;
use crate::store::clock;

pub struct Balances<'a> {
    pub config: &'a Config,
    pub now: Time,
    pub(super) totals: &'a Totals,
    pub(super) peers: &'a Peers,
    /// Why the ledger cannot be relied on, if it cannot.
    pub(super) problem: Option<&'a str>,
}

impl<'a> Balances<'a> {
    pub fn bounds(&self, budget: &Budget) -> Bounds {
        budget.window.around(self.now, clock::utc_offset)
    }

    /// The key of the account that a tenant or job has in the budget, unless the budget leaves it out.
    pub fn key(&self, budget: &Budget, name: &str) -> Option<Name> {
        let canonical = |name: &str| -> Name {
            if budget.per == Per::Tenant { self.config.tenants.canonical(name).into() } else { name.into() }
        };
        let key = canonical(name);
        budget.only().is_none_or(|only| only.iter().any(|listed| canonical(listed) == key)).then_some(key)
    }

    /// The budget's accounts that a payer is charged to. It has none if it lacks a tenant or a named job.
    pub fn accounts_of(&self, budget: &Budget, payer: &Payer) -> Vec<Account> {
        let names = match budget.per {
            Per::Machine => return vec![budget.account(None)],
            Per::Tenant => payer.tenant.as_slice(),
            Per::Job => &payer.jobs[..],
        };
        names.iter().filter_map(|name| self.key(budget, name)).map(|key| budget.account(Some(&key))).collect()
    }

    /// The budget's accounts that have spent anything, were extended, or are listed in the config.
    pub fn accounts(&self, budget: &Budget) -> BTreeSet<Account> {
        if budget.per == Per::Machine {
            return [budget.account(None)].into();
        }
        let own = self.totals.since_window(budget.per, budget.window, self.bounds(budget));
        let elsewhere = self.peers.accounts().filter(|_| budget.scope == Scope::Fleet);
        let others = elsewhere.chain(self.extensions().map(|extension| &extension.account));
        let others = others.filter(|account| **account == budget.account(account.key.as_deref()));
        let names = (own.flat_map(|totals| totals.keys()))
            .chain(others.filter_map(|account| account.key.as_ref()))
            .chain(budget.only().unwrap_or_default());
        names.filter_map(|name| self.key(budget, name)).map(|key| budget.account(Some(&key))).collect()
    }

    /// What this machine has spent in a window of the account.
    pub fn spent_here(&self, account: &Account, bounds: Bounds) -> Usd {
        let (windows, key) = (self.totals.since_window(account.per, account.window, bounds), account.key.as_deref());
        windows.filter_map(|totals| totals.get(key.unwrap_or_default())).max().copied().unwrap_or_default()
    }

    /// The extensions that are in force.
    pub fn extensions(&self) -> impl Iterator<Item = &'a Extension> + use<'a> {
        let (totals, now) = (self.totals, self.now);
        totals.extensions.iter().filter(move |extension| extension.bounds.contains(now))
    }

    /// The account's latest extension, if it has one in force.
    pub fn extension(&self, account: &Account) -> Option<&'a Extension> {
        self.extensions().filter(|extension| extension.account == *account).max_by_key(|it| (it.at, it.limit))
    }

    pub fn view(&self, budget: &Budget, account: Account) -> BudgetView {
        let (bounds, is_shared) = (self.bounds(budget), budget.scope == Scope::Fleet);
        let elsewhere = if is_shared { self.peers.spent(&account, self.now) } else { Usd::ZERO };
        BudgetView {
            scope: budget.scope,
            bounds,
            limit: self.extension(&account).map_or(budget.limit, |extension| extension.limit.max(budget.limit)),
            configured_limit: budget.limit,
            spent: self.spent_here(&account, bounds) + elsewhere,
            uncounted_sessions: 0,
            is_incomplete: self.problem.is_some()
                || self.lacks_through(budget).is_some()
                || is_shared && self.peers.is_stale(self.now),
            machine: None,
            account,
        }
    }

    /// How a session's budgets stand. `max_total_cost` is its run's limit.
    pub fn status(&self, payer: &Payer, max_total_cost: Option<Usd>) -> BudgetStatus {
        let views = self.config.budgets.iter().flat_map(|budget| {
            self.accounts_of(budget, payer).into_iter().map(move |account| self.view(budget, account))
        });
        let total = payer.run.map(|run| self.totals.of_run(run));
        BudgetStatus {
            alerts: views.filter(|view| view.state() > BudgetState::Ok).map(Balances::alert).collect(),
            total_reached: total.filter(|total| max_total_cost.is_some_and(|limit| *total >= limit)),
        }
    }

    pub fn alert(BudgetView { account, scope, bounds, limit, spent, .. }: BudgetView) -> BudgetAlert {
        BudgetAlert { account, scope, bounds, utc_offset: clock::utc_offset(bounds.end), limit, spent }
    }

    /// The time up to which charges of the budget's window may be lost.
    fn lacks_through(&self, budget: &Budget) -> Option<Time> {
        self.totals.check?.lacks_through.filter(|through| *through >= self.bounds(budget).start)
    }

    /// Why the totals of this machine's own spending may be too low, if they may.
    pub fn ledger_problem(&self) -> Option<String> {
        self.problem.map(str::to_owned).or_else(|| {
            let through = self.config.budgets.iter().find_map(|budget| self.lacks_through(budget))?;
            Some(format!(
                "the ledger was rebuilt from the journals, but retention had removed sessions up to {}, or their \
                 journals are lost, so budgets may miss what those spent",
                through.rfc3339()
            ))
        })
    }

    /// Why the totals of the other machines may be too low, if they may.
    pub fn fleet_problem(&self) -> Option<String> {
        let budget = self.config.budgets.iter().find(|budget| budget.scope == Scope::Fleet)?;
        let name = budget.name();
        Some(match self.peers.heard_at {
            _ if !self.peers.is_stale(self.now) => return None,
            None => format!("budget {name} has no total from the fleet yet, so it counts this machine alone"),
            Some(at) => format!("budget {name} goes by the fleet's last known total, of {}", at.rfc3339()),
        })
    }
}
