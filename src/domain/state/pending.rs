//! A call that has no reply yet.

use serde::{Deserialize, Serialize};

use crate::domain::event::Call;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub call: Call,
    pub at: Time,
    /// The call's number among the session's MCP calls, or among its built-in ones.
    pub number: u64,
    /// The call's position in the journal.
    pub position: i64,
    /// When its server was last recorded to report progress.
    pub progressed_at: Option<Time>,
}
