//! The sum of a run's named jobs, which the run's row shows together with its own figures.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::cost::Cost;
use crate::domain::event::usage::{Pricing, Source, Tokens};
use crate::domain::text::count;
use crate::domain::time::Time;

/// The fields that share a name with a summary's are the sums of those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobTotals {
    pub count: u64,
    pub live: u64,
    pub iterations: u64,
    pub builtin_calls: u64,
    pub turns: Option<u64>,
    pub tokens: Option<Tokens>,
    pub cost: Option<Cost>,
    pub burn: Option<Cost>,
    pub cost_sources: BTreeSet<Source>,
    pub pricings: BTreeSet<Pricing>,
    pub cost_is_lower_bound: bool,
    /// The cost of some job arrives, or it is too early for any.
    pub has_cost_source: bool,
    pub active_at: Time,
}

impl fmt::Display for JobTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cost = self.cost.map(|cost| format!(", {cost}")).unwrap_or_default();
        write!(f, "{} ({} live): {}{cost}", self.count, self.live, count(self.iterations, "call"))
    }
}
