//! A server that is down: one request after another loses it before an answer comes.

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::state::last_errors::LastError;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let policy = session.policy();
    // As with any temporary error, a client's usual three attempts are no fault yet.
    let holds = |error: &&LastError| {
        error.losses > policy.storm_errors && error.is_last && now.since(error.facts.at) < policy.error_window()
    };
    let describe = |LastError { target, facts, losses, .. }: &LastError| {
        let server = target.server.clone()?;
        let message = format!(
            "{server} could not be reached, or went away, for {losses} requests in a row; the limit is {}",
            policy.storm_errors
        );
        let response = policy.on_error_storm.min(Response::Alert);
        Some(Detection {
            key: server.clone(),
            server: Some(server),
            tool: Some(target.name.clone()).filter(|tool| !tool.is_empty()),
            evidence: Some(facts.entry),
            ..Detection::critical(Kind::Unreachable, response, message, "Check the server, and restart it if need be.")
        })
    };
    session.errors.last.newest_first().filter(holds).filter_map(describe).collect()
}
