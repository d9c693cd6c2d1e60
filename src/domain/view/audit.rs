//! One action in the audit log, from its intent to its outcome.

use serde::{Deserialize, Serialize};

use crate::domain::id::Name;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditedAction {
    /// The position of the action's first entry in the log.
    pub number: u64,
    pub time: Time,
    pub who: String,
    pub machine: Name,
    pub action: Name,
    pub target: String,
    pub reason: Option<String>,
    /// The question that was confirmed.
    pub intent: Option<String>,
    /// Whether the action worked, and its summary. Absent while it runs, or if its process died.
    pub outcome: Option<(bool, String)>,
}

impl AuditedAction {
    pub fn status(&self) -> &'static str {
        match self.outcome {
            Some((true, _)) => "done",
            Some((false, _)) => "failed",
            None => "intent",
        }
    }

    pub fn detail(&self) -> &str {
        self.outcome.as_ref().map(|(_, words)| words).or(self.intent.as_ref()).map_or("", String::as_str)
    }
}
