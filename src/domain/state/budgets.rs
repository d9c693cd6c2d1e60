//! How a session's budgets stand, and how many of its requests they have refused.

use serde::{Deserialize, Serialize};

use crate::domain::event::budgets::BudgetStatus;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budgets {
    pub status: BudgetStatus,
    /// The calls that were refused since a budget became spent.
    pub refused_calls: u64,
    /// A model request, a turn or the agent's start was refused since then.
    pub has_refused_model: bool,
    /// A budget has refused a request of one of the run's jobs. It may be another budget than the run's.
    pub has_refused_job: bool,
    /// A budget of the run was spent, and has been extended or renewed after the last such refusal.
    pub is_renewed_since_job: bool,
}

impl Budgets {
    pub fn update(&mut self, status: &BudgetStatus) {
        if !status.refuses() {
            let is_renewed_since_job = self.is_renewed_since_job || self.status.refuses();
            *self = Budgets { has_refused_job: self.has_refused_job, is_renewed_since_job, ..Budgets::default() };
        }
        self.status = status.clone();
    }

    pub fn has_lately_refused_job(&self) -> bool {
        self.has_refused_job && !self.is_renewed_since_job
    }

    /// Whether a budget has cut the session's work short. One that ran out with the last response has not, and
    /// nor has one that covers only some of a run's jobs.
    pub fn have_refused(&self) -> bool {
        self.has_refused_model || self.refused_calls > 0 || self.has_lately_refused_job() && self.status.refuses()
    }
}
