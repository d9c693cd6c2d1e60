//! A session's limits and responses. They are a journal record, so every process enforces the same ones.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::images::{ImageLimits, OnTotals};
use crate::domain::id::Name;
use crate::domain::money::Usd;
use crate::domain::text::count;
use crate::domain::time::Minutes;

/// Arguments that hosts and models vary without asking for anything new.
pub const IGNORED_ARGUMENTS: [&str; 5] = ["task_progress", "explanation", "timeout", "timeout_ms", "request_id"];

/// A number for some tools, each named as `server/tool`, `tool` or `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerTool(pub BTreeMap<Name, u64>);

impl PerTool {
    /// The number for this call's tool. The most specific name wins.
    pub fn get(&self, call: &Call) -> Option<u64> {
        let named = self.0.iter().filter(|(tool, _)| call.is_named(tool)).max_by_key(|(tool, _)| tool.len());
        named.map(|(_, number)| number).or_else(|| self.0.get("*")).copied()
    }

    pub fn largest(&self) -> u64 {
        self.0.values().copied().max().unwrap_or(0)
    }
}

/// The limits on the text of one tool result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultLimits {
    /// A larger result gets a warning.
    pub large_bytes: Option<u64>,
    /// A larger result is cut.
    pub max_bytes: Option<u64>,
}

/// What a guard does when it trips, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Off,
    Alert,
    Refuse,
    Kill,
}

/// A session's limits and responses. A field that a stored policy lacks takes its `interactive` value, which never
/// stops an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub profile: Name,
    pub max_iterations: Option<u64>,
    pub max_cost: Option<Usd>,
    pub on_cost_ceiling: Response,
    /// The limit on the cost of a run together with its jobs. It is no setting: only `run`'s flag gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_total_cost: Option<Usd>,
    pub max_turns: Option<u64>,
    pub max_minutes: Option<Minutes>,
    /// The most that the session is expected to spend in a minute.
    pub burn_rate: Option<Usd>,
    pub on_burn_rate: Response,
    pub results: ResultLimits,
    pub refusals_before_kill: Option<u64>,
    pub finish_calls_seconds: u64,
    pub error_window_seconds: u64,
    pub storm_errors: u64,
    pub on_error_storm: Response,
    pub stuck_errors: u64,
    pub on_stuck: Response,
    /// Whether the loop and storm guards take a change between two calls as work. It is no setting: only a policy that
    /// was stored without it lacks it, so that its journal keeps its verdicts.
    #[serde(default)]
    pub sees_progress: bool,
    pub on_loop: Response,
    pub loop_rounds: u64,
    pub loop_window: u64,
    pub poll_seconds: u64,
    pub poll_rounds: u64,
    pub loop_rounds_per_tool: PerTool,
    pub max_calls_per_tool: PerTool,
    pub ignored_arguments: Vec<Name>,
    pub on_near_duplicates: Response,
    pub rate_limit_errors: u64,
    pub on_rate_limit: Response,
    pub on_auth: Response,
    pub hung_call_seconds: u64,
    pub on_hung_call: Response,
    pub healed_turns: u64,
    /// After this long without traffic, a named job ends, and a session with a guessed id gets a new budget.
    pub idle_seconds: u64,
    pub images: ImageLimits,
    pub checkpoint_calls: u64,
    /// What follows a wrong tenant's reply. The reply itself is always withheld.
    pub on_wrong_tenant: Response,
    pub review_page_seconds: u64,
    /// More failures than this among the last `judge_window` hold the session.
    pub judge_failures: u64,
    pub judge_window: u64,
    pub on_schema_drift: Response,
    pub on_blocked_version: Response,
    /// Whether a named run that fails files an incident.
    pub on_job_failed: Response,
    /// The longest that one call waits for a rate limit to pass.
    pub backoff_seconds: u64,
    /// The servers that `run` checks first.
    pub preflight: Vec<Name>,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy::interactive()
    }
}

impl Policy {
    /// This policy with another's limits on cost and turns, in place of those that it does not set.
    pub fn or_model_limits(&self, other: &Policy) -> Policy {
        let Policy { max_cost, on_cost_ceiling, .. } = *if self.max_cost.is_some() { self } else { other };
        let (max_total_cost, max_turns) =
            (self.max_total_cost.or(other.max_total_cost), self.max_turns.or(other.max_turns));
        Policy { max_cost, on_cost_ceiling, max_total_cost, max_turns, ..self.clone() }
    }

