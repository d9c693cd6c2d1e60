//! Where the ledger ended after its last write. It shows that lines were cut from that end, or that the ledger was
//! deleted. It is stored outside `budgets/`, so that it outlasts that folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::store::StateDir;

/// The file's size. Every mark is padded to it, so that one write replaces the last.
const MARK_BYTES: usize = 256;
/// How many bytes before a `Place` must be as its reader saw them.
const SEALED_BYTES: u64 = 1024;

/// A position in the ledger. It shows when the file has since been cut or replaced.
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

/// The charge that was written last, and when.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastCharge {
    pub at: Time,
    pub id: Fingerprint,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct EndMark {
    pub place: Place,
    pub last: LastCharge,
}

fn path(state: &StateDir) -> PathBuf {
    state.path().join("ledger-end")
}

impl EndMark {
    /// `None` if it is missing, damaged or being written. Read it before opening the ledger, which only grows.
    pub fn read(state: &StateDir) -> Option<EndMark> {
        let mut bytes = [0; MARK_BYTES];
        File::open(path(state)).ok()?.read_exact_at(&mut bytes, 0).ok()?;
        let (sum, body) = str::from_utf8(&bytes).ok()?.trim_end().split_once(' ')?;
        serde_json::from_str(body).ok().filter(|_| sum.parse() == Ok(Fingerprint::of(body).0))
    }

    /// Writes it in place, which costs less than a rename and needs no free space.
    pub fn write(self, state: &StateDir) -> io::Result<()> {
        let body = serde_json::to_string(&self)?;
        let line = format!("{} {body}", Fingerprint::of(&body).0);
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path(state))?;
        file.write_all_at(format!("{line:MARK_BYTES$}").as_bytes(), 0)
    }
}
