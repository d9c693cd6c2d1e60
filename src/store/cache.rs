//! Saved folds of a journal, so that nobody has to read a long one from its start. Any of them may be deleted.
//!
//! A fold is made only from the journal's bytes, so it holds no payloads. It is never made from a writer's memory,
//! which may hold records that a full disk refused.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files;
use crate::domain::id::Fingerprint;
use crate::domain::state::session::Session;

pub const FOLDER: &str = "cache";
/// Folds are saved each time that a journal has grown by this much.
pub const SAVE_EVERY_BYTES: u64 = 256 * 1024;
/// How much of a journal's start, and of what precedes a fold's offset, must be as the fold saw it.
const CHECKED_BYTES: u64 = 4096;
const MAX_HEADER_BYTES: u64 = 256;
/// A file of another build that has not been saved for this long is removed.
const OTHER_BUILDS_LIFE: Duration = Duration::from_hours(24);

/// Identifies this program's file, since another build may fold the same records differently. It is read when the
/// first journal is opened, before an upgrade can replace the file.
static BUILD: LazyLock<Option<Fingerprint>> = LazyLock::new(|| {
    let file = std::env::current_exe().ok()?.metadata().ok()?;
    let facts = (env!("CARGO_PKG_VERSION"), file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    Some(Fingerprint::of(format!("{facts:?}")))
});

/// Which records go into a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Fold {
    /// All but the traffic; see `outline.rs`.
    Outline,
    Whole,
    /// Every record, but saved often and abridged, so that a hook reads it in the same time at any length.
    Recent,
}

/// The first line of a saved fold. The session follows it.
#[derive(Serialize, Deserialize)]
struct Header {
    offset: u64,
    /// Covers the build, the journal, the offset and the session.
    checksum: Fingerprint,
}

/// Where this build keeps one kind of fold of one session.
pub struct Cache {
    path: PathBuf,
    key: Fingerprint,
}

impl Cache {
    pub fn of(session_folder: &Path, fold: Fold) -> Option<Cache> {
        let name = format!("{:016x}.{}", (*BUILD)?.0, fold.as_ref());
        Some(Cache { key: Fingerprint::of(&name), path: session_folder.join(FOLDER).join(name) })
    }

    /// The session and its offset, if the saved fold is undamaged, is of this journal, and does not go past `end`.
    pub fn read(&self, journal: &File, end: u64) -> Option<(Session, u64)> {
        let (Header { offset, checksum }, mut rest) = self.open().filter(|(header, _)| header.offset <= end)?;
        let mut body = Vec::new();
        rest.read_to_end(&mut body).ok()?;
        if self.checksum(journal, offset, &body).ok()? != checksum {
            return None;
        }
        Some((serde_json::from_slice(&body).ok()?, offset))
    }

    /// Saves a session that was folded from the journal alone, up to `offset`.
    pub fn save(&self, journal: &File, offset: u64, session: &Session) -> io::Result<()> {
        // A fold saved under `sudo` could be neither replaced nor pruned by the session's owner.
        if journal.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let body = serde_json::to_vec(session)?;
        let header = serde_json::to_vec(&Header { offset, checksum: self.checksum(journal, offset, &body)? })?;
        let folder = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        // Not recursive: the session may have been moved or pruned, and must not come back.
        _ = DirBuilder::new().mode(0o700).create(folder);
        let lock = File::open(folder)?;
        lock.try_lock()?;
        self.remove_other_builds(folder);
        let saved = self.replace(folder, &[&header, b"\n", &body]);
        // Closing would not do: a process that another thread is starting shares the lock until its `exec`.
        saved.and(lock.unlock())
    }

    fn replace(&self, folder: &Path, parts: &[&[u8]]) -> io::Result<()> {
        // The name is fixed, so that processes that exit in the middle of a save leave one file between them.
        let staged = folder.join("staged");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&staged)?;
        let written = parts.iter().try_for_each(|part| file.write_all(part));
        written.and_then(|()| fs::rename(&staged, &self.path)).inspect_err(|_| _ = fs::remove_file(&staged))
    }

    /// Whether a new save is worth its cost. A fold grows with a session's model turns, so a large one waits longer.
    pub fn is_due(&self, journal_bytes: u64) -> bool {
        let size = self.path.metadata().map_or(0, |file| file.len());
        self.offset().and_then(|offset| journal_bytes.checked_sub(offset)).is_none_or(|grown| grown >= size)
    }

    /// How much of the journal the saved fold claims to cover.
    pub fn offset(&self) -> Option<u64> {
        Some(self.open()?.0.offset)
    }

    fn open(&self) -> Option<(Header, BufReader<File>)> {
        let (mut file, mut line) = (BufReader::new(File::open(&self.path).ok()?), Vec::new());
        file.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).ok()?;
        Some((serde_json::from_slice(&line).ok()?, file))
    }

    /// Ties a saved fold to its journal. It samples the journal's start, which holds the random id of the run.
    fn checksum(&self, journal: &File, offset: u64, body: &[u8]) -> io::Result<Fingerprint> {
        let mut sample = vec![0; offset.min(CHECKED_BYTES) as usize];
        let mut checksum = self.key.and(Fingerprint(offset)).and(Fingerprint::of(body));
        for start in [0, offset.saturating_sub(CHECKED_BYTES)] {
            journal.read_exact_at(&mut sample, start)?;
            checksum = checksum.and(Fingerprint::of(&sample));
        }
        Ok(checksum)
    }

    fn remove_other_builds(&self, folder: &Path) {
        for path in files::names(folder).unwrap_or_default().iter().map(|name| folder.join(name)) {
            let age = path.symlink_metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            let is_fold = path.extension().and_then(|end| end.to_str()?.parse::<Fold>().ok()).is_some();
            if is_fold && path.file_stem() != self.path.file_stem() && age > Some(OTHER_BUILDS_LIFE) {
                _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn saves_succeed_while_another_thread_starts_processes() {
        let folder = tempfile::tempdir().unwrap();
        let journal = files::open_append(&folder.path().join("journal")).unwrap();
        let cache = Cache::of(folder.path(), Fold::Whole).unwrap();
        std::thread::scope(|scope| {
            let starting = scope.spawn(|| (0..100).for_each(|_| _ = Command::new("true").status().unwrap()));
            while !starting.is_finished() {
                cache.save(&journal, 0, &Session::default()).unwrap();
            }
        });
    }
}
