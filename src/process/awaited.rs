//! A child whose exit status must reach its starter, in a process whose main thread reaps every child.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Change;

/// The status of each awaited child, once somebody else has reaped it.
static AWAITED: Mutex<BTreeMap<u32, Option<Change>>> = Mutex::new(BTreeMap::new());

/// Hold it while reaping.
pub(super) fn registry() -> MutexGuard<'static, BTreeMap<u32, Option<Change>>> {
    AWAITED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Awaited {
    pub pid: u32,
    child: Child,
}

impl Awaited {
    pub fn spawn(command: &mut Command) -> io::Result<Awaited> {
        let mut registry = registry();
        let child = command.spawn()?;
        registry.insert(child.id(), None);
        Ok(Awaited { pid: child.id(), child })
    }

    /// As a shell reports it; `None` while it runs.
    pub fn status(&mut self) -> Option<i32> {
        let registry = registry();
        registry.get(&self.pid).copied().flatten().and_then(Change::status).or_else(|| {
            let status = self.child.try_wait().ok()??;
            status.code().or(status.signal().map(|signal| 128 + signal))
        })
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        registry().remove(&self.pid);
    }
}
