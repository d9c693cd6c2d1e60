//! Whether `mcpops watch` runs for a state directory. It holds a file lock, which the system releases however it exits.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::{Context, StateDir, files};

fn path(state: &StateDir) -> PathBuf {
    state.path().join("watch.lock")
}

/// Takes the lock. `None` when another `watch` holds it.
pub fn claim(state: &StateDir) -> io::Result<Option<File>> {
    let lock = files::open_append(&path(state))?;
    // `is_running` holds the lock for an instant, so this tries several times.
    let is_ours =
        (0..20).any(|_| lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok());
    Ok(is_ours.then_some(lock))
}

pub fn is_running(state: &StateDir) -> bool {
    File::open(path(state)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// Whether `watch` has never run here. An operator's laptop has a `[fleet]` section too, but is no member.
fn is_viewer(context: &Context) -> bool {
    !path(&context.state).exists()
}

/// What does not happen, if the config needs `watch` and it is not running.
pub fn missed(context: &Context) -> Option<&'static str> {
    let need = match context.config.paging.routes.len() {
        _ if context.config.jobs.values().any(|job| job.expect_every().is_some()) => Some("a missed job pages nobody"),
        0 if context.config.fleet.is_some() && !is_viewer(context) => Some("the fleet does not see this machine"),
        0 if context.config.otlp.is_some() => Some("no traces are sent"),
        0 => None,
        1 => Some("a page that keeps failing may not be tried again after 15 minutes"),
        _ => Some("a page that nobody acknowledges may not escalate"),
    };
    need.filter(|_| !is_running(&context.state))
}
