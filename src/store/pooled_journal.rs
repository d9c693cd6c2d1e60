//! A recorder's place in its journal, which it keeps while the pool has the file closed.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use super::files;
use super::journal::{Fold, Journal, Place};
use super::pool::{self, Pooled};

pub struct PooledJournal {
    path: PathBuf,
    file: Pooled,
    identity: Identity,
    place: Place,
}

/// Tells a file from a later one at the same path. A closed file's inode can be reused, so the time of creation counts
/// too.
#[derive(PartialEq)]
struct Identity(u64, u64, Option<SystemTime>);

impl Identity {
    fn of(metadata: &Metadata) -> Identity {
        Identity(metadata.dev(), metadata.ino(), metadata.created().ok())
    }
}

impl PooledJournal {
    pub fn new(path: PathBuf, journal: Journal) -> io::Result<PooledJournal> {
        let identity = Identity::of(&journal.file.metadata()?);
        Ok(PooledJournal { path, identity, place: journal.place, file: Pooled::new(journal.file) })
    }

    /// Runs `work` on the journal, reopening it if the pool closed it. It never creates a journal or opens another
    /// run's.
    pub fn with<T>(&mut self, work: impl FnOnce(&mut Journal) -> io::Result<T>) -> io::Result<T> {
        let reopen = || {
            let file = pool::making_room(|| File::options().read(true).append(true).open(&self.path))?;
            let is_same = Identity::of(&file.metadata()?) == self.identity;
            is_same.then_some(file).ok_or_else(|| io::Error::other("its journal was replaced"))
        };
        let mut journal = Journal::at(self.file.get_or_open(reopen)?, self.place.clone());
        let result = work(&mut journal);
        self.place = journal.place;
        result
    }

    pub fn is_outline(&self) -> bool {
        self.place.fold == Fold::Outline
    }

    /// Whether its path now leads to another file, or to none.
    pub fn is_replaced(&self) -> bool {
        !self.path.metadata().is_ok_and(|named| Identity::of(&named) == self.identity)
    }

    /// Whether the open file has been deleted. False while it is closed, since reopening it then fails.
    pub fn is_deleted(&self) -> bool {
        self.file.if_open().is_some_and(|file| files::is_deleted(&file))
    }
}
