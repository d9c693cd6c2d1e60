//! The tool results that were large enough for a warning, or that a tap cut to the profile's cap.

use serde::{Deserialize, Serialize};

use crate::domain::event::policy::Policy;
use crate::domain::event::{Call, Reply, ToolRef};
use crate::domain::id::EntryId;
use crate::domain::time::Time;

/// Past this many, the oldest tool's large result is forgotten.
const MAX_TOOLS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LargeResult {
    pub tool: ToolRef,
    pub entry: EntryId,
    pub call_number: u64,
    pub at: Time,
    /// The bytes of text that the server sent.
    pub bytes: u64,
    /// The bytes that the agent got, if the result was cut.
    pub kept: Option<u64>,
}

/// The latest large result of each tool, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LargeResults(pub Vec<LargeResult>);

impl LargeResults {
    pub fn answered(&mut self, call: &Call, call_number: u64, reply: &Reply, at: Time, policy: &Policy) {
        let text = reply.text_size();
        if text.kept.is_none() && policy.results.large_bytes.is_none_or(|limit| text.bytes <= limit) {
            return;
        }
        let tool = call.tool();
        self.0.retain(|known| known.tool != tool);
        if self.0.len() >= MAX_TOOLS {
            self.0.remove(0);
        }
        self.0.push(LargeResult { tool, entry: call.id, call_number, at, bytes: text.bytes, kept: text.kept });
    }
}
