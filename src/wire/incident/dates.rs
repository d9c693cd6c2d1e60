//! Times as people and programs write them. The order of day and month is never guessed.
//!
//! General date parsers do not fit. They guess that order and zones such as IST, or lack usual spellings such as
//! `15:30 +0000 UTC`, and mending their input takes more code than this.

use std::sync::LazyLock;

use chrono::{Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};
use regex::Regex;

use crate::domain::time::Time;

/// Converts a time that names no zone, taking it as local.
pub type LocalZone = fn(NaiveDateTime) -> Option<Time>;

const UNREADABLE: &str = "cannot be read";
const AMBIGUOUS: &str = "is ambiguous, as the day or the month may come first";

/// Zone names, in minutes east of UTC. CST, IST and BST each name several zones, so they are left out.
#[rustfmt::skip]
const ZONES: [(&str, i64); 18] = [
    ("z", 0), ("utc", 0), ("gmt", 0), ("ut", 0), ("wet", 0), ("cet", 60), ("cest", 120), ("eet", 120), ("eest", 180),
    ("jst", 540), ("aest", 600), ("est", -300), ("edt", -240), ("cdt", -300), ("mst", -420), ("mdt", -360),
    ("pst", -480), ("pdt", -420),
];

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let clock = r"(?:^|[\st_,:@])([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?\s*(?:([ap])\.?m\b\.?)?|\s*([ap])\.?m\b\.?)";
    let offset = r"(?:\s*(?:utc|gmt)?\s*([+-])([0-9]{1,2})(?::?([0-9]{2}))?\b(?:\s*[(\[].*[)\]])?)?";
    Regex::new(&[clock, offset].concat()).expect("the pattern is valid")
});
static COMPACT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(20[0-9]{2})-?([0-9]{2})-?([0-9]{2})(?:[t _-]?([0-9]{2})[.-]?([0-9]{2})[.-]?([0-9]{2}))?((?:z|[+ ]|-[0-9]{4}$).*)?$")
        .expect("the pattern is valid")
});
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]+|\p{L}+").expect("the pattern is valid"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stated {
    Plain(Time),
    /// A date such as 25/12/2026, which shows whether its file puts the day or the month first.
    Ordered(Time, Order),
    Either {
        day_first: Time,
        month_first: Time,
    },
}

impl Order {
    /// The order that a file's dates show. `None` if none shows one, or if they disagree.
    pub fn settled_by<'a>(dates: impl Iterator<Item = &'a Stated>) -> Option<Order> {
        let mut shown = dates.filter_map(|date| if let Stated::Ordered(_, order) = date { Some(*order) } else { None });
        let first = shown.next()?;
        shown.all(|order| order == first).then_some(first)
    }
}

impl Stated {
    pub fn resolve(self, order: Option<Order>) -> Result<Time, &'static str> {
        match (self, order) {
            (Stated::Plain(time) | Stated::Ordered(time, _), _) => Ok(time),
            (Stated::Either { day_first, .. }, Some(Order::DayFirst)) => Ok(day_first),
            (Stated::Either { month_first, .. }, Some(Order::MonthFirst)) => Ok(month_first),
            (Stated::Either { .. }, None) => Err(AMBIGUOUS),
        }
    }

    /// The latest time that it can mean.
    pub fn latest(self, order: Option<Order>) -> Time {
        match self {
            Stated::Plain(time) | Stated::Ordered(time, _) => time,
            Stated::Either { day_first, month_first } => self.resolve(order).unwrap_or(day_first.max(month_first)),
        }
    }
}

pub fn parse(text: &str, local: LocalZone) -> Result<Stated, &'static str> {
    let mut text = text.trim().to_lowercase().replace('\u{2212}', "-");
    if let Some(parts) = COMPACT.captures(&text) {
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        let clock = if part(4).is_empty() { String::new() } else { format!(" {}:{}:{}", part(4), part(5), part(6)) };
        text = format!("{}-{}-{}{clock}{}", part(1), part(2), part(3), part(7));
    }
    from_number(&text, local).map(Stated::Plain).or_else(|| from_words(&text, local)).ok_or(UNREADABLE)
}

pub fn in_utc(time: NaiveDateTime) -> Option<Time> {
    Some(Time(time.and_utc().timestamp_millis()))
}

/// Reads a spreadsheet's count of days, or a Unix time in any unit. Their ranges do not overlap.
fn from_number(text: &str, local: LocalZone) -> Option<Time> {
    let (digits, zone) = text.strip_suffix(" utc").map_or((text, local), |digits| (digits, in_utc));
    // A spreadsheet's 1.77E+09 has lost its last digits.
    let number: f64 = Some(digits).filter(|digits| !digits.contains('e'))?.replace(',', ".").parse().ok()?;
    if (25_569.0..73_051.0).contains(&number) {
        let origin = NaiveDate::from_ymd_opt(1899, 12, 30)?.and_time(NaiveTime::MIN);
        return zone(origin + TimeDelta::seconds((number * 86_400.0).round() as i64));
    }
    let millis =
        [1e3, 1.0, 1e-3, 1e-6].into_iter().map(|unit| number * unit).find(|millis| (5e11..5e12).contains(millis));
    millis.map(|millis| Time(millis.round() as i64))
}

