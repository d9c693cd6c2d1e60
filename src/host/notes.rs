//! What hosts record of their conversations outside the transcripts: given names, and a live process's activity.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::interface::Transcripts;
use super::jsonl::each_row;
use super::transcript::heading::Heading;
use crate::domain::event::hook::Activity;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::time::Time;
use crate::log::OrLog;
use crate::wire::json::Json;

#[derive(Default)]
pub struct Notes {
    pub names: BTreeMap<SessionId, Heading>,
    pub activities: BTreeMap<SessionId, (Time, Activity)>,
    /// The time of change and the length of each file of names, at its last read.
    stamps: HashMap<PathBuf, (SystemTime, u64)>,
}

impl Notes {
    /// Reads what has changed. Returns the conversations that it concerns.
    pub fn refresh(
        &mut self,
        homes: &[(&'static dyn Transcripts, PathBuf)],
        running: &BTreeMap<SessionId, ProcessId>,
    ) -> Vec<SessionId> {
        let activity_of = |process| homes.iter().find_map(|(host, home)| host.activity(home, process));
        let activities =
            running.iter().filter_map(|(id, process)| Some((id.clone(), activity_of(*process)?))).collect();
        let before = std::mem::replace(&mut self.activities, activities);
        let differs = |id: &&SessionId| before.get(*id) != self.activities.get(*id);
        let mut changed: Vec<SessionId> =
            before.keys().chain(self.activities.keys()).filter(differs).cloned().collect();
        for (host, home) in homes {
            changed.extend(self.read_names(*host, home).unwrap_or_default());
        }
        changed
    }

    fn read_names(&mut self, host: &dyn Transcripts, home: &Path) -> Option<Vec<SessionId>> {
        let path = host.names_file(home)?;
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        let stamp = (file.modified().ok()?, file.len());
        if self.stamps.insert(path.clone(), stamp) == Some(stamp) {
            return None;
        }
        let mut names = BTreeMap::<SessionId, Heading>::new();
        let visit = |row: &[u8]| {
            if let Some((id, name)) = host.name_in(Json::unchecked(row)) {
                names.entry(id).or_default().named(&name);
            }
        };
        each_row(&path, visit).or_log("read the names of conversations");
        names.retain(|id, name| self.names.get(id) != Some(&*name));
        let changed = names.keys().cloned().collect();
        self.names.extend(names);
        Some(changed)
    }
}
