//! The incident folders, ours and others'. A file that cannot be read never hides the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use chrono::{Local, NaiveDateTime};
use flate2::read::MultiGzDecoder;
use rustix::fs::{Mode, OFlags};
use walkdir::{DirEntry, WalkDir};

use crate::domain::id::Fingerprint;
use crate::domain::time::Time;
use crate::domain::view::incident::Incident;
use crate::domain::view::silence::{Aliases, Silencer};
use crate::store::hit_log;
use crate::store::silences::{self, Silences};
use crate::store::{Context, StateDir, clock};
use crate::wire::incident::{self, Format, Name, Reading, Source};

const MAX_FILE_BYTES: u64 = 4 << 20;
/// How often every file is checked, since network drives and the targets of links change without a notification.
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Changes whenever the file does.
type Stamp = (u64, u64, i64, i64);

struct Known {
    /// `None` for a file that could not be opened, which is tried again at each refresh.
    stamp: Option<Stamp>,
    reading: Reading,
}

pub struct Incidents {
    /// The folders that are read, with our own first.
    pub folders: Vec<PathBuf>,
    /// Our notices and learnings, which may lie inside a folder that is read.
    excluded: [PathBuf; 2],
    state: StateDir,
    files: BTreeMap<PathBuf, Known>,
    swept_at: Instant,
    /// Open ones first, then those whose time is unknown, then the newest.
    pub all: Arc<Vec<Incident>>,
    pub problems: Vec<String>,
    pub silences: Silences,
    silencer: Silencer,
    aliases: Aliases,
}

impl Incidents {
    pub fn open(context: &Context) -> Incidents {
        let mut incidents = Incidents::unread(context);
        incidents.refresh_silences();
        incidents.refresh();
        incidents
    }

    /// One of our incidents, without a look at any other or at the silences.
    pub fn one_of_ours(context: &Context, id: &str) -> Option<Incident> {
        let (incidents, path) = (Incidents::unread(context), crate::store::incidents::path_of(context, id));
        incidents.reread(&path, &incidents.name_of(&path)?, &path.metadata().ok()?)?.reading.incidents.pop()
    }

    fn unread(context: &Context) -> Incidents {
        let theirs = context.config.incident_dirs.iter().map(|folder| folder.to_path_buf());
        Incidents {
            folders: std::iter::once(context.incidents_dir()).chain(theirs).collect(),
            excluded: [context.inbox_dir(), context.learnings_dir()],
            state: context.state.clone(),
            files: BTreeMap::new(),
            swept_at: Instant::now(),
            all: Arc::default(),
            problems: Vec::new(),
            silences: Silences::default(),
            silencer: Silencer::default(),
            aliases: context.config.tenants.aliases.clone(),
        }
    }

    /// Reads the silences again. Call it every second, since they expire.
    pub fn refresh_silences(&mut self) {
        let silences = Silences::read(&self.state);
        if silences != self.silences {
            (self.silencer, self.silences) = (silences::silencer(&silences.active, &self.aliases), silences);
        }
        self.mark_silenced();
    }

    fn mark_silenced(&mut self) {
        let now = clock::now();
        for index in 0..self.all.len() {
            let until = self.silencer.covering(&self.all[index], now).map(|silence| silence.until);
            if self.all[index].silenced_until != until {
                Arc::make_mut(&mut self.all)[index].silenced_until = until;
            }
        }
    }

    /// Checks every file, and rereads those that changed.
    pub fn refresh(&mut self) {
        self.refresh_paths(&self.folders.iter().cloned().collect());
        self.swept_at = Instant::now();
    }

    pub fn refresh_if_due(&mut self) {
        if self.swept_at.elapsed() >= SWEEP_EVERY {
            self.refresh();
        }
    }

    /// Checks only these files and folders, so that one change in a large folder stays cheap.
    pub fn refresh_paths(&mut self, paths: &BTreeSet<PathBuf>) {
        let mut has_changed = false;
        for path in paths {
            let is_visible = |folder| path.strip_prefix(folder).is_ok_and(|below| !below.iter().any(Name::is_hidden));
            if self.folders.iter().any(is_visible) {
                has_changed |= self.scan(path);
            }
        }
        if has_changed {
            self.gather();
        }
    }

