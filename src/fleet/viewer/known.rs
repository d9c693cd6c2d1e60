//! What the bucket holds of one machine.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::advice::with_fleet_flag;
use crate::domain::id::{Fingerprint, MachineId};
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::domain::view::incident::Incident;
use crate::domain::view::machine::{Machine, Silence, twin_warning};
use crate::domain::view::summary::Summary;
use crate::fleet::message::{Beat, Stored};
use crate::store::machines::Membership;

/// The clock difference above which a machine is reported, since the ages of its sessions then mislead.
const TOLERABLE_SKEW: Duration = Duration::from_secs(10);

/// A machine that has a key in the bucket. An unreadable key counts too, so that a purge does not overlook it.
#[derive(Default)]
pub struct Known {
    pub beat: Option<Beat>,
    pub heard_at: Time,
    pub is_unreadable: bool,
    pub twin_until: Time,
    pub sessions: HashMap<Fingerprint, Stored<Arc<Summary>>>,
    pub incidents: HashMap<Fingerprint, Stored<Incident>>,
    pub was_silent: bool,
    /// The machine is retired, so it is hidden although its keys have not expired.
    pub was_retired: bool,
}

impl Known {
    /// When the machine last joined, according to its heartbeat.
    pub fn joined_at(&self) -> Time {
        self.beat.as_ref().map_or(Time::default(), |beat| beat.joined_at.unwrap_or(beat.started_at))
    }

    /// Whether the machine is hidden as retired. One with a fresh or an unreadable heartbeat never is.
    pub fn is_retired(&self, row: &Machine, membership: Option<Membership>) -> bool {
        matches!(row.silence, Some(Silence::Stopped | Silence::Unexplained))
            && membership.is_some_and(|it| it.is_retired() && it.joined_at >= self.joined_at())
    }

    pub fn row(&self, id: &MachineId, now: Time) -> Machine {
        let silence = match &self.beat {
            _ if self.is_unreadable => Some(Silence::Unreadable),
            Some(beat) if beat.has_stopped => Some(Silence::Stopped),
            Some(beat) if now.since(self.heard_at) <= beat.lifetime() => None,
            _ => Some(Silence::Unexplained),
        };
        let sessions = || self.sessions.values().map(|stored| &stored.value);
        Machine {
            id: id.clone(),
            heard_at: self.heard_at,
            silence,
            takes_actions: self.beat.as_ref().is_some_and(|beat| beat.takes_actions),
            has_twin: now < self.twin_until,
            version: self.beat.as_ref().map(|beat| beat.version.clone()),
            purges: self.beat.as_ref().and_then(|beat| beat.purges),
            live_sessions: sessions().filter(|session| session.is_live).count() as u64,
            burn: Cost::total(sessions().filter_map(|session| session.burn)).filter(|_| silence.is_none()),
        }
    }

    pub fn problems(&self, row: &Machine, now: Time) -> Vec<String> {
        let (Some(beat), None) = (&self.beat, row.silence) else { return Vec::from_iter(row.staleness(now)) };
        let skew = beat.at.since(self.heard_at).max(self.heard_at.since(beat.at));
        let skew = (skew > TOLERABLE_SKEW)
            .then(|| format!("its clock is {} off, so the times that it reports are wrong", duration(skew)));
        let own = beat
            .problems
            .iter()
            .cloned()
            .chain(skew)
            .map(|problem| format!("{}: {}", row.id, with_fleet_flag(&problem)));
        own.chain(row.has_twin.then(|| twin_warning(&row.id))).collect()
    }
}
