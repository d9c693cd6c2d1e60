//! A stretch of time, cut into the bars of a chart at round local times.

use std::ops::Range;

use chrono::{DateTime, NaiveDateTime};

use super::series::{self, Amounts, Series};
use crate::domain::time::Time;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

/// Round lengths of time up to a day, in seconds. Each divides a day.
#[rustfmt::skip]
const STEPS: [i64; 23] = [
    1, 2, 3, 5, 10, 15, 20, 30,
    MINUTE, 2 * MINUTE, 3 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 20 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 4 * HOUR, 6 * HOUR, 12 * HOUR, DAY,
];

#[rustfmt::skip]
const PERIODS: [i64; 12] = [
    MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 3 * DAY, 7 * DAY, 14 * DAY, 30 * DAY,
];

/// The viewer's local time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Zone {
    /// Seconds east of UTC, now.
    pub offset: i32,
    /// When the offset last changed, and what it was before.
    pub change: Option<(Time, i32)>,
}

impl Zone {
    fn offset_at(self, time: Time) -> i64 {
        self.change.filter(|(at, _)| time < *at).map_or(self.offset, |(_, before)| before).into()
    }

    /// What the local clock shows, in seconds since it showed 1970.
    pub fn seconds(self, time: Time) -> i64 {
        time.0.div_euclid(1000) + self.offset_at(time)
    }

    pub fn local(self, time: Time) -> NaiveDateTime {
        DateTime::from_timestamp(self.seconds(time), 0).unwrap_or_default().naive_utc()
    }

    /// The moment at which the local clock shows these seconds.
    fn moment(self, seconds: i64) -> Time {
        let less = |offset: i64| Time((seconds - offset).saturating_mul(1000));
        less(self.offset_at(less(self.offset.into())))
    }
}

/// How far back a chart reaches, as one of a few round lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(i64);

impl Period {
    pub const DAY: Period = Period(DAY);
    pub const WEEK: Period = Period(7 * DAY);
    pub const LONGEST: Period = Period(30 * DAY);

    /// The shortest period that shows all that happened within `most`. If nothing did, it reaches further.
    pub fn suiting(series: &Series, most: Period, now: Time, zone: Zone) -> Period {
        let first_in = |period: Period| Some(series.within(&period.range(now, zone)).first()?.0);
        let Some(first) = first_in(most).or_else(|| first_in(Period::LONGEST)) else { return Period(HOUR) };
        let mut periods = PERIODS.into_iter().map(Period);
        periods.find(|period| period.range(now, zone).start <= first).unwrap_or(Period::LONGEST)
    }

    pub fn longer(self) -> Period {
        PERIODS.into_iter().find(|seconds| *seconds > self.0).map_or(self, Period)
    }

    pub fn shorter(self) -> Period {
        PERIODS.into_iter().rfind(|seconds| *seconds < self.0).map_or(self, Period)
    }

    /// What every chart of the period covers, whatever its width: whole days, hours, minutes or seconds, up to the end
    /// of the present one.
    pub fn range(self, now: Time, zone: Zone) -> Range<Time> {
        let unit = match self.0 {
            seconds if seconds > DAY => DAY,
            DAY => HOUR,
            seconds if seconds >= HOUR => 5 * MINUTE,
            seconds if seconds >= 5 * MINUTE => 30,
            _ => 5,
        };
        Buckets::ending(now, unit, self.0, self.0, zone).range()
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0 == DAY { f.write_str("24 h") } else { f.write_str(&in_words(self.0)) }
    }
}

