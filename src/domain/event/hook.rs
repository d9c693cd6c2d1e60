//! The records that only a host's hooks write.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::domain::id::{Name, ProcessId};

/// The point in a host's work at which it runs a hook. Each host has its own names for these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    SessionStart,
    Prompt,
    BeforeCall,
    AfterCall,
    /// Between one turn's model requests.
    BeforeModel,
    /// The host asks its user for something, or has ended its turn.
    Notification,
    SessionEnd,
}

/// A hook has fired in this session. It is recorded once for each point and host process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookFired {
    pub host: Name,
    pub point: HookPoint,
    /// The host's process, if it was recognised among the hook's ancestors and serves this session alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<ProcessId>,
    /// The host's version is too old for a hook to end its turn. It is looked up only before a call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
}

/// What a conversation is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Working,
    /// It waits for its user in the middle of a turn, as on a permission prompt.
    Waiting,
    Idle,
}

impl Activity {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
