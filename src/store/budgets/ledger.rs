//! The ledger's file: JSON lines, each with a checksum, that any process appends with one write.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::charge::Charge;
use super::end_mark::{EndMark, LastCharge, Place};
use crate::domain::budget::{Account, Bounds};
use crate::domain::id::Fingerprint;
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::log::OrLog;
use crate::store::lines::{self, Cursor};
use crate::store::{StateDir, clock, files};

const MAX_LINE_BYTES: usize = 64 * 1024;

/// Whether the ledger may be repaired on the disk, or only in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

pub fn folder(state: &StateDir) -> PathBuf {
    state.path().join("budgets")
}

pub fn path(state: &StateDir) -> PathBuf {
    folder(state).join("ledger.jsonl")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Charge(Charge),
    Extension(Extension),
    Check(Check),
    /// A writer found that the ledger had lost its end, up to this charge. It counts as a damaged line.
    Cut(LastCharge),
}

/// An operator's higher limit for one account and one window. The latest one holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extension {
    pub at: Time,
    pub account: Account,
    pub bounds: Bounds,
    pub limit: Usd,
}

/// The ledger was compared with the journals, and has every charge that they had at this time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub at: Time,
    /// How many unreadable lines it had.
    pub bad_lines: u64,
    /// Charges up to this time may be lost, since retention had removed their journals before the ledger was damaged.
    pub lacks_through: Option<Time>,
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    sum: Fingerprint,
    #[serde(borrow)]
    e: &'a RawValue,
}

pub fn append(state: &StateDir, entries: &[Entry]) -> io::Result<()> {
    loop {
        let mark = EndMark::read(state);
        let file = files::open_append(&path(state))?;
        if let Some(lost) = mark.filter(|mark| !mark.place.is_in(&file)) {
            append_to(&file, &[Entry::Cut(lost.last)])?;
        }
        append_to(&file, entries)?;
        // Retention may have replaced the file meanwhile.
        if files::is_at(&file, &path(state)) {
            let written = entries.iter().rev().find_map(|entry| match entry {
                Entry::Charge(charge) => Some(LastCharge { at: clock::now(), id: charge.id }),
                _ => None,
            });
            if let Some(last) = written.or(mark.map(|mark| mark.last)) {
                let place = file.metadata().and_then(|metadata| Place::at(&file, metadata.len()));
                place.and_then(|place| EndMark { place, last }.write(state)).or_log("mark the ledger's end");
            }
            return Ok(());
        }
    }
}

/// The last charge of the ledger's end, if that end is lost and no writer has noted it yet.
pub fn lost_end(state: &StateDir) -> Option<LastCharge> {
    let mark = EndMark::read(state)?;
    (!File::open(path(state)).is_ok_and(|file| mark.place.is_in(&file))).then_some(mark.last)
}

pub fn append_to(file: &File, entries: &[Entry]) -> io::Result<()> {
    let mut buffer = Vec::new();
    entries.iter().try_for_each(|entry| {
        let text = to_raw_value(entry)?;
        lines::append(file, &Line { sum: Fingerprint::of(text.get()), e: &text }, &mut buffer).map(drop)
    })
}

/// Visits the entries from the cursor to the file's end, and a damaged line as `None`. Returns whether the last line is
/// whole.
pub fn read(file: &File, cursor: &mut Cursor, mut visit: impl FnMut(Option<Entry>)) -> io::Result<bool> {
    let parse = |line: &[u8]| {
        let Line { sum, e } = serde_json::from_slice(line).ok()?;
        serde_json::from_str(e.get()).ok().filter(|_| sum == Fingerprint::of(e.get()))
    };
    let end = file.metadata()?.len();
    cursor.read(file, end, MAX_LINE_BYTES, |line| visit(line.and_then(parse)))?;
    Ok(cursor.offset >= end)
}
