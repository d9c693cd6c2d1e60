//! One session's journal. It is never locked for writing and never synced: its order alone decides.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use super::lines::{self, Cursor};
use crate::domain::event::{Event, FORMAT_VERSION, Record};
use crate::domain::session::{Session, Verdict};
use crate::domain::time::Time;

const MAX_RECORD_BYTES: usize = 1 << 20;

/// Visits the records from the cursor to `end`. A line that cannot be read becomes a gap of one.
pub fn read(file: &File, cursor: &mut Cursor, end: u64, mut visit: impl FnMut(&Record)) -> io::Result<()> {
    cursor.read(file, end, MAX_RECORD_BYTES, |line| {
        let record = line.and_then(|line| serde_json::from_slice::<Record>(line).ok());
        let readable = record.filter(|record| record.version <= FORMAT_VERSION);
        visit(&readable.unwrap_or(Record::new(Time::default(), Event::Gap(1))));
    })
}

pub struct Journal {
    pub file: Arc<File>,
    cursor: Cursor,
    buffer: Vec<u8>,
}

impl Journal {
    pub fn new(file: File) -> Journal {
        Journal::at(file.into(), Cursor::default())
    }

    /// For a session that is already folded up to the cursor.
    pub fn at(file: Arc<File>, cursor: Cursor) -> Journal {
        Journal { file, cursor, buffer: Vec::with_capacity(512) }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    pub fn catch_up(&mut self, session: &mut Session) -> io::Result<()> {
        let end = self.file.metadata()?.len();
        self.fold_to(end, session)
    }

    /// Appends the record, then folds the file up to the end of it.
    pub fn append(&mut self, record: &Record, session: &mut Session) -> io::Result<Verdict> {
        let length = lines::append(&self.file, record, &mut self.buffer)?;
        let end = self.file.stream_position()?;
        // Our leading newline also ends a torn record before ours.
        let ours = end - length + 1;
        if self.cursor.offset + 1 < ours {
            self.fold_to(ours, session)?;
        }
        self.cursor.offset = end;
        Ok(session.apply(record))
    }

    fn fold_to(&mut self, end: u64, session: &mut Session) -> io::Result<()> {
        read(&self.file, &mut self.cursor, end, |record| _ = session.apply(record))
    }
}
