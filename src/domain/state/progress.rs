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
    /// Notes a finished call. `number` is its place among the calls of its own kind, MCP or built-in.
    pub fn finished(&mut self, call: &Call, number: u64) {
        let (mut iteration, mut builtin_calls) =
            self.latest.as_ref().map_or((0, 0), |latest| (latest.iteration, latest.builtin_calls));
        // Parallel calls finish in any order, and a checkpoint never goes back.
        let count = if call.builtin { &mut builtin_calls } else { &mut iteration };
        *count = number.max(*count);
        self.latest = Some(Checkpoint { iteration, builtin_calls, tool: call.tool(), entry: call.id });
    }

    pub fn due(&self, every: u64) -> Option<Checkpoint> {
        let recorded = self.checkpoint.as_ref().map_or(0, Checkpoint::calls);
        self.latest.as_ref().filter(|latest| latest.calls() / every.max(1) > recorded / every.max(1)).cloned()
    }
}
