//! Lists a folder, and reads its JSON files.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

/// The names in a folder; none when it is missing.
pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    match folder.read_dir() {
        Ok(entries) => Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(io::Error::new(error.kind(), format!("cannot read {}: {error}", folder.display()))),
    }
}

/// The names in a folder, except those of files that are still being staged, which start with a dot.
pub fn finished_names(folder: &Path) -> io::Result<Vec<String>> {
    Ok(names(folder)?.into_iter().filter(|name| !name.starts_with('.')).collect())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}
