//! The terms of a budget: whose spending it sums, and over which stretch of local time.

use std::fmt;

use chrono::{DateTime, Datelike, Days, FixedOffset, Months, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::id::Name;
use super::money::Usd;
use super::time::Time;

/// The share of its limit at which a budget warns.
pub const WARNING_PERCENT: u64 = 80;
const HOUR_MILLIS: i64 = 3_600_000;
const DAY_MILLIS: i64 = 24 * HOUR_MILLIS;

/// Whose spending a budget sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Per {
    Machine,
    Tenant,
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Window {
    Hour,
    Day,
    Week,
    Month,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    #[default]
    Machine,
    Fleet,
}

/// How much of a budget is used, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BudgetState {
    Ok,
    /// At `WARNING_PERCENT` of its limit, or over.
    Near,
    Spent,
}

impl Per {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Scope {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl BudgetState {
    pub fn of(spent: Usd, limit: Usd) -> BudgetState {
        if spent >= limit {
            BudgetState::Spent
        } else if u128::from(spent.0) * 100 >= u128::from(limit.0) * u128::from(WARNING_PERCENT) {
            BudgetState::Near
        } else {
            BudgetState::Ok
        }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// One total of a budget: the machine's, or one tenant's or job's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    /// The budget's name.
    pub name: Name,
    pub per: Per,
    /// The tenant or the job.
    pub key: Option<Name>,
    pub window: Window,
}

/// The form that `extend --budget` takes: `NAME`, or `NAME:KEY`.
impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => f.pad(&format!("{}:{key}", self.name)),
            None => f.pad(&self.name),
        }
    }
}

impl Account {
    /// Such as "budget daily of tenant acme".
    pub fn in_words(&self) -> String {
        let owner = self.key.as_ref().map(|key| format!(" of {} {key}", self.per.as_str())).unwrap_or_default();
        format!("budget {}{owner}", self.name)
    }
}

/// The bounds of one window. It does not include its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bounds {
    pub start: Time,
    pub end: Time,
}

impl Bounds {
    pub fn contains(self, at: Time) -> bool {
        self.start <= at && at < self.end
    }

    /// The end as the local clock shows it, such as "2026-03-02 00:00 +01:00". `utc_offset` is in seconds east of UTC.
    pub fn end_in_words(self, utc_offset: i32) -> String {
        let end = self.end.utc();
        let local = FixedOffset::east_opt(utc_offset).map_or(end.fixed_offset(), |zone| end.with_timezone(&zone));
        local.format("%Y-%m-%d %H:%M %:z").to_string()
    }
}

impl Window {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The local hour, day, week from Monday, or month that holds `at`. `utc_offset` gives the seconds east of UTC at
    /// any instant.
    pub fn around(self, at: Time, utc_offset: impl Fn(Time) -> i32) -> Bounds {
        let offset = |at: i64| i64::from(utc_offset(Time(at))) * 1000;
        let local = at.0.saturating_add(offset(at.0));
        let today = DateTime::from_timestamp_millis(local).unwrap_or_default().date_naive();
        let (first, next) = match self {
            Window::Hour => {
                let start = at.0.saturating_sub(local.rem_euclid(HOUR_MILLIS));
                return Bounds { start: Time(start), end: Time(start.saturating_add(HOUR_MILLIS)) };
            }
            Window::Day => (today, today.succ_opt()),
            Window::Week => {
                let monday = today.checked_sub_days(Days::new(today.weekday().num_days_from_monday().into()));
                (monday.unwrap_or(today), monday.and_then(|monday| monday.checked_add_days(Days::new(7))))
            }
            Window::Month => {
                let first = today.with_day(1).unwrap_or(today);
                (first, first.checked_add_months(Months::new(1)))
            }
        };
        let start_of = |day: NaiveDate| {
            let midnight = day.and_time(NaiveTime::MIN).and_utc().timestamp_millis();
            // Summer time may repeat or skip midnight. The day starts when the clock first shows it.
            let [before, after] = [-DAY_MILLIS, DAY_MILLIS].map(|shift| midnight - offset(midnight + shift));
            let shows_day = |instant: &i64| instant + offset(*instant) >= midnight;
            Time([before, after].into_iter().filter(shows_day).min().unwrap_or(before))
        };
        Bounds { start: start_of(first), end: start_of(next.unwrap_or(first)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn time(text: &str) -> Time {
        Time::parse_rfc3339(text).unwrap()
    }

    /// A zone whose offset, in hours, changes once.
    fn zone(change: &str, before: i32, after: i32) -> impl Fn(Time) -> i32 + use<> {
        let change = time(change);
        move |at| 3600 * if at < change { before } else { after }
    }

    #[test]
    fn windows_follow_the_local_clock_through_summer_time() {
        let check = |window: Window, at, zone: &dyn Fn(Time) -> i32, start, end| {
            assert_eq!(window.around(time(at), zone), Bounds { start: time(start), end: time(end) }, "{at}");
        };
        let spring = zone("2026-03-29T01:00:00Z", 1, 2);
        check(Window::Day, "2026-03-29T12:00:00Z", &spring, "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00");
        check(Window::Week, "2026-03-29T21:59:00Z", &spring, "2026-03-23T00:00:00+01:00", "2026-03-30T00:00:00+02:00");
        check(Window::Month, "2026-02-28T23:00:00Z", &spring, "2026-03-01T00:00:00+01:00", "2026-04-01T00:00:00+02:00");
        let autumn = zone("2026-10-25T01:00:00Z", 2, 1);
        check(Window::Hour, "2026-10-25T01:30:00Z", &autumn, "2026-10-25T01:00:00Z", "2026-10-25T02:00:00Z");
        let skipped = zone("2026-03-08T05:00:00Z", -5, -4);
        check(Window::Day, "2026-03-08T12:00:00Z", &skipped, "2026-03-08T01:00:00-04:00", "2026-03-09T00:00:00-04:00");
        let repeated = zone("2026-11-01T05:00:00Z", -4, -5);
        check(Window::Day, "2026-11-01T05:30:00Z", &repeated, "2026-11-01T04:00:00Z", "2026-11-02T05:00:00Z");
        check(Window::Hour, "2026-01-01T00:10:00Z", &|_| 19_800, "2025-12-31T23:30:00Z", "2026-01-01T00:30:00Z");
    }

    proptest! {
        #[test]
        fn windows_leave_no_gap_and_do_not_overlap(
            minutes in -3_000..3_000_i64,
            (before, shift) in (-11..12_i32, prop::sample::select(vec![-1, 1])),
            window in prop::sample::select(vec![Window::Hour, Window::Day, Window::Week, Window::Month]),
        ) {
            let zone = zone("2026-06-01T00:00:00Z", before, before + shift);
            let at = Time(time("2026-06-01T00:00:00Z").0 + minutes * 60_000);
            let bounds = window.around(at, &zone);
            prop_assert!(bounds.contains(at));
            prop_assert_eq!(window.around(bounds.start, &zone), bounds);
            prop_assert_eq!(window.around(bounds.end, &zone).start, bounds.end);
        }
    }
}
