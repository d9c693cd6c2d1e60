//! The summaries of a run and its named jobs, taken together.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::cost::Cost;
use super::job_totals::JobTotals;
use super::summary::Summary;
use crate::domain::event::detection::Kind;
use crate::domain::id::RunId;

/// The sum of two figures, either of which may be unknown.
fn sum<T>(one: Option<T>, other: Option<T>, add: impl FnMut(T, T) -> T) -> Option<T> {
    one.into_iter().chain(other).reduce(add)
}

impl JobTotals {
    pub fn add(&mut self, job: &Summary) {
        self.count += 1;
        self.live += u64::from(job.is_live);
        self.iterations = self.iterations.saturating_add(job.iterations);
        self.builtin_calls = self.builtin_calls.saturating_add(job.builtin_calls);
        self.turns = sum(self.turns, job.turns, u64::saturating_add);
        self.tokens = sum(self.tokens, job.tokens, |one, other| one.zip(other, u64::saturating_add));
        self.cost = Cost::total(self.cost.into_iter().chain(job.cost));
        self.burn = Cost::total(self.burn.into_iter().chain(job.burn));
        self.cost_sources.extend(&job.cost_sources);
        self.pricings.extend(&job.pricings);
        self.cost_is_lower_bound |= job.cost_is_lower_bound;
        self.has_cost_source |= job.has_cost_source;
        self.active_at = self.active_at.max(job.active_at);
    }
}

impl Summary {
    /// The summary with its jobs' figures added to its own, for the session's own row. Never total these over
    /// sessions, since each job has a row too.
    pub fn with_jobs(&self) -> Cow<'_, Summary> {
        let Some(mut all) = self.jobs.as_deref().cloned() else { return Cow::Borrowed(self) };
        all.add(self);
        let JobTotals { iterations, builtin_calls, turns, tokens, cost, burn, cost_sources, pricings, .. } = all;
        Cow::Owned(Summary {
            iterations,
            builtin_calls,
            turns,
            tokens,
            cost,
            burn,
            cost_sources,
            pricings,
            cost_is_lower_bound: all.cost_is_lower_bound,
            active_at: all.active_at,
            ..self.clone()
        })
    }

    /// Whether the agent's cost arrives. All of a run's model requests may name jobs.
    pub(super) fn has_own_or_jobs_cost_source(&self) -> bool {
        self.has_cost_source || self.jobs.as_ref().is_some_and(|jobs| jobs.has_cost_source) && !self.lacks_cost()
    }

    fn lacks_cost(&self) -> bool {
        self.findings.iter().any(|finding| finding.active && finding.detection.kind == Kind::NoCost)
    }
}

/// The sessions without the jobs whose run is among them, since a hold or a kill of the run covers those.
pub fn without_covered_jobs<T>(mut all: Vec<T>, summary: impl Fn(&T) -> &Summary) -> Vec<T> {
    let runs: BTreeSet<RunId> = all.iter().map(|session| summary(session).run_id.clone()).collect();
    all.retain(|session| summary(session).parent_run_id.as_ref().is_none_or(|run| !runs.contains(run)));
    all
}
