//! The wall clock.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use chrono::{Local, NaiveTime};

use crate::domain::time::Time;

pub fn now() -> Time {
    time_of(SystemTime::now())
}

pub fn time_of(instant: SystemTime) -> Time {
    Time(0) + instant.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Seconds east of UTC.
pub fn utc_offset(at: Time) -> i32 {
    at.utc().with_timezone(&Local).offset().local_minus_utc()
}

/// When the offset from UTC changed in the time before `now`, to the second, and what it was before. Only one change is
/// looked for.
pub fn offset_change(now: Time, within: Duration) -> Option<(Time, i32)> {
    let offset = |second: i64| utc_offset(Time(second * 1000));
    let (mut before, mut after) = ((now - within).0 / 1000, now.0 / 1000);
    let earlier = Some(offset(before)).filter(|earlier| *earlier != offset(after))?;
    while after - before > 1 {
        let middle = before.midpoint(after);
        *(if offset(middle) == earlier { &mut before } else { &mut after }) = middle;
    }
    Some((Time(after * 1000), earlier))
}

/// The local midnight before `at`.
pub fn midnight(at: Time) -> Time {
    let local = at.utc().with_timezone(&Local);
    // Where summer time skips midnight, the day starts as long ago as the clock shows.
    let start = local.with_time(NaiveTime::MIN).earliest().unwrap_or_else(|| local - (local.time() - NaiveTime::MIN));
    Time(start.timestamp_millis())
}

/// How long a check of a shared file stays valid. A change within this time would have raced with the message anyway.
pub const FRESH_FOR: Duration = Duration::from_micros(500);

/// Limits how often a shared file is checked, so that a burst of messages costs one system call.
#[derive(Default)]
pub struct Recency(Option<Instant>);

impl Recency {
    /// Whether the file should be checked now.
    pub fn is_due(&mut self) -> bool {
        let now = Instant::now();
        let is_due = self.0.is_none_or(|looked| now - looked >= FRESH_FOR);
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}

/// Polls the condition, and returns whether it came to hold in time.
pub fn wait_until(max_wait: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > max_wait {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
