//! Values that the config names instead of holding.

use std::fmt;

use anyhow::Context as _;
use serde::Deserialize;

use super::ConfigPath;

/// Text, or where to read it when it is needed.
#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text, { env = \"NAME\" } or { file = \"PATH\" }, with an optional prefix"
)]
pub enum Secret {
    Text(String),
    Variable {
        env: String,
        #[serde(default)]
        prefix: String,
    },
    File {
        file: ConfigPath,
        #[serde(default)]
        prefix: String,
    },
}

impl Secret {
    /// The secret's value. It is read anew each time, so that a rotated key is picked up.
    pub fn reveal(&self) -> anyhow::Result<String> {
        let (prefix, value) = match self {
            Secret::Text(text) => return Ok(text.clone()),
            Secret::Variable { env, prefix } => {
                (prefix, std::env::var(env).ok().with_context(|| format!("the variable {env} is not set"))?)
            }
            Secret::File { file, prefix } => {
                let bytes =
                    super::bounded::read_settings(file).with_context(|| format!("cannot read {}", file.display()))?;
                (prefix, crate::wire::encoding::decode(&bytes))
            }
        };
        Ok(format!("{prefix}{}", value.trim()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(crate::wire::redact::MASK)
    }
}
