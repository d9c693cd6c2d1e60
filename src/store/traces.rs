//! How far the export of traces has got: for each trace, a file with the ids of what was sent.
//!
//! Only the `watch` that holds the state directory's lock writes here.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::lines::{self, Cursor};
use super::{StateDir, clock, files};
use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::log::OrLog;

const FIRST_START: &str = "first-start.json";
const IDS_PER_LINE: usize = 1024;
const MAX_LINE_BYTES: usize = 64 * 1024;

pub struct Progress {
    folder: PathBuf,
    /// The ids that are not on disk yet, by trace. They stay here while the disk is full.
    unsaved: BTreeMap<Fingerprint, Vec<Fingerprint>>,
}

impl Progress {
    pub fn new(state: &StateDir) -> Progress {
        Progress { folder: state.path().join("traces"), unsaved: BTreeMap::new() }
    }

    /// When traces were first exported from this state directory, which is `now` if they never were.
    pub fn first_start(&self, now: Time) -> Time {
        let path = self.folder.join(FIRST_START);
        files::read_json::<Time>(&path).map(|first| first.min(now)).unwrap_or_else(|_| {
            files::replace(&path, now.0.to_string().as_bytes()).or_log("save when the export of traces began");
            now
        })
    }

    fn path(&self, trace: Fingerprint) -> PathBuf {
        self.folder.join(format!("{:016x}.jsonl", trace.0))
    }

    /// The ids that were added for a trace. Those that cannot be read are left out, so their spans are sent again.
    pub fn of(&self, trace: Fingerprint) -> HashSet<Fingerprint> {
        let mut ids: HashSet<Fingerprint> = self.unsaved.get(&trace).into_iter().flatten().copied().collect();
        if let Ok(file) = File::open(self.path(trace)) {
            let parse = |line: &[u8]| serde_json::from_slice::<Vec<Fingerprint>>(line).ok();
            let add = |line: Option<&[u8]>| ids.extend(line.and_then(parse).unwrap_or_default());
            let read = file.metadata().and_then(|it| Cursor::default().read(&file, it.len(), MAX_LINE_BYTES, add));
            read.or_log("read which spans were sent");
        }
        ids
    }

    pub fn add(&mut self, trace: Fingerprint, id: Fingerprint) {
        self.unsaved.entry(trace).or_default().push(id);
    }

    /// Writes the added ids. Call it only once the receiver has answered for all their spans.
    pub fn save(&mut self) -> io::Result<()> {
        while let Some((&trace, ids)) = self.unsaved.first_key_value() {
            let file = files::open_append(&self.path(trace))?;
            for line in ids.chunks(IDS_PER_LINE) {
                lines::append(&file, &line, &mut Vec::new())?;
            }
            self.unsaved.remove(&trace);
        }
        Ok(())
    }

    /// Removes the files that were last written before this time.
    pub fn remove_before(&self, time: Time) -> io::Result<()> {
        for name in files::names(&self.folder)?.iter().filter(|name| *name != FIRST_START) {
            let path = self.folder.join(name);
            if clock::time_of(path.metadata()?.modified()?) < time {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
