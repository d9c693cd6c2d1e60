//! The loop: the same calls bring the same results, round after round.

use crate::domain::event::Call;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::state::repeats::{Echo, Loop, Shape};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

pub fn is_latched(session: &Session) -> bool {
    session.policy().on_loop >= Response::Refuse && !session.repeats.loops.is_empty()
}

pub fn refuse(session: &Session, call: &Call) -> Option<Refusal> {
    let found = is_latched(session).then(|| session.repeats.loop_of(call))??;
    let refusal = Refusal::because(format_args!(
        "it is part of a loop ({}), so try another way or report what you have",
        in_words(found)
    ));
    Some(Refusal { toward_kill: Some(Kind::Loop), ..refusal })
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let (policy, repeats) = (session.policy(), &session.repeats);
    let loops = repeats.loops.iter().map(|found| describe(found, policy));
    loops.chain(repeats.echo.iter().map(|echo| describe_echo(echo, policy))).collect()
}

fn in_words(Loop { shape, calls, rounds, limit, .. }: &Loop) -> String {
    let tools = calls.iter().map(|(tool, _)| tool.to_string()).collect::<Vec<_>>().join(", ");
    let seen = match shape {
        Shape::Cycle if calls.len() > 1 => format!("{tools} returned the same results for {rounds} rounds"),
        Shape::Cycle => format!("{tools} returned the same result {rounds} times"),
        Shape::Padded => format!("{tools} returned the same result {rounds} times, in over half of the latest calls"),
        Shape::Restarted => format!("{tools} started the same task {rounds} times, and no result was fetched"),
        Shape::Cursor => format!("{tools} was asked for the same cursor {rounds} times"),
    };
    if rounds < limit { format!("{seen}, up to the iteration cap") } else { format!("{seen}; the limit is {limit}") }
}

fn describe(found: &Loop, policy: &Policy) -> Detection {
    let is_latched = policy.on_loop >= Response::Refuse;
    let advice = format!(
        "If the repeats are intended, {}set loop_rounds_per_tool in [profiles.{}].",
        if is_latched { "run `mcpops release SESSION` if it still runs, or " } else { "" },
        policy.profile
    );
    // A refused loop that returns after a release gets a new key, and so a new incident. A loop that only alerts keeps
    // its key.
    let members = found.calls.iter().fold(0, |all, (_, call)| all ^ call.0);
    let tool = found.calls.first().map(|(tool, _)| tool);
    Detection {
        key: if is_latched { found.evidence.0 } else { members }.to_string().into(),
        server: tool.map(|tool| tool.server.clone()),
        tool: tool.map(|tool| tool.tool.clone()),
        evidence: Some(found.evidence),
        ..Detection::critical(Kind::Loop, policy.on_loop, in_words(found), advice)
    }
}

fn describe_echo(Echo { tool, calls, evidence }: &Echo, policy: &Policy) -> Detection {
    let message =
        format!("{tool} gave one result to {calls} similar calls among the last {} or fewer", policy.loop_window);
    let advice = format!("If it makes no progress, set max_calls_per_tool in [profiles.{}].", policy.profile);
    Detection {
        key: tool.to_string().into(),
        severity: Severity::Warning,
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(*evidence),
        ..Detection::critical(Kind::Loop, policy.on_near_duplicates, message, advice)
    }
}