    /// Takes a ceiling that a flag gives. It is enforced, even if the profile would only alert.
    pub fn override_ceiling(&mut self, ceiling: Option<Usd>) {
        self.max_cost = ceiling.or(self.max_cost);
        if ceiling.is_some() && self.on_cost_ceiling < Response::Refuse {
            self.on_cost_ceiling = Response::Kill;
        }
    }

    pub fn interactive() -> Policy {
        Policy {
            profile: Name::const_new("interactive"),
            max_iterations: None,
            max_cost: None,
            on_cost_ceiling: Response::Kill,
            max_total_cost: None,
            max_turns: None,
            max_minutes: None,
            burn_rate: None,
            on_burn_rate: Response::Alert,
            results: ResultLimits { large_bytes: Some(200_000), max_bytes: None },
            refusals_before_kill: Some(3),
            finish_calls_seconds: 10,
            error_window_seconds: 30,
            storm_errors: 3,
            on_error_storm: Response::Alert,
            stuck_errors: 3,
            on_stuck: Response::Alert,
            sees_progress: true,
            on_loop: Response::Alert,
            loop_rounds: 5,
            loop_window: 20,
            poll_seconds: 15,
            poll_rounds: 20,
            loop_rounds_per_tool: PerTool::default(),
            max_calls_per_tool: PerTool::default(),
            ignored_arguments: IGNORED_ARGUMENTS.map(Name::const_new).into(),
            on_near_duplicates: Response::Alert,
            rate_limit_errors: 1,
            on_rate_limit: Response::Alert,
            on_auth: Response::Alert,
            hung_call_seconds: 120,
            on_hung_call: Response::Alert,
            healed_turns: 3,
            idle_seconds: 1800,
            images: ImageLimits { on_totals: OnTotals::Alert, ..ImageLimits::default() },
            checkpoint_calls: 10,
            on_wrong_tenant: Response::Alert,
            review_page_seconds: 600,
            judge_failures: 1,
            judge_window: 20,
            on_schema_drift: Response::Alert,
            on_blocked_version: Response::Refuse,
            on_job_failed: Response::Off,
            backoff_seconds: 30,
            preflight: Vec::new(),
        }
    }

    pub fn unattended() -> Policy {
        Policy {
            profile: Name::const_new("unattended"),
            max_iterations: Some(25),
            images: ImageLimits { max_inline_bytes: Some(100_000), ..ImageLimits::default() },
            max_cost: Some(Usd(500_000_000)),
            on_error_storm: Response::Refuse,
            on_stuck: Response::Kill,
            on_wrong_tenant: Response::Refuse,
            on_loop: Response::Refuse,
            on_schema_drift: Response::Refuse,
            on_job_failed: Response::Alert,
            ..Policy::interactive()
        }
    }

    /// The limits of a recovery: half, rounded down.
    pub fn halved(&self) -> Policy {
        Policy {
            max_iterations: self.max_iterations.map(|calls| calls / 2),
            max_cost: self.max_cost.map(|cost| Usd(cost.0 / 2)),
            max_total_cost: self.max_total_cost.map(|cost| Usd(cost.0 / 2)),
            max_turns: self.max_turns.map(|turns| turns / 2),
            max_minutes: self.max_minutes.map(|time| Minutes(time.0 / 2)),
            ..self.clone()
        }
    }

    pub fn idle_gap(&self) -> Duration {
        Duration::from_secs(self.idle_seconds)
    }

    pub fn error_window(&self) -> Duration {
        Duration::from_secs(self.error_window_seconds)
    }

    /// The limits for a message, such as "25 tool calls and $0.50".
    pub fn limits_in_words(&self) -> String {
        let calls = self.max_iterations.map_or("no cap on tool calls".to_owned(), |cap| count(cap, "tool call"));
        let cost = self.max_cost.map_or("no cost ceiling".to_owned(), |ceiling| ceiling.to_string());
        let others = [
            self.max_turns.map(|cap| count(cap, "model turn")),
            self.max_minutes.map(|limit| limit.to_string()),
            self.burn_rate.map(|rate| format!("{rate} a minute")),
        ];
        let first: Vec<String> = std::iter::once(calls).chain(others.into_iter().flatten()).collect();
        let total = self.max_total_cost.map(|total| format!("; {total} together with its jobs"));
        format!("{} and {cost}{}", first.join(", "), total.unwrap_or_default())
    }
}
