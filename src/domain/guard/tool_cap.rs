//! The cap on one tool. The agent is told to make do and may go on, so these refusals never lead to a kill.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::domain::event::{Call, ToolRef};
use crate::domain::policy::Policy;
use crate::domain::session::Session;
use crate::domain::text::count;

/// Bounds memory when an agent invents tool names.
const MAX_TOOLS: usize = 1_000;

/// The admitted calls of each tool that has a cap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCalls(#[serde(with = "crate::domain::pairs")] BTreeMap<ToolRef, u64>);

impl ToolCalls {
    pub fn count(&mut self, call: &Call, policy: &Policy) {
        if policy.max_calls_per_tool.get(call).is_some()
            && (self.0.len() < MAX_TOOLS || self.0.contains_key(&call.tool()))
        {
            *self.0.entry(call.tool()).or_default() += 1;
        }
    }
}

pub fn refuse(session: &Session, call: &Call) -> Option<Refusal> {
    let cap = session.policy().max_calls_per_tool.get(call)?;
    let made = session.tool_calls.0.get(&call.tool()).copied().unwrap_or(0);
    (made >= cap).then(|| {
        let (tool, made) = (&call.name, count(made, "time"));
        Refusal::because(format_args!(
            "{tool} has been called {made} and its limit is {cap}, so make do with the results that you have"
        ))
    })
}
