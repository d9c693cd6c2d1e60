//! A session's writes, which show how far an incident reached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::event::{Outcome, ToolRef};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::text::count;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    pub at: Time,
    pub tool: ToolRef,
    pub tenant: Option<TenantId>,
    /// The arguments that name the item. This and `arguments` are outside text, and absent once purged.
    pub target: Option<String>,
    pub arguments: Option<String>,
    /// How the write ended. Absent while it is pending.
    pub outcome: Option<Outcome>,
}

impl Write {
    pub fn was_forwarded(&self) -> bool {
        self.outcome != Some(Outcome::Refused)
    }

    pub fn result(&self) -> &'static str {
        match self.outcome {
            Some(Outcome::Ok) => "done",
            Some(Outcome::Error(_)) => "failed",
            _ => "outcome unknown",
        }
    }
}

/// The blast radius: what a session has written since a reply that is in doubt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Radius {
    pub session: SessionId,
    /// When the suspect reply came. If there is no such reply, every write is in doubt.
    pub since: Option<Time>,
    pub writes: Vec<Write>,
}

impl Radius {
    pub fn by_tool(&self) -> BTreeMap<&ToolRef, u64> {
        let mut totals = BTreeMap::new();
        for write in &self.writes {
            *totals.entry(&write.tool).or_default() += 1;
        }
        totals
    }

    pub fn in_words(&self) -> String {
        let tools: Vec<String> = self.by_tool().iter().map(|(tool, total)| format!("{total} to {tool}")).collect();
        let since = if self.since.is_some() { " since the suspect reply" } else { "" };
        let list = if tools.is_empty() { String::new() } else { format!(": {}", tools.join(", ")) };
        format!("{} made {}{since}{list}.", self.session, count(self.writes.len() as u64, "write"))
    }
}
