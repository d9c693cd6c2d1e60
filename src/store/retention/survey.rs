//! One walk over the state directory, which follows no link and opens no file.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::store::{SessionDir, StateDir, cache, clock, layout};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// The size on the disk, as `du` counts it.
    pub bytes: u64,
    /// The last change of any file.
    pub changed: Time,
}

#[derive(Default)]
pub struct Survey {
    pub bytes: u64,
    /// The sessions whose folders could be read whole and hold only our files.
    pub sessions: BTreeMap<SessionId, Footprint>,
    pub problems: Vec<String>,
}

impl Survey {
    pub fn of(state: &StateDir) -> Survey {
        let (mut survey, sessions) = (Survey::default(), state.sessions());
        let mut walk = WalkDir::new(state.path()).into_iter();
        while let Some(entry) = walk.next() {
            let place =
                entry.as_ref().map_or_else(walkdir::Error::path, |entry| Some(entry.path())).map(Path::to_owned);
            let measured = match entry.as_ref().ok().and_then(|entry| session_at(entry, &sessions)) {
                Some(id) => {
                    walk.skip_current_dir();
                    let dir = state.session(&id);
                    footprint(&dir.path())
                        .inspect(|found| survey.sessions.extend(is_ours(&dir).then_some((id, *found))))
                }
                None => metadata_of(entry).map(|metadata| Footprint::of(&metadata)),
            };
            match measured {
                Ok(found) => survey.bytes += found.bytes,
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    survey.problems.push(format!("cannot read {}: {error}", place.unwrap_or_default().display()))
                }
            }
        }
        survey
    }
}

impl Footprint {
    pub fn of(metadata: &Metadata) -> Footprint {
        Footprint {
            bytes: metadata.blocks() * 512,
            changed: metadata.modified().map_or(Time(i64::MAX), clock::time_of),
        }
    }
}

/// The size and last change of a session's folder. A saved fold is no change, and a folder with no file uses its own
/// time.
pub fn footprint(folder: &Path) -> io::Result<Footprint> {
    let (mut bytes, mut newest_file, mut newest_folder) = (0, None, None);
    let cache = folder.join(cache::FOLDER);
    for entry in WalkDir::new(folder) {
        let is_cache = entry.as_ref().is_ok_and(|entry| entry.path().starts_with(&cache));
        let metadata = match metadata_of(entry) {
            Err(error) if error.kind() == ErrorKind::NotFound && newest_folder.is_some() => continue,
            metadata => metadata?,
        };
        let (found, newest) =
            (Footprint::of(&metadata), if metadata.is_dir() { &mut newest_folder } else { &mut newest_file });
        bytes += found.bytes;
        *newest = (*newest).max((!is_cache).then_some(found.changed));
    }
    Ok(Footprint { bytes, changed: newest_file.or(newest_folder).unwrap_or_default() })
}

fn session_at(entry: &DirEntry, sessions: &Path) -> Option<SessionId> {
    let is_session = entry.file_type().is_dir() && entry.path().parent() == Some(sessions);
    entry.file_name().to_str().filter(|_| is_session)?.parse().ok()
}

/// Whether the folder holds only our files. A mistyped `--state-dir` may lead to another program's `sessions`, and a
/// person may keep notes in ours.
fn is_ours(dir: &SessionDir) -> bool {
    let ours = [dir.journal(), dir.content(), dir.path().join(cache::FOLDER), dir.path().join(layout::SUPERVISOR_MARK)];
    let is_known = |entry: fs::DirEntry| {
        ours.contains(&entry.path())
            || entry.file_name().as_encoded_bytes().starts_with(layout::HOOKS_PREFIX.as_bytes())
    };
    dir.path().read_dir().is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_known)))
}

fn metadata_of(entry: Result<DirEntry, walkdir::Error>) -> io::Result<Metadata> {
    entry?.path().symlink_metadata()
}
