//! A tool call that an action asks a live tap to make. The request and the answer are private files, since both name a
//! tenant.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{StateDir, files, layout};
use crate::domain::id::ProcessId;
use crate::log::OrLog;
use crate::process;

pub const TIMEOUT: Duration = Duration::from_secs(30);

/// The tool's result as JSON, or why there is none.
pub type Answer = Result<String, String>;

#[derive(Serialize, Deserialize)]
pub struct DelegatedCall {
    pub tool: String,
    pub arguments: Map<String, Value>,
}

fn folder(state: &StateDir, tap: ProcessId) -> PathBuf {
    state.delegated_calls().join(layout::name_of(tap))
}

/// Removes the requests and answers of taps that have exited.
pub(super) fn remove_spent(state: &StateDir) {
    let names = files::names(&state.delegated_calls()).unwrap_or_default();
    for tap in names.iter().filter_map(|name| layout::process_named(name)).filter(|tap| !process::is_alive(*tap)) {
        fs::remove_dir_all(folder(state, tap)).or_log("remove a dead tap's delegated calls");
    }
}

/// A request that waits for its answer. Dropping it withdraws the request.
pub struct Posted(PathBuf);

impl Posted {
    pub fn new(state: &StateDir, tap: ProcessId, delegated: &DelegatedCall) -> io::Result<Posted> {
        static POSTED: AtomicU64 = AtomicU64::new(0);
        let (asker, number) = (layout::name_of(process::current()), POSTED.fetch_add(1, Ordering::Relaxed));
        let path = folder(state, tap).join(format!("{asker}-{number}.ask"));
        files::replace(&path, &serde_json::to_vec(delegated)?).map(|()| Posted(path))
    }

    pub fn answer(&self) -> Option<Answer> {
        files::read_json(&self.0.with_extension("answer")).ok()
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
        _ = fs::remove_file(self.0.with_extension("answer"));
        _ = self.0.parent().map(fs::remove_dir);
    }
}

/// A request that a tap has taken and must answer.
pub struct Taken {
    pub delegated: DelegatedCall,
    path: PathBuf,
}

impl Taken {
    pub fn answer(&self, answer: &Answer) -> io::Result<()> {
        files::replace(&self.path.with_extension("answer"), &serde_json::to_vec(answer)?)
    }
}

/// Takes the requests that wait for a tap. Each is removed, so it is taken only once.
pub fn take(state: &StateDir, tap: ProcessId) -> Vec<Taken> {
    let folder = folder(state, tap);
    let take = |name: String| {
        let path = folder.join(name);
        let delegated = files::read_json(&path).ok()?;
        fs::remove_file(&path).ok().map(|()| Taken { delegated, path })
    };
    files::names(&folder)
        .unwrap_or_default()
        .into_iter()
        .filter(|name| name.ends_with(".ask"))
        .filter_map(take)
        .collect()
}
