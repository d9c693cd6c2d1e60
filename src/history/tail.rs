//! Follows the end of one session's traffic, with its excerpts.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::sessions::Sessions;
use super::share::{Excerpts, Share};
use crate::domain::event::{Event, Record};
use crate::domain::id::EntryId;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Side, Traffic};
use crate::host;
use crate::store::erasure::Erasure;
use crate::store::lines::Cursor;
use crate::store::{SessionDir, content, files, journal};

/// About the size of a journal's record, so that a transcript shows as much of its end as a journal does.
const RECORD_BYTES: u64 = 256;

/// Lets each transcript row through once, whether it comes from the transcript or from a copy in the journal.
#[derive(Default)]
pub struct RowFilter {
    /// The journal's entries that belong to another session.
    pub foreign: HashSet<EntryId>,
    /// A turn is reported again as it grows, so its output tokens are part of the key.
    seen: HashSet<(EntryId, u64)>,
}

impl RowFilter {
    /// True for every record that is no transcript row.
    pub fn admits(&mut self, record: &Record) -> bool {
        let output = if let Event::Turn(turn) = &record.event { turn.tokens.output } else { 0 };
        host::entry_of(&record.event).is_none_or(|id| !self.foreign.contains(&id) && self.seen.insert((id, output)))
    }
}

pub struct Tail {
    pub dir: SessionDir,
    pub traffic: Traffic,
    pub filter: RowFilter,
    journal: Option<File>,
    cursor: Cursor,
    /// How much of a file's end is read; the rest is skipped.
    max_bytes: u64,
    content: content::Reader,
    /// Excerpts that wait for their records. An excerpt is written first, so it can be read one round earlier.
    early: HashMap<(EntryId, Side), String>,
    transcript_excerpts: Excerpts,
    /// The session's summary when its transcript rows were last read. They change only when it does.
    summary: Option<Arc<Summary>>,
    erasure: Erasure,
}

impl Tail {
    pub fn open(dir: SessionDir, sessions: &Sessions, max_bytes: u64) -> io::Result<Tail> {
        let needs_journal = dir.exists() || !sessions.is_conversation(&dir.id);
        let journal = needs_journal.then(|| File::open(dir.journal())).transpose()?;
        let (traffic, filter, cursor, content, early, transcript_excerpts, summary) = Default::default();
        let erasure = sessions.erasure(&dir.id);
        Ok(Tail {
            dir,
            traffic,
            filter,
            journal,
            cursor,
            max_bytes,
            content,
            early,
            transcript_excerpts,
            summary,
            erasure,
        })
    }

    /// Whether a new run has taken over the id.
    pub fn is_replaced(&self) -> bool {
        self.journal.as_ref().map_or_else(|| self.dir.exists(), |journal| !files::is_at(journal, &self.dir.journal()))
    }

    /// Whether what was read is no longer true, or has been purged.
    pub fn is_outdated(&self, sessions: &Sessions) -> bool {
        let may_hide_more = self.has_changed(sessions) || !self.erasure.is_from(sessions.purges());
        self.is_replaced()
            || self.content.is_outdated()
            || may_hide_more && self.erasure != sessions.erasure(&self.dir.id)
    }

    /// Whether the session's summary has changed since the last read.
    fn has_changed(&self, sessions: &Sessions) -> bool {
        sessions.get(&self.dir.id).map(Arc::as_ptr) != self.summary.as_ref().map(Arc::as_ptr)
    }

    /// Goes on with the journal of the run that has taken over the id. Rows that were shown are not shown again.
    pub fn reopen(&mut self, sessions: &Sessions) -> io::Result<()> {
        let next = Tail::open(self.dir.clone(), sessions, self.max_bytes)?;
        *self = Tail { filter: std::mem::take(&mut self.filter), ..next };
        Ok(())
    }

    /// Returns whether there was anything new.
    pub fn read(&mut self, sessions: &Sessions) -> io::Result<bool> {
        let share = if self.has_changed(sessions) { sessions.share(&self.dir.id)? } else { None };
        self.summary = sessions.get(&self.dir.id).cloned();
        if let Some(share) = &share {
            self.filter.foreign.clone_from(&share.foreign);
            self.erasure = sessions.erasure(&self.dir.id);
        }
        Ok(self.read_journal()? | share.is_some_and(|share| self.add_rows(&share)))
    }

    /// Adds the entries that only a transcript has. Returns whether any was new.
    pub fn add_rows(&mut self, share: &Share) -> bool {
        let new: Vec<&Record> = share.records.iter().filter(|record| self.filter.admits(record)).collect();
        let kept = usize::try_from(self.max_bytes / RECORD_BYTES).unwrap_or(usize::MAX);
        let new = &new[new.len().saturating_sub(kept)..];
        if new.is_empty() {
            return false;
        }
        for record in new {
            self.traffic.apply(record);
        }
        let wanted = new.iter().filter_map(|record| host::entry_of(&record.event)).collect();
        let mut excerpts = self.transcript_excerpts.read(share, &wanted, &self.erasure);
        for entry in &mut self.traffic.entries {
            if let Some(found) = excerpts.remove(&entry.id) {
                [entry.request, entry.response] = found;
            }
        }
        if self.journal.is_some() {
            self.traffic.entries.make_contiguous().sort_by_key(|entry| entry.at);
        }
        true
    }

    fn read_journal(&mut self) -> io::Result<bool> {
        let Some(file) = &self.journal else { return Ok(false) };
        let (before, end) = (self.cursor, file.metadata()?.len());
        self.cursor.offset = self.cursor.offset.max(end.saturating_sub(self.max_bytes));
        journal::read(file, &mut self.cursor, end, |record| {
            if self.filter.admits(record) {
                self.traffic.apply(record);
            }
        })?;
        if self.cursor == before {
            return Ok(false);
        }
        let mut earlier = std::mem::take(&mut self.early);
        self.content.read(&self.dir, self.max_bytes.saturating_mul(4), |excerpt| {
            self.early.insert((excerpt.id, excerpt.side), excerpt.text.into_owned());
        });
        for Entry { id, request, response, .. } in &mut self.traffic.entries {
            for (side, slot) in
                [(Side::Request, request), (Side::Response, response)].into_iter().filter(|(_, slot)| slot.is_none())
            {
                *slot = self.early.remove(&(*id, side)).or_else(|| earlier.remove(&(*id, side)));
            }
        }
        Ok(true)
    }
}
