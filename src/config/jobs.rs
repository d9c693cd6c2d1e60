//! The config's `[jobs.NAME]`: when a job is expected, how it is started again, and when its restarts are a loop.

use std::num::NonZeroU64;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Config;
use super::limit::OrOff;
use crate::domain::id::SessionId;
use crate::domain::state::job::LoopRule;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSettings {
    expect_every: Option<Period>,
    rerun: Option<CommandLine>,
    max_stops: OrOff<NonZeroU64>,
    stop_window: Period,
}

impl Default for JobSettings {
    fn default() -> JobSettings {
        let stop_window = Period(Duration::from_hours(1));
        JobSettings { expect_every: None, rerun: None, max_stops: OrOff(NonZeroU64::new(3)), stop_window }
    }
}

impl JobSettings {
    /// The longest time from one success to the next.
    pub fn expect_every(&self) -> Option<Duration> {
        self.expect_every.map(|period| period.0)
    }

    /// The command that starts the job. It is never empty.
    pub fn rerun(&self) -> Option<&[String]> {
        self.rerun.as_ref().map(|command| command.0.as_slice())
    }

    pub fn loop_rule(&self) -> LoopRule {
        LoopRule { max_stops: self.max_stops.0.map(u64::from), window: self.stop_window.0 }
    }
}

impl Config {
    /// A job's settings, which are the defaults if the config does not list it.
    pub fn job(&self, name: &SessionId) -> JobSettings {
        self.jobs.get(name).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
struct Period(Duration);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Period, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        let period = value.as_str().and_then(|text| humantime::parse_duration(text).ok());
        let expected = || D::Error::custom("expected a time above 0 with its unit, such as \"25h\", \"90m\" or \"7d\"");
        period.filter(|period| period.as_millis() > 0).map(Period).ok_or_else(expected)
    }
}

#[derive(Clone, Debug)]
struct CommandLine(Vec<String>);

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<CommandLine, D::Error> {
        let words: Option<Vec<String>> = toml::Value::deserialize(deserializer)?.try_into().ok();
        let has_program = |words: &Vec<String>| words.first().is_some_and(|program| !program.trim().is_empty());
        let expected = "expected a program and its arguments, such as [\"systemctl\", \"start\", \"nightly\"]";
        words.filter(has_program).map(CommandLine).ok_or_else(|| D::Error::custom(expected))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_bad_key_or_value_is_refused_with_its_line() {
        let cases = [
            ("[jobs.a]\n\nexpect_evry = '1h'", ":3: unknown key `expect_evry`; did you mean `expect_every`?"),
            ("[jobs.a]\nexpect_every = 'daily'", ":2: `expect_every`: expected a time above 0"),
            ("[jobs.a]\nexpect_every = 25", ":2: `expect_every`: expected a time above 0"),
            ("[jobs.a]\nexpect_every = '0s'", ":2: `expect_every`: expected a time above 0"),
            ("[jobs.a]\nexpect_every = '-1h'", ":2: `expect_every`: expected a time above 0"),
            ("[jobs.a]\nrerun = 'systemctl start a'", ":2: `rerun`: expected a program and its arguments"),
            ("[jobs.a]\nrerun = []", ":2: `rerun`: expected a program"),
            ("[jobs.a]\nrerun = ['']", ":2: `rerun`: expected a program"),
            ("[jobs.a]\nrerun = ['sleep', 1]", ":2: `rerun`: expected a program"),
            ("[jobs.a]\nmax_stops = 0", ":2: `max_stops`: expected a whole number above 0"),
            ("[jobs.a]\n[jobs.'b/c']", ":2: \"b/c\" is not a valid session id"),
        ];
        for (text, expected) in cases {
            let error = Config::parse(text, Path::new("/c.toml")).unwrap_err().to_string();
            assert!(error.starts_with(&format!("/c.toml{expected}")), "{error}");
        }
    }
}
