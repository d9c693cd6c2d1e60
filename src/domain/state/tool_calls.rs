//! How often a session has called each tool that has a cap of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::event::policy::Policy;
use crate::domain::event::{Call, ToolRef};

/// Bounds memory when an agent invents tool names.
const MAX_TOOLS: usize = 1_000;

/// The admitted calls of each tool that has a cap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCalls(#[serde(with = "crate::domain::pairs")] BTreeMap<ToolRef, u64>);

impl ToolCalls {
    pub fn made(&self, call: &Call) -> u64 {
        self.0.get(&call.tool()).copied().unwrap_or(0)
    }

    pub fn take_back(&mut self, call: &Call) {
        self.0.entry(call.tool()).and_modify(|made| *made = made.saturating_sub(1));
    }

    pub fn count(&mut self, call: &Call, policy: &Policy) {
        if policy.max_calls_per_tool.get(call).is_some()
            && (self.0.len() < MAX_TOOLS || self.0.contains_key(&call.tool()))
        {
            *self.0.entry(call.tool()).or_default() += 1;
        }
    }
}
