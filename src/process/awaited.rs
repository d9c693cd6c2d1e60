//! A child whose exit status must reach its starter, in a process whose main thread reaps every child.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use parking_lot::Mutex;

use super::Change;

/// The status of each awaited child, once the main thread has reaped it. Hold the lock while reaping.
pub(super) static AWAITED: Mutex<BTreeMap<u32, Option<Change>>> = Mutex::new(BTreeMap::new());

pub struct Awaited {
    pub pid: u32,
    child: Child,
}

impl Awaited {
    pub fn spawn(command: &mut Command) -> io::Result<Awaited> {
        let mut registry = AWAITED.lock();
        let child = command.spawn()?;
        registry.insert(child.id(), None);
        Ok(Awaited { pid: child.id(), child })
    }

    /// The exit status as a shell reports it, or `None` while the child runs.
    pub fn status(&mut self) -> Option<i32> {
        let registry = AWAITED.lock();
        registry.get(&self.pid).copied().flatten().and_then(Change::status).or_else(|| {
            let status = self.child.try_wait().ok()??;
            status.code().or(status.signal().map(|signal| 128 + signal))
        })
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        AWAITED.lock().remove(&self.pid);
    }
}
