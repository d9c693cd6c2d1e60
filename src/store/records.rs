//! Parses a journal's lines into records.

use std::fs::File;
use std::io;

use super::lines::Cursor;
use crate::domain::event::{Event, FORMAT_VERSION, Record};
use crate::domain::time::Time;

pub(super) const MAX_RECORD_BYTES: usize = 1 << 20;

/// Visits the records from the cursor to `end`. A line that cannot be read becomes a gap of one.
pub fn read(file: &File, cursor: &mut Cursor, end: u64, mut visit: impl FnMut(&Record)) -> io::Result<()> {
    cursor.read(file, end, MAX_RECORD_BYTES, |line| {
        visit(&parse(line).unwrap_or(Record::new(Time::default(), Event::Gap(1))));
    })
}

pub(super) fn parse(line: Option<&[u8]>) -> Option<Record> {
    serde_json::from_slice::<Record>(line?).ok().filter(|record| record.version <= FORMAT_VERSION)
}
