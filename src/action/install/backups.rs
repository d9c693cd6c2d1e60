//! Private backups of the host configs that `install` replaces. Beside them is a record of the file's origin, by which
//! `uninstall` and `doctor` find the configs of other projects and homes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::domain::id::Fingerprint;
use crate::host::config::{ConfigFile, Place};
use crate::log::OrLog;
use crate::store::{StateDir, clock, files};

const SUFFIX: &str = ".bak";
/// How many backups of a file are kept. They hold secrets, so they must not pile up.
const COPIES_KEPT: usize = 5;

/// What `install` did to a file, and `uninstall` has not undone.
#[derive(Clone, Copy)]
pub enum Origin {
    Servers,
    Hooks,
    /// It created the folder that the file is in.
    Folder,
}

impl Origin {
    fn file_name(self) -> &'static str {
        match self {
            Origin::Servers => "origin.json",
            Origin::Hooks => "hooks-origin.json",
            Origin::Folder => "folder-origin.json",
        }
    }

    fn path(self, state: &StateDir, file: &Path) -> PathBuf {
        folder(state, file).join(self.file_name())
    }

    pub fn record(self, state: &StateDir, file: &ConfigFile) -> io::Result<()> {
        files::replace(&self.path(state, &file.real_path), &serde_json::to_vec(&file.place)?)
    }

    pub fn is_recorded(self, state: &StateDir, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|real| self.path(state, &real).exists())
    }

    /// Removes the record, and keeps the backups. Returns whether there was one.
    pub fn forget(self, state: &StateDir, file: &ConfigFile) -> bool {
        fs::remove_file(self.path(state, &file.real_path)).is_ok()
    }

    pub fn places(self, state: &StateDir) -> Vec<Place> {
        let mut folders = files::names(&root(state)).unwrap_or_default();
        folders.sort();
        folders
            .iter()
            .filter_map(|name| files::read_json(&root(state).join(name).join(self.file_name())).ok())
            .collect()
    }
}

pub fn root(state: &StateDir) -> PathBuf {
    state.path().join("backups")
}

fn folder(state: &StateDir, real_path: &Path) -> PathBuf {
    root(state).join(format!("{:016x}", Fingerprint::of(real_path.as_os_str().as_encoded_bytes()).0))
}

pub fn save(state: &StateDir, file: &ConfigFile) -> io::Result<PathBuf> {
    let folder = folder(state, &file.real_path);
    let copy = folder.join(format!("{}{SUFFIX}", clock::now().utc().format("%Y%m%dT%H%M%S%.6fZ")));
    files::replace(&copy, &file.bytes)?;
    File::open(&copy)?.sync_all()?;

    let mut copies = files::names(&folder)?;
    copies.retain(|name| name.ends_with(SUFFIX));
    copies.sort();
    // The oldest backup always stays, since it is the file from before any install.
    for old in copies.iter().skip(1).rev().skip(COPIES_KEPT - 1) {
        fs::remove_file(folder.join(old)).or_log("remove an old backup");
    }
    Ok(copy)
}
