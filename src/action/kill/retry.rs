//! A kill of a session also ends its retry, whether that runs already or is about to start.
//!
//! The kill is recorded in the first attempt's journal, and then looks for the retry. A supervisor opens the retry,
//! and then looks for the kill. So whatever their order, at least one of them sees the other.

use std::collections::BTreeSet;

use super::session::{TIMEOUT, carry_out, is_needed, preview as preview_session};
use crate::action::{Target, wait_until};
use crate::domain::event::{Actor, Event};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::view::plan::{Line, Outcome};
use crate::process;
use crate::recorder::Recorder;
use crate::store::Context;

enum Retry {
    /// It was asked for, and no supervisor has opened it yet.
    Pending(SessionId),
    Opened(Box<Target>),
}

fn find(context: &Context, original: &SessionId, session: &Session) -> Option<Retry> {
    let id = &session.recovery.as_ref()?.session;
    let retry = context.state.session(id).exists().then(|| Target::outline(context, id).ok()).flatten();
    match retry.filter(|retry| retry.session.opened_at.is_some()) {
        None => Some(Retry::Pending(id.clone())),
        // Another run may have taken the retry's id since.
        Some(retry) => (retry.summary.recovery_of.as_ref() == Some(original)).then(|| Retry::Opened(Box::new(retry))),
    }
}

/// The plan's lines about the retry. Empty when no retry is left to end.
pub fn preview(context: &Context, Target { dir, session, .. }: &Target) -> Vec<Line> {
    match find(context, &dir.id, session) {
        Some(Retry::Pending(id)) if session.retry_killer().is_none() => {
            vec![Line::Text(format!("Keeps its retry, {id}, from starting."))]
        }
        Some(Retry::Opened(retry)) if is_needed(&retry) => {
            [vec![Line::Text(format!("Kills its retry, {}.", retry.dir.id))], preview_session(&retry)].concat()
        }
        _ => Vec::new(),
    }
}

/// Kills a supervised session and its retry.
pub fn kill_both(context: &Context, target: &Target, by: Actor) -> anyhow::Result<Outcome> {
    let id = &target.dir.id;
    let recorder = Recorder::attach_to_kill(context, id)?;
    recorder.record(Event::KillRequested(by.clone()));
    let first = match is_needed(target) || target.session.recovery.is_none() {
        true => carry_out(&recorder, &BTreeSet::new(), by.clone()),
        false => Outcome::new(true, format!("{id} had already ended."), Vec::new()),
    };
    // Recording the kill again also cancels a recovery that was requested while this kill ran.
    if recorder.read(|session| session.recovery.is_some() && session.retry_killer().is_none()) {
        recorder.record(Event::KillRequested(by.clone()));
    }
    let Some(second) = kill_retry(&recorder, by)? else { return Ok(first) };
    let summary = format!("{} {}", first.summary, second.summary);
    Ok(Outcome::new(first.verified && second.verified, summary, [first.lines, second.lines].concat()))
}

fn kill_retry(original: &Recorder, by: Actor) -> anyhow::Result<Option<Outcome>> {
    let find = || original.read(|session| find(&original.context, &original.dir.id, session));
    // A supervisor that was about to start the retry opens it shortly. Wait for that, so that the retry's end can be
    // verified.
    let supervisor = original.read(|session| session.recovery_at_end.as_ref().and(session.opening.supervisor));
    wait_until(TIMEOUT, || !supervisor.is_some_and(process::is_alive) || !matches!(find(), Some(Retry::Pending(_))));
    let (verified, summary) = match find() {
        None => return Ok(None),
        Some(Retry::Pending(id)) if original.is_written() => (true, format!("Its retry, {id}, will not start.")),
        Some(Retry::Pending(id)) => (false, format!("Its retry, {id}, may start, as the journal cannot be written.")),
        Some(Retry::Opened(retry)) if is_needed(&retry) => {
            let recorder = Recorder::attach_to_kill(&original.context, &retry.dir.id)?;
            return Ok(Some(carry_out(&recorder, &BTreeSet::new(), by)));
        }
        Some(Retry::Opened(retry)) => (true, format!("Its retry, {}, is not running.", retry.dir.id)),
    };
    Ok(Some(Outcome::new(verified, summary, Vec::new())))
}
