//! What every session on the machine knows of one server: its version, its credentials and its rate limit.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::usage::ErrorClass;
use crate::domain::id::Name;
use crate::domain::time::Time;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// With fewer requests left than this, a run waits before it starts.
pub const LOW_HEADROOM: u64 = 10;
/// How long a count of requests left holds when the server names no reset.
const DEFAULT_WINDOW: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_secs(5);
/// The longest single pause, well within the 60 s after which most hosts give up on a call.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The total pause for one rate limit. A limit that lasts longer is a quota, which waiting does not cure.
const PAUSES_PER_EPISODE: Duration = Duration::from_secs(60);
/// A success is saved at most this often, so that most healthy calls write nothing.
const SUCCESS_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub server: Name,
    pub version: Option<Name>,
    pub protocol: Option<Name>,
    /// The time of the server's last handshake.
    pub reached_at: Option<Time>,
    pub auth_ok_at: Option<Time>,
    pub auth_failure: Option<AuthFailure>,
    pub headroom: Option<Headroom>,
    pub backoff: Option<Backoff>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuthFailure {
    pub since: Time,
    /// The tool that was denied. Absent when the failure was not a tool's, as in a handshake.
    pub tool: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headroom {
    pub remaining: u64,
    pub limit: Option<u64>,
    pub resets_at: Option<Time>,
    pub seen_at: Time,
}

impl Headroom {
    pub fn expires_at(&self) -> Time {
        self.resets_at.unwrap_or(self.seen_at + DEFAULT_WINDOW)
    }

    pub fn is_low(&self) -> bool {
        self.remaining < LOW_HEADROOM
    }
}

impl std::fmt::Display for Headroom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.remaining, self.limit.map(|limit| format!("/{limit}")).unwrap_or_default())
    }
}

/// The pauses for one rate limit, from its first error until the limited tool succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub since: Time,
    pub until: Time,
    /// When the latest pause began.
    paused_at: Time,
    /// The length of the pauses before that one.
    spent: Duration,
    tool: Option<Name>,
}

impl Health {
    pub fn is_probe_due(&self, now: Time) -> bool {
        self.auth_failure.is_some() || self.auth_ok_at.is_none_or(|at| at > now || now.since(at) > DAY)
    }

    pub fn last_heard(&self) -> Option<Time> {
        self.reached_at.max(self.auth_ok_at).max(self.auth_failure.as_ref().map(|failure| failure.since))
    }

    /// Notes a successful handshake. That clears a failed handshake, unless the server has a probe, which must then
    /// succeed.
    pub fn reached(&mut self, version: Option<Name>, protocol: Option<Name>, has_probe: bool, now: Time) {
        (self.version, self.protocol) = (version, protocol.or(self.protocol.take()));
        self.reached_at = self.reached_at.filter(|at| now.since(*at) < Duration::from_secs(1)).or(Some(now));
        self.auth_failure.take_if(|failure| failure.tool.is_none() && !has_probe);
    }

    /// Notes an auth or rate limit error. Other errors say nothing about the server's health.
    pub fn failed(&mut self, class: ErrorClass, tool: Option<&Name>, retry_after: Option<Duration>, now: Time) {
        match class {
            ErrorClass::Auth => self.denied(tool, now),
            ErrorClass::RateLimit => self.limited(tool, retry_after, now),
            _ => {}
        }
    }

    fn denied(&mut self, tool: Option<&Name>, now: Time) {
        let failure = self.auth_failure.get_or_insert(AuthFailure { since: now, tool: None });
        failure.tool = failure.tool.take().or(tool.cloned());
    }

    /// Whether [`Health::succeeded`] would change anything worth writing.
    pub fn is_success_news(&self, tool: &Name, probe: Option<&Name>, asked_at: Time) -> bool {
        let is_stale =
            self.auth_failure.is_some() || self.auth_ok_at.is_none_or(|at| asked_at.since(at) > SUCCESS_INTERVAL);
        self.ends_backoff(tool, asked_at) || is_stale && self.proves_credentials(tool, probe, asked_at)
    }

    pub fn succeeded(&mut self, tool: &Name, probe: Option<&Name>, asked_at: Time, now: Time) {
        if self.ends_backoff(tool, asked_at) {
            self.backoff = None;
        }
        if self.proves_credentials(tool, probe, asked_at) {
            (self.auth_ok_at, self.auth_failure) = (Some(now), None);
        }
    }

    /// Whether a success shows that the credentials work. Many tools never reach upstream, so only the probe counts, or
    /// else the tool that was denied.
    fn proves_credentials(&self, tool: &Name, probe: Option<&Name>, asked_at: Time) -> bool {
        let failure = self.auth_failure.as_ref();
        let proving_tool = probe.or_else(|| failure?.tool.as_ref());
        proving_tool.is_none_or(|proving_tool| proving_tool == tool)
            && failure.is_none_or(|failure| asked_at >= failure.since)
    }

