//! The files of shared incidents: the log of each, and a mark for each that a success could cure.
//!
//! Any number of processes append to a log at once, and none takes a lock.

pub mod outages;

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use crate::domain::id::Fingerprint;
use crate::domain::view::hits::{Entry, Hits};
use crate::store::lines::{self, Cursor};
use crate::store::{StateDir, files};

const MAX_LINE_BYTES: usize = 16 * 1024;

pub fn folder(state: &StateDir) -> PathBuf {
    state.path().join("groups")
}

fn path(state: &StateDir, id: &str) -> PathBuf {
    folder(state).join(format!("{id}.jsonl"))
}

/// An incident that has no log has no hits.
pub fn read(state: &StateDir, id: &str) -> Hits {
    let mut hits = Hits::default();
    if let Ok(file) = File::open(path(state, id)) {
        let entry = |line: Option<&[u8]>| serde_json::from_slice(line?).ok();
        _ = Cursor::default()
            .read(&file, u64::MAX, MAX_LINE_BYTES, |line| entry(line).into_iter().for_each(|it| hits.apply(it)));
    }
    hits
}

pub fn append(state: &StateDir, id: &str, entry: &Entry) -> io::Result<()> {
    lines::append(&files::open_append(&path(state, id))?, entry, &mut Vec::new()).map(drop)
}

pub fn marks(state: &StateDir) -> PathBuf {
    folder(state).join("open")
}

/// The start of the names of a subject's marks. It is a hash, since a server's name may hold any character.
fn stem(subject: &str) -> String {
    format!("{:016x}.", Fingerprint::of(subject).0)
}

/// Marks an open incident as one of `subject`: a server's name, a config's path, or the empty name for any provider.
pub fn mark(state: &StateDir, subject: &str, id: &str) -> io::Result<()> {
    files::open_append(&marks(state).join(stem(subject) + id)).map(drop)
}

pub fn unmark(state: &StateDir, subject: &str, id: &str) {
    _ = fs::remove_file(marks(state).join(stem(subject) + id));
}

/// The incidents that are marked for a subject. Some may have been resolved since.
pub fn marked(state: &StateDir, subject: &str) -> Vec<String> {
    let (names, stem) = (files::names(&marks(state)).unwrap_or_default(), stem(subject));
    names.iter().filter_map(|name| name.strip_prefix(&stem)).map(str::to_owned).collect()
}
