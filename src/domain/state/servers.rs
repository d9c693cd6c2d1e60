//! The call counts, errors and latencies of one server.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::event::{Outcome, Reply};

/// Latency buckets per doubling. With eight, a bucket's middle is within 5% of every latency in it.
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
        for (bucket, calls) in &other.latencies {
            *self.latencies.entry(*bucket).or_default() += calls;
        }
    }

    /// The share of calls that failed, from 0 to 1.
    pub fn error_rate(&self) -> Option<f64> {
        (self.calls > 0).then(|| self.errors as f64 / self.calls as f64)
    }

    /// The error rate as a percentage. It is rounded up, so that an error never reads as 0%.
    pub fn error_rate_in_words(&self) -> Option<String> {
        (self.calls > 0).then(|| format!("{:.1}%", self.errors.saturating_mul(1000).div_ceil(self.calls) as f64 / 10.0))
    }

    /// The latency at this percentile, by nearest rank.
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
