//! What an HTTP reply's headers say of a rate limit, in the spellings that APIs use.

use std::time::Duration;

use crate::domain::event::health::Headroom;
use crate::domain::time::Time;

/// The length of the longest span that Go writes. `humantime` panics on a longer one that adds up to 2^64 seconds.
const MAX_SPAN_BYTES: usize = 24;

#[derive(Debug, Default, PartialEq)]
pub struct RateHeaders {
    pub headroom: Option<Headroom>,
    pub retry_after: Option<Duration>,
}

impl RateHeaders {
    pub fn read<'a>(headers: impl IntoIterator<Item = (&'a str, &'a str)>, now: Time) -> RateHeaders {
        let (mut remaining, mut limit, mut resets_at, mut retry_at) = (None, None, None, None);
        let number = |value: &str| value.split([',', ';']).next()?.trim().parse().ok();
        let could_matter = |name: &str| matches!(name.as_bytes().first(), Some(b'x' | b'X' | b'r' | b'R'));
        for (name, value) in headers.into_iter().filter(|(name, _)| could_matter(name)) {
            let name = name.to_ascii_lowercase().replace("rate-limit", "ratelimit");
            match name.trim_start_matches("x-").trim_end_matches("-requests") {
                "ratelimit-remaining" => remaining = number(value),
                "ratelimit-limit" => limit = number(value),
                "ratelimit-reset" | "ratelimit-reset-after" => resets_at = moment(value, now),
                "retry-after" => retry_at = retry_at.or(moment(value, now)),
                "retry-after-ms" => retry_at = number(value).map(|millis| now + Duration::from_millis(millis)),
                "ratelimit" => {
                    for (key, value) in value.split([',', ';']).filter_map(|part| part.trim().split_once('=')) {
                        match key {
                            "r" | "remaining" => remaining = number(value),
                            "t" | "reset" => resets_at = moment(value, now),
                            "limit" => limit = number(value),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        RateHeaders {
            headroom: remaining.map(|remaining| Headroom { remaining, limit, resets_at, seen_at: now }),
            retry_after: retry_at.or(resets_at.filter(|_| remaining == Some(0))).map(|at| at.since(now)),
        }
    }
}

/// A date, a Unix time in seconds or milliseconds, or a span such as `30` or `6m0s`.
fn moment(value: &str, now: Time) -> Option<Time> {
    let value = value.trim();
    let after = |start: Time, seconds: f64| Duration::try_from_secs_f64(seconds).ok().map(|span| start + span);
    match value.parse::<f64>() {
        Ok(millis) if millis >= 1e12 => after(Time(0), millis / 1e3),
        Ok(seconds) if seconds >= 1e9 => after(Time(0), seconds),
        Ok(seconds) => after(now, seconds),
        Err(_) => Time::parse_rfc3339(value)
            .or_else(|| chrono::DateTime::parse_from_rfc2822(value).ok().map(|date| Time(date.timestamp_millis())))
            .or_else(|| {
                humantime::parse_duration(Some(value).filter(|span| span.len() <= MAX_SPAN_BYTES)?)
                    .ok()
                    .map(|span| now + span)
            }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1_800_000_000_000);

    #[test]
    fn the_usual_spellings_are_read() {
        let cases: [&[(&str, &str)]; 6] = [
            &[("X-RateLimit-Remaining", "7"), ("X-RateLimit-Reset", "1800000090")],
            &[("x-rate-limit-remaining", "7"), ("x-rate-limit-reset", "1800000090000")],
            &[("RateLimit-Remaining", "7"), ("RateLimit-Reset", "90")],
            &[("x-ratelimit-remaining-requests", "7"), ("x-ratelimit-reset-requests", "1m30s")],
            &[("RateLimit", "\"default\";r=7;t=90")],
            &[("RateLimit", "limit=100, remaining=7, reset=90")],
        ];
        for headers in cases {
            let headroom = RateHeaders::read(headers.iter().copied(), NOW).headroom.unwrap();
            assert_eq!((headroom.remaining, headroom.resets_at), (7, Some(Time(NOW.0 + 90_000))), "{headers:?}");
        }
    }

    #[test]
    fn a_delay_is_seconds_or_a_date_and_nonsense_is_none() {
        let delay = |value| RateHeaders::read([("Retry-After", value)], NOW).retry_after.map(|span| span.as_secs());
        let values = ["30", "Fri, 15 Jan 2027 08:00:30 GMT", "-1", "NaN", "soon", ""];
        assert_eq!(values.map(delay), [Some(30), Some(30), None, None, None, None]);
    }

    #[test]
    fn a_span_may_have_several_units_and_fractions() {
        let delay = |value| RateHeaders::read([("Retry-After", value)], NOW).retry_after.map(|span| span.as_millis());
        let values = ["6m0s", "20ms", "7.66s", "1h2m3.5s", "0s", "-1s", "18446744073709551615s1000ms"];
        assert_eq!(values.map(delay), [Some(360_000), Some(20), Some(7_660), Some(3_723_500), Some(0), None, None]);
    }
}
