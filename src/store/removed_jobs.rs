//! The totals of the jobs that retention has removed, one small file for each run, so that the run's sum stays whole.
//!
//! The files are named by the run's lasting id, since its session may have been renamed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{StateDir, clock, files, jobs, liveness};
use crate::domain::id::{RunId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::view::job_totals::JobTotals;
use crate::log::OrLog;

/// A stored format: a new field needs a default, and no name may change.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RemovedJobs {
    totals: JobTotals,
    /// The counted jobs whose folders may still exist, with those folders' names. A removal that was interrupted is
    /// repeated, and must not count its job again.
    counted: Vec<(RunId, PathBuf)>,
}

pub fn folder(state: &StateDir) -> PathBuf {
    jobs::folder(state).join("removed")
}

fn path(state: &StateDir, run: &RunId) -> PathBuf {
    folder(state).join(run.as_str())
}

fn read(state: &StateDir, run: &RunId) -> RemovedJobs {
    files::read_json(&path(state, run)).unwrap_or_default()
}

/// Keeps the totals that it has read, until retention changes any.
#[derive(Default)]
pub struct Reader {
    by_run: BTreeMap<RunId, JobTotals>,
    changed_at: Option<SystemTime>,
}

impl Reader {
    /// Returns whether any run's totals have changed since the last call. It costs one `stat`.
    pub fn refresh(&mut self, state: &StateDir) -> bool {
        let changed_at = folder(state).metadata().and_then(|folder| folder.modified()).ok();
        let has_changed = changed_at != self.changed_at;
        if has_changed {
            *self = Reader { by_run: BTreeMap::new(), changed_at };
        }
        has_changed
    }

    pub fn totals(&mut self, state: &StateDir, run: &RunId) -> JobTotals {
        self.by_run.entry(run.clone()).or_insert_with(|| read(state, run).totals).clone()
    }
}

/// Adds a session to its run's totals, if it is a run's job. `renamed` is its folder, which readers no longer list.
pub(super) fn add(state: &StateDir, id: &SessionId, job: &Session, renamed: &Path) -> io::Result<()> {
    let Some(run) = job.opening.parent.as_ref().map(|parent| RunId::new(parent.run)) else { return Ok(()) };
    files::create_dir(&folder(state))?;
    let _lock = File::open(folder(state)).inspect(files::lock_briefly)?;
    let (mut removed, run_id) = (read(state, &run), job.run_id(id));
    if removed.counted.iter().any(|(counted, _)| *counted == run_id) {
        return Ok(());
    }
    removed.counted.retain(|(_, name)| state.sessions().join(name).exists());
    removed.counted.push((run_id, renamed.file_name().unwrap_or_default().into()));
    removed.totals.add(&liveness::summarize(id, job, false, clock::now()));
    files::replace(&path(state, &run), &serde_json::to_vec(&removed)?)
}

/// Removes the totals of the runs that are no longer kept.
pub(super) fn remove_spent(state: &StateDir) {
    let names = files::finished_names(&folder(state)).unwrap_or_default();
    let mut spent: BTreeSet<RunId> = names.iter().filter_map(|name| RunId::typed_as(&name.parse().ok()?)).collect();
    // A run that is renamed during one search is found by the second.
    for _ in 0..2 {
        let Ok(ids) = state.session_ids() else { return };
        for id in ids {
            if spent.is_empty() {
                return;
            }
            if let Ok(session) = state.session(&id).opened() {
                spent.remove(&session.run_id(&id));
            }
        }
    }
    for run in spent {
        fs::remove_file(path(state, &run)).or_log("remove the totals of a run's jobs");
    }
}
