//! The cost ceiling. A response's cost is known only afterwards, so requests in flight can overshoot it.

use super::Refusal;
use crate::domain::detection::{Detection, Kind};
use crate::domain::money::Usd;
use crate::domain::policy::Response;
use crate::domain::session::Session;
use crate::domain::time::Time;

fn reached(session: &Session) -> Option<Usd> {
    session.policy().max_cost.filter(|ceiling| session.spend.cost >= *ceiling)
}

pub fn refuse(session: &Session) -> Option<Refusal> {
    let ceiling = reached(session).filter(|_| session.policy().on_cost_ceiling >= Response::Refuse)?;
    let spent = session.spend.cost;
    Some(Refusal::because(format_args!("the session has spent {spent} and its cost ceiling is {ceiling}, so stop now")))
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some(ceiling) = reached(session) else { return Vec::new() };
    let policy = session.policy();
    let message = format!("spent {}; the ceiling is {ceiling}", session.spend.cost);
    let advice = format!(
        "To allow more, pass --max-cost to `mcpops run`, or set max_cost_usd in [profiles.{}].",
        policy.profile
    );
    let fault = Detection::critical(Kind::CostCeiling, policy.on_cost_ceiling, message, advice);
    vec![Detection { key: ceiling.0.to_string().into(), ..fault }]
}