/// The time of day, its offset in minutes, and the text around them.
fn take_clock(text: &str) -> Option<(NaiveTime, Option<i64>, String)> {
    let Some(parts) = CLOCK.captures(text) else { return Some((NaiveTime::MIN, None, text.to_owned())) };
    let part = |index| parts.get(index).map(|part| part.as_str());
    let number = |index| part(index).and_then(|digits| digits.parse::<u32>().ok()).unwrap_or(0);
    let hour = match (part(5).or(part(6)), number(1)) {
        (Some("a"), 12) => 0,
        (Some("p"), hour @ 1..12) => hour + 12,
        (_, hour) => hour,
    };
    let millis = format!("{:0<3.3}", part(4).unwrap_or_default()).parse().ok()?;
    let minutes = i64::from(number(8) * 60 + number(9));
    let offset = part(7).map(|sign| if sign == "-" { -minutes } else { minutes });
    let whole = parts.get(0)?;
    let around = format!("{} {}", &text[..whole.start()], &text[whole.end()..]);
    Some((
        NaiveTime::from_hms_milli_opt(hour, number(2), number(3), millis).filter(|_| minutes <= 14 * 60)?,
        offset,
        around,
    ))
}

fn from_words(text: &str, local: LocalZone) -> Option<Stated> {
    let (clock, mut offset, date) = take_clock(text)?;
    let (mut numbers, mut month) = (Vec::new(), None);
    for word in WORD.find_iter(&date).map(|word| word.as_str()) {
        if let Ok(number) = word.parse::<u32>() {
            numbers.push((number, word.len() == 4));
        } else if let Ok(named) = word.replace("sept", "sep").parse::<Month>().or_else(|_| word.parse()) {
            month = Some(named.number_from_month());
        } else if let Some((_, minutes)) = ZONES.iter().find(|(name, _)| *name == word) {
            offset = offset.or(Some(*minutes));
        } else if word.parse::<Weekday>().is_err()
            && !["st", "nd", "rd", "th", "at", "of", "年", "月", "日"].contains(&word)
        {
            return None;
        }
    }
    // Go and .NET write the year 0001 for a time that is not set, which must not be read as 2001.
    let century = if numbers.iter().any(|(_, has_four_digits)| *has_four_digits) { 0 } else { 2000 };
    let on = |year: u32, month, day| {
        let year = Some(if year < 100 { year + century } else { year }).filter(|year| (1970..2200).contains(year))?;
        let time = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?.and_time(clock);
        offset.map_or_else(|| local(time), |minutes| in_utc(time - TimeDelta::minutes(minutes)))
    };
    match (month, numbers.as_slice()) {
        (Some(month), &[(year, true), (day, _)] | &[(day, _), (year, _)])
        | (None, &[(year, true), (month, _), (day, _)]) => on(year, month, day).map(Stated::Plain),
        // In 26-03-02 even the year could be at either end.
        (None, &[_, _, (_, false)]) if date.contains('-') => None,
        (None, &[(first, _), (second, _), (year, _)]) => match (on(year, second, first), on(year, first, second)) {
            // Locales that write dates with dots put the day first.
            (Some(time), Some(other)) if time == other || date.contains('.') => Some(Stated::Plain(time)),
            (Some(day_first), Some(month_first)) => Some(Stated::Either { day_first, month_first }),
            (Some(time), None) => Some(Stated::Ordered(time, Order::DayFirst)),
            (None, time) => Some(Stated::Ordered(time?, Order::MonthFirst)),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, &'static str> {
        let one_hour_east = |time| in_utc(time - TimeDelta::hours(1));
        Ok(parse(text, one_hour_east)?.resolve(None)?.rfc3339())
    }

    #[test]
    fn every_usual_spelling_gives_the_same_time() {
        let spellings = "2026-03-14T14:30:00Z|2026-03-14 15:30|2026-03-14 09:30:00-05|2026-03-14T20:00:00.000+0530|\
            20260314T143000Z|20260314153000|2026/3/14 3:30 PM|14.03.2026 15:30|3/14/26 15:30|14-Mar-26 15:30|\
            Sat, 14 Mar 2026 14:30:00 GMT|March 14th, 2026 at 9:30 a.m. EST|Sat Mar 14 14:30:00 UTC 2026|\
            14/Mar/2026:14:30:00 +0000|2026-03-14 16:30 UTC+2|2026-03-14T15:30:00+01:00[Europe/Paris]|\
            1773498600|1773498600000|1773498600000000000|46095.645833|46095,645833";
        for spelling in spellings.split('|') {
            assert_eq!(read(spelling).as_deref(), Ok("2026-03-14T14:30:00.000Z"), "{spelling}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        assert_eq!(read("01/02/2026"), Err(AMBIGUOUS));
        for text in
            ["yesterday", "14 March", "2026-02-30", "2026-03-14 10:00 IST", "1.77E+09", "26-03-02", "7", "10:00"]
        {
            assert_eq!(read(text), Err(UNREADABLE), "{text}");
        }
    }
}
