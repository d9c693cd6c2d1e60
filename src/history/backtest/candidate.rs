//! The profile that a backtest tries, as the keys that a config file would hold.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::config::{Config, ConfigError};
use crate::domain::event::policy::Policy;
use crate::store::Context;

/// A profile that needs no other: it holds the keys that it inherits from the config too. So it means the same on
/// every machine of a fleet, and in any config that it is copied to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub name: String,
    pub keys: Table,
}

impl Candidate {
    /// The config's profile of this name.
    pub fn named(context: &Context, name: &str) -> Result<Candidate, ConfigError> {
        context.config.policy(name)?;
        let file: Table = context.config_text().parse().map_err(ConfigError::new)?;
        let written = |name: &str| file.get("profiles")?.get(name)?.as_table();
        let extends = written(name).and_then(|keys| keys.get("extends")?.as_str());
        let base = if ["unattended", "interactive"].contains(&name) { name } else { extends.unwrap_or("unattended") };
        let mut keys = Table::new();
        keys.extend([base, name].into_iter().filter_map(written).flatten().map(|(key, it)| (key.clone(), it.clone())));
        keys.insert("extends".to_owned(), base.into());
        Ok(Candidate { name: name.to_owned(), keys })
    }

    /// The policy, as the config's own loader makes it.
    pub fn policy(&self) -> Result<Policy, ConfigError> {
        let text = format!("profiles.{} = {}", Value::from(self.name.as_str()), Value::from(self.keys.clone()));
        Config::parse(&text, Path::new("the profile of the backtest"))?.policy(&self.name)
    }
}
