//! The cost ceiling. A response's cost is known only afterwards, so requests in flight can overshoot it.

use super::{raising, spending};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::money::Usd;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

fn reached(session: &Session) -> Option<Usd> {
    session.policy().max_cost.filter(|ceiling| session.budget_spent() >= *ceiling)
}

pub fn refuse(session: &Session) -> Option<Refusal> {
    let ceiling = reached(session).filter(|_| session.policy().on_cost_ceiling >= Response::Refuse)?;
    let spent = session.budget_spent();
    let is_stopped = spending::can_be_stopped(session) || session.hooks.can_end_turn();
    let caveat = if is_stopped { "" } else { ", since model spending can go on" };
    Some(Refusal::because(format_args!(
        "the session has spent {spent} and its cost ceiling is {ceiling}, so stop now{caveat}"
    )))
}

/// The faults in which no cost arrives. The supervisor finds them, since it sees the agent's processes. A fault's key is
/// the number of the agent's turns by then, so the next turn ends it.
fn missing_cost(session: &Session) -> Vec<Detection> {
    let holds =
        |fault: &&Detection| fault.kind == Kind::NoCost && fault.key.parse() == Ok(session.agent_turns().count());
    session.detections.iter().map(|(_, fault)| fault).filter(holds).cloned().collect()
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some(ceiling) = reached(session) else { return missing_cost(session) };
    let policy = session.policy();
    let message = format!("spent {}; the ceiling is {ceiling}", session.budget_spent());
    let advice = format!("To allow more, {}.", raising::ways(session, "--max-cost", "max_cost_usd"));
    let fault = Detection::critical(Kind::CostCeiling, policy.on_cost_ceiling, message, advice);
    vec![spending::within_reach(session, Detection { key: ceiling.0.to_string().into(), ..fault })]
}
