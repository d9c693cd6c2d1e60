//! The tenants that are known for certain, and those that are retired.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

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
        _ = files::open_append(&known_folder(state).join(folder_name(tenant)));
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

/// A file that cannot be read must not bring its tenant back. Its name still says who that is.
fn damaged(name: &str, changed: SystemTime) -> Option<Retirement> {
    Some(Retirement {
        tenant: tenant_of_folder(name)?,
        aliases: Vec::new(),
        time: clock::time_of(changed),
        by: "unknown".into(),
    })
}

/// On the disk when it returns, since it is the first step of a purge.
pub fn retire(state: &StateDir, retirement: &Retirement) -> io::Result<()> {
    let path = retired_folder(state).join(folder_name(&retirement.tenant));
    files::replace(&path, &serde_json::to_vec_pretty(retirement)?)?;
    File::open(&path)?.sync_all()?;
    File::open(retired_folder(state))?.sync_all()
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
    fn a_damaged_retirement_still_holds() {
        let folder = tempfile::tempdir().unwrap();
        let state = StateDir::new(folder.path().to_owned());
        files::replace(&retired_folder(&state).join("tenant-acme"), b"").unwrap();
        assert_eq!(Retired::read(&state)[0].tenant.as_str(), "acme");
    }
}
