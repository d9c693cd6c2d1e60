//! What the limits on a model's cost, turns and time can do to a session.

use crate::domain::event::detection::Detection;
use crate::domain::event::policy::Response;
use crate::domain::state::session::Session;

/// Whether a kill stops the session's model requests.
pub fn can_be_stopped(session: &Session) -> bool {
    session.opening.supervisor.is_some() || session.sources.has_meter
}

/// The fault with a response that can be carried out. A tap cannot stop the model, and stopping its server would only
/// hide the refusals.
pub fn within_reach(session: &Session, fault: Detection) -> Detection {
    if fault.response < Response::Refuse || can_be_stopped(session) {
        return fault;
    }
    let effect = match session.hooks.fired.is_empty() {
        true => "MCP calls are refused, but model spending can go on",
        false if session.hooks.can_end_turn() => "its hooks end every turn until `mcpops extend` raises the limit",
        false => "calls and prompts are refused, but the turn under way can go on spending",
    };
    let message = format!("{}; {effect}", fault.message);
    Detection { message, response: Response::Refuse, ..fault }
}
