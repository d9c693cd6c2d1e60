//! The incident folders, ours and others'. A file that cannot be read never hides the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use walkdir::os::unix::MetadataExt;

use anyhow::ensure;
use walkdir::{DirEntry, Metadata, WalkDir};

use super::incident_file;
use crate::domain::incident::Incident;
use crate::store::{Context, clock};
use crate::wire::encoding;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Changes whenever the file does.
type Stamp = (u64, u64, i64, i64);

pub struct Incidents {
    /// Ours comes first.
    pub folders: Vec<PathBuf>,
    files: BTreeMap<PathBuf, (Stamp, Result<Incident, String>)>,
    /// Open ones first, then the newest.
    pub all: Arc<Vec<Incident>>,
    pub problems: Vec<String>,
}

impl Incidents {
    pub fn open(context: &Context) -> Incidents {
        let folders =
            std::iter::once(context.incidents_dir()).chain(context.config.incident_dirs.iter().cloned()).collect();
        let mut incidents = Incidents { folders, files: BTreeMap::new(), all: Arc::default(), problems: Vec::new() };
        incidents.refresh();
        incidents
    }

    /// Rereads only the files that changed.
    pub fn refresh(&mut self) {
        let mut known = std::mem::take(&mut self.files);
        self.problems.clear();
        for (index, folder) in self.folders.iter().enumerate().filter(|(index, folder)| *index > 0 || folder.exists()) {
            let is_visible =
                |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
            for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_visible) {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                    Ok((metadata, path))
                        if metadata.is_file() && is_markdown(&path) && !self.files.contains_key(&path) =>
                    {
                        let stamp = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
                        let unchanged = known.remove(&path).filter(|(known, _)| *known == stamp);
                        let file = unchanged.unwrap_or_else(|| {
                            (stamp, read(&path, &metadata, index == 0).map_err(|error| format!("{error:#}")))
                        });
                        self.files.insert(path, file);
                    }
                    Ok(_) => {}
                    Err(error) => self.problems.push(format!("cannot read incidents: {error}")),
                }
            }
        }
        let mut all = Vec::new();
        for (path, (_, file)) in &self.files {
            match file {
                Ok(incident) => all.push(incident.clone()),
                Err(cause) => self.problems.push(format!("{}: {cause}", path.display())),
            }
        }
        all.sort_by_key(|incident| Reverse((incident.is_open(), incident.time)));
        self.all = Arc::new(all);
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["md", "markdown"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

fn read(path: &Path, metadata: &Metadata, ours: bool) -> anyhow::Result<Incident> {
    ensure!(
        metadata.len() <= MAX_FILE_BYTES,
        "it is over the limit of {} MiB for an incident file",
        MAX_FILE_BYTES >> 20
    );
    incident_file::parse(&encoding::decode(&fs::read(path)?), path, clock::time_of(metadata.modified()?), ours)
}
