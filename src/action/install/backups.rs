//! Private backups of the host configs that `install` replaces. Each records its origin, by which `uninstall` and
//! `doctor` find the configs of other projects.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use crate::domain::id::Fingerprint;
use crate::host::config::{ConfigFile, Place};
use crate::log::OrLog;
use crate::store::{StateDir, clock, files};

const ORIGIN: &str = "origin.json";
const SUFFIX: &str = ".bak";
/// How many backups of a file are kept. They hold secrets, so they must not pile up.
const COPIES_KEPT: usize = 5;

pub fn root(state: &StateDir) -> PathBuf {
    state.path().join("backups")
}

fn folder(state: &StateDir, file: &ConfigFile) -> PathBuf {
    root(state).join(format!("{:016x}", Fingerprint::of(file.real_path.as_os_str().as_encoded_bytes()).0))
}

pub fn save(state: &StateDir, file: &ConfigFile) -> anyhow::Result<PathBuf> {
    let folder = folder(state, file);
    let copy = folder.join(format!("{}{SUFFIX}", clock::now().utc().format("%Y%m%dT%H%M%S%.6fZ")));
    files::replace(&copy, &file.bytes)?;
    File::open(&copy)?.sync_all()?;
    files::replace(&folder.join(ORIGIN), &serde_json::to_vec(&file.place)?)?;

    let mut copies = files::names(&folder)?;
    copies.retain(|name| name.ends_with(SUFFIX));
    copies.sort();
    // The oldest backup always stays, since it is the file from before any install.
    for old in copies.iter().skip(1).rev().skip(COPIES_KEPT - 1) {
        fs::remove_file(folder.join(old)).or_log("remove an old backup");
    }
    Ok(copy)
}

/// The configs that were wrapped and not unwrapped since.
pub fn origins(state: &StateDir) -> Vec<Place> {
    let mut folders = files::names(&root(state)).unwrap_or_default();
    folders.sort();
    let origin = |name: &String| serde_json::from_slice(&fs::read(root(state).join(name).join(ORIGIN)).ok()?).ok();
    folders.iter().filter_map(origin).collect()
}

pub fn is_origin(state: &StateDir, file: &ConfigFile) -> bool {
    folder(state, file).join(ORIGIN).exists()
}

/// Removes the record of the file's origin, and keeps its backups.
pub fn forget_origin(state: &StateDir, file: &ConfigFile) -> io::Result<()> {
    fs::remove_file(folder(state, file).join(ORIGIN))
}
