//! What is remembered of a job from one run to the next, even after retention has removed the runs.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::event::RunOutcome;
use crate::domain::id::{SessionId, TenantId};
use crate::domain::time::Time;

/// What identifies a job. Tenants that use the same name have a job each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobKey {
    pub name: SessionId,
    /// The tenant's own id, never an alias.
    pub tenant: Option<TenantId>,
}

impl JobKey {
    pub fn without_tenant(name: SessionId) -> JobKey {
        JobKey { name, tenant: None }
    }

    /// How a command names the job: `NAME+TENANT`, or `NAME` if it has no tenant.
    pub fn id(&self) -> SessionId {
        let with_tenant = |tenant| SessionId::for_name(&format!("{}+{tenant}", self.name));
        self.tenant.as_ref().map_or_else(|| self.name.clone(), with_tenant)
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tenant {
            Some(tenant) => write!(f, "{} for {tenant}", self.name),
            None => write!(f, "{}", self.name),
        }
    }
}

/// When a job's restarts count as a loop.
#[derive(Clone, Copy, Debug)]
pub struct LoopRule {
    /// How many stops by guards within the window make a loop. `None` never makes one.
    pub max_stops: Option<u64>,
    pub window: Duration,
}

/// A stored format: a new field needs a default, and no name may change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub tenant: Option<TenantId>,
    pub last_success: Option<Time>,
    /// The end and the outcome of its latest run that retention has removed.
    pub last_removed: Option<(Time, RunOutcome)>,
    /// When `watch` began to wait for the job's first success.
    pub expected_since: Option<Time>,
    /// The start of the latest wait that was reported as missed, so that one miss is reported once.
    pub missed_wait: Option<Time>,
    /// When guards stopped it, since its last success or release.
    pub stops: Vec<Time>,
    pub restart_loop: Option<RestartLoop>,
    /// The incidents that its next success resolves.
    pub incidents: Vec<String>,
    /// The incidents of its runs' loops and limits, each with its time. The success of a later run resolves them.
    pub guard_incidents: Vec<(Time, String)>,
}

/// A restart loop that has refused a start. It lasts until a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestartLoop {
    pub since: Time,
    pub refused_starts: u64,
    pub incident: Option<String>,
}

impl JobRecord {
    /// One record for two names that turned out to be one tenant's.
    pub fn joined(self, other: JobRecord) -> JobRecord {
        let last_success = self.last_success.max(other.last_success);
        let stops = self.stops.into_iter().chain(other.stops).filter(|stop| Some(*stop) > last_success);
        JobRecord {
            tenant: self.tenant.or(other.tenant),
            last_success,
            last_removed: self.last_removed.into_iter().chain(other.last_removed).max_by_key(|(at, _)| *at),
            expected_since: self.expected_since.into_iter().chain(other.expected_since).min(),
            missed_wait: self.missed_wait.max(other.missed_wait),
            stops: stops.collect(),
            restart_loop: self.restart_loop.or(other.restart_loop),
            incidents: [self.incidents, other.incidents].concat(),
            guard_incidents: [self.guard_incidents, other.guard_incidents].concat(),
        }
    }

    /// Notes a success, and returns the incidents that it resolves. A success that is known already changes nothing.
    pub fn note_success(&mut self, at: Time) -> Vec<String> {
        if self.last_success >= Some(at) {
            return Vec::new();
        }
        self.last_success = Some(at);
        self.stops.retain(|stop| *stop > at);
        std::mem::take(&mut self.incidents)
    }

    /// Removes and returns the guards' incidents from before this time.
    pub fn take_guard_incidents(&mut self, before: Time) -> Vec<String> {
        self.guard_incidents.extract_if(.., |(at, _)| *at < before).map(|(_, id)| id).collect()
    }

    pub fn note_stop(&mut self, at: Time, rule: LoopRule) {
        self.stops.retain(|stop| at.since(*stop) < rule.window);
        self.stops.extend(rule.max_stops.map(|_| at));
    }

    /// Whether a start is refused now.
    pub fn is_in_restart_loop(&self, rule: LoopRule, now: Time) -> bool {
        let recent = self.stops.iter().filter(|stop| now.since(**stop) < rule.window).count() as u64;
        rule.max_stops.is_some_and(|most| self.restart_loop.is_some() || recent >= most)
    }

    /// Ends the restart loop, and returns its incident.
    pub fn release(&mut self) -> Option<String> {
        self.stops.clear();
        self.restart_loop.take()?.incident
    }

    /// The time from which the next success is awaited.
    pub fn waits_since(&self) -> Option<Time> {
        self.last_success.or(self.expected_since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: LoopRule = LoopRule { max_stops: Some(3), window: Duration::from_hours(1) };

    fn minute(number: u64) -> Time {
        Time(0) + Duration::from_mins(number)
    }

    fn stopped_at(minutes: &[u64]) -> JobRecord {
        let mut record = JobRecord::default();
        minutes.iter().for_each(|at| record.note_stop(minute(*at), RULE));
        record
    }

    #[test]
    fn only_stops_that_are_close_together_make_a_loop() {
        assert!(stopped_at(&[0, 20, 40]).is_in_restart_loop(RULE, minute(41)));
        assert!(!stopped_at(&[0, 20]).is_in_restart_loop(RULE, minute(21)));
        assert!(!stopped_at(&[0, 60, 120]).is_in_restart_loop(RULE, minute(121)));
        assert!(!stopped_at(&[0, 1, 2]).is_in_restart_loop(RULE, minute(24 * 60)));
        assert!(!stopped_at(&[0, 1, 2]).is_in_restart_loop(LoopRule { max_stops: None, ..RULE }, minute(3)));
    }

    #[test]
    fn a_loop_that_has_refused_a_start_ends_only_with_a_release() {
        let mut record = JobRecord { restart_loop: Some(RestartLoop::default()), ..stopped_at(&[0, 1, 2]) };
        record.note_success(minute(5));
        assert!(record.is_in_restart_loop(RULE, minute(24 * 60)));
        record.release();
        assert!(!record.is_in_restart_loop(RULE, minute(6)));
    }

    #[test]
    fn an_old_success_resolves_no_later_failure() {
        let mut record = JobRecord::default();
        record.note_success(minute(5));
        record.incidents.push("failed".to_owned());
        assert!(record.note_success(minute(5)).is_empty() && record.note_success(minute(1)).is_empty());
        assert_eq!(record.note_success(minute(6)), ["failed"]);
    }
}