    /// Whether a success ends the backoff. A call that began before the pause ended says nothing about the limit.
    fn ends_backoff(&self, tool: &Name, asked_at: Time) -> bool {
        let is_limited = |backoff: &Backoff| backoff.tool.as_ref().is_none_or(|limited| limited == tool);
        self.backoff.as_ref().is_some_and(|backoff| is_limited(backoff) && asked_at >= backoff.until)
    }

    /// Starts or extends a pause. `stated` is how long the server asked callers to wait.
    fn limited(&mut self, tool: Option<&Name>, stated: Option<Duration>, now: Time) {
        let fresh = Backoff { since: now, until: now, paused_at: now, spent: Duration::ZERO, tool: None };
        self.backoff.take_if(|backoff| now.since(backoff.until) > DAY || backoff.paused_at.since(now) > LONGEST_PAUSE);
        let backoff = self.backoff.get_or_insert(fresh);
        backoff.tool = backoff.tool.take().or(tool.cloned());
        let is_paused = now < backoff.until;
        if !is_paused {
            backoff.spent = backoff.spent.saturating_add(backoff.until.since(backoff.paused_at));
            (backoff.paused_at, backoff.until) = (now, now);
        }
        let allowed = PAUSES_PER_EPISODE.saturating_sub(backoff.spent).min(LONGEST_PAUSE);
        let wanted = stated.unwrap_or(if is_paused { Duration::ZERO } else { FIRST_PAUSE + backoff.spent });
        backoff.until = backoff.until.max((now + wanted).min(backoff.paused_at + allowed));
        if stated.is_some_and(|stated| stated > PAUSES_PER_EPISODE) {
            backoff.spent = PAUSES_PER_EPISODE;
        }
    }

    /// What is left of the pause, plus `extra`. A pause longer than the maximum means that the clock jumped back, and
    /// is ignored.
    pub fn pause_left(&self, now: Time, extra: Duration) -> Option<Duration> {
        let backoff = self.backoff.as_ref().filter(|backoff| backoff.until > backoff.paused_at)?;
        Some((backoff.until + extra).since(now)).filter(|left| !left.is_zero() && *left <= LONGEST_PAUSE + extra)
    }

    pub fn current_headroom(&self, now: Time) -> Option<Headroom> {
        self.headroom.filter(|headroom| now < headroom.expires_at())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time(0) + Duration::from_secs(seconds)
    }

    /// The pause after each of several rate limits, two minutes apart, while another tool goes on working.
    fn pauses(health: &mut Health, stated: Option<u64>) -> [u64; 6] {
        std::array::from_fn(|round| {
            let now = at(120 * round as u64);
            health.succeeded(&"local".into(), None, now, now);
            health.limited(Some(&"export".into()), stated.map(Duration::from_secs), now);
            health.pause_left(now, Duration::ZERO).unwrap_or_default().as_secs()
        })
    }

    #[test]
    fn a_quota_stops_stalling_its_callers() {
        assert_eq!(pauses(&mut Health::default(), None), [5, 10, 20, 25, 0, 0]);
        assert_eq!(pauses(&mut Health::default(), Some(25)), [25, 25, 10, 0, 0, 0]);
        assert_eq!(pauses(&mut Health::default(), Some(30 * 86_400)), [30, 0, 0, 0, 0, 0]);
    }

    #[test]
    fn a_success_of_the_limited_tool_ends_the_episode() {
        let (mut health, tool) = (Health::default(), Name::from("export"));
        health.limited(Some(&tool), None, at(10));
        health.limited(Some(&tool), None, at(11));
        health.succeeded(&tool, None, at(9), at(12));
        assert_eq!(health.pause_left(at(12), Duration::ZERO), Some(Duration::from_secs(3)));
        health.succeeded(&tool, None, at(15), at(16));
        assert_eq!(health.backoff, None);
    }

    #[test]
    fn the_probe_is_due_after_a_day_or_a_denial_whatever_other_tools_do() {
        let (mut health, probe) = (Health::default(), Name::from("whoami"));
        health.succeeded(&probe, Some(&probe), at(0), at(0));
        assert_eq!([86_000, 87_000].map(|seconds| health.is_probe_due(at(seconds))), [false, true]);
        health.denied(Some(&"get_issue".into()), at(1));
        health.succeeded(&"list_organizations".into(), Some(&probe), at(2), at(2));
        assert!(health.is_probe_due(at(3)));
        health.succeeded(&probe, Some(&probe), at(4), at(4));
        assert!(!health.is_probe_due(at(5)));
    }
}
