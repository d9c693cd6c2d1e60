//! Private files and folders, and writes that are whole or absent.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

pub use super::listing::{finished_names, names, read_json};
use super::{pool, retired};
use crate::log::OrLog;

const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Creates a private folder, unless it is a retired tenant's folder of content. Every folder is made here, so no write
/// brings one back.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let create = || DirBuilder::new().recursive(true).mode(0o700).create(path);
    match state_above_content(path) {
        Some(state) => retired::create_unless_retired(state, path, create, || {
            std::fs::remove_dir_all(path).or_log("remove a retired tenant's folder")
        }),
        None => create(),
    }
}

/// The state directory, if `path` is a tenant's folder of content: `STATE/sessions/ID/content/TENANT`.
fn state_above_content(path: &Path) -> Option<&Path> {
    let content = path.parent().filter(|parent| parent.ends_with("content"))?;
    content.ancestors().nth(2).filter(|sessions| sessions.ends_with("sessions"))?.parent()
}

/// Overwrites a line with spaces, which is safe while others append. The file must not be open for appending.
pub fn blank(file: &File, span: Range<u64>) -> io::Result<()> {
    file.write_all_at(&vec![b' '; (span.end - span.start) as usize], span.start)
}

/// Runs `create`, making the file's folder first if that is what it lacks.
fn in_folder<T>(path: &Path, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = path.parent().unwrap_or(path);
    match create(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => create_dir(folder).and_then(|()| create(folder)),
        result => result,
    }
}

pub fn open_append(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
    in_folder(path, |_| pool::making_room(open))
}

fn stage(path: &Path, mut bytes: impl Read) -> io::Result<NamedTempFile> {
    let mut staged = in_folder(path, |folder| NamedTempFile::new_in(folder))?;
    io::copy(&mut bytes, staged.as_file_mut())?;
    Ok(staged)
}

pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_from(path, bytes)
}

pub fn replace_from(path: &Path, source: impl Read) -> io::Result<()> {
    Ok(stage(path, source)?.persist(path).map(drop)?)
}

/// Creates a file unless it exists. Returns whether it did.
pub fn create_once(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    match stage(path, bytes)?.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.error),
    }
}

/// Locks the file, or gives up after a short wait, so that a stopped process blocks nobody.
pub fn lock_briefly(file: &File) {
    lock_within(file, LOCK_TIMEOUT);
}

pub fn lock_within(file: &File, max_wait: Duration) {
    let start = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < max_wait {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Whether `path` still leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

pub fn is_deleted(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}
