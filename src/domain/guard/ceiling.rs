//! The cost ceiling. A response's cost is known only afterwards, so requests in flight can overshoot it.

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
    let caveat = if session.sources.has_meter || session.opening.supervisor.is_some() {
        ""
    } else {
        ", since model spending can go on"
    };
    Some(Refusal::because(format_args!(
        "the session has spent {spent} and its cost ceiling is {ceiling}, so stop now{caveat}"
    )))
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some(ceiling) = reached(session) else { return Vec::new() };
    let policy = session.policy();
    let mut message = format!("spent {}; the ceiling is {ceiling}", session.budget_spent());
    let mut response = policy.on_cost_ceiling;
    // A tap cannot stop the model, and stopping its server would only hide the refusals.
    if session.opening.supervisor.is_none() && !session.sources.has_meter && response >= Response::Refuse {
        message += "; MCP calls are refused, but model spending can go on";
        response = Response::Refuse;
    }
    let advice = format!(
        "To allow more, pass --max-cost to `mcpops run`, or set max_cost_usd in [profiles.{}].",
        policy.profile
    );
    let fault = Detection::critical(Kind::CostCeiling, response, message, advice);
    vec![Detection { key: ceiling.0.to_string().into(), ..fault }]
}
