//! What a hold, a block or a kill does to a session, and what it leaves running, worded by the session's controls.

use super::{Target, tool_names};
use crate::domain::event::Parent;
use crate::domain::state::session::Session;
use crate::domain::view::controls::Controls;
use crate::domain::view::plan::Line;

/// Whether a host that ran hooks has left the session. Whether they run after a resume is not known yet.
fn has_host_left(session: &Session) -> bool {
    session.outlasts_host() && session.hooks.fired.is_empty() && session.taps.is_empty()
}

pub fn hold(session: &Session) -> Vec<Line> {
    if has_host_left(session) {
        return vec![Line::Text("Its host has left it, so nothing waits now.".to_owned())];
    }
    let controls = Controls::of(session);
    let effect = match controls.requests_in_words() {
        Some(requests) => format!("Its next {requests} wait until it is released. Those in flight finish."),
        None if session.has_jobs => "Whatever reaches a tap, a hook or a meter waits until it is released.".to_owned(),
        None => "Whatever reaches a tap, a hook or a meter waits until it is released. So far nothing has.".to_owned(),
    };
    let gap = match controls {
        Controls { model_requests: true, .. } => None,
        Controls { builtin_calls: true, .. } => Some("model spending stops only at its next call or prompt."),
        _ if session.opening.metered && session.has_jobs => Some("model requests that bypass its meter can go on."),
        _ if session.opening.metered => {
            Some("no request has come through its meter yet. If they bypass it, model spending can go on.")
        }
        _ => Some("it has no meter and no hook, so model spending can go on, and so can built-in tools."),
    };
    [Line::Text(effect)].into_iter().chain(gap.map(|gap| Line::Warning(gap.to_owned()))).collect()
}

pub fn held(Target { dir, session, .. }: &Target) -> String {
    match Controls::of(session).requests_in_words() {
        Some(requests) => format!("Holding {}: its {requests} wait until it is released.", dir.id),
        None if has_host_left(session) => format!("Holding {}: it waits if it is resumed with hooks.", dir.id),
        None if session.has_jobs => {
            format!("Holding {} and its jobs: their requests wait until it is released.", dir.id)
        }
        None => format!("Holding {}, but nothing of it is known to pass a tap, a hook or a meter.", dir.id),
    }
}

pub fn block(target: &Target, tool: &str) -> Vec<Line> {
    let effect = "Calls to it are refused, and the agent is told to go on without it.";
    let lines = match block_gap(target, tool) {
        None => vec![Line::Text(effect.to_owned())],
        Some(gap) => vec![
            Line::Text("Calls to it are refused if they pass a tap or a hook.".to_owned()),
            Line::Warning(format!("{gap}; `mcpops install` adds taps and hooks.")),
        ],
    };
    tool_names::unused(&target.session, tool).map(Line::Text).into_iter().chain(lines).collect()
}

pub fn blocked(target: &Target, tool: &str) -> String {
    let result = match block_gap(target, tool) {
        None => format!("Blocked {tool} in {}.", target.dir.id),
        Some(gap) => format!("Blocked {tool} in {} only at taps and hooks: {gap}.", target.dir.id),
    };
    [result].into_iter().chain(tool_names::unused(&target.session, tool)).collect::<Vec<_>>().join(" ")
}

/// Why calls to the tool may still run. `None` if hooks see every call, or a tap's server is known to have the tool.
fn block_gap(Target { session, summary, .. }: &Target, tool: &str) -> Option<String> {
    let controls = Controls::of(session);
    let is_tapped = |server: &str| session.taps.iter().any(|tap| tap.server == server);
    let is_at_a_tap = match tool.split_once('/') {
        Some((server, _)) => is_tapped(server),
        None => summary.tools.iter().any(|(used, _)| used.tool == tool && is_tapped(&used.server)),
    };
    (!controls.builtin_calls && !is_at_a_tap).then(|| match controls.mcp_calls {
        true => format!("no hook has fired in it, so {tool} still runs if it is a built-in tool"),
        false if has_host_left(session) => format!("its host has left, and {tool} runs if it is resumed without hooks"),
        false => format!("no tap or hook has been seen in it, so {tool} can still run"),
    })
}

/// What a kill refuses, as in "MCP calls and model requests".
pub fn refused_by_kill(session: &Session) -> String {
    Controls::of(session).requests_in_words().unwrap_or_else(|| "calls at any tap or hook".to_owned())
}

/// What becomes of an agent that a kill neither ends nor interrupts. `offer` says how to end it, if there is a way.
pub fn agent_after_kill(session: &Session, offer: &str) -> Line {
    if let Some(Parent { id, .. }) = &session.opening.parent {
        return match Controls::of(session).model_requests {
            true => Line::Text(format!("Its run, {id}, and the other jobs go on.")),
            false => Line::Warning(format!(
                "its run, {id}, goes on. No model request has named this job so far, so its spending may go on too."
            )),
        };
    }
    let lead = "the agent itself was not started by `mcpops run`. It keeps running";
    match Controls::of(session) {
        _ if session.hooks.can_end_turn() => Line::Text(format!(
            "Its host stays open. Its turn ends at the next hook; a tool that runs now finishes.{offer}"
        )),
        Controls { model_requests: true, .. } => {
            Line::Warning(format!("{lead}, and the meter refuses its model requests.{offer}"))
        }
        Controls { builtin_calls: true, .. } => {
            Line::Warning(format!("{lead}, and model spending can go on until its turn ends.{offer}"))
        }
        _ => Line::Warning(format!("{lead}, and model spending can go on, as can built-in tools.{offer}")),
    }
}

/// That a kill or a hold stays in force after the host has gone, where hooks see to that.
pub fn after_resume(Target { dir, session, .. }: &Target) -> Option<Line> {
    let text = format!("While its hooks run, this also holds after a resume, until `mcpops release {}`.", dir.id);
    session.outlasts_host().then_some(Line::Text(text))
}
