//! One machine of a fleet, as a row.

use std::time::Duration;

use super::cost::Cost;
use crate::domain::id::{Fingerprint, MachineId, Name};
use crate::domain::text::duration;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub id: MachineId,
    /// When the machine was last heard, or for a missing one, when it last joined.
    pub heard_at: Time,
    /// Why it is stale, if it is.
    pub silence: Option<Silence>,
    pub takes_actions: bool,
    /// A second `watch` uses its name, and the fleet sees only the first.
    pub has_twin: bool,
    pub version: Option<Name>,
    pub live_sessions: u64,
    pub burn: Option<Cost>,
    /// The machine's own `Snapshot::purges`, which changes when a purge there begins or ends.
    pub purges: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    Unexplained,
    Stopped,
    /// Its heartbeat is malformed, or from a newer mcpops.
    Unreadable,
    /// It joined and was never retired, but NATS has nothing of it.
    Missing,
}

impl Machine {
    pub fn missing(id: MachineId, joined_at: Time) -> Machine {
        Machine {
            id,
            heard_at: joined_at,
            silence: Some(Silence::Missing),
            takes_actions: false,
            has_twin: false,
            version: None,
            live_sessions: 0,
            burn: None,
            purges: None,
        }
    }

    pub fn is_missing(&self) -> bool {
        self.silence == Some(Silence::Missing)
    }

    pub fn status(&self) -> &'static str {
        match self.silence {
            None => "ok",
            Some(Silence::Missing) => "missing",
            Some(_) => "stale",
        }
    }

    /// The time since the machine was heard, in whole seconds and at least one.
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
            Silence::Missing => format!(
                "{id} is missing: start `mcpops watch` there, or if it is gone for good run `mcpops machines retire {id}`"
            ),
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
