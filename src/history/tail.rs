//! Follows one session's traffic, with its excerpts.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::transcripts::Span;
use crate::domain::event::Link;
use crate::domain::id::EntryId;
use crate::domain::view::traffic::{Entry, Side, Traffic};
use crate::host::{self, Pricer, Row, Rows, Transcript};
use crate::store::lines::Cursor;
use crate::store::{SessionDir, content, files, journal};
use crate::wire::excerpt;

/// About the size of a journal's record, so that a transcript shows as much of its end as a journal does.
const RECORD_BYTES: u64 = 256;

/// A conversation's traffic, outside the times that journals cover.
pub struct Untapped {
    pub link: Link,
    pub covered: Vec<Span>,
    pub pricer: Arc<Pricer>,
}

pub struct Tail {
    pub dir: SessionDir,
    pub traffic: Traffic,
    journal: Option<File>,
    untapped: Option<(Untapped, Transcript)>,
    cursor: Cursor,
    /// How much of a file's end is read; the rest is skipped.
    max_bytes: u64,
    content: content::Reader,
    /// Excerpts are written first, so one can be read a round before its record.
    early: HashMap<(EntryId, Side), String>,
}

impl Tail {
    pub fn open(dir: SessionDir, untapped: Option<Untapped>, max_bytes: u64) -> io::Result<Tail> {
        let untapped =
            untapped.and_then(|source| Transcript::new(source.link.clone()).map(|transcript| (source, transcript)));
        let journal = (untapped.is_none() || dir.exists()).then(|| File::open(dir.journal())).transpose()?;
        let (traffic, cursor, content, early) = Default::default();
        Ok(Tail { journal, untapped, dir, traffic, cursor, max_bytes, content, early })
    }

    /// Whether a new run has taken over the id.
    pub fn is_replaced(&self) -> bool {
        self.journal.as_ref().map_or_else(|| self.dir.exists(), |journal| !files::is_at(journal, &self.dir.journal()))
    }

    /// Whether what was read is no longer true, or has been purged.
    pub fn is_outdated(&self) -> bool {
        self.is_replaced() || self.content.is_outdated()
    }

    /// Returns whether there was anything new.
    pub fn read(&mut self) -> io::Result<bool> {
        Ok(self.read_journal()? | self.read_transcript())
    }

    /// The times whose rows are left to journals; `None` if it follows no transcript.
    pub fn covered(&self) -> Option<&[Span]> {
        self.untapped.as_ref().map(|(source, _)| &source.covered[..])
    }

    pub(super) fn read_transcript(&mut self) -> bool {
        let Some((Untapped { covered, pricer, .. }, transcript)) = &mut self.untapped else { return false };
        let mut out = Rows::new(pricer, true);
        transcript.find_files();
        transcript.read(&mut out);
        out.rows.retain(|row| !covered.iter().any(|span| span.contains(&row.record.at)));
        let kept = usize::try_from(self.max_bytes / RECORD_BYTES).unwrap_or(usize::MAX);
        let safe = |text: &Option<String>| text.as_deref().map(|text| excerpt::of_text(text).into_owned());
        for Row { record, request, response } in &out.rows[out.rows.len().saturating_sub(kept)..] {
            self.traffic.apply(record);
            if let Some(entry) =
                self.traffic.entries.back_mut().filter(|last| Some(last.id) == host::entry_of(&record.event))
            {
                (entry.request, entry.response) = (safe(request), safe(response));
            }
        }
        !out.rows.is_empty()
    }

    fn read_journal(&mut self) -> io::Result<bool> {
        let Some(file) = &self.journal else { return Ok(false) };
        let (before, end) = (self.cursor, file.metadata()?.len());
        self.cursor.offset = self.cursor.offset.max(end.saturating_sub(self.max_bytes));
        journal::read(file, &mut self.cursor, end, |record| self.traffic.apply(record))?;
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
