//! The gauges of jobs and budgets. Their labels are names from the config, so none names a session or a tenant.

use std::collections::BTreeMap;

use prometheus_client::registry::Registry;

use super::families::gauge;
use crate::domain::budget::BudgetState;
use crate::domain::event::RunOutcome;
use crate::domain::time::Time;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::jobs::JobView;

/// The statuses that have a series even while no job has them.
const JOB_STATUSES: [&str; 6] = ["ok", "running", "failed", "stopped", "missed", "restart_loop"];

pub fn jobs(registry: &mut Registry, jobs: &[JobView]) {
    let statuses =
        JOB_STATUSES.map(|status| (status, 0.0)).into_iter().chain(jobs.iter().map(|it| (it.status().0, 1.0)));
    let statuses = statuses.map(|(status, total)| (vec![("status", status.to_owned())], total));
    gauge(registry, "jobs", "Jobs, by the status that `mcpops jobs` shows", statuses);

    // A name that several tenants use has one series, with the worst of their values.
    let mut configured: BTreeMap<&str, Vec<&JobView>> = BTreeMap::new();
    for job in jobs.iter().filter(|job| job.expect_every.is_some() || job.has_rerun_command) {
        configured.entry(job.name.as_str()).or_default().push(job);
    }
    // Prometheus keeps the label `job` for the name of the scrape.
    let mut each = |name, help, value: fn(&[&JobView]) -> Option<f64>| {
        let values =
            configured.iter().filter_map(|(name, all)| Some((vec![("name", (*name).to_owned())], value(all)?)));
        gauge(registry, name, help, values);
    };
    each("job_overdue", "Whether the job's success is overdue", |all| {
        Some(all.iter().any(|job| job.is_overdue).into())
    });
    each("job_failing", "Whether its last finished run failed or was stopped", |all| {
        let mut last = all.iter().filter_map(|job| job.last_outcome());
        Some(last.any(|outcome| outcome != RunOutcome::Succeeded).into())
    });
    each("job_last_success_timestamp_seconds", "When it last succeeded; absent if it never has", |all| {
        Some(all.iter().filter_map(|job| job.last_success).min()?.since(Time(0)).as_secs_f64())
    });
}

/// A budget per tenant or job has many accounts. Its amounts are those of the most used one, which comes first.
pub fn budgets(registry: &mut Registry, accounts: &[BudgetView]) {
    let mut most_used: BTreeMap<&str, &BudgetView> = BTreeMap::new();
    for row in accounts {
        most_used.entry(&row.account.name).or_insert(row);
    }
    let mut each = |name, help, value: fn(&BudgetView) -> Option<f64>| {
        let values =
            most_used.iter().filter_map(|(name, row)| Some((vec![("budget", (*name).to_owned())], value(row)?)));
        gauge(registry, name, help, values);
    };
    each("budget_limit_dollars", "The limit of the budget's most used account", |row| Some(row.limit.dollars()));
    each("budget_spent_dollars", "What that account has spent in this window; absent while unknown", |row| {
        Some(row.known_spent()?.dollars())
    });

    let labels =
        |budget: &str, state: BudgetState| vec![("budget", budget.to_owned()), ("state", state.as_str().to_owned())];
    let states = [BudgetState::Ok, BudgetState::Near, BudgetState::Spent];
    let zeroes = most_used.keys().flat_map(|budget| states.map(|state| (labels(budget, state), 0.0)));
    let used = accounts.iter().filter(|row| !row.is_unused()).map(|row| (labels(&row.account.name, row.state()), 1.0));
    gauge(registry, "budget_accounts", "The tenants, jobs or machine under a budget", zeroes.chain(used));
}
