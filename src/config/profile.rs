//! Profiles: named sets of limits and responses, each a list of differences from a built-in one.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::Deserialize;

use super::limit::OrOff;
use super::{Config, ConfigError};
use crate::domain::event::images::{ImageLimits, OnTotals};
use crate::domain::event::policy::{PerTool, Policy, Response, ResultLimits};
use crate::domain::id::Name;
use crate::domain::money::Usd;
use crate::domain::text::suggestion;
use crate::domain::time::Minutes;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BuiltIn {
    Unattended,
    Interactive,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    extends: Option<BuiltIn>,
    max_iterations: Option<OrOff<u64>>,
    max_cost_usd: Option<OrOff<Usd>>,
    on_cost_ceiling: Option<Response>,
    max_turns: Option<OrOff<u64>>,
    max_minutes: Option<OrOff<Minutes>>,
    burn_rate: Option<OrOff<Usd>>,
    on_burn_rate: Option<AlertOrKill>,
    large_result_bytes: Option<OrOff<u64>>,
    max_result_bytes: Option<OrOff<NonZeroU64>>,
    refusals_before_kill: Option<OrOff<NonZeroU64>>,
    finish_calls_seconds: Option<u64>,
    error_window_seconds: Option<NonZeroU64>,
    storm_errors: Option<NonZeroU64>,
    on_error_storm: Option<Response>,
    stuck_errors: Option<NonZeroU64>,
    on_stuck: Option<AlertOrKill>,
    on_loop: Option<Response>,
    loop_rounds: Option<Rounds>,
    loop_window: Option<Rounds>,
    poll_seconds: Option<NonZeroU64>,
    poll_rounds: Option<Rounds>,
    loop_rounds_per_tool: Option<BTreeMap<Name, Rounds>>,
    max_calls_per_tool: Option<BTreeMap<Name, u64>>,
    ignored_arguments: Option<Vec<Name>>,
    on_near_duplicates: Option<AlertOrKill>,
    rate_limit_errors: Option<NonZeroU64>,
    on_rate_limit: Option<AlertOrOff>,
    on_auth: Option<AlertOrKill>,
    hung_call_seconds: Option<NonZeroU64>,
    on_hung_call: Option<AlertOrKill>,
    healed_turns: Option<NonZeroU64>,
    idle_seconds: Option<NonZeroU64>,
    max_inline_bytes: Option<OrOff<u64>>,
    max_image_bytes: Option<OrOff<u64>>,
    max_image_side: Option<OrOff<u64>>,
    max_images: Option<OrOff<u64>>,
    max_total_image_bytes: Option<OrOff<u64>>,
    many_images: Option<OrOff<u64>>,
    many_images_side: Option<NonZeroU64>,
    on_image_totals: Option<OnTotals>,
    checkpoint_calls: Option<NonZeroU64>,
    on_wrong_tenant: Option<Response>,
    review_page_seconds: Option<u64>,
    judge_failures: Option<u64>,
    judge_window: Option<NonZeroU64>,
    on_schema_drift: Option<Response>,
    on_blocked_version: Option<Response>,
    on_job_failed: Option<AlertOrOff>,
    backoff_seconds: Option<OrOff<u64>>,
    preflight: Option<Vec<Name>>,
}

impl Profile {
    fn image_limits(&self, base: ImageLimits) -> ImageLimits {
        let or = |set: Option<OrOff<u64>>, base| set.map_or(base, |limit| limit.0);
        ImageLimits {
            max_inline_bytes: or(self.max_inline_bytes, base.max_inline_bytes),
            max_image_bytes: or(self.max_image_bytes, base.max_image_bytes),
            max_image_side: or(self.max_image_side, base.max_image_side),
            max_images: or(self.max_images, base.max_images),
            max_total_image_bytes: or(self.max_total_image_bytes, base.max_total_image_bytes),
            many_images: or(self.many_images, base.many_images),
            many_images_side: self.many_images_side.map_or(base.many_images_side, u64::from),
            on_totals: self.on_image_totals.unwrap_or(base.on_totals),
        }
    }

