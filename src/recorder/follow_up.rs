//! Follows a session's faults after their detection: resolves those that are cured, and files those that return.
//!
//! A fault is recorded once in a session however often it comes and goes, so the journal alone cannot show either.

use std::io;

use super::outages::OutageCounter;
use crate::domain::engine::grouping;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::group::{Account, Target};
use crate::domain::event::usage::Source;
use crate::domain::event::{Call, Event, Outcome};
use crate::domain::guard;
use crate::domain::id::{EntryId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::hits::Success;
use crate::store::Context;
use crate::store::{cures, incidents};

/// Bounds the successes that are kept between two checks.
const MAX_SUCCESSES: usize = 64;

/// What a check saw of one detection.
#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Gone,
    /// It held, with this latest error if it is a fault of errors.
    Holding(Option<EntryId>),
}

#[derive(Default)]
pub struct FollowUp {
    /// The latest success of each target since the last check.
    successes: Vec<Success>,
    /// One for each of the session's detections, as of the last check.
    seen: Vec<Seen>,
    outages: OutageCounter,
}

impl FollowUp {
    /// Starts from what holds as a writer joins, which others have already filed.
    pub fn joining(session: &Session, now: Time) -> FollowUp {
        let seen = look(session, now).iter().map(|it| seen(it.as_ref())).collect();
        FollowUp { successes: Vec::new(), seen, outages: OutageCounter::joining(session) }
    }

    pub fn succeeded(&mut self, success: Success) {
        let has_room = self.successes.len() < MAX_SUCCESSES;
        match self.successes.iter_mut().find(|known| known.target == success.target) {
            Some(known) => known.asked_at = known.asked_at.max(success.asked_at),
            None if has_room => self.successes.push(success),
            None => {}
        }
    }

    /// Notes a success that a hook or a transcript reports, before it is applied. Taps and meters report their own,
    /// since they also know the key.
    pub fn note(&mut self, session: &Session, event: &Event, at: Time) {
        let of_call = |call: &Call| (!call.builtin).then(|| session.target_of_call(call, Account::default()));
        let target = match event {
            Event::Turn(turn) if turn.source == Source::Transcript => {
                Some(session.target_of_model(&turn.model, Account::default()))
            }
            Event::Observed(observed) if observed.1.outcome == Outcome::Ok => of_call(&observed.0),
            Event::Reply(reply) if session.hooks.host.is_some() && reply.outcome == Outcome::Ok => {
                session.pending.get(&reply.id).filter(|open| open.call.hooked).and_then(|open| of_call(&open.call))
            }
            _ => None,
        };
        if let Some(target) = target {
            self.succeeded(Success { target, asked_at: at, is_probe: false });
        }
    }

    /// The outages that the session's errors show together with those of other sessions. Call it before `check`.
    pub fn outages(&mut self, context: &Context, session: &Session, now: Time) -> Vec<Detection> {
        self.outages.check(&context.state, session, &self.successes, now)
    }

    /// Acts on what has changed since the last check.
    pub fn check(&mut self, context: &Context, id: &SessionId, session: &Session, now: Time) -> io::Result<()> {
        let mut successes = std::mem::take(&mut self.successes);
        successes.retain(|success| !has_failed_since(session, &success.target));
        let mut result = Ok(());
        for (index, (recorded, current)) in session.detections.iter().zip(look(session, now)).enumerate() {
            let is = seen(current.as_ref());
            let was = self.seen.get(index).copied();
            self.seen.resize(self.seen.len().max(index + 1), is);
            self.seen[index] = is;
            match current {
                // A new detection is filed here too, in case the process that recorded it died before it could.
                _ if was.is_none() => {
                    if recorded.1.group.is_some() {
                        result = result.and(incidents::file_detection(context, id, session, recorded, recorded.0));
                    }
                    if is == Seen::Gone {
                        cure(context, session, recorded, &successes, true);
                    }
                }
                Some(_) if was == Some(is) => {}
                Some(current) => result = result.and(file_again(context, id, session, recorded, current, now)),
                None => cure(context, session, recorded, &successes, was != Some(Seen::Gone)),
            }
        }
        if !successes.is_empty() {
            cures::after_successes(context, &successes, incidents::key_holder(session, id).as_ref());
        }
        result
    }
}

