//! The one reader of a session's history: its journal, if it has one, merged with its rows of the transcripts.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::share::Share;
use super::transcripts::{OPEN, Span, Transcripts};
use crate::domain::event::{Call, Event, Record, Reply};
use crate::domain::id::EntryId;
use crate::domain::state::session::Session;
use crate::domain::state::spend::BURN_WINDOW;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;
use crate::host;
use crate::store::journal::{self, Fold, Journal};
use crate::store::lines::Cursor;
use crate::store::{self, SessionDir};

/// One record of a session's history.
pub struct Step<'a> {
    pub record: &'a Record,
    pub verdict: Verdict,
    /// The session just after the record.
    pub session: &'a Session,
    /// The call that the record finishes, with its result. For a task that is the task's final result.
    pub finished: Option<(&'a Call, &'a Reply)>,
    /// For a tap's call that a hook had let through before, the id of the hook's record.
    pub replaces: Option<EntryId>,
}

impl<'a> Step<'a> {
    /// The call that the record lets through to its server.
    pub fn started(&self) -> Option<&'a Call> {
        match &self.record.event {
            _ if self.verdict != Verdict::Accepted => None,
            Event::Call(call) => Some(call),
            Event::Observed(observed) => Some(&observed.0),
            _ => None,
        }
    }
}

