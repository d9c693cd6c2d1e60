//! A session's limits and responses. They are a journal record, so every process enforces the same ones.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::id::Name;
use super::images::ImageLimits;
use super::money::Usd;

/// What a guard does when it trips, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Off,
    Alert,
    Refuse,
    Kill,
}

/// Fields that a stored policy lacks take the `interactive` value, which never stops an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub profile: Name,
    pub max_iterations: Option<u64>,
    pub max_cost: Option<Usd>,
    pub on_cost_ceiling: Response,
    pub refusals_before_kill: Option<u64>,
    pub finish_calls_seconds: u64,
    pub error_window_seconds: u64,
    pub storm_errors: u64,
    pub on_error_storm: Response,
    pub stuck_errors: u64,
    pub on_stuck: Response,
    /// After this a named job ends, and a guessed session's budget starts afresh.
    pub idle_seconds: u64,
    pub images: ImageLimits,
    pub checkpoint_calls: u64,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy::interactive()
    }
}

impl Policy {
    pub fn interactive() -> Policy {
        Policy {
            profile: Name::const_new("interactive"),
            max_iterations: None,
            max_cost: None,
            on_cost_ceiling: Response::Kill,
            refusals_before_kill: Some(3),
            finish_calls_seconds: 10,
            error_window_seconds: 30,
            storm_errors: 3,
            on_error_storm: Response::Alert,
            stuck_errors: 3,
            on_stuck: Response::Alert,
            idle_seconds: 1800,
            images: ImageLimits::default(),
            checkpoint_calls: 10,
        }
    }

    pub fn unattended() -> Policy {
        Policy {
            profile: Name::const_new("unattended"),
            max_iterations: Some(25),
            images: ImageLimits { max_inline_bytes: Some(100_000), ..ImageLimits::default() },
            max_cost: Some(Usd(500_000_000)),
            on_error_storm: Response::Kill,
            on_stuck: Response::Kill,
            ..Policy::interactive()
        }
    }

    /// The limits of a recovery: half, rounded down.
    pub fn halved(&self) -> Policy {
        Policy {
            max_iterations: self.max_iterations.map(|calls| calls / 2),
            max_cost: self.max_cost.map(|cost| Usd(cost.0 / 2)),
            ..self.clone()
        }
    }

    pub fn idle_gap(&self) -> Duration {
        Duration::from_secs(self.idle_seconds)
    }

    pub fn error_window(&self) -> Duration {
        Duration::from_secs(self.error_window_seconds)
    }

    /// For example "25 tool calls and $0.50".
    pub fn limits_in_words(&self) -> String {
        let calls =
            self.max_iterations.map_or("no cap on tool calls".to_owned(), |cap| super::text::count(cap, "tool call"));
        let cost = self.max_cost.map_or("no cost ceiling".to_owned(), |ceiling| ceiling.to_string());
        format!("{calls} and {cost}")
    }
}
