//! The processes below each supervisor and tap.
//!
//! A controller (a supervisor or a tap) adopts its orphans while it lives. After a `SIGKILL`, only this list ties them
//! to it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{StateDir, files, is_live, layout};
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::text::count;
use crate::log::OrLog;
use crate::process::{self, Process, Tree};

/// The pause between listings grows from this to `LONGEST_PAUSE`, since most processes start early.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Deletes the list on a clean exit, so that survivors are not killed as orphans.
pub struct DescendantList(Arc<Mutex<Option<PathBuf>>>);

impl Drop for DescendantList {
    fn drop(&mut self) {
        _ = self.0.lock().take().map(fs::remove_file);
    }
}

/// Starts a thread that keeps the list of this process's descendants up to date.
pub fn keep(state: &StateDir) -> DescendantList {
    let file = Arc::new(Mutex::new(Some(path(state, process::current()))));
    let (state, descendants) = (state.clone(), DescendantList(file.clone()));
    let recount = move || {
        let (mut saved, mut pause) = (Vec::new(), FIRST_PAUSE);
        loop {
            std::thread::sleep(pause);
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
            let below: Vec<ProcessId> = process::descendants().iter().map(|process| process.id).collect();
            // The journal has the first child, so most controllers need no list.
            if below.len() > 1 && below != saved {
                if saved.is_empty() {
                    remove_spent(&state);
                }
                let Some(file) = &*file.lock() else { return };
                let list = serde_json::to_vec(&below).map_err(std::io::Error::from);
                list.and_then(|list| files::replace(file, &list)).or_log("save the list of descendants");
                saved = below;
            }
        }
    };
    std::thread::Builder::new().spawn(recount).or_log("start listing descendants");
    descendants
}

/// The recorded processes of every live session. A tap that does not know its session yet is left out.
pub fn in_use(state: &StateDir) -> Vec<(SessionId, ProcessId)> {
    let mut used = Vec::new();
    for id in state.maybe_live_ids().unwrap_or_default() {
        let Ok(session) = state.session(&id).outline() else { continue };
        if is_live(&session) && !session.opening.is_provisional {
            let leaders = session.opening.supervisor.into_iter().chain(session.agent).chain(session.hosts);
            let all = leaders.chain(session.taps.iter().map(|tap| tap.process)).chain(session.servers);
            used.extend(all.map(|process| (id.clone(), process)));
        }
    }
    used
}

/// The processes that outlived a killed controller, unless a live session uses one of them.
pub fn orphans(state: &StateDir) -> Vec<Process> {
    let controller_of = |name: &String| layout::process_named(name.strip_suffix(".json")?);
    let names = files::names(&state.descendant_lists()).unwrap_or_default();
    let used = LazyCell::new(|| in_use(state).into_iter().map(|(_, process)| process).collect::<BTreeSet<_>>());
    let mut orphans = BTreeMap::new();
    for controller in names.iter().filter_map(controller_of).filter(|controller| !process::is_alive(*controller)) {
        let left = of(state, controller);
        if left.iter().copied().any(process::is_alive) && !used.contains(&controller) {
            let members = Tree::of(|process| left.contains(&process.id)).members;
            if !members.iter().any(|member| used.contains(&member.id)) {
                orphans.extend(members.into_iter().map(|member| (member.id, member)));
            }
        }
    }
    orphans.into_values().collect()
}

/// A sentence about the orphans, if there are any.
pub fn orphans_in_words(state: &StateDir) -> Option<String> {
    let orphans = orphans(state);
    let first = orphans.first()?;
    Some(format!("sessions that died left {} running, such as {first}", count(orphans.len() as u64, "process")))
}

/// A controller's descendants when they were last listed.
pub fn of(state: &StateDir, controller: ProcessId) -> Vec<ProcessId> {
    read(&path(state, controller)).unwrap_or_default()
}

fn path(state: &StateDir, controller: ProcessId) -> PathBuf {
    state.descendant_lists().join(layout::name_of(controller) + ".json")
}

fn read(path: &Path) -> Option<Vec<ProcessId>> {
    files::read_json(path).ok()
}

pub(super) fn remove_spent(state: &StateDir) {
    for name in files::finished_names(&state.descendant_lists()).unwrap_or_default() {
        let path = state.descendant_lists().join(name);
        if read(&path).is_some_and(|list| !list.into_iter().any(process::is_alive)) {
            _ = fs::remove_file(path);
        }
    }
}
