//! The tool calls that were denied: by mcpops, by the host's permissions, or for a refused credential.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Denials {
    /// Denied calls that do not count among the session's admitted ones.
    pub unadmitted: u64,
    /// Admitted calls whose result was a denial.
    pub admitted: u64,
}

impl Denials {
    /// How many calls were denied and how many were asked for, given the number of admitted calls.
    pub fn share(self, admitted_calls: u64) -> (u64, u64) {
        (self.unadmitted + self.admitted, self.unadmitted + admitted_calls)
    }
}
