//! Parses a journal's lines into records.

use std::fs::File;
use std::io;

use super::lines::Cursor;
use crate::domain::event::{Event, FORMAT_VERSION, Record};
use crate::domain::time::Time;

pub(super) const MAX_RECORD_BYTES: usize = 1 << 20;

/// Visits the records from the cursor to `end`. A line that cannot be read becomes a gap of one.
pub fn read(file: &File, cursor: &mut Cursor, end: u64, mut visit: impl FnMut(&Record)) -> io::Result<()> {
    cursor.read(file, end, MAX_RECORD_BYTES, |line| visit(&parse_or_gap(line)))
}

/// As `read`. A long stretch is parsed on another thread, which takes about as long as visiting it.
pub fn read_ahead(file: &File, cursor: &mut Cursor, end: u64, mut visit: impl FnMut(&Record)) -> io::Result<()> {
    const LEAST_BYTES: u64 = 1 << 20;
    const BATCH: usize = 512;
    if end.saturating_sub(cursor.offset) < LEAST_BYTES {
        return read(file, cursor, end, visit);
    }
    let (sender, batches) = std::sync::mpsc::sync_channel(16);
    std::thread::scope(|scope| {
        let parser = scope.spawn(move || {
            let mut batch = Vec::with_capacity(BATCH);
            let read = cursor.read(file, end, MAX_RECORD_BYTES, |line| {
                batch.push(parse_or_gap(line));
                if batch.len() == BATCH {
                    _ = sender.send(std::mem::replace(&mut batch, Vec::with_capacity(BATCH)));
                }
            });
            _ = sender.send(batch);
            read
        });
        batches.into_iter().for_each(|batch| batch.iter().for_each(&mut visit));
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn parse_or_gap(line: Option<&[u8]>) -> Record {
    parse(line).unwrap_or(Record::new(Time::default(), Event::Gap(1)))
}

pub(super) fn parse(line: Option<&[u8]>) -> Option<Record> {
    serde_json::from_slice::<Record>(line?).ok().filter(|record| record.version <= FORMAT_VERSION)
}
