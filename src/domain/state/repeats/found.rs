//! The repetitions that the searches find.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::event::ToolRef;
use crate::domain::id::{EntryId, Fingerprint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Cycle,
    /// One call repeats among others, and fills over half of the window.
    Padded,
    Cursor,
    /// One task is started again and again, and no result is fetched.
    Restarted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub shape: Shape,
    /// The loop's calls, in the order of its last round.
    pub calls: Vec<(ToolRef, Fingerprint)>,
    pub rounds: u64,
    pub limit: u64,
    pub evidence: EntryId,
    /// The loop is one movement, so any new result shows that it had an effect.
    #[serde(default)]
    pub(super) is_movement: bool,
    pub(super) refusals: u64,
    /// The loop's calls that have been refused.
    pub(super) refused: BTreeSet<u64>,
}

impl Loop {
    pub(super) fn new(
        shape: Shape,
        calls: Vec<(ToolRef, Fingerprint)>,
        rounds: u64,
        limit: u64,
        evidence: EntryId,
    ) -> Loop {
        Loop { shape, calls, rounds, limit, evidence, is_movement: false, refusals: 0, refused: BTreeSet::new() }
    }

    pub(super) fn holds(&self, call: Fingerprint) -> bool {
        self.calls.iter().any(|(_, member)| *member == call)
    }
}

/// Calls to one tool that have similar arguments and the same result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    pub tool: ToolRef,
    pub calls: u64,
    pub evidence: EntryId,
}
