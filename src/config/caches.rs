//! Tenants, and the caches that a purge clears.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::domain::id::TenantId;

pub const TENANT_PLACEHOLDER: &str = "{tenant}";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tenants {
    /// Other ids of the same tenant.
    pub aliases: BTreeMap<TenantId, Vec<TenantId>>,
}

impl Tenants {
    /// The tenant's own id, for any of its aliases.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        let owner = self.aliases.iter().find(|(_, aliases)| aliases.iter().any(|alias| alias.as_str() == name));
        owner.map_or(name, |(id, _)| id.as_str())
    }

    /// The tenant's own id, then its aliases, whichever of them is given.
    pub fn names_of(&self, name: &TenantId) -> Vec<TenantId> {
        match self.aliases.iter().find(|(id, aliases)| *id == name || aliases.contains(name)) {
            Some((id, aliases)) => std::iter::once(id).chain(aliases).cloned().collect(),
            None => vec![name.clone()],
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cache {
    Files(FilesCache),
}

impl Cache {
    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Cache::Files(cache) => Some(&mut cache.root),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilesCache {
    pub name: String,
    pub root: PathBuf,
    pub paths: Vec<PathPattern>,
}

/// A glob below a cache's root that names the tenant.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(pub String);

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<PathPattern, String> {
        if !pattern.contains(TENANT_PLACEHOLDER) {
            Err(format!("{pattern:?} has no {TENANT_PLACEHOLDER}, so it would match every tenant's files"))
        } else if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
            Err(format!("{pattern:?} leaves the root; write it relative to the root, without .."))
        } else {
            Ok(PathPattern(pattern))
        }
    }
}
