//! One server, as the console and `servers` show it.

use serde::{Deserialize, Serialize};

use crate::domain::event::contract::Change;
use crate::domain::event::health::Headroom;
use crate::domain::id::{MachineId, Name};
use crate::domain::state::servers::ServerUse;
use crate::domain::time::Time;

/// Everything that goes by one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerView {
    pub name: Name,
    /// The config says how to reach it, so a pre-flight can.
    pub can_preflight: bool,
    pub version: Option<Name>,
    pub is_version_blocked: bool,
    pub protocol: Option<Name>,
    /// In the sessions that were active in the last 24 hours.
    pub used: ServerUse,
    pub auth_ok_at: Option<Time>,
    pub auth_failing_since: Option<Time>,
    /// Absent once its window has passed.
    pub headroom: Option<Headroom>,
    /// Set while calls to it wait.
    pub backoff_until: Option<Time>,
    /// Not yet accepted. Breaking ones first.
    pub drift: Vec<Change>,
}

impl ServerView {
    /// With the name that the fleet uses.
    pub fn on(self, machine: &MachineId) -> ServerView {
        ServerView { name: machine.name_of(&self.name).into(), ..self }
    }

    /// One word, and whether it is a failure.
    pub fn status(&self) -> (&'static str, bool) {
        let states = [
            (self.is_version_blocked, ("blocked", true)),
            (self.auth_failing_since.is_some(), ("denied", true)),
            (self.drift.iter().any(Change::is_breaking), ("drift", true)),
            (self.backoff_until.is_some(), ("limited", true)),
            (!self.drift.is_empty(), ("changed", false)),
            (self.protocol.is_none() && self.used.calls == 0, ("unseen", false)),
        ];
        states.into_iter().find(|(holds, _)| *holds).map_or(("ok", false), |(_, status)| status)
    }
}