    /// Rereads what changed at or below `root`, and returns whether anything did.
    fn scan(&mut self, root: &Path) -> bool {
        let below = self.files.range(root.to_owned()..).map(|(path, _)| path).take_while(|path| path.starts_with(root));
        let mut gone: BTreeSet<PathBuf> = below.cloned().collect();
        let mut has_changed = false;
        let is_visible = |entry: &DirEntry| entry.depth() == 0 || !Name::is_hidden(entry.file_name());
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_visible) {
            let (path, known) = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => {
                    let Some(name) = self.name_of(entry.path()) else { continue };
                    let known = match entry.path().metadata() {
                        Ok(metadata) => self.reread(entry.path(), &name, &metadata),
                        Err(_) => continue,
                    };
                    (entry.into_path(), known)
                }
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let cause = match error.io_error() {
                        Some(cause) if cause.kind() != io::ErrorKind::NotFound => cause.to_string(),
                        None => "it links to a folder above it".to_owned(),
                        Some(_) if self.folders[1..].contains(&path) => {
                            "this folder of incident_dirs does not exist yet".to_owned()
                        }
                        Some(_) if path.is_symlink() => "it links to nothing".to_owned(),
                        Some(_) => continue,
                    };
                    let reading = Reading::refused(&path, cause);
                    (path, Some(Known { stamp: None, reading }))
                }
            };
            gone.remove(&path);
            if let Some(known) = known {
                let is_same_failure = |old: &Known| {
                    old.stamp.is_none() && known.stamp.is_none() && old.reading.problems == known.reading.problems
                };
                has_changed |= !self.files.get(&path).is_some_and(is_same_failure);
                self.files.insert(path, known);
            }
        }
        for path in &gone {
            self.files.remove(path);
        }
        has_changed || !gone.is_empty()
    }

    /// The parsed name of an incident file. `None` for a file that is skipped.
    fn name_of(&self, path: &Path) -> Option<Name> {
        let name = Name::parse(&path.file_name()?.to_string_lossy())?;
        let holds_a_folder = |excluded: &PathBuf| self.folders.iter().any(|folder| folder.starts_with(excluded));
        let is_excluded = self.excluded.iter().any(|excluded| path.starts_with(excluded) && !holds_a_folder(excluded));
        let is_notice = name.format == Format::Text
            && path.parent() == Some(&self.excluded[0])
            && self.folders[0].join(format!("{}.md", name.stem)).exists();
        (!is_excluded && !is_notice).then_some(name)
    }

    /// Reads a file again. `None` if the last reading still holds.
    fn reread(&self, path: &Path, name: &Name, metadata: &Metadata) -> Option<Known> {
        let stamp = Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
        let modified = metadata.modified().map_or(Time(0), clock::time_of);
        let now = clock::now();
        let holds = |known: &Known| known.stamp == stamp && known.reading.outdated_at.is_none_or(|at| now < at);
        if self.files.get(path).is_some_and(holds) {
            return None;
        }
        let ours = name.format == Format::Markdown && path.starts_with(&self.folders[0]);
        Some(match read(path, name, metadata) {
            Ok(bytes) => {
                let source = Source { path, name, modified, now, ours, zone: in_local_zone };
                let mut reading = incident::read(&bytes, &source);
                for incident in reading.incidents.iter_mut().filter(|_| ours) {
                    incident.set_sessions(hit_log::read(&self.state, &name.stem).sessions());
                }
                Known { stamp, reading }
            }
            Err(error) => {
                Known { stamp: stamp.filter(|_| !error.is::<io::Error>()), reading: Reading::refused(path, error) }
            }
        })
    }

    fn gather(&mut self) {
        let readings = || self.files.values().map(|known| &known.reading);
        self.problems = readings().flat_map(|reading| reading.problems.iter().cloned()).collect();
        let mut all: Vec<Incident> = Vec::new();
        let mut duplicates: HashMap<Fingerprint, u64> = HashMap::new();
        // In reverse, so that duplicates in `x.jsonl.1` keep their keys when a new `x.jsonl` gains another duplicate.
        for incident in readings().rev().flat_map(|reading| &reading.incidents) {
            let earlier = duplicates.entry(incident.key).and_modify(|count| *count += 1).or_default();
            all.push(Incident { key: incident.key.and(Fingerprint(*earlier)), ..incident.clone() });
        }
        all.sort_by(|a, b| a.rank().cmp(&b.rank()).then_with(|| a.path.cmp(&b.path)));
        self.all = Arc::new(all);
        self.mark_silenced();
    }
}

fn in_local_zone(time: NaiveDateTime) -> Option<Time> {
    time.and_local_timezone(Local).earliest().map(|time| Time(time.timestamp_millis()))
}

fn read(path: &Path, name: &Name, metadata: &Metadata) -> anyhow::Result<Vec<u8>> {
    let too_large =
        || format!("it is over the limit of {} MiB for an incident file; rotate or split it", MAX_FILE_BYTES >> 20);
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= MAX_FILE_BYTES, too_large());
    // It may have become a FIFO, or grown, since it was looked at.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from)?);
    let content: Box<dyn Read> = if name.is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    content.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, too_large());
    Ok(bytes)
}
