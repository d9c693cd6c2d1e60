//! A small JSON file that many processes read and change.
//!
//! Checking it for changes costs one `stat`. If the disk fails, each process goes on with its own copy.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::files;

/// Short, since a call may be waiting behind the writer.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Shared<T> {
    path: PathBuf,
    /// The value while the file is missing.
    blank: T,
    stamp: Option<(u64, i64, i64, u64)>,
    value: T,
    /// Why the file, as it is now, cannot be read.
    pub damage: Option<String>,
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Shared<T> {
    pub fn new(path: PathBuf, blank: T) -> Shared<T> {
        Shared { path, value: blank.clone(), blank, stamp: None, damage: None }
    }

    /// The value as it was last read.
    pub fn cached(&self) -> &T {
        &self.value
    }

    pub fn get(&mut self) -> &T {
        self.refresh();
        &self.value
    }

    /// Reads the file again if it has changed, and returns whether it had.
    pub fn refresh(&mut self) -> bool {
        let stamp = self.path.metadata().ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec(), file.len()));
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return false;
        }
        (self.value, self.damage) = match stamp.map(|_| files::read_json(&self.path)).transpose() {
            Ok(value) => (value.unwrap_or_else(|| self.blank.clone()), None),
            Err(error) => (self.blank.clone(), Some(format!("cannot read {}: {error}", self.path.display()))),
        };
        true
    }

    pub fn update(&mut self, change: impl FnOnce(&mut T)) -> io::Result<()> {
        let lock = files::open_append(&self.path.with_file_name(".lock"));
        if let Ok(lock) = &lock {
            files::lock_within(lock, LOCK_TIMEOUT);
        }
        self.refresh();
        let before = self.value.clone();
        change(&mut self.value);
        if self.value == before {
            return Ok(());
        }
        files::replace(&self.path, &serde_json::to_vec(&self.value)?)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display())))
    }
}