/// The present form of each of the session's detections that holds and has an incident.
fn look(session: &Session, now: Time) -> Vec<Option<Detection>> {
    let has_incidents = session.detections.iter().any(|(_, fault)| fault.is_incident());
    let holding = if has_incidents { guard::review(session, now) } else { Vec::new() };
    let current = |fault: &Detection| holding.iter().find(|it| it.is_same_fault(fault) && fault.is_incident()).cloned();
    session.detections.iter().map(|(_, fault)| current(fault)).collect()
}

fn is_of_errors(fault: &Detection) -> bool {
    matches!(fault.kind, Kind::Auth | Kind::RateLimit | Kind::ErrorStorm | Kind::Unreachable)
}

fn seen(current: Option<&Detection>) -> Seen {
    current.map_or(Seen::Gone, |fault| Seen::Holding(fault.evidence.filter(|_| is_of_errors(fault))))
}

fn has_failed_since(session: &Session, target: &Target) -> bool {
    let error = session.errors.last.of(target.server.as_deref(), &target.name);
    error.is_some_and(|error| error.target.account == target.account && error.target.tenant == target.tenant)
}

/// Files a fault that has a new error, or that holds again. It joins its incident if that is still open.
fn file_again(
    context: &Context,
    id: &SessionId,
    session: &Session,
    (at, recorded): &(Time, Detection),
    current: Detection,
    now: Time,
) -> io::Result<()> {
    // The new error may be of another key or tenant than the first.
    let current = grouping::grouped(session, now, current);
    let is_shared = current.group.as_ref().is_some_and(|group| group.shared.is_some());
    let met_at = current.error.filter(|_| is_of_errors(&current)).map_or(now, |error| error.at);
    let was_shared = recorded.group.as_ref().is_some_and(|group| group.shared.is_some());
    let fault = match (is_shared, was_shared) {
        (true, _) => current,
        // It is no longer the server's fault, so it needs an incident of its own.
        (false, true) => Detection { group: None, ..current },
        _ => Detection { group: recorded.group.clone(), ..current },
    };
    incidents::file_detection(context, id, session, &(*at, fault), met_at)
}

/// Resolves a fault of the session's own that no longer holds, if that shows a cure. Most faults also stop holding when
/// the session ends or goes quiet, which cures nothing.
fn cure(
    context: &Context,
    session: &Session,
    recorded: &(Time, Detection),
    successes: &[Success],
    has_just_gone: bool,
) {
    let (at, fault) = recorded;
    let is_its = |success: &&Success| {
        success.target.server == fault.server
            && fault.tool.as_ref().is_none_or(|tool| *tool == success.target.name)
            && (success.asked_at >= *at || fault.kind == Kind::HungCall)
    };
    // A warning gives way to its critical stage, which shares its incident.
    let has_next_stage = || {
        let is_next = |other: &Detection| other.kind == fault.kind && other.tool == fault.tool;
        guard::review(session, session.active_at).iter().any(is_next)
    };
    let proof = match fault.kind {
        _ if session.killed.is_some() || !fault.is_incident() => return,
        Kind::ErrorStorm | Kind::HungCall if successes.iter().any(|it| is_its(&it)) && !has_next_stage() => {
            format!("{} succeeded", fault.tool_ref().map_or("a model request".to_owned(), |tool| tool.to_string()))
        }
        Kind::Review if has_just_gone && session.reviews.decision().is_some() => "the write was reviewed".to_owned(),
        Kind::ServerStopped if has_just_gone => "the server's process is no longer stopped".to_owned(),
        Kind::SchemaDrift if has_just_gone && !fault.is_shared && fault.severity == Severity::Critical => {
            "the change was accepted".to_owned()
        }
        Kind::NoCost if has_just_gone => "a cost has arrived".to_owned(),
        _ => return,
    };
    cures::of_own_fault(context, session, recorded, &proof);
}
