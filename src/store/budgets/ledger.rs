//! The ledger's file: JSON lines, each with a checksum, that any process appends with one write.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::charge::Charge;
use crate::domain::budget::{Account, Bounds};
use crate::domain::id::Fingerprint;
use crate::domain::money::Usd;
use crate::domain::time::Time;
use crate::store::lines::{self, Cursor};
use crate::store::{StateDir, files};

const MAX_LINE_BYTES: usize = 64 * 1024;
/// How many bytes before a `Place` must be as its reader saw them.
const SEALED_BYTES: u64 = 1024;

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
        let file = files::open_append(&path(state))?;
        append_to(&file, entries)?;
        // Retention may have replaced the file meanwhile.
        if files::is_at(&file, &path(state)) {
            return Ok(());
        }
    }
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

/// How far the ledger has been summed. It shows when the file has since been cut or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub offset: u64,
    seal: Fingerprint,
}

impl Place {
    pub fn at(file: &File, offset: u64) -> io::Result<Place> {
        let mut before = vec![0; offset.min(SEALED_BYTES) as usize];
        file.read_exact_at(&mut before, offset.saturating_sub(SEALED_BYTES))?;
        Ok(Place { offset, seal: Fingerprint::of(before) })
    }

    pub fn is_in(self, file: &File) -> bool {
        Place::at(file, self.offset).is_ok_and(|found| found == self)
    }
}
