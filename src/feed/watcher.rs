//! File-change notifications, gathered into a set so that a burst costs one refresh.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

#[derive(Debug, Default)]
pub struct Changes {
    pub paths: BTreeSet<PathBuf>,
    /// Some were missed, so everything must be read again.
    pub is_incomplete: bool,
    was_woken: bool,
}

/// Lets any thread end a `wait`.
#[derive(Clone, Default)]
pub struct Mailbox(Arc<(Mutex<Changes>, Condvar)>);

impl Mailbox {
    pub fn wake(&self) {
        self.post(|_| {});
    }

    fn post(&self, add: impl FnOnce(&mut Changes)) {
        let mut changes = self.lock();
        add(&mut changes);
        if !std::mem::replace(&mut changes.was_woken, true) {
            self.0.1.notify_one();
        }
    }

    pub fn wait(&self, timeout: Duration) -> Changes {
        let waited = self.0.1.wait_timeout_while(self.lock(), timeout, |changes| !changes.was_woken);
        std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn lock(&self) -> MutexGuard<'_, Changes> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Watcher {
    backend: Option<RecommendedWatcher>,
    mailbox: Mailbox,
    /// With the inode of each, since a watch stays with a folder that is moved or replaced.
    watched: BTreeMap<PathBuf, u64>,
    /// Set once something could not be watched; its owner must then poll.
    pub failure: Option<String>,
}

impl Watcher {
    pub fn new(mailbox: Mailbox) -> Watcher {
        let inbox = mailbox.clone();
        let handler = move |event: notify::Result<notify::Event>| {
            inbox.post(|changes| match event {
                Ok(event) if !event.need_rescan() => changes.paths.extend(event.paths),
                _ => changes.is_incomplete = true,
            });
        };
        // By default opening a file is an event too, and our own reads would wake us for ever.
        let backend = RecommendedWatcher::new(handler, notify::Config::default().with_event_kinds(EventKindMask::CORE));
        let failure = backend.as_ref().err().map(describe);
        Watcher { backend: backend.ok(), mailbox, watched: BTreeMap::new(), failure }
    }

    /// Does nothing while the folder is missing or already watched. A new watch reports the folder as changed,
    /// which covers what happened before it.
    pub fn watch(&mut self, folder: PathBuf, mode: RecursiveMode) {
        let (Some(backend), Ok(metadata)) = (&mut self.backend, folder.metadata()) else { return };
        match self.watched.insert(folder.clone(), metadata.ino()) {
            Some(inode) if inode == metadata.ino() => return,
            Some(_) => _ = backend.unwatch(&folder),
            None => {}
        }
        match backend.watch(&folder, mode) {
            Err(error) if folder.exists() => self.failure = Some(describe(&error)),
            _ => self.mailbox.post(|changes| _ = changes.paths.insert(folder)),
        }
    }

    pub fn unwatch(&mut self, folder: &PathBuf) {
        if let (Some(backend), Some(_)) = (&mut self.backend, self.watched.remove(folder)) {
            _ = backend.unwatch(folder);
        }
    }
}

fn describe(error: &notify::Error) -> String {
    format!("cannot watch files ({error}), so changes show up to a second late")
}
