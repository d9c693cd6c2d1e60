//! A server or provider that is down: one request after another loses it, or is told that it cannot serve.

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::state::errors::Origin;
use crate::domain::state::last_errors::LastError;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let policy = session.policy();
    let holds = |error: &&LastError| error.is_last && now.since(error.facts.at) < policy.error_window();
    session.errors.last.newest_first().filter(holds).filter_map(|error| describe(error, policy)).collect()
}

fn describe(error: &LastError, policy: &Policy) -> Option<Detection> {
    let (losses, limit) = (error.losses, policy.storm_errors);
    // As with any temporary error, a client's usual three attempts are no fault yet.
    let symptom = if losses > limit {
        format!("could not be reached, or went away, for {losses} requests in a row; the limit is {limit}")
    } else {
        let errors = error.overload.filter(|overload| overload.is_outage(policy))?.errors;
        format!("was overloaded or unavailable for {errors} requests in a row")
    };
    Some(error.outage(&symptom, policy))
}

impl LastError {
    /// The detection of an outage of this error's server or provider. Its message is that name and then `symptom`.
    pub fn outage(&self, symptom: &str, policy: &Policy) -> Detection {
        let LastError { target, facts, .. } = self;
        let subject = match &target.server {
            Some(server) => server.to_string(),
            None => Origin::Model(target.name.clone()).to_string(),
        };
        let advice = match target.server {
            Some(_) => "Check the server, and restart it if need be.",
            None => "Check the provider's status, and any gateway before it. Wait, or switch to another model.",
        };
        let message = format!("{subject} {symptom}");
        Detection {
            key: subject.into(),
            server: target.server.clone(),
            tool: Some(target.name.clone()).filter(|tool| target.server.is_some() && !tool.is_empty()),
            evidence: Some(facts.entry),
            ..Detection::critical(Kind::Unreachable, policy.on_error_storm.min(Response::Alert), message, advice)
        }
    }
}
