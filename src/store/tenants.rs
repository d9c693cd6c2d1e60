//! The tenants that are known for certain, and those that are retired.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::clock::FRESH_FOR;
pub use super::retired::{Retired, Retirement, Retirements, is_refusal};
use super::retired::{create_unless_retired, retired_folder};
use super::tenant_name::{folder_name, tenant_of_folder};
use super::{StateDir, files};
use crate::config::Config;
use crate::domain::id::TenantId;
use crate::domain::view::standing::Standing;
use crate::log::OrLog;

fn known_folder(state: &StateDir) -> PathBuf {
    state.path().join("tenants")
}

/// Remembers a tenant as known. Only `--tenant` and a server's signature count, since a `client_id` alone may be
/// anything.
pub fn remember(state: &StateDir, tenant: &TenantId) {
    if !is_known(state, tenant) {
        let path = known_folder(state).join(folder_name(tenant));
        create_unless_retired(state, &path, || files::open_append(&path).map(drop), || _ = forget(state, tenant))
            .or_log("remember a tenant");
    }
}

pub fn is_known(state: &StateDir, tenant: &TenantId) -> bool {
    known_folder(state).join(folder_name(tenant)).exists()
}

pub fn known(state: &StateDir) -> BTreeSet<TenantId> {
    files::names(&known_folder(state)).unwrap_or_default().iter().filter_map(|name| tenant_of_folder(name)).collect()
}

/// The tenants that have aliases, or are retired.
pub fn standings(config: &Config, retired: &[Retirement]) -> BTreeMap<TenantId, Standing> {
    let mut standings: BTreeMap<TenantId, Standing> = BTreeMap::new();
    for (tenant, aliases) in &config.tenants.aliases {
        standings.entry(tenant.clone()).or_default().aliases.extend(aliases.iter().cloned());
    }
    for retirement in retired {
        let (aliases, retired) = (retirement.aliases.clone(), Some((retirement.time, retirement.by.clone())));
        standings.entry(retirement.tenant.clone()).or_default().merge(Standing { aliases, retired });
    }
    standings
}

/// Retires a tenant, as the first step of a purge. On return the record is on the disk and every [`Retirements`] shows
/// it.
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

/// Removes a purged tenant from the known ones. Only its retirement is kept.
pub fn forget(state: &StateDir, tenant: &TenantId) -> io::Result<()> {
    match fs::remove_file(known_folder(state).join(folder_name(tenant))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::clock;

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
