//! The limit on a session's wall-clock time, which includes any time that it is held.

use std::time::Duration;

use super::{raising, spending};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::state::session::Session;
use crate::domain::text::duration;
use crate::domain::time::{Minutes, Time};
use crate::domain::verdict::Refusal;

/// The time taken until `end` and the limit, if the limit is reached.
fn reached(session: &Session, end: Time) -> Option<(Duration, Minutes)> {
    let (limit, taken) = (session.policy().max_minutes?, end.since(session.allowance.started_at?));
    (taken >= limit.duration()).then_some((taken, limit))
}

pub fn refuse(session: &Session) -> Option<Refusal> {
    let (taken, limit) = reached(session, session.active_at)?;
    let taken = duration(taken);
    Some(Refusal::because(format_args!("the session has run for {taken} and its limit is {limit}, so stop now")))
}

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    // Only a supervisor knows that a silent agent still runs. Any other session may have finished in good time.
    let end = match (&session.killed, &session.ended) {
        _ if session.opening.supervisor.is_none() => session.active_at,
        (Some((at, _)), _) => *at,
        (None, Some(_)) => return Vec::new(),
        (None, None) => now,
    };
    let Some((taken, limit)) = reached(session, end) else { return Vec::new() };
    let message = format!("ran for {}; the limit is {limit}", duration(taken));
    let advice = format!("To allow more, {}.", raising::ways(session, "--max-minutes", "max_minutes"));
    let fault = Detection::critical(Kind::TimeLimit, Response::Kill, message, advice);
    vec![spending::within_reach(session, Detection { key: limit.to_string().into(), ..fault })]
}
