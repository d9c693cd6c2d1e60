//! Reads the retired tenants, and refuses to create a file or folder for one.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::clock::{self, Recency};
use super::listing;
use super::tenant_name::{folder_name, tenant_of_folder};
use crate::domain::id::{Name, TenantId};
use crate::domain::time::{Time, rfc3339};

pub(super) fn retired_folder(state: impl AsRef<Path>) -> PathBuf {
    state.as_ref().join("retired")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    pub tenant: TenantId,
    /// The tenant's aliases, stored here since they usually leave the config with the tenant.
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

/// Follows the retired tenants. A refresh with no change costs one `stat`.
#[derive(Default)]
pub struct Retired {
    pub all: Vec<Retirement>,
    /// The folder's last change, once that is too old for another to share its timestamp.
    settled: Option<SystemTime>,
}

impl Retired {
    pub fn read(state: impl AsRef<Path>) -> Vec<Retirement> {
        let mut retired = Retired::default();
        retired.refresh(state);
        retired.all
    }

    pub fn refresh(&mut self, state: impl AsRef<Path>) {
        let folder = retired_folder(state);
        let Ok(changed) = folder.metadata().and_then(|metadata| metadata.modified()) else { return self.all.clear() };
        if self.settled != Some(changed) {
            self.settled = changed.elapsed().is_ok_and(|age| age.as_secs() >= 1).then_some(changed);
            let names = listing::finished_names(&folder).unwrap_or_default();
            let read = |name: &String| listing::read_json(&folder.join(name)).ok().or_else(|| damaged(name, changed));
            self.all = names.iter().filter_map(read).collect();
        }
    }
}

/// The retired tenants, for a writer that asks at every message. A burst of messages shares one `stat`.
#[derive(Default)]
pub struct Retirements(Mutex<(Retired, Recency, Arc<[Retirement]>)>);

impl Retirements {
    /// The current list. It is the same `Arc` for as long as the list is unchanged.
    pub fn now(&self, state: impl AsRef<Path>) -> Arc<[Retirement]> {
        let (retired, recency, shared) = &mut *self.0.lock();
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

/// Whether the error says that a tenant is retired, and is no fault of the disk.
pub fn is_refusal(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Refused>())
}

/// Makes the file or folder at `path`, which is named after a tenant, unless that tenant is retired.
///
/// It checks again afterwards, and undoes its work if need be. A purge retires before it erases, so either the purge
/// finds the new entry or the second check finds the retirement. No lock is held, so a stopped writer blocks no purge.
pub(super) fn create_unless_retired(
    state: impl AsRef<Path>,
    path: &Path,
    create: impl FnOnce() -> io::Result<()>,
    undo: impl FnOnce(),
) -> io::Result<()> {
    let check = || {
        let is_owner = |retired: &Retirement| retired.names().any(|name| path.ends_with(folder_name(name)));
        let owner = Retired::read(&state).into_iter().find(is_owner);
        owner.map_or(Ok(()), |retired| Err(io::Error::other(Refused(retired.tenant))))
    };
    check()?;
    create()?;
    check().inspect_err(|_| undo())
}

/// The retirement for an unreadable file, taken from the file's name, so that damage does not reinstate a tenant.
fn damaged(name: &str, changed: SystemTime) -> Option<Retirement> {
    Some(Retirement {
        tenant: tenant_of_folder(name)?,
        aliases: Vec::new(),
        time: clock::time_of(changed),
        by: "unknown".into(),
    })
}
