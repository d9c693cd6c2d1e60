//! Starting or joining a session, when several processes may want the same id at once.

use std::fs;
use std::io;

use super::journal::Journal;
use super::{Context, SessionDir, clock, files, incidents, is_live, liveness};
use crate::domain::event::{Event, Record};
use crate::domain::id::SessionId;
use crate::domain::session::Session;

/// What to do when the id already has a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// Refuse a live one, and set an ended one aside.
    Never,
    /// Join a live one, and set an ended one aside.
    WhileLive,
    /// Join a live one, and resume an ended one.
    Resuming,
    Always,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("session `{0}` is still running; choose another --session, or kill that one first")]
    Live(SessionId),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Folds the journal and appends `events`, the first of which opens the session if it is new.
pub fn open(
    context: &Context,
    dir: &SessionDir,
    reuse: Reuse,
    events: &[Event],
) -> Result<(Journal, Session), OpenError> {
    loop {
        let file = files::open_append(&dir.journal())?;
        files::lock_briefly(&file);
        if !files::is_at(&file, &dir.journal()) {
            continue;
        }
        let (mut journal, mut session) = (Journal::new(file), Session::default());
        journal.catch_up(&mut session)?;
        let is_taken = session.opened_at.is_some();
        if is_taken && reuse == Reuse::Resuming && !is_live(&session) {
            journal.append(&Record::new(clock::now(), Event::Resumed), &mut session)?;
        } else if is_taken && matches!(reuse, Reuse::Never | Reuse::WhileLive) {
            if !(if reuse == Reuse::Never { is_live(&session) } else { liveness::goes_on(&session) }) {
                set_aside(context, dir, &session)?;
                continue;
            }
            if reuse == Reuse::Never {
                return Err(OpenError::Live(dir.id.clone()));
            }
        }
        for event in &events[usize::from(is_taken)..] {
            journal.append(&Record::new(clock::now(), event.clone()), &mut session)?;
        }
        dir.mark_live()?;
        journal.file.unlock()?;
        return Ok((journal, session));
    }
}

/// Keeps an ended run under a suffixed id.
fn set_aside(context: &Context, dir: &SessionDir, session: &Session) -> io::Result<()> {
    let kept = context.state.session(&context.state.unused_id(dir.id.as_str(), "."));
    fs::rename(dir.path(), kept.path())?;
    follow_move(context, dir, session, kept.id)
}

/// Points the incidents and the retry of the session that was in `dir` at its new id.
pub fn follow_move(context: &Context, dir: &SessionDir, session: &Session, new: SessionId) -> io::Result<()> {
    incidents::follow_rename(context, session, &dir.id, &new);
    let retry = session.recovery.as_ref().map(|request| context.state.session(&request.session));
    let Some(retry) = retry.filter(SessionDir::exists) else { return Ok(()) };
    let mut journal = Journal::new(files::open_append(&retry.journal())?);
    let changed = journal.file.metadata()?.modified()?;
    journal.append(&Record::new(clock::now(), Event::OriginalRenamed(new)), &mut Session::default())?;
    // It is no sign of life, and must not make the retry young again for retention.
    _ = journal.file.set_modified(changed);
    Ok(())
}
