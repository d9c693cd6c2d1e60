//! Follows one session's traffic, with its excerpts.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use crate::domain::id::EntryId;
use crate::domain::traffic::{Entry, Side, Traffic};
use crate::store::lines::Cursor;
use crate::store::{SessionDir, content, files, journal};

pub struct Tail {
    pub dir: SessionDir,
    pub traffic: Traffic,
    journal: File,
    cursor: Cursor,
    /// How much of a file's end is read; the rest is skipped.
    max_bytes: u64,
    content: content::Reader,
    /// Excerpts are written first, so one can be read a round before its record.
    early: HashMap<(EntryId, Side), String>,
}

impl Tail {
    pub fn open(dir: SessionDir, max_bytes: u64) -> io::Result<Tail> {
        let (traffic, cursor, content, early) = Default::default();
        Ok(Tail { journal: File::open(dir.journal())?, dir, traffic, cursor, max_bytes, content, early })
    }

    /// Whether a new run has taken over the id.
    pub fn is_replaced(&self) -> bool {
        !files::is_at(&self.journal, &self.dir.journal())
    }

    /// Whether what was read is no longer true, or has been purged.
    pub fn is_outdated(&self) -> bool {
        self.is_replaced() || self.content.is_outdated()
    }

    /// Returns whether there was anything new.
    pub fn read(&mut self) -> io::Result<bool> {
        let (before, end) = (self.cursor, self.journal.metadata()?.len());
        self.cursor.offset = self.cursor.offset.max(end.saturating_sub(self.max_bytes));
        journal::read(&self.journal, &mut self.cursor, end, |record| self.traffic.apply(record))?;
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
