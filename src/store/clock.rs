//! The wall clock.

use std::time::{SystemTime, UNIX_EPOCH};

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

/// The local midnight before `at`.
pub fn midnight(at: Time) -> Time {
    let local = at.utc().with_timezone(&Local);
    // Where summer time skips midnight, the day starts as long ago as the clock shows.
    let start = local.with_time(NaiveTime::MIN).earliest().unwrap_or_else(|| local - (local.time() - NaiveTime::MIN));
    Time(start.timestamp_millis())
}
