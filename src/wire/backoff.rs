//! Reads from an error how long a server asks its client to wait.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

/// The delay in an error's text or JSON, as in `retry_after_seconds: 30`, `"retryDelay": "7s"` or "try again in 2
/// minutes".
pub fn retry_after(error: &str) -> Option<Duration> {
    static DELAY: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)(?:retry[ _-]?(?:after|delay|in)|try again (?:in|after))([a-z_]*)[\\"':= ]*([0-9]+(?:\.[0-9]+)?) ?([a-z]*)"#).ok()
    });
    let found = DELAY.as_ref()?.captures(error)?;
    let unit = format!("{}{}", found[1].trim_start_matches('_'), &found[3]).to_lowercase();
    let seconds = match unit.as_str() {
        unit if unit.starts_with("ms") || unit.starts_with("milli") => 0.001,
        unit if unit == "m" || unit.starts_with("min") => 60.0,
        unit if unit == "h" || unit.starts_with("hour") => 3600.0,
        _ => 1.0,
    };
    Duration::try_from_secs_f64(found[2].parse::<f64>().ok()? * seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_are_read() {
        let cases = [
            (r#"{"code":"RATE_LIMITED","retry_after":30}"#, 30_000),
            (r#"{\"retry_after_seconds\": 2}"#, 2_000),
            (r#"{"retryAfterMs": 250}"#, 250),
            (r#""retryDelay": "1.5s""#, 1_500),
            ("Please try again in 2 minutes.", 120_000),
        ];
        for (error, millis) in cases {
            assert_eq!(retry_after(error), Some(Duration::from_millis(millis)), "{error}");
        }
        assert_eq!(retry_after("429 Too Many Requests"), None);
    }
}
