//! The processes below each supervisor and tap.
//!
//! While such a keeper lives, it adopts its orphans. Once it is killed outright, only this list ties them to it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{StateDir, files};
use crate::domain::id::ProcessId;
use crate::process;

/// Most processes start early, so the pause between counts grows from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Keeps this process's list up to date until it exits.
pub fn keep(state: &StateDir) {
    let state = state.clone();
    let count = move || {
        let (mut saved, mut pause) = (Vec::new(), FIRST_PAUSE);
        loop {
            std::thread::sleep(pause);
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
            let below = process::descendants();
            // The journal has the first child, so most keepers need no list.
            if below.len() > 1 && below != saved {
                if saved.is_empty() {
                    remove_spent(&state);
                }
                _ = serde_json::to_vec(&below).map(|list| files::replace(&path(&state, process::current()), &list));
                saved = below;
            }
        }
    };
    _ = std::thread::Builder::new().spawn(count);
}

/// What was below a keeper at its last count.
pub fn of(state: &StateDir, keeper: ProcessId) -> Vec<ProcessId> {
    read(&path(state, keeper)).unwrap_or_default()
}

fn path(state: &StateDir, keeper: ProcessId) -> PathBuf {
    state.censuses().join(format!("{}-{}.json", keeper.pid, keeper.started))
}

fn read(path: &Path) -> Option<Vec<ProcessId>> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn remove_spent(state: &StateDir) {
    // A staged file starts with a dot.
    for name in files::names(&state.censuses()).unwrap_or_default().iter().filter(|name| !name.starts_with('.')) {
        let path = state.censuses().join(name);
        if read(&path).is_some_and(|list| !list.into_iter().any(process::is_alive)) {
            _ = fs::remove_file(path);
        }
    }
}
