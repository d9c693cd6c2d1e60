//! How far a session has got, and when that is worth a checkpoint.

use serde::{Deserialize, Serialize};

use crate::domain::event::{Call, Checkpoint};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The last checkpoint in the journal.
    pub checkpoint: Option<Checkpoint>,
    /// The checkpoint that would be recorded now.
    pub latest: Option<Checkpoint>,
}

impl Progress {
    pub fn finished(&mut self, call: &Call, iteration: u64) {
        // Parallel calls finish in any order, and a checkpoint never goes back.
        let iteration = iteration.max(self.latest.as_ref().map_or(0, |latest| latest.iteration));
        self.latest = Some(Checkpoint { iteration, tool: call.tool(), entry: call.id });
    }

    pub fn due(&self, every: u64) -> Option<Checkpoint> {
        let recorded = self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.iteration);
        self.latest.as_ref().filter(|latest| latest.iteration / every.max(1) > recorded / every.max(1)).cloned()
    }
}
