//! The guards: pure functions from a session and the time to what is wrong and what to do about it.

mod access;
mod budget;
mod burn_rate;
mod cap;
mod ceiling;
mod containment;
mod contract;
mod hung;
mod images;
mod large_result;
mod loops;
mod outage;
mod poison;
mod quality;
mod raising;
mod recovery;
mod review;
mod spending;
mod storm;
mod stuck;
mod tenant;
mod time_limit;
mod tool_cap;
mod turn_cap;

#[cfg(test)]
mod scenarios;

use std::time::Duration;

pub use self::budget::{fault_key as budget_fault_key, fault_of as budget_fault};
pub use self::cap::reached as cap_reached;
pub use self::containment::delay_model_request;
pub use self::contract::response as response_to_server_fault;
pub use self::hung::progress_interval;
pub use self::images::refuse as refuse_image;
pub use self::turn_cap::refuse_another as refuse_turn;
use super::event::detection::{Detection, Kind, Stage};
use super::event::policy::Response;
use super::event::{Actor, Call, Role};
use super::state::session::Session;
use super::time::Time;
use super::verdict::Refusal;

/// A guard reports the faults that hold now.
type Guard = fn(&Session, Time) -> Vec<Detection>;

const GUARDS: &[Guard] = &[
    tenant::check,
    review::check,
    quality::check,
    loops::check,
    contract::check,
    access::check,
    outage::check,
    hung::check,
    cap::check,
    ceiling::check,
    budget::check,
    turn_cap::check,
    time_limit::check,
    burn_rate::check,
    large_result::check,
    images::check,
    poison::check,
    storm::check,
    stuck::check,
];

pub fn review(session: &Session, now: Time) -> Vec<Detection> {
    let mut faults: Vec<Detection> = GUARDS.iter().flat_map(|guard| guard(session, now)).collect();
    faults.retain(|fault| fault.response != Response::Off);
    faults.iter_mut().for_each(|fault| recovery::advise(fault, session));
    faults
}

/// The reason to refuse a call, if any. It reads only what the journal holds before the call, so that every process
/// reaches the same verdict.
pub fn refuse_call(session: &Session, call: &Call) -> Option<Refusal> {
    match call.role {
        Role::FromServer => None,
        _ if call.barred => Some(Refusal::because("it is not allowed in this session")),
        Role::Routine => refuse_killed(session),
        Role::Request => refuse_killed(session).or_else(|| refuse_repeat(session, call)),
        Role::Continuation => refuse_model_request(session).or_else(|| refuse_write(session, call)),
        Role::Tool => refuse_model_request(session)
            .or_else(|| refuse_write(session, call))
            .or_else(|| containment::refuse_blocked(session, call))
            .or_else(|| refuse_repeat(session, call))
            .or_else(|| cap::refuse(session).filter(|_| !call.builtin))
            .or_else(|| tool_cap::refuse(session, call)),
    }
}

fn refuse_repeat(session: &Session, call: &Call) -> Option<Refusal> {
    loops::refuse(session, call).or_else(|| storm::refuse(session, call))
}

fn refuse_write(session: &Session, call: &Call) -> Option<Refusal> {
    tenant::refuse(session, call).or_else(|| review::refuse(session, call))
}

/// What a call must wait for before it is admitted or refused.
pub fn delay_call(session: &Session, call: &Call) -> Option<String> {
    containment::delay_call(session, call).or_else(|| {
        awaits_review(session, call).then(|| "waiting for a person to review this session's first write".to_owned())
    })
}

fn awaits_review(session: &Session, call: &Call) -> bool {
    call.needs_review && session.reviews.decision().is_none() && refuse_call(session, call).is_none()
}

/// Whether this call is the write that a person must review.
pub fn opens_review(session: &Session, call: &Call) -> bool {
    session.reviews.review.is_none() && awaits_review(session, call)
}

pub fn refuse_model_request(session: &Session) -> Option<Refusal> {
    refuse_killed(session)
        .or_else(|| ceiling::refuse(session))
        .or_else(|| budget::refuse(session))
        .or_else(|| turn_cap::refuse(session))
        .or_else(|| time_limit::refuse(session))
}

pub fn awaits_release(session: &Session) -> bool {
    session.killed.is_some() && (session.outlasts_host() || session.is_shared())
        || session.held.is_some()
        || loops::is_latched(session)
        || storm::is_latched(session)
        || tenant::latch(session).is_some()
}

/// Whether a request that could not be inspected must be refused, where it would otherwise be relayed.
pub fn fails_closed(session: &Session) -> bool {
    session.killed.is_some() || session.held.is_some() || tenant::latch(session).is_some()
}

pub fn refuse_killed(session: &Session) -> Option<Refusal> {
    let (_, kill) = session.killed.as_ref()?;
    let cause = session
        .detections
        .iter()
        .rfind(|(_, fault)| fault.response >= Response::Refuse && *kill == Actor::Guard(fault.kind));
    let cause = cause.map(|(_, fault)| format!(" ({})", fault.message)).unwrap_or_default();
    Some(Refusal::because(format_args!("the session was killed by {}{cause}, so stop now", kill.by())))
}

/// Whether the session was killed, ended stuck, or ran into a limit, a budget or the loop guard.
pub fn was_stopped(session: &Session) -> bool {
    let is_limit =
        |fault: &Detection| (fault.kind.is_limit() || fault.kind == Kind::Loop) && fault.response >= Response::Refuse;
    session.killed.is_some()
        || session.budgets.have_refused()
        || is_stuck(session)
        || review(session, session.active_at).iter().any(is_limit)
}

pub fn is_stuck(session: &Session) -> bool {
    review(session, session.active_at).iter().any(|fault| fault.stage == Some(Stage::Stuck))
}

/// The guard that wants the session killed now.
pub fn kill_due(session: &Session, now: Time) -> Option<Kind> {
    if session.killed.is_some() || session.ended.is_some() {
        return None;
    }
    let recorded = || session.detections.iter().map(|(_, fault)| fault);
    if let Some(fault) = recorded().find(|fault| fault.response == Response::Kill) {
        return Some(fault.kind);
    }
    if budget::is_kill_due(session) {
        return Some(Kind::Budget);
    }
    let (spent_at, guard) = session.refusals_spent?;
    let deadline = spent_at + Duration::from_secs(session.policy().finish_calls_seconds);
    // The call that runs a sub-agent is open for as long as that one loops, and has nothing of its own to finish.
    let is_awaited = |call: &Call| call.role.is_tool() && !(call.builtin && call.read_only);
    let calls_in_flight = session.pending.values().any(|pending| is_awaited(&pending.call));
    (!calls_in_flight || now >= deadline).then_some(guard)
}
