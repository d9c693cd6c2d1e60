//! The engine: `Session::apply` folds a record into a session, and [`next_event`] says what to record in answer.
//!
//! Taps, transcripts and scenario files all run the guards through this one cycle.

mod admission;
mod fold;
pub mod grouping;
mod images;
mod last_errors;
mod outcome;
pub mod replay;
mod resuming;
mod traffic;
mod usage;

use super::event::detection::Detection;
use super::event::policy::Response;
use super::event::{Actor, Event, Record};
use super::guard;
use super::state::session::Session;
use super::time::Time;

/// What the guards may do to a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Each guard responds as the session's policy says.
    Enforce,
    /// For a session that is known only from its transcript: every detection is an alert, and nothing is killed.
    AlertOnly,
}

/// The next checkpoint, detection or kill to record. The caller applies it and asks again, until there is none.
pub fn next_event(session: &Session, now: Time, mode: Mode) -> Option<Event> {
    let new_fault = || guard::review(session, now).into_iter().find(|fault| !session.has_detected(fault));
    let detected = |fault| Event::Detected(Box::new(grouping::grouped(session, now, fault)));
    match mode {
        Mode::AlertOnly => new_fault().map(|fault| detected(Detection { response: Response::Alert, ..fault })),
        Mode::Enforce => {
            let checkpoint = session.progress.due(session.policy().checkpoint_calls).map(Event::Checkpoint);
            // The kill comes last, so that its cause is in the journal before it.
            let kill = || guard::kill_due(session, now).map(|kind| Event::Killed(Actor::Guard(kind)));
            checkpoint.or_else(|| new_fault().map(detected)).or_else(kill)
        }
    }
}

/// Applies every event that is due, for a session that has no journal to write them to.
pub fn run_guards(session: &mut Session, now: Time, mode: Mode) {
    while let Some(event) = next_event(session, now, mode) {
        session.apply(&Record::new(now, event));
    }
}
