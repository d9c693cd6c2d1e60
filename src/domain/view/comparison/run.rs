//! One run, as much of it as a comparison needs. It travels between the machines of a fleet, so no name may change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::event::{RunOutcome, ToolRef};
use crate::domain::id::{Fingerprint, Name};
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub session: Summary,
    pub prompt: Option<String>,
    /// The fingerprint of the prompt without its ids and times.
    pub prompt_shape: Option<Fingerprint>,
    pub calls: Vec<RunCall>,
    pub models: BTreeMap<Name, ModelUse>,
    /// The version of each server that it used, if that was recorded.
    pub servers: BTreeMap<Name, Option<Name>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelUse {
    pub turns: u64,
    pub cost: Usd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCall {
    pub at: Time,
    pub tool: ToolRef,
    /// How many turns came before it. The calls of one turn may run in any order.
    pub turn: u32,
    /// The fingerprint of its arguments.
    pub exact: Fingerprint,
    /// The same without ids and times. It is made from the excerpt, so it is absent once that has gone.
    pub shape: Option<Fingerprint>,
    pub outcome: Name,
    pub has_failed: bool,
    pub result: Fingerprint,
    /// The start of its arguments, and of its error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl RunCall {
    /// Its tool, its arguments and any failure. It is outside text, and not yet safe to print.
    pub fn in_words(&self) -> String {
        let failure = match (self.outcome.as_str(), &self.error) {
            ("ok", _) => None,
            (outcome, Some(error)) => Some(format!("[{outcome}: {error}]")),
            (outcome, None) => Some(format!("[{outcome}]")),
        };
        [Some(self.tool.to_string()), failure, self.arguments.clone()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// The latest run of the same job that succeeded before this one; failing that, the latest that succeeded at all. A
/// run on the same machine is preferred. A retry is the last choice, since it did only the rest of a task.
pub fn last_success<'a>(run: &Summary, all: impl Iterator<Item = &'a Summary>) -> Option<&'a Summary> {
    let is_same_job = |other: &Summary| other.job == run.job && other.tenant == run.tenant;
    let successes =
        all.filter(|other| other.id != run.id && is_same_job(other) && other.outcome == Some(RunOutcome::Succeeded));
    let is_near = |other: &Summary| (other.started_at <= run.started_at, other.id.machine() == run.id.machine());
    successes.max_by_key(|it| (it.recovery_of.is_none(), is_near(it), it.started_at))
}

/// The latest run for each other tenant that uses the job's name, if this run has that name as its id.
pub fn namesakes<'a>(run: &Summary, all: impl Iterator<Item = &'a Summary>) -> Vec<Summary> {
    let is_namesake =
        |it: &&Summary| it.job == run.job && it.tenant != run.tenant && it.id.machine() == run.id.machine();
    let mut latest = BTreeMap::<_, &Summary>::new();
    for other in all.filter(is_namesake).filter(|_| run.id.local().as_str() == run.job) {
        let known = latest.entry(&other.tenant).or_insert(other);
        *known = std::cmp::max_by_key(*known, other, |it| it.started_at);
    }
    latest.into_values().cloned().collect()
}