    fn applied_to(&self, base: Policy) -> Policy {
        Policy {
            max_iterations: self.max_iterations.map_or(base.max_iterations, |limit| limit.0),
            max_cost: self.max_cost_usd.map_or(base.max_cost, |limit| limit.0),
            on_cost_ceiling: self.on_cost_ceiling.unwrap_or(base.on_cost_ceiling),
            max_turns: self.max_turns.map_or(base.max_turns, |limit| limit.0),
            max_minutes: self.max_minutes.map_or(base.max_minutes, |limit| limit.0),
            burn_rate: self.burn_rate.map_or(base.burn_rate, |limit| limit.0),
            on_burn_rate: self.on_burn_rate.map_or(base.on_burn_rate, Response::from),
            results: ResultLimits {
                large_bytes: self.large_result_bytes.map_or(base.results.large_bytes, |limit| limit.0),
                max_bytes: self.max_result_bytes.map_or(base.results.max_bytes, |limit| limit.0.map(u64::from)),
            },
            refusals_before_kill: self
                .refusals_before_kill
                .map_or(base.refusals_before_kill, |limit| limit.0.map(u64::from)),
            finish_calls_seconds: self.finish_calls_seconds.unwrap_or(base.finish_calls_seconds),
            error_window_seconds: self.error_window_seconds.map_or(base.error_window_seconds, u64::from),
            storm_errors: self.storm_errors.map_or(base.storm_errors, u64::from),
            on_error_storm: self.on_error_storm.unwrap_or(base.on_error_storm),
            stuck_errors: self.stuck_errors.map_or(base.stuck_errors, u64::from),
            on_stuck: self.on_stuck.map_or(base.on_stuck, Response::from),
            on_loop: self.on_loop.unwrap_or(base.on_loop),
            loop_rounds: self.loop_rounds.map_or(base.loop_rounds, u64::from),
            loop_window: self.loop_window.map_or(base.loop_window, u64::from),
            poll_seconds: self.poll_seconds.map_or(base.poll_seconds, u64::from),
            poll_rounds: self.poll_rounds.map_or(base.poll_rounds, u64::from),
            loop_rounds_per_tool: self.loop_rounds_per_tool.as_ref().map_or(base.loop_rounds_per_tool, per_tool),
            max_calls_per_tool: self.max_calls_per_tool.as_ref().map_or(base.max_calls_per_tool, per_tool),
            ignored_arguments: self.ignored_arguments.clone().unwrap_or(base.ignored_arguments),
            on_near_duplicates: self.on_near_duplicates.map_or(base.on_near_duplicates, Response::from),
            rate_limit_errors: self.rate_limit_errors.map_or(base.rate_limit_errors, u64::from),
            on_rate_limit: self.on_rate_limit.map_or(base.on_rate_limit, Response::from),
            on_auth: self.on_auth.map_or(base.on_auth, Response::from),
            hung_call_seconds: self.hung_call_seconds.map_or(base.hung_call_seconds, u64::from),
            on_hung_call: self.on_hung_call.map_or(base.on_hung_call, Response::from),
            healed_turns: self.healed_turns.map_or(base.healed_turns, u64::from),
            idle_seconds: self.idle_seconds.map_or(base.idle_seconds, u64::from),
            checkpoint_calls: self.checkpoint_calls.map_or(base.checkpoint_calls, u64::from),
            images: self.image_limits(base.images),
            on_wrong_tenant: self
                .on_wrong_tenant
                .map_or(base.on_wrong_tenant, |response| response.max(Response::Alert)),
            review_page_seconds: self.review_page_seconds.unwrap_or(base.review_page_seconds),
            judge_failures: self.judge_failures.unwrap_or(base.judge_failures),
            judge_window: self.judge_window.map_or(base.judge_window, u64::from),
            on_schema_drift: self.on_schema_drift.unwrap_or(base.on_schema_drift),
            on_blocked_version: self.on_blocked_version.unwrap_or(base.on_blocked_version),
            on_job_failed: self.on_job_failed.map_or(base.on_job_failed, Response::from),
            backoff_seconds: self.backoff_seconds.map_or(base.backoff_seconds, |limit| limit.0.unwrap_or(0)),
            preflight: self.preflight.clone().unwrap_or(base.preflight),
            max_total_cost: base.max_total_cost,
            sees_progress: base.sees_progress,
            profile: base.profile,
        }
    }
}

impl Config {
    pub fn policy(&self, name: &str) -> Result<Policy, ConfigError> {
        let profile = self.profiles.get(name);
        let base = match (name, profile.and_then(|profile| profile.extends)) {
            ("unattended", _) => Policy::unattended(),
            ("interactive", _) => Policy::interactive(),
            (_, Some(BuiltIn::Interactive)) => self.policy("interactive")?,
            _ if profile.is_some() => self.policy("unattended")?,
            _ => {
                let known =
                    ["unattended", "interactive"].into_iter().chain(self.profiles.keys().map(|name| name.as_str()));
                let hint = suggestion(name, known);
                return Err(ConfigError::new(format_args!("there is no profile `{name}`; {hint}")));
            }
        };
        let policy = profile.map_or(base.clone(), |profile| profile.applied_to(base));
        Ok(Policy { profile: name.into(), ..policy })
    }
}

/// The responses of a guard that has no single call to refuse.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AlertOrKill {
    Off,
    Alert,
    Kill,
}

impl From<AlertOrKill> for Response {
    fn from(response: AlertOrKill) -> Response {
        match response {
            AlertOrKill::Off => Response::Off,
            AlertOrKill::Alert => Response::Alert,
            AlertOrKill::Kill => Response::Kill,
        }
    }
}

/// The responses of a guard that must never stop a session.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AlertOrOff {
    Off,
    Alert,
}

impl From<AlertOrOff> for Response {
    fn from(response: AlertOrOff) -> Response {
        match response {
            AlertOrOff::Off => Response::Off,
            AlertOrOff::Alert => Response::Alert,
        }
    }
}

/// A count of repeats, within what the loop guard remembers.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u64")]
struct Rounds(u64);

impl TryFrom<u64> for Rounds {
    type Error = &'static str;

    fn try_from(rounds: u64) -> Result<Rounds, &'static str> {
        (2..=1000).contains(&rounds).then_some(Rounds(rounds)).ok_or("expected a whole number from 2 to 1000")
    }
}

impl From<Rounds> for u64 {
    fn from(rounds: Rounds) -> u64 {
        rounds.0
    }
}

fn per_tool<T: Copy + Into<u64>>(numbers: &BTreeMap<Name, T>) -> PerTool {
    PerTool(numbers.iter().map(|(tool, number)| (tool.clone(), (*number).into())).collect())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_profile_holds_only_its_differences() {
        let text = "[profiles.unattended]\nmax_cost_usd = 2\n[profiles.batch]\nmax_iterations = 'off'\n[profiles.desk]\nextends = 'interactive'";
        let config = Config::parse(text, Path::new("c.toml")).unwrap();
        let batch = config.policy("batch").unwrap();
        assert_eq!(
            (batch.max_iterations, batch.max_cost, batch.on_stuck),
            (None, Usd::from_dollars(2.0), Response::Kill)
        );
        assert_eq!(config.policy("desk").unwrap().on_stuck, Response::Alert);
        assert!(config.policy("bach").unwrap_err().to_string().ends_with("did you mean `batch`?"));
    }
}
