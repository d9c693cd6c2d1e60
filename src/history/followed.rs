//! One session's journal, if it has one, and the session that it makes together with the transcripts.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::transcripts::{OPEN, Span, Transcripts};
use crate::domain::event::Record;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::state::spend::BURN_WINDOW;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;
use crate::host;
use crate::store::journal::{self, Fold, Journal};
use crate::store::lines::Cursor;
use crate::store::{self, SessionDir};

/// Sees each record that counted, with the session as it was just after.
pub type Visitor<'a> = &'a mut dyn FnMut(&Session, &Record);

#[derive(Default)]
pub struct Followed {
    /// As the journal alone has it.
    pub session: Session,
    pub cursor: Cursor,
    pub inode: u64,
    /// Some process of the journal runs.
    pub is_attended: bool,
    /// The time of the transcript's rows that came after the journal's end.
    pub untapped: Option<Span>,
    pub is_live: bool,
    pub checked_at: Time,
}

impl Followed {
    /// A missing journal reads as an empty one.
    pub fn read(&mut self, dir: &SessionDir) -> io::Result<()> {
        let file = match File::open(dir.journal()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                if self.inode != 0 {
                    *self = Followed::default();
                }
                return Ok(());
            }
            opened => opened?,
        };
        let metadata = file.metadata()?;
        // A new run has taken over the id.
        if metadata.ino() != self.inode || metadata.len() < self.cursor.offset {
            *self = Followed { inode: metadata.ino(), ..Followed::default() };
        }
        let mut journal = Journal::cached(file, &dir.path(), Fold::Whole);
        journal.place.cursor = self.cursor;
        journal.catch_up(&mut self.session)?;
        self.cursor = journal.place.cursor;
        self.is_attended = store::is_live(&self.session);
        Ok(())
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
        // An open call may be hung, and its timer runs.
        let has_open_call = self.is_live && self.session.pending.values().any(|pending| pending.call.role.is_tool());
        let window = BURN_WINDOW.max(self.session.policy().error_window()) + Duration::from_secs(5);
        !has_open_call && now.since(active_at) > window
    }

    /// Whether it has a burn rate or an error window that may still be running out.
    pub fn has_sliding_figures(&self, now: Time) -> bool {
        let Session { spend, errors, links, .. } = &self.session;
        !self.is_settled(now) && (!spend.turns().is_empty() || errors.total > 0 || !links.is_empty())
    }

    /// The journal's session with its share of the transcripts, and the new value for `untapped`.
    pub fn compose(
        &self,
        dir: &SessionDir,
        transcripts: &Transcripts,
        mut visitor: Option<Visitor<'_>>,
    ) -> io::Result<Option<(Cow<'_, Session>, Option<Span>)>> {
        let (id, links): (&SessionId, _) = (&dir.id, &self.session.links);
        let foreign = transcripts.foreign_entries(id, links);
        let must_refold = visitor.is_some() || !foreign.is_empty();
        let mut visit =
            |session: &Session, record: &Record| visitor.iter_mut().for_each(|visit| visit(session, record));
        let mut session = if !self.has_journal() {
            let Some(session) = transcripts.empty_session(id) else { return Ok(None) };
            session
        } else if must_refold {
            let mut session = Session::default();
            journal::read(&File::open(dir.journal())?, &mut Cursor::default(), self.cursor.offset, |record| {
                let is_foreign = host::entry_of(&record.event).is_some_and(|entry| foreign.contains(&entry));
                if !is_foreign && session.apply(record) == Verdict::Accepted {
                    visit(&session, record);
                }
            })?;
            session
        } else if transcripts.has_rows_for(id, links) {
            self.session.clone()
        } else {
            return Ok(Some((Cow::Borrowed(&self.session), None)));
        };
        let untapped = transcripts.extend(id, &mut session, self.end(), visit);
        Ok(Some((Cow::Owned(session), untapped)))
    }
}
