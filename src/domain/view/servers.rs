//! One server, as the console and `servers` show it.

use serde::{Deserialize, Serialize};

use crate::domain::event::contract::Change;
use crate::domain::event::health::Headroom;
use crate::domain::id::{MachineId, Name};
use crate::domain::state::servers::ServerUse;
use crate::domain::time::Time;

/// What is known of all the servers that share one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerView {
    pub name: Name,
    /// The config says how to reach the server, so a pre-flight can check it.
    pub can_preflight: bool,
    pub version: Option<Name>,
    pub is_version_blocked: bool,
    pub protocol: Option<Name>,
    /// The server's calls in the sessions that were active in the last 24 hours.
    pub used: ServerUse,
    pub auth_ok_at: Option<Time>,
    pub auth_failing_since: Option<Time>,
    /// What is left of the rate limit. Absent once its window has passed.
    pub headroom: Option<Headroom>,
    /// The end of the pause, while calls wait for a rate limit.
    pub backoff_until: Option<Time>,
    /// The tool list's changes that are not accepted yet, breaking ones first.
    pub drift: Vec<Change>,
}

impl ServerView {
    /// The same server, named `MACHINE/NAME`.
    pub fn on(self, machine: &MachineId) -> ServerView {
        ServerView { name: machine.name_of(&self.name).into(), ..self }
    }

    /// Whether a tenth or more of its calls fail. A single error counts only if it is half of them.
    pub fn is_degraded(&self) -> bool {
        let ServerUse { calls, errors, .. } = self.used;
        errors > 0 && calls <= errors.saturating_mul(if errors == 1 { 2 } else { 10 })
    }

    /// Sorts the failing servers first, then the degraded ones.
    pub fn rank(&self) -> (bool, bool) {
        (!self.status().1, !self.is_degraded())
    }

    /// The status in one word, and whether it keeps agents from using the server now.
    pub fn status(&self) -> (&'static str, bool) {
        let states = [
            (self.is_version_blocked, ("blocked", true)),
            (self.auth_failing_since.is_some(), ("denied", true)),
            (self.drift.iter().any(Change::is_breaking), ("drift", true)),
            (self.backoff_until.is_some(), ("limited", true)),
            (self.is_degraded(), ("degraded", false)),
            (!self.drift.is_empty(), ("changed", false)),
            (self.protocol.is_none() && self.used.calls == 0, ("unseen", false)),
        ];
        states.into_iter().find(|(holds, _)| *holds).map_or(("ok", false), |(_, status)| status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_fails_a_tenth_of_its_calls_is_not_ok() {
        let cases = [(42, 100), (3, 7), (2, 20), (1, 1), (1, 3), (9, 100), (0, 5)].map(|(errors, calls)| {
            let mut server = ServerView::default();
            (server.used.errors, server.used.calls) = (errors, calls);
            server.status().0
        });
        assert_eq!(cases, ["degraded", "degraded", "degraded", "degraded", "ok", "ok", "ok"]);
    }
}