pub type Visitor<'a> = &'a mut dyn FnMut(&Step<'_>);

/// Follows a journal as it grows, starting from its saved fold.
#[derive(Clone, Default)]
pub struct History {
    /// The fold of the journal alone.
    pub session: Session,
    pub cursor: Cursor,
    pub inode: u64,
    /// Whether a process that the journal names still runs.
    pub is_attended: bool,
    /// The time span of the transcript rows that came after the journal's end.
    pub untapped: Option<Span>,
    pub is_live: bool,
    pub checked_at: Time,
}

impl History {
    /// Folds what is new in the journal. A missing journal reads as an empty one.
    pub fn read(&mut self, dir: &SessionDir) -> io::Result<()> {
        let file = match File::open(dir.journal()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                if self.inode != 0 {
                    *self = History::default();
                }
                return Ok(());
            }
            opened => opened?,
        };
        let metadata = file.metadata()?;
        // A new run has taken over the id.
        if metadata.ino() != self.inode || metadata.len() < self.cursor.offset {
            *self = History { inode: metadata.ino(), ..History::default() };
        }
        let mut journal = Journal::cached(file, &dir.path(), Fold::Whole);
        journal.place.cursor = self.cursor;
        journal.catch_up(&mut self.session)?;
        self.cursor = journal.place.cursor;
        self.is_attended = store::is_live(&self.session);
        Ok(())
    }

    /// As `read`, but it starts from the first record, leaves out the foreign entries, and visits the others. The caller
    /// starts over if the journal [is replaced](History::is_replaced).
    pub fn read_each(
        &mut self,
        dir: &SessionDir,
        foreign: &HashSet<EntryId>,
        mut visitor: Visitor<'_>,
    ) -> io::Result<()> {
        let file = match File::open(dir.journal()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(());
            }
            opened => opened?,
        };
        let metadata = file.metadata()?;
        if self.inode != 0 && self.inode != metadata.ino() {
            return Ok(());
        }
        self.inode = metadata.ino();
        journal::read_ahead(&file, &mut self.cursor, metadata.len(), |record| {
            if !host::entry_of(&record.event).is_some_and(|entry| foreign.contains(&entry)) {
                apply(&mut self.session, record, Some(&mut visitor));
            }
        })?;
        self.is_attended = store::is_live(&self.session);
        Ok(())
    }

    /// Whether the journal that was read has gone, or a new run has taken over its id.
    pub fn is_replaced(&self, dir: &SessionDir) -> bool {
        let is_same = |file: std::fs::Metadata| file.ino() == self.inode && file.len() >= self.cursor.offset;
        self.inode != 0 && !dir.journal().metadata().is_ok_and(is_same)
    }

    pub fn has_journal(&self) -> bool {
        self.cursor.offset > 0
    }

    /// The end of the time that its journal covers.
    pub fn end(&self) -> Time {
        match &self.session.ended {
            Some((at, _)) => *at,
            None if self.is_attended => OPEN,
            None => self.session.written_at,
        }
    }

    /// Whether its burn rate and error window have run out, so that time alone changes nothing.
    pub fn is_settled(&self, now: Time) -> bool {
        let active_at = self.untapped.as_ref().map_or(self.session.active_at, |span| *span.end());
        // An open call can become a hung one with no new record.
        let has_open_call = self.is_live && self.session.pending.values().any(|pending| pending.call.role.is_tool());
        let window = BURN_WINDOW.max(self.session.policy().error_window()) + Duration::from_secs(5);
        !has_open_call && now.since(active_at) > window
    }

    /// Whether it has a burn rate or an error window that may still be running out.
    pub fn has_sliding_figures(&self, now: Time) -> bool {
        let Session { spend, errors, links, .. } = &self.session;
        !self.is_settled(now) && (!spend.turns().is_empty() || errors.total > 0 || !links.is_empty())
    }

    /// The session with its rows of the transcripts, and the new value for `untapped`. A visitor sees every record,
    /// so with one the saved fold is not used.
    pub fn compose(
        &self,
        dir: &SessionDir,
        transcripts: &Transcripts,
        mut visitor: Option<Visitor<'_>>,
    ) -> io::Result<Option<(Cow<'_, Session>, Option<Span>)>> {
        let (id, links) = (&dir.id, &self.session.links);
        let foreign = transcripts.foreign_entries(id, links);
        let Some(session) = self.own_fold(dir, transcripts, &foreign, visitor.as_mut())? else { return Ok(None) };
        if !transcripts.has_rows_for(id, links) {
            return Ok(Some((session, None)));
        }
        let mut session = session.into_owned();
        let untapped = transcripts.extend(id, &mut session, self.end(), |session, record| {
            if let Some(visit) = &mut visitor {
                visit(&Step {
                    record,
                    verdict: Verdict::Accepted,
                    session,
                    finished: observed_call(record),
                    replaces: None,
                });
            }
        });
        Ok(Some((Cow::Owned(session), untapped)))
    }

    /// What `compose` adds to the journal and takes from it, for a reader that does not read the whole journal.
    pub fn share(&self, dir: &SessionDir, transcripts: &Transcripts) -> io::Result<Share> {
        let (id, mut records) = (&dir.id, Vec::new());
        let foreign = transcripts.foreign_entries(id, &self.session.links);
        if let Some(session) = self.own_fold(dir, transcripts, &foreign, None)?
            && transcripts.has_rows_for(id, &self.session.links)
        {
            transcripts.extend(id, &mut session.into_owned(), self.end(), |_, record| records.push(record.clone()));
        }
        Ok(Share { foreign, records, links: transcripts.links_of(id), pricer: transcripts.index.pricer.clone() })
    }

    /// The fold of the journal without its foreign entries. `None` if there is neither a journal nor a conversation.
    fn own_fold(
        &self,
        dir: &SessionDir,
        transcripts: &Transcripts,
        foreign: &HashSet<EntryId>,
        mut visitor: Option<&mut Visitor<'_>>,
    ) -> io::Result<Option<Cow<'_, Session>>> {
        if !self.has_journal() {
            return Ok(transcripts.empty_session(&dir.id).map(Cow::Owned));
        }
        if visitor.is_none() && foreign.is_empty() {
            return Ok(Some(Cow::Borrowed(&self.session)));
        }
        let mut session = Session::default();
        journal::read(&File::open(dir.journal())?, &mut Cursor::default(), self.cursor.offset, |record| {
            if !host::entry_of(&record.event).is_some_and(|entry| foreign.contains(&entry)) {
                apply(&mut session, record, visitor.as_deref_mut());
            }
        })?;
        Ok(Some(Cow::Owned(session)))
    }
}

/// Applies a journal's record and visits it. A reply is paired with the call that the fold has open for it.
pub(super) fn apply(session: &mut Session, record: &Record, visitor: Option<&mut Visitor<'_>>) {
    let open = match &record.event {
        Event::Reply(reply) => session.pending.get(&reply.id).map(|open| (open.call.clone(), reply)),
        Event::TaskEnded(reply) => session.tasks.get(&reply.id).map(|open| (open.call.clone(), reply)),
        _ => None,
    };
    let hooked = if let Event::Call(call) = &record.event { session.taken_over_by(call) } else { None };
    let replaces = hooked.map(|hooked| hooked.id).filter(|id| session.pending.contains_key(id));
    let verdict = session.apply(record);
    if let Some(visit) = visitor.filter(|_| verdict != Verdict::TooLate) {
        let finished = open.as_ref().map(|(call, reply)| (call, *reply)).or_else(|| observed_call(record));
        visit(&Step { record, verdict, session, finished, replaces });
    }
}

/// A transcript reports a call and its reply in one record.
fn observed_call(record: &Record) -> Option<(&Call, &Reply)> {
    if let Event::Observed(observed) = &record.event { Some((&observed.0, &observed.1)) } else { None }
}
