//! What only a session's own page needs: its story, how its figures grew, where they are heading, and its processes.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::story::Story;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::state::spend::BURN_WINDOW;
use crate::domain::time::Time;

/// A rate is given only after this much time, and only if the total grew in each of `RATE_PARTS` parts of it.
const LEAST_RATE_SPAN: Duration = Duration::from_secs(15);
const RATE_PARTS: u32 = 3;
/// More than any chart is wide. A curve is thinned to about twice this, so that it does not grow with its session.
const KEPT_POINTS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionDetail {
    pub session: SessionId,
    pub trend: Arc<Trend>,
    /// The session's processes, each with its depth in the tree, parents first.
    pub processes: Vec<(usize, String)>,
    /// Absent if its machine runs an older mcpops.
    #[serde(default)]
    pub story: Option<Arc<Story>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// What counts against the ceiling, in the units of `Usd`.
    pub cost: Curve,
    pub calls: Curve,
    pub errors: Curve,
}

impl Trend {
    pub fn note(&mut self, at: Time, session: &Session) {
        self.cost.note(at, session.budget_spent().0);
        // The chart is drawn against the cap if there is one, and built-in calls do not count toward that.
        let builtin = if session.policy().max_iterations.is_some() { 0 } else { session.builtin_calls };
        self.calls.note(at, session.iterations + builtin);
        self.errors.note(at, session.errors.total);
    }
}

/// A running total, as the moments at which it changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Curve(Vec<(Time, u64)>);

impl Curve {
    pub fn note(&mut self, at: Time, total: u64) {
        let (last_at, last) = self.0.last().copied().unwrap_or_default();
        if total == last {
            return;
        }
        // Processes stamp their records before they append, so the stamps are not quite in order.
        self.0.push((at.max(last_at), total));
        if self.0.len() >= 4 * KEPT_POINTS {
            self.thin();
        }
    }

    /// Keeps the last change in each of `KEPT_POINTS` slices of the whole time, and of the last two minutes.
    fn thin(&mut self) {
        let (Some(&(start, _)), Some(&(end, _))) = (self.0.first(), self.0.last()) else { return };
        let recent = (end - 2 * BURN_WINDOW).max(start);
        let slice = |at: Time| {
            let (from, to) = if at < recent { (start, recent) } else { (recent, end) };
            (from, at.since(from).as_millis() * KEPT_POINTS as u128 / to.since(from).as_millis().max(1))
        };
        let slices = self.0.chunk_by(|(earlier, _), (later, _)| slice(*earlier) == slice(*later));
        self.0 = slices.filter_map(|changes| changes.last().copied()).collect();
    }

    pub fn at(&self, time: Time) -> u64 {
        self.0[..self.changes_until(time)].last().map_or(0, |(_, total)| *total)
    }

    pub fn growth(&self, span: Duration, until: Time) -> u64 {
        self.at(until).saturating_sub(self.at(until - span))
    }

    /// The most that the total grew in any window that ends between the two times.
    pub fn peak_growth(&self, window: Duration, from: Time, to: Time) -> u64 {
        let changes = self.0.get(self.changes_until(from)..self.changes_until(to)).unwrap_or_default();
        changes.iter().map(|(at, _)| *at).chain([from]).map(|at| self.growth(window, at)).max().unwrap_or(0)
    }

    /// How long the total takes to reach the limit at the last minute's rate. A burst or a stall gives no figure.
    pub fn time_to(&self, limit: u64, started_at: Time, now: Time) -> Option<Duration> {
        let span = now.since(started_at).min(BURN_WINDOW);
        let part = span / RATE_PARTS;
        let is_steady = span >= LEAST_RATE_SPAN && (0..RATE_PARTS).all(|back| self.growth(part, now - part * back) > 0);
        let left = limit.checked_sub(self.at(now)).filter(|left| is_steady && *left > 0)?;
        Duration::try_from_secs_f64(span.as_secs_f64() * left as f64 / self.growth(span, now) as f64).ok()
    }

    fn changes_until(&self, time: Time) -> usize {
        self.0.partition_point(|(at, _)| *at <= time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_at_each(seconds: &[i64]) -> Curve {
        let mut curve = Curve::default();
        seconds.iter().zip(1..).for_each(|(second, total)| curve.note(Time(second * 1000), total));
        curve
    }

    #[test]
    fn only_a_steady_rate_gives_a_time_to_the_limit() {
        let cases: [(&[i64], i64, Option<u64>); 5] = [
            (&[10, 20, 30, 40, 50, 60], 60, Some(40)),
            (&[55, 56, 57, 58, 59, 60], 60, None),
            (&[5, 10, 15, 20, 25, 30], 60, None),
            (&[1, 2, 3, 4, 5, 6], 6, None),
            (&[6, 12, 18, 24, 30, 36, 42, 48, 54, 60], 60, None),
        ];
        for (seconds, now, expected) in cases {
            let left = one_at_each(seconds).time_to(10, Time(0), Time(now * 1000));
            assert_eq!(left.map(|left| left.as_secs()), expected, "{seconds:?}");
        }
    }

    #[test]
    fn a_long_curve_stays_small_and_keeps_its_shape() {
        let curve = one_at_each(&Vec::from_iter(1..=100_000));
        assert!(curve.0.len() < 4 * KEPT_POINTS);
        assert!((49_000..=50_000).contains(&curve.at(Time(50_000_000))));
        assert_eq!(curve.growth(BURN_WINDOW, Time(100_000_000)), 60);
    }

    #[test]
    fn a_burst_shorter_than_a_slice_still_shows() {
        let (curve, window) = (one_at_each(&[100, 101, 102]), Duration::from_secs(30));
        assert_eq!(curve.peak_growth(window, Time(0), Time(600_000)), 3);
        assert_eq!(curve.peak_growth(window, Time(140_000), Time(600_000)), 0);
    }
}
