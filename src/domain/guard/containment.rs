//! Holds and blocked tools: the ways to stop a session's calls without a kill.

use crate::domain::event::Call;
use crate::domain::state::session::Session;
use crate::domain::verdict::Refusal;

/// The hold that a tool call must wait for. Listings and pings go on, so that the host keeps its connection.
pub fn delay_call(session: &Session, call: &Call) -> Option<String> {
    (call.role.is_tool() && !call.barred).then(|| delay_model_request(session))?
}

pub fn delay_model_request(session: &Session) -> Option<String> {
    let (_, by) = session.held.as_ref().filter(|_| session.killed.is_none())?;
    Some(format!("held by {} until it is released", by.by()))
}

pub fn refuse_blocked(session: &Session, call: &Call) -> Option<Refusal> {
    if session.opening.recovery.as_ref().is_some_and(|retry| retry.without.is_tool(&call.server, &call.name)) {
        let tool = &call.name;
        return Some(Refusal::because(format_args!(
            "{tool} was called to no effect before this retry, so finish without it"
        )));
    }
    let is_blocked = session.blocked.iter().any(|tool| call.is_named(tool));
    is_blocked.then(|| Refusal::because(format_args!("an operator has blocked {}, so go on without it", call.name)))
}
