//! One machine of a fleet, as a row.

use std::time::Duration;

use super::id::{Fingerprint, MachineId, Name};
use super::snapshot::Cost;
use super::text::duration;
use super::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub id: MachineId,
    pub heard_at: Time,
    /// Why it is stale, if it is.
    pub silence: Option<Silence>,
    pub takes_actions: bool,
    /// A second `watch` uses its name, and the fleet sees only the first.
    pub has_twin: bool,
    pub version: Option<Name>,
    pub live_sessions: u64,
    pub burn: Option<Cost>,
    /// Its own `Snapshot::purges`.
    pub purges: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    Unexplained,
    Stopped,
    /// Its heartbeat is malformed, or from a newer mcpops.
    Unreadable,
}

impl Machine {
    pub fn status(&self) -> &'static str {
        if self.silence.is_some() { "stale" } else { "ok" }
    }

    /// In whole seconds.
    pub fn age(&self, now: Time) -> Duration {
        Duration::from_secs(now.since(self.heard_at).as_secs().max(1))
    }

    /// Why it cannot be asked anything, if it cannot.
    pub fn staleness(&self, now: Time) -> Option<String> {
        let (id, age) = (&self.id, duration(self.age(now)));
        Some(match self.silence? {
            Silence::Unexplained => format!("{id} is stale: it has been silent for {age}"),
            Silence::Stopped => format!("{id} is stale: its `mcpops watch` stopped {age} ago"),
            Silence::Unreadable => format!("{id} is stale: its heartbeat cannot be read, and may need a newer mcpops"),
        })
    }

    /// Why it cannot act, if it cannot.
    pub fn obstacle(&self, now: Time) -> Option<String> {
        self.staleness(now).or_else(|| (!self.takes_actions).then(|| refuses_actions(&self.id)))
    }
}

pub fn refuses_actions(machine: &MachineId) -> String {
    format!("{machine} takes no remote actions; its config has remote_actions = false")
}

pub fn twin_warning(machine: &MachineId) -> String {
    format!("a second `mcpops watch` calls itself {machine} and is not shown; give it another machine name in [fleet]")
}
