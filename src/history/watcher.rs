//! File-change notifications, gathered into a set so that a burst costs one refresh.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use notify::{ErrorKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};

#[derive(Debug, Default)]
pub struct Changes {
    pub paths: BTreeSet<PathBuf>,
    /// Some changes were missed, so everything must be read again.
    pub is_incomplete: bool,
    was_woken: bool,
}

/// Collects changes from any thread, and wakes the thread that waits for them.
#[derive(Clone, Default)]
pub struct Mailbox(Arc<(Mutex<Changes>, Condvar)>);

impl Mailbox {
    pub fn wake(&self) {
        self.post(|_| {});
    }

    fn post(&self, add: impl FnOnce(&mut Changes)) {
        let mut changes = self.0.0.lock();
        add(&mut changes);
        if !std::mem::replace(&mut changes.was_woken, true) {
            self.0.1.notify_one();
        }
    }

    pub fn wait(&self, timeout: Duration) -> Changes {
        let mut changes = self.0.0.lock();
        self.0.1.wait_while_for(&mut changes, |changes| !changes.was_woken, timeout);
        std::mem::take(&mut changes)
    }
}

pub struct Watcher {
    backend: Option<RecommendedWatcher>,
    mailbox: Mailbox,
    /// The watched folders and their inodes. A watch follows the inode, so a replaced folder needs a new one.
    watched: BTreeMap<PathBuf, u64>,
    /// The first failure. A folder that appears below a watched one fails on the backend's thread.
    failure: Arc<OnceLock<String>>,
}

impl Watcher {
    pub fn new(mailbox: Mailbox) -> Watcher {
        let failure = Arc::new(OnceLock::new());
        let (inbox, late_failure) = (mailbox.clone(), Arc::clone(&failure));
        let handler = move |event: notify::Result<notify::Event>| {
            if let Err(error) = &event {
                late_failure.get_or_init(|| describe(error));
            }
            inbox.post(|changes| match event {
                Ok(event) if !event.need_rescan() => changes.paths.extend(event.paths),
                _ => changes.is_incomplete = true,
            });
        };
        // By default opening a file is an event too, and our own reads would wake us for ever.
        let backend = RecommendedWatcher::new(handler, notify::Config::default().with_event_kinds(EventKindMask::CORE));
        let backend = backend.inspect_err(|error| _ = failure.set(describe(error))).ok();
        Watcher { backend, mailbox, watched: BTreeMap::new(), failure }
    }

    /// Why something is not watched. From then on its owner must poll.
    pub fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    /// Watches a folder, unless it is missing or already watched. A new watch reports the folder as changed, to cover
    /// earlier changes.
    pub fn watch(&mut self, folder: PathBuf, mode: RecursiveMode) {
        let (Some(backend), Ok(metadata)) = (&mut self.backend, folder.metadata()) else { return };
        match self.watched.insert(folder.clone(), metadata.ino()) {
            Some(inode) if inode == metadata.ino() => return,
            Some(_) => _ = backend.unwatch(&folder),
            None => {}
        }
        match backend.watch(&folder, mode) {
            Err(error) if folder.exists() => _ = self.failure.set(describe(&error)),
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
    match error.kind {
        ErrorKind::MaxFilesWatch => {
            "cannot watch files (the inotify limit is reached), so they are polled and changes \
                                     show up to a second late; raise fs.inotify.max_user_watches, and restart"
                .to_owned()
        }
        _ => format!("cannot watch files ({error}), so they are polled and changes show up to a second late"),
    }
}
