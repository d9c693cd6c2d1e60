//! Tenants, and the caches that a purge clears.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{ConfigPath, Secret};
use crate::domain::id::{Name, TenantId};

pub const TENANT_PLACEHOLDER: &str = "{tenant}";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tenants {
    /// Globs of the files that must no longer name a tenant when it is offboarded.
    pub job_configs: Vec<ConfigPath>,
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
    Json(JsonCache),
    Redis(RedisCache),
    Sqlite(SqliteCache),
    Mcp(McpCache),
    Http(HttpCache),
    Command(CommandCache),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilesCache {
    pub name: String,
    pub root: ConfigPath,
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

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonCache {
    pub name: String,
    pub file: ConfigPath,
    /// The keys that lead from the root to the object or array.
    #[serde(default)]
    pub container: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RedisCache {
    pub name: String,
    pub url: Secret,
    pub ca_file: Option<ConfigPath>,
    pub keys: Vec<Templated<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqliteCache {
    pub name: String,
    pub file: ConfigPath,
    pub table: String,
    pub column: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpCache {
    pub name: String,
    pub server: Name,
    pub tool: String,
    pub arguments: Templated<Map<String, Value>>,
    pub verify: Option<McpVerify>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct McpVerify {
    pub tool: String,
    pub arguments: Templated<Map<String, Value>>,
    /// The result's text when nothing is left.
    pub expect: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpCache {
    pub name: String,
    pub url: Templated<Secret>,
    #[serde(default = "delete")]
    pub method: String,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub verify: Option<HttpVerify>,
}

fn delete() -> String {
    "DELETE".to_owned()
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpVerify {
    pub url: Templated<Secret>,
    /// The body when nothing is left. Without it, the status must be 404 or 410.
    pub expect: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandCache {
    pub name: String,
    pub command: Templated<Vec<String>>,
    /// A command that exits with 0 when nothing is left.
    pub verify: Option<Templated<Vec<String>>>,
}

/// A setting that must name the tenant somewhere.
#[derive(Debug)]
pub struct Templated<T>(pub T);

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for Templated<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let value = Value::deserialize(deserializer)?;
        // A secret that is kept in a variable or a file is checked when it is read.
        let is_elsewhere = serde_json::from_value::<T>(Value::from("")).is_ok() && value.is_object();
        if !is_elsewhere && !value.to_string().contains(TENANT_PLACEHOLDER) {
            return Err(D::Error::custom(format!("it has no {TENANT_PLACEHOLDER}, so it would reach every tenant")));
        }
        serde_json::from_value(value).map(Templated).map_err(D::Error::custom)
    }
}
