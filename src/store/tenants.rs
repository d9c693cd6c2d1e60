//! The tenants that are known for certain, and those that are retired.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::clock::{FRESH_FOR, Recency};
use super::content::{folder_name, tenant_of_folder};
use super::{StateDir, clock, files};
use crate::domain::id::{Name, TenantId};
use crate::domain::time::{Time, rfc3339};

fn known_folder(state: &StateDir) -> PathBuf {
    state.path().join("tenants")
}

fn retired_folder(state: &StateDir) -> PathBuf {
    state.path().join("retired")
}

/// Only an operator's `--tenant` and a server's signature make one known: a `client_id` alone may be anything.
pub fn remember(state: &StateDir, tenant: &TenantId) {
    if !is_known(state, tenant) {
        let path = known_folder(state).join(folder_name(tenant));
        _ = create_unless_retired(state, &path, || files::open_append(&path).map(drop), || _ = forget(state, tenant));
    }
}

pub fn is_known(state: &StateDir, tenant: &TenantId) -> bool {
    known_folder(state).join(folder_name(tenant)).exists()
}

pub fn known(state: &StateDir) -> BTreeSet<TenantId> {
    files::names(&known_folder(state)).unwrap_or_default().iter().filter_map(|name| tenant_of_folder(name)).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    pub tenant: TenantId,
    /// Kept here, since they usually leave the config with the tenant.
    pub aliases: Vec<TenantId>,
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub by: Name,
}

impl Retirement {
    pub fn names(&self) -> impl Iterator<Item = &TenantId> {
        std::iter::once(&self.tenant).chain(&self.aliases)
    }
}

/// Follows the retired tenants, at the cost of one `stat` a look.
#[derive(Default)]
pub struct Retired {
    pub all: Vec<Retirement>,
    /// The folder's last change, once that is too old for another to share its timestamp.
    settled: Option<SystemTime>,
}

impl Retired {
    pub fn read(state: &StateDir) -> Vec<Retirement> {
        let mut retired = Retired::default();
        retired.refresh(state);
        retired.all
    }

    pub fn refresh(&mut self, state: &StateDir) {
        let folder = retired_folder(state);
        let Ok(changed) = folder.metadata().and_then(|metadata| metadata.modified()) else { return self.all.clear() };
        if self.settled != Some(changed) {
            self.settled = changed.elapsed().is_ok_and(|age| age.as_secs() >= 1).then_some(changed);
            let names = files::finished_names(&folder).unwrap_or_default();
            let read = |name: &String| files::read_json(&folder.join(name)).ok().or_else(|| damaged(name, changed));
            self.all = names.iter().filter_map(read).collect();
        }
    }
}

/// The retired tenants, for a writer that asks at every message. A burst of messages shares one `stat`.
#[derive(Default)]
pub struct Retirements(Mutex<(Retired, Recency, Arc<[Retirement]>)>);

impl Retirements {
    /// Gives the same `Arc` for as long as the list is unchanged.
    pub fn now(&self, state: &StateDir) -> Arc<[Retirement]> {
        let (retired, recency, shared) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if recency.is_due() {
            retired.refresh(state);
            if retired.all[..] != shared[..] {
                *shared = retired.all.as_slice().into();
            }
        }
        shared.clone()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("tenant {0} is retired")]
struct Refused(TenantId);

/// Whether the error is that of [`create_unless_retired`], and no fault of the disk.
pub fn is_refusal(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Refused>())
}

/// Makes the file or folder at `path`, which is named after a tenant, unless that tenant is retired.
///
/// It looks again afterwards, and undoes its work if need be. A purge retires before it erases, so either the purge
/// finds the new entry or the second look finds the retirement. No lock is held, so a stopped writer blocks no purge.
pub(super) fn create_unless_retired(
    state: &StateDir,
    path: &Path,
    create: impl FnOnce() -> io::Result<()>,
    undo: impl FnOnce(),
) -> io::Result<()> {
    let check = || {
        let is_owner = |retired: &Retirement| retired.names().any(|name| path.ends_with(folder_name(name)));
        let owner = Retired::read(state).into_iter().find(is_owner);
        owner.map_or(Ok(()), |retired| Err(io::Error::other(Refused(retired.tenant))))
    };
    check()?;
    create()?;
    check().inspect_err(|_| undo())
}

/// A file that cannot be read must not bring its tenant back. Its name still says who that is.
fn damaged(name: &str, changed: SystemTime) -> Option<Retirement> {
    Some(Retirement {
        tenant: tenant_of_folder(name)?,
        aliases: Vec::new(),
        time: clock::time_of(changed),
        by: "unknown".into(),
    })
}

/// The first step of a purge. When it returns, the record is on the disk and every [`Retirements`] shows it.
pub fn retire(state: &StateDir, retirement: &Retirement) -> io::Result<()> {
    let path = retired_folder(state).join(folder_name(&retirement.tenant));
    files::replace(&path, &serde_json::to_vec_pretty(retirement)?)?;
    File::open(&path)?.sync_all()?;
    File::open(retired_folder(state))?.sync_all()?;
    std::thread::sleep(FRESH_FOR);
    Ok(())
}

pub fn reinstate(state: &StateDir, tenant: &TenantId) -> io::Result<()> {
    fs::remove_file(retired_folder(state).join(folder_name(tenant)))
}

/// For a purged tenant, of which only the retirement is kept.
pub fn forget(state: &StateDir, tenant: &TenantId) -> io::Result<()> {
    match fs::remove_file(known_folder(state).join(folder_name(tenant))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_is_made_just_after_a_whole_purge_is_taken_back() {
        let folder = tempfile::tempdir().unwrap();
        let (state, path) = (StateDir::new(folder.path().to_owned()), folder.path().join("tenant-0b9c"));
        let (tenant, aliases) = ("acme".parse().unwrap(), vec!["0b9c".parse().unwrap()]);
        let retirement = Retirement { tenant, aliases, time: clock::now(), by: "ana".into() };
        let overtaken = || retire(&state, &retirement).and_then(|()| fs::create_dir(&path));
        let error = create_unless_retired(&state, &path, overtaken, || fs::remove_dir(&path).unwrap()).unwrap_err();
        assert!(is_refusal(&error) && !path.exists());
    }

    #[test]
    fn a_damaged_retirement_still_holds() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::new(folder.path().to_owned());
        files::replace(&retired_folder(&state).join("tenant-acme"), b"").unwrap();
        assert_eq!(Retired::read(&state)[0].tenant.as_str(), "acme");
    }
}
