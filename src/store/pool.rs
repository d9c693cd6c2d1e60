//! The journals and excerpt files that a process keeps open between writes.
//!
//! A tap may serve more jobs than it has file descriptors. So the pool closes its oldest file for each new one, and
//! that file's writer opens it again when it next needs it.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

const MAX_FILES: u64 = 512;

/// The open files, oldest first.
static OPEN: Mutex<VecDeque<Arc<File>>> = Mutex::new(VecDeque::new());

/// How many files stay open: an eighth of the process's limit, which leaves the rest for connections.
pub fn capacity() -> usize {
    static CAPACITY: LazyLock<u64> =
        LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(MAX_FILES, |limit| limit / 8));
    (*CAPACITY).clamp(1, MAX_FILES) as usize
}

/// A file that the pool may close at any time. Dropping this closes it too.
#[derive(Default)]
pub struct Pooled(Weak<File>);

impl Pooled {
    pub fn new(file: Arc<File>) -> Pooled {
        let (pooled, mut open) = (Pooled(Arc::downgrade(&file)), OPEN.lock());
        if open.len() >= capacity() {
            open.pop_front();
        }
        open.push_back(file);
        pooled
    }

    pub fn if_open(&self) -> Option<Arc<File>> {
        self.0.upgrade()
    }

    pub fn get_or_open(&mut self, open: impl FnOnce() -> io::Result<File>) -> io::Result<Arc<File>> {
        if let Some(file) = self.if_open() {
            return Ok(file);
        }
        let file = Arc::new(open()?);
        *self = Pooled::new(file.clone());
        Ok(file)
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some(ours) = self.if_open() {
            OPEN.lock().retain(|file| !Arc::ptr_eq(file, &ours));
        }
    }
}

/// Runs `open`. If no descriptor is free, closes the pool's files and runs it once more.
pub fn making_room<T>(open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match open() {
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
            OPEN.lock().clear();
            open()
        }
        result => result,
    }
}
