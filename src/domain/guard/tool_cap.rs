//! The cap on one tool. The agent is told to make do and may go on, so these refusals never lead to a kill.

use crate::domain::event::Call;
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::verdict::Refusal;

pub fn refuse(session: &Session, call: &Call) -> Option<Refusal> {
    let caps = &session.policy().max_calls_per_tool;
    // `*` stands for the MCP tools, so a built-in tool has a cap only by name.
    let cap = caps.get(call).filter(|_| !call.builtin || caps.0.keys().any(|tool| call.is_named(tool)))?;
    let made = session.tool_calls.made(call);
    (made >= cap).then(|| {
        let (tool, made) = (&call.name, count(made, "time"));
        Refusal::because(format_args!(
            "{tool} has been called {made} and its limit is {cap}, so make do with the results that you have"
        ))
    })
}
