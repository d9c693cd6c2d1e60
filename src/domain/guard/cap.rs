//! The iteration cap. It trips at the first call too many: a job that needs exactly its cap is healthy.

use super::raising;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

pub fn reached(session: &Session) -> Option<u64> {
    session.policy().max_iterations.filter(|cap| session.iterations >= *cap)
}

pub fn refuse(session: &Session) -> Option<Refusal> {
    let cap = reached(session)?;
    let made = count(session.iterations, "tool call");
    let refusal = Refusal::because(format_args!(
        "the session has made {made} and its limit is {cap}, so stop calling tools and report what you have"
    ));
    Some(Refusal { toward_kill: Some(Kind::IterationCap), ..refusal })
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some(cap) = reached(session).filter(|_| session.is_over_cap) else { return Vec::new() };
    let message = format!("made {} and asked for more; the cap is {cap}", count(session.iterations, "tool call"));
    let advice = format!("To allow more, {}.", raising::ways(session, "--max-iterations", "max_iterations"));
    vec![Detection {
        key: cap.to_string().into(),
        ..Detection::critical(Kind::IterationCap, Response::Refuse, message, advice)
    }]
}
