//! The labels of a chart's time axis, at round local times.

use std::time::Duration;

use crate::domain::view::buckets::{Buckets, DAY, HOUR, MINUTE};

#[rustfmt::skip]
const INTERVALS: [i64; 17] = [
    1, 2, 5, 10, 15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
];

pub struct Tick {
    /// The column of its moment.
    pub column: usize,
    /// The column in which its label starts.
    pub from: usize,
    pub label: String,
}

/// The first of a plot's columns that shows the bucket.
pub fn column_of(bucket: usize, count: usize, columns: usize) -> usize {
    (bucket * columns).div_ceil(count)
}

/// The ticks that fit, from left to right.
pub fn ticks(buckets: &Buckets, columns: usize) -> Vec<Tick> {
    let (count, step, zone) = (buckets.count(), buckets.step, buckets.zone);
    let span = step * count as i64;
    let fits = |interval: &i64| {
        let label = if *interval < MINUTE { 8 } else { 6 };
        let is_even = step < DAY || interval % step == 0;
        *interval >= step && is_even && interval * columns as i64 / span >= label + if columns > 40 { 3 } else { 1 }
    };
    let mut intervals = INTERVALS.into_iter().chain((1..=span / DAY + 1).map(|days| days * DAY));
    let Some(interval) = intervals.find(fits) else { return Vec::new() };
    // Days are counted back from the last, so that today has a label.
    let last_start = buckets.each().last().map_or(0, |bucket| zone.seconds(bucket.start));
    let origin = last_start - last_start.rem_euclid(DAY);
    let mut ticks: Vec<Tick> = Vec::new();
    for (index, bucket) in buckets.each().enumerate() {
        let seconds = zone.seconds(bucket.start);
        let wait = (origin - seconds).rem_euclid(interval);
        if wait >= step {
            continue;
        }
        let format = match interval {
            ..MINUTE => "%H:%M:%S",
            _ if (seconds + wait).rem_euclid(DAY) != 0 || step < 5 * MINUTE => "%H:%M",
            _ if span > 14 * DAY => "%b %-d",
            _ => "%a %-d",
        };
        let label = zone.local(bucket.start + Duration::from_secs(wait.unsigned_abs())).format(format).to_string();
        let column = column_of(index * step as usize + wait as usize, span as usize, columns);
        // A day's name stands under the middle of its bar.
        let indent = if step == DAY { (columns / count).saturating_sub(label.len() + 1) / 2 } else { 0 };
        let from = (column + indent).min(columns.saturating_sub(label.len()));
        // The last label may have been moved left to fit.
        ticks.pop_if(|before| before.from + before.label.len() >= from);
        ticks.push(Tick { column, from, label });
    }
    ticks
}
