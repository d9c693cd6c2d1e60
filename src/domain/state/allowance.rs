//! How many model turns and how much time a session has used, for its turn cap and its time limit.

use serde::{Deserialize, Serialize};

use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    /// The agent's model responses. A judge's are left out.
    pub turns: u64,
    /// The meter refused a request because of the turn cap.
    pub has_asked_for_more: bool,
    /// The time from which the time limit counts.
    pub started_at: Option<Time>,
}

impl Allowance {
    /// Leaves out of the time limit the pause from `since` until a host resumed the conversation.
    pub fn resumed(&mut self, since: Time, at: Time) {
        self.started_at = self.started_at.map(|started| at.min(started + at.since(since)));
    }
}
