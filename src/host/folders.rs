//! Helpers for finding a host's folders.

use std::path::{Path, PathBuf};

/// The absolute path that an environment variable holds.
pub fn folder_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}

/// A folder's entries, or none if it cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folder, and those above it up to the root of its repository.
pub fn project_folders(folder: &Path) -> Vec<&Path> {
    let depth = folder.ancestors().position(|above| above.join(".git").exists()).unwrap_or(0);
    folder.ancestors().take(depth + 1).collect()
}

/// The folders in which desktop applications keep their settings, on Linux and on macOS.
pub fn application_folders() -> impl Iterator<Item = PathBuf> {
    let linux = folder_in("XDG_CONFIG_HOME").or_else(|| below_home(".config"));
    linux.into_iter().chain(below_home("Library/Application Support"))
}

pub fn below_home(path: &str) -> Option<PathBuf> {
    Some(folder_in("HOME")?.join(path))
}
