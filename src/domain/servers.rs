//! The servers view: each server's traffic, health and drift as plain values.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::contract::Change;
use super::event::{Outcome, Reply};
use super::health::Headroom;
use super::id::{MachineId, Name};
use super::time::Time;

/// The middle of a bucket is then within 5% of everything in it.
const BUCKETS_PER_DOUBLING: f64 = 8.0;

/// The tool calls that a server answered, or died on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerUse {
    pub calls: u64,
    pub errors: u64,
    latencies: BTreeMap<u16, u64>,
}

impl ServerUse {
    pub fn count(&mut self, reply: &Reply) {
        if matches!(reply.outcome, Outcome::Refused | Outcome::Cancelled) {
            return;
        }
        self.calls += 1;
        self.errors += u64::from(matches!(reply.outcome, Outcome::Error(_) | Outcome::Lost));
        if reply.micros > 0 && reply.outcome != Outcome::Lost {
            *self.latencies.entry(((reply.micros as f64).log2() * BUCKETS_PER_DOUBLING) as u16).or_default() += 1;
        }
    }

    pub fn add(&mut self, other: &ServerUse) {
        self.calls += other.calls;
        self.errors += other.errors;
        other.latencies.iter().for_each(|(bucket, calls)| *self.latencies.entry(*bucket).or_default() += calls);
    }

    /// From 0 to 1.
    pub fn error_rate(&self) -> Option<f64> {
        (self.calls > 0).then(|| self.errors as f64 / self.calls as f64)
    }

    /// Rounded up, so that an error never reads as none.
    pub fn error_rate_in_words(&self) -> Option<String> {
        (self.calls > 0).then(|| format!("{:.1}%", self.errors.saturating_mul(1000).div_ceil(self.calls) as f64 / 10.0))
    }

    /// By nearest rank.
    pub fn latency(&self, percentile: u64) -> Option<Duration> {
        let rank = (self.latencies.values().sum::<u64>() * percentile).div_ceil(100);
        let mut below = 0;
        let (bucket, _) = self.latencies.iter().find(|(_, calls)| {
            below += **calls;
            below >= rank
        })?;
        Some(Duration::from_micros(((f64::from(*bucket) + 0.5) / BUCKETS_PER_DOUBLING).exp2() as u64))
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::id::EntryId;

    #[test]
    fn one_error_in_many_calls_still_shows() {
        let used = ServerUse { calls: 5_000, errors: 1, ..ServerUse::default() };
        assert_eq!(used.error_rate_in_words().unwrap(), "0.1%");
    }

    #[test]
    fn percentiles_are_within_five_percent() {
        let mut used = ServerUse::default();
        assert_eq!((used.latency(50), used.error_rate()), (None, None));
        (1..=1000).for_each(|millis| used.count(&Reply::without_result(EntryId(0), Outcome::Ok, millis * 1000)));
        for percentile in [50, 95, 99] {
            let ratio = used.latency(percentile).unwrap().as_secs_f64() / (percentile as f64 / 100.0);
            assert!((0.95..1.05).contains(&ratio), "p{percentile}: {ratio}");
        }
    }
}
