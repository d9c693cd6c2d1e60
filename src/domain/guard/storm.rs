//! The error storm: one tool or model gives the same error again and again within the error window.
//!
//! A tool's storm escalates. It warns, then refuses the call that keeps failing, and kills an agent that still sends it.

use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::{Call, Cause, ToolRef};
use crate::domain::state::errors::{Origin, Streak};
use crate::domain::state::repeats::Failing;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let policy = session.policy();
    let escalates = policy.sees_progress && policy.on_error_storm != Response::Kill;
    let is_storm = |streak: &Streak| {
        streak.times.len() as u64 >= policy.storm_errors
            && !streak.latest.class.is_transient()
            && now.since(streak.latest.at) < policy.error_window()
    };
    let streaks = session.errors.streaks().filter(|(origin, _)| origin.tool().is_none() || !escalates);
    let at_once =
        streaks.filter(|(_, streak)| is_storm(streak)).map(|(origin, streak)| describe(origin, streak, policy));
    let failing = session.repeats.retries.iter().filter(|_| escalates);
    at_once.chain(failing.filter_map(|(tool, failing)| escalate(tool, failing, policy, now))).collect()
}

pub fn is_latched(session: &Session) -> bool {
    session.repeats.retries.iter().any(|(_, failing)| failing.is_refused(session.policy(), session.active_at))
}

pub fn refuse(session: &Session, call: &Call) -> Option<Refusal> {
    let policy = session.policy();
    let failing = session.repeats.retries.of(call).filter(|failing| failing.is_refused(policy, session.active_at))?;
    let next = match failing.cause {
        Cause::Temporary => format!("wait {} s before you try it again", policy.error_window_seconds),
        _ => "change its arguments, fix the cause, try another way".to_owned(),
    };
    let refusal = Refusal::because(format_args!("{}, so {next}, or report the error", in_words(&call.tool(), failing)));
    Some(Refusal { toward_kill: Some(Kind::ErrorStorm), ..refusal })
}

fn in_words(tool: &ToolRef, Failing { tries, limit, .. }: &Failing) -> String {
    format!("{tool} gave the same error {tries} times in a row to the same call (the limit is {limit})")
}

fn advice(policy: &Policy) -> String {
    format!("Fix the error's cause, or raise storm_errors in [profiles.{}].", policy.profile)
}

/// A storm that gets its full response at once, whatever the arguments.
fn describe(origin: &Origin, streak: &Streak, policy: &Policy) -> Detection {
    let message = format!(
        "{origin} gave the same error {} times in a row within {} s; the limit is {}",
        streak.times.len(),
        policy.error_window_seconds,
        policy.storm_errors,
    );
    // A host cannot act on a refusal of its model request.
    let response = if policy.on_error_storm == Response::Refuse { Response::Kill } else { policy.on_error_storm };
    let tool = origin.tool();
    Detection {
        key: origin.to_string().into(),
        server: tool.map(|tool| tool.server.clone()),
        tool: tool.map(|tool| tool.tool.clone()),
        evidence: Some(streak.latest.entry),
        ..Detection::critical(Kind::ErrorStorm, response, message, advice(policy))
    }
}

/// The stage that a tool's errors have reached, if any.
fn escalate(tool: &ToolRef, failing: &Failing, policy: &Policy, now: Time) -> Option<Detection> {
    let (response, is_temporary) = (policy.on_error_storm, failing.cause == Cause::Temporary);
    let fault = |key: String, severity, response, message| Detection {
        key: key.into(),
        severity,
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(failing.entry),
        ..Detection::critical(Kind::ErrorStorm, response, message, advice(policy))
    };
    if failing.refusals > 0 && failing.is_refused(policy, now) {
        let message = format!("{}, and that call is refused", in_words(tool, failing));
        return Some(fault(format!("{tool} {}", failing.call.0), Severity::Critical, response, message));
    }
    // Clients commonly make three attempts, so a temporary error is reported one later.
    let is_early = is_temporary && failing.errors <= policy.storm_errors;
    let is_rapid = (failing.is_storm || failing.is_rapid(policy)) && !is_early;
    let is_persistent = failing.repeats > failing.tries && failing.repeats >= failing.repeats_to_warn();
    if !(is_rapid || is_persistent) || now.since(failing.at) >= policy.error_window() {
        return None;
    }
    let Policy { error_window_seconds: seconds, storm_errors: limit, profile, .. } = policy;
    let Failing { errors, repeats, .. } = failing;
    // Where nothing will refuse the call, only a person can end the storm.
    if response == Response::Alert && failing.is_storm && (!is_temporary || failing.tries >= failing.limit) {
        let message = match is_temporary {
            true => in_words(tool, failing),
            false => format!("{tool} gave the same error {errors} times in a row; the limit is {limit} in {seconds} s"),
        };
        return Some(fault(tool.to_string(), Severity::Critical, response, message));
    }
    let warning = |message| fault(format!("{tool} warning"), Severity::Warning, response.min(Response::Alert), message);
    Some(if failing.is_storm {
        warning(in_words(tool, failing))
    } else if repeats < errors {
        let message = format!(
            "{tool} gave one error to {errors} calls with different arguments; the warning comes at {limit} in {seconds} s"
        );
        let advice = format!(
            "If that is the right answer to each, nothing is wrong, and storm_errors in [profiles.{profile}] can be raised."
        );
        Detection { advice, ..warning(message) }
    } else {
        let limit = if is_rapid { format!("{limit} in {seconds} s") } else { failing.repeats_to_warn().to_string() };
        warning(format!(
            "{tool} gave the same error {repeats} times to the same call, with other calls in between; the warning comes at {limit}"
        ))
    })
}
