//! Finds an outage that no one session sees, because each makes too few requests.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::domain::event::detection::Detection;
use crate::domain::event::group::Target;
use crate::domain::id::{EntryId, Fingerprint, Name};
use crate::domain::state::last_errors::LastError;
use crate::domain::state::overload::Overload;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::hits::Success;
use crate::log::OrLog;
use crate::store::hit_log::outages::{self, Failures};
use crate::store::{StateDir, is_live};

/// Adds one writer's view of its session to the machine's counts of failed requests.
#[derive(Default)]
pub struct OutageCounter {
    /// The errors as of the last check, so that each is counted once.
    seen: Vec<EntryId>,
    /// The providers that were failing at the last check.
    providers: BTreeSet<Fingerprint>,
}

impl OutageCounter {
    /// Starts from the errors that the session has as a writer joins, which others have counted.
    pub fn joining(session: &Session) -> OutageCounter {
        let providers = failing(session).filter(|error| error.target.server.is_none());
        OutageCounter {
            seen: failing(session).map(|error| error.facts.entry).collect(),
            providers: providers.map(|error| outages::subject(&error.target)).collect(),
        }
    }

    /// Counts what has happened since the last check. Returns the outages that the session has yet to record.
    pub fn check(&mut self, state: &StateDir, session: &Session, successes: &[Success], now: Time) -> Vec<Detection> {
        let before = std::mem::replace(self, OutageCounter::joining(session));
        // Any success of a server also shows that its handshake works.
        let handshake = |it: &Success| outages::subject(&Target { name: Name::default(), ..it.target.clone() });
        let served = successes.iter().flat_map(|it| [outages::subject(&it.target), handshake(it)]);
        // A meter and a transcript know one provider by different addresses, so a success may not name the failed one.
        let recovered = before.providers.difference(&self.providers).copied();
        for subject in served.chain(recovered).collect::<BTreeSet<_>>() {
            outages::clear(state, subject);
        }
        let find = |error: &LastError| {
            let is_recent = now.since(error.facts.at) < session.policy().error_window();
            count(state, session, error, is_recent && !before.seen.contains(&error.facts.entry))
        };
        failing(session).filter_map(find).filter(|fault| !session.has_detected(fault)).collect()
    }
}

/// The session's latest errors that say that a server or provider cannot serve.
fn failing(session: &Session) -> impl Iterator<Item = &LastError> {
    session.errors.last.newest_first().filter(|error| {
        let cannot_serve = error.overload.is_some() || error.losses > 0 && error.is_outage;
        cannot_serve && (error.is_last || error.target.server.is_some())
    })
}

/// Counts the error if it is new, and the session if it has ended. Returns the outage that they show, if any.
fn count(state: &StateDir, session: &Session, error: &LastError, is_new: bool) -> Option<Detection> {
    let has_given_up = error.is_last && session.killed.is_none() && !is_live(session);
    if !is_new && !has_given_up {
        return None;
    }
    let (subject, policy, at) = (outages::subject(&error.target), session.policy(), error.facts.at);
    let stored = outages::read(state, subject);
    // An error that another writer of the session has counted is no later than the latest, and is passed over.
    let extended = |earlier| Overload::extended(earlier, at - Duration::from_millis(1), at, policy);
    let mut failures = match stored.clone() {
        Some(failures) if is_new => Failures { overload: extended(Some(failures.overload)), ..failures },
        None if is_new => Failures { first_at: at, overload: extended(None), ended_runs: BTreeSet::new() },
        // A count that began after the error shows that a success came between them.
        failures => failures.filter(|failures| failures.first_at <= at)?,
    };
    let has_enough_runs = |failures: &Failures| failures.ended_runs.len() as u64 > policy.storm_errors;
    if has_given_up && !has_enough_runs(&failures) {
        failures.ended_runs.insert(session.opening.run);
    }
    if stored.as_ref() != Some(&failures) {
        outages::save(state, subject, &failures).or_log("save a count of failed requests");
    }
    // The number of errors alone shows nothing here: many sessions may each retry their way past one brief overload.
    let symptom = if has_given_up && has_enough_runs(&failures) {
        format!("was still failing when {} or more sessions in a row ended", failures.ended_runs.len())
    } else if failures.overload.has_lasted(policy) {
        format!("failed {} or more requests in a row from this machine's sessions", failures.overload.errors)
    } else {
        return None;
    };
    Some(error.outage(&symptom, policy))
}
