//! The cap on model turns. It trips at the first turn too many: a job that needs exactly its cap is healthy.
//!
//! The meter refuses that turn's request. A transcript shows the turn only once it is paid for.

use super::{raising, spending};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

fn exceeded(session: &Session) -> Option<u64> {
    let used = &session.allowance;
    session.policy().max_turns.filter(|cap| used.turns > *cap || used.turns == *cap && used.has_asked_for_more)
}

/// Refuses the request for one more turn. The calls that the last allowed turn asked for still go ahead.
pub fn refuse_another(session: &Session) -> Option<Refusal> {
    session.policy().max_turns.filter(|cap| session.allowance.turns >= *cap).map(|cap| refusal(session, cap))
}

pub fn refuse(session: &Session) -> Option<Refusal> {
    exceeded(session).map(|cap| refusal(session, cap))
}

fn refusal(session: &Session, cap: u64) -> Refusal {
    let taken = count(session.allowance.turns, "model turn");
    Refusal::because(format_args!("the session has taken {taken} and its limit is {cap}, so stop now"))
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some(cap) = exceeded(session) else { return Vec::new() };
    let turns = session.allowance.turns;
    let more = if turns == cap { " and asked for more" } else { "" };
    let message = format!("took {}{more}; the cap is {cap}", count(turns, "model turn"));
    let advice = format!("To allow more, {}.", raising::ways(session, "--max-turns", "max_turns"));
    let fault = Detection::critical(Kind::TurnCap, Response::Kill, message, advice);
    vec![spending::within_reach(session, Detection { key: cap.to_string().into(), ..fault })]
}