fn in_words(seconds: i64) -> String {
    match seconds {
        DAY => "1 day".to_owned(),
        _ if seconds % DAY == 0 => format!("{} days", seconds / DAY),
        _ if seconds % HOUR == 0 => format!("{} h", seconds / HOUR),
        _ if seconds % MINUTE == 0 => format!("{} min", seconds / MINUTE),
        _ => format!("{seconds} s"),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    /// Where each bucket starts, and then where the last one ends.
    edges: Vec<Time>,
    /// A bucket's length in seconds. One in which the clocks change is longer or shorter.
    pub step: i64,
    pub zone: Zone,
}

impl Buckets {
    /// A period in the shortest buckets of which there are at most `most`.
    pub fn of(period: Period, most: usize, now: Time, zone: Zone) -> Buckets {
        let least = if period >= Period::DAY { HOUR } else { series::widest_slot(period.0) };
        let suits = |step: &i64| step % least == 0 && period.0 % step == 0 && (period.0 / step) as usize <= most;
        let step = STEPS.into_iter().chain((2..30).map(|days| days * DAY)).find(suits).unwrap_or(period.0);
        let last = Time(period.range(now, zone).end.0 - 1);
        Buckets::ending(last, 1, period.0, step, zone)
    }

    /// A period in days if it is a week or more, else as `of` cuts it.
    pub fn in_days(period: Period, most: usize, now: Time, zone: Zone) -> Buckets {
        Buckets::of(period, if period >= Period::WEEK { most.min((period.0 / DAY) as usize) } else { most }, now, zone)
    }

    /// The time from `start` to `end`, in the shortest buckets of at least `least` seconds of which there are at most
    /// `most`.
    pub fn covering(start: Time, end: Time, least: i64, most: usize, zone: Zone) -> Buckets {
        let (last, most) = (zone.seconds(end), most.max(2) as i64);
        let first = last - end.0.div_euclid(1000).saturating_sub(start.0.div_euclid(1000)).max(0);
        let count = |step: i64| last.div_euclid(step) - first.div_euclid(step) + 1;
        match STEPS.into_iter().find(|step| step % least == 0 && count(*step) <= most) {
            Some(step) => Buckets::ending(end, step, count(step) * step, step, zone),
            None => {
                let days = (count(DAY) + most - 1) / most;
                Buckets::ending(end, DAY, (count(DAY) + days - 1) / days * days * DAY, days * DAY, zone)
            }
        }
    }

    /// Buckets over `length` seconds, up to the first multiple of `unit` after `last`.
    fn ending(last: Time, unit: i64, length: i64, step: i64, zone: Zone) -> Buckets {
        let shown = zone.seconds(last);
        let end = shown - shown.rem_euclid(unit) + unit;
        // Days start at local midnight, even before a change of the clocks. A shorter period is elapsed time.
        let elapsed = Zone { offset: zone.offset_at(last) as i32, change: None };
        let clock = if length > DAY { zone } else { elapsed };
        let edges = (0..=length / step).rev().map(|back| clock.moment(end - back * step)).collect();
        Buckets { edges, step, zone }
    }

    pub fn count(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn range(&self) -> Range<Time> {
        self.edges[0]..self.edges[self.count()]
    }

    pub fn each(&self) -> impl Iterator<Item = Range<Time>> {
        self.edges.windows(2).map(|pair| pair[0]..pair[1])
    }

    pub fn index_of(&self, time: Time) -> Option<usize> {
        self.range().contains(&time).then(|| self.edges.partition_point(|edge| *edge <= time).saturating_sub(1))
    }

    pub fn sums(&self, series: &Series) -> Vec<Amounts> {
        self.each().map(|bucket| series.sum(&bucket)).collect()
    }

    /// The length of a bucket, as it follows "per".
    pub fn step_in_words(&self) -> String {
        match self.step {
            DAY => "day".to_owned(),
            HOUR => "hour".to_owned(),
            MINUTE => "minute".to_owned(),
            1 => "second".to_owned(),
            step => in_words(step),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn at(text: &str) -> Time {
        Time::parse_rfc3339(text).unwrap()
    }

    fn active_at(times: &[Time]) -> Series {
        let mut series = Series::default();
        times.iter().for_each(|time| series.add(*time, Amounts { calls: 1, ..Amounts::default() }));
        series
    }

    #[test]
    fn days_start_at_local_midnight_on_both_sides_of_a_change_of_the_clocks() {
        let berlin = Zone { offset: 7200, change: Some((at("2026-03-29T01:00:00Z"), 3600)) };
        let days = Buckets::in_days(Period::WEEK, 100, at("2026-03-31T10:00:00+02:00"), berlin);
        let days: Vec<_> = days.each().collect();
        assert_eq!(days[0].start, at("2026-03-25T00:00:00+01:00"));
        assert_eq!(days[4], at("2026-03-29T00:00:00+01:00")..at("2026-03-30T00:00:00+02:00"));
        assert_eq!(days[6].end, at("2026-04-01T00:00:00+02:00"));
    }

    #[test]
    fn the_period_suits_the_age_of_the_data() {
        let now = at("2026-06-01T12:04:31Z");
        let suiting = |ages: &[i64], most| {
            let series = active_at(&ages.iter().map(|age| Time(now.0 - age * 1000)).collect::<Vec<_>>());
            Period::suiting(&series, most, now, Zone::default()).to_string()
        };
        assert_eq!(suiting(&[40], Period::DAY), "1 min");
        assert_eq!(suiting(&[40, 5 * DAY], Period::LONGEST), "7 days");
        assert_eq!(suiting(&[40, 9 * HOUR, 5 * DAY], Period::DAY), "24 h");
        assert_eq!(suiting(&[2 * DAY], Period::DAY), "3 days");
    }

    proptest! {
        #[test]
        fn a_period_has_the_same_total_at_every_width(
            period in prop::sample::select(&PERIODS[..]),
            most in 1..200_usize,
            now in 1_780_000_000_000..1_780_100_000_000_i64,
            quarters in -48..56_i32,
            part in 0.0..1.1,
        ) {
            let (period, now, zone) = (Period(period), Time(now), Zone { offset: quarters * 900, change: None });
            let buckets = Buckets::of(period, most, now, zone);
            prop_assert!(buckets.count() <= most && buckets.range().contains(&now));
            prop_assert_eq!(buckets.range(), period.range(now, zone));
            let moment = Time(now.0 - (part * period.0 as f64 * 1000.0) as i64);
            prop_assert_eq!(buckets.index_of(series::slot(moment, now)), buckets.index_of(moment));
        }

        #[test]
        fn any_stretch_is_covered(length in prop_oneof![0..100_000_i64, 0..90_000_000_000_i64], most in 2..200_usize) {
            let end = at("2026-06-01T12:04:31.5Z");
            let start = Time(end.0 - length);
            let buckets = Buckets::covering(start, end, 1, most, Zone { offset: 19_800, change: None });
            prop_assert!(buckets.count() <= most && buckets.range().contains(&start) && buckets.range().contains(&end));
        }
    }
}
