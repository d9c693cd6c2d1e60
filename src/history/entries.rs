//! All of a session's traffic, oldest first, without holding it in memory.
//!
//! Records are paired within a window of the latest entries. The journal is read twice: the first reading finds the
//! replies that come after their calls have left the window.

use std::collections::HashMap;
use std::fs::File;
use std::io;

use super::sessions::Sessions;
use super::share::Share;
use super::tail::{RowFilter, Tail};
use crate::domain::event::{Event, Outcome, Record, Reply};
use crate::domain::id::EntryId;
use crate::domain::view::traffic::{Entry, Item, Side, Traffic};
use crate::store::excerpt_index::ExcerptIndex;
use crate::store::lines::Cursor;
use crate::store::{SessionDir, journal};

/// How many entries are held in memory: more than a tap can have in flight.
const WINDOW: usize = 12_000;
const READ_BYTES: u64 = 256 * 1024;

/// The calls that left the window unanswered, each with the reply that came for it later.
type Late = HashMap<EntryId, Option<Reply>>;

/// One reading of a journal.
#[derive(Default)]
struct Pairing {
    window: Traffic,
    filter: RowFilter,
    late: Late,
    cursor: Cursor,
    read_to: u64,
}

impl Pairing {
    fn new(share: Option<&Share>) -> Pairing {
        let mut pairing = Pairing::default();
        pairing.filter.foreign.extend(share.iter().flat_map(|share| &share.foreign));
        pairing
    }

    /// The next entry to leave the window; `None` once the journal has been read to `end`.
    fn next(&mut self, journal: &File, end: u64) -> io::Result<Option<Entry>> {
        while self.window.entries.len() <= WINDOW {
            if self.read_to == end {
                return Ok(None);
            }
            self.read_to = end.min(self.read_to + READ_BYTES);
            journal::read(journal, &mut self.cursor, self.read_to, |record| {
                if self.filter.admits(record) && !settle_late(&mut self.late, record) {
                    self.window.apply(record);
                }
            })?;
        }
        let entry = self.window.entries.pop_front();
        self.late.extend(entry.iter().filter(|entry| entry.is_pending()).map(|entry| (entry.id, None)));
        Ok(entry)
    }
}

/// Applies a record to the late calls. Returns whether it concerns one of them and nothing else.
fn settle_late(late: &mut Late, record: &Record) -> bool {
    match &record.event {
        Event::Call(call) | Event::Waiting(call) => call.has_waited && late.contains_key(&call.id),
        Event::Reply(reply) => late.get_mut(&reply.id).map(|slot| *slot = Some(reply.clone())).is_some(),
        Event::TapLeft(writer) => {
            for (id, slot) in late.iter_mut().filter(|(id, _)| id.writer() == *writer) {
                slot.get_or_insert_with(|| Reply::without_result(*id, Outcome::Lost, 0));
            }
            false
        }
        _ => false,
    }
}

/// Yields the entries that a [`Tail`] of the whole session would hold.
pub struct Entries {
    /// The journal and its length when it was opened. It is dropped once it has been read.
    journal: Option<(File, u64)>,
    pairing: Pairing,
    late: Late,
    excerpts: ExcerptIndex,
    /// Added after the journal has been read.
    share: Option<Share>,
    /// Once the journal has been read, holds its last entries and those of the transcripts.
    tail: Tail,
}

impl Entries {
    pub fn open(dir: SessionDir, sessions: &Sessions) -> anyhow::Result<Entries> {
        let share = sessions.share(&dir.id)?;
        let (mut first, mut journal) = (Pairing::new(share.as_ref()), None);
        if dir.exists() {
            let file = File::open(dir.journal())?;
            let end = file.metadata()?.len();
            while first.next(&file, end)?.is_some() {}
            journal = Some((file, end));
        }
        let (excerpts, tail) = (ExcerptIndex::of(&dir)?, Tail::open(dir, sessions, u64::MAX)?);
        Ok(Entries { journal, pairing: Pairing::new(share.as_ref()), late: first.late, excerpts, share, tail })
    }

    fn read_next(&mut self) -> anyhow::Result<Option<Entry>> {
        if let Some((journal, end)) = &self.journal {
            if let Some(entry) = self.pairing.next(journal, *end)? {
                return self.completed(entry).map(Some);
            }
            self.journal = None;
            self.tail.traffic = std::mem::take(&mut self.pairing.window);
            self.tail.filter = std::mem::take(&mut self.pairing.filter);
        }
        if let Some(share) = self.share.take() {
            self.tail.add_rows(&share);
        }
        self.tail.traffic.entries.pop_front().map(|entry| self.completed(entry)).transpose()
    }

    /// Adds the entry's late reply and its excerpts.
    fn completed(&mut self, mut entry: Entry) -> anyhow::Result<Entry> {
        if let Item::Call(_, reply @ None) = &mut entry.item {
            *reply = self.late.remove(&entry.id).flatten();
        }
        for (side, slot) in [(Side::Request, &mut entry.request), (Side::Response, &mut entry.response)] {
            if slot.is_none() {
                *slot = self.excerpts.text(entry.id, side)?;
            }
        }
        Ok(entry)
    }
}

impl Iterator for Entries {
    type Item = anyhow::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_next().transpose()
    }
}
