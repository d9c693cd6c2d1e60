//! Removes files and folders that a live process may still write to.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::Context as _;
use walkdir::WalkDir;

/// How many times to empty a folder, since a writer may add a file before the folder is removed.
const ATTEMPTS: u32 = 5;

pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

/// `None` if the file does not exist.
pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_gone(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Removes a file, or a folder with all in it, and tells `erased` of each file. It follows no symlink.
pub fn tree(path: &Path, erased: &mut dyn FnMut(u64)) -> anyhow::Result<()> {
    let mut attempts = (0..ATTEMPTS).map(|_| remove_once(path, erased));
    let is_refilled = |error: &io::Error| error.kind() == ErrorKind::DirectoryNotEmpty;
    let last = attempts.find(|result| !result.as_ref().is_err_and(is_refilled));
    last.unwrap_or(Err(ErrorKind::DirectoryNotEmpty.into()))
        .with_context(|| format!("cannot remove {}", path.display()))
}

fn remove_once(path: &Path, erased: &mut dyn FnMut(u64)) -> io::Result<()> {
    for entry in WalkDir::new(path).follow_root_links(false).contents_first(true) {
        let removal = entry.map_err(io::Error::from).and_then(|entry| match entry.file_type().is_dir() {
            true => fs::remove_dir(entry.path()),
            false => fs::remove_file(entry.path()).map(|()| erased(1)),
        });
        unless_gone(removal)?;
    }
    Ok(())
}
