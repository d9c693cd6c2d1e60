//! The protections of a server's writes: judges that check them, and stashes from which to undo them.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::{Deserialize, Deserializer, de::Error};

use super::{ConfigPath, Secret, ToolPatterns};
use crate::domain::id::Name;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct Judge {
    pub tools: ToolPatterns,
    /// An argument list, run with no shell.
    #[serde(default)]
    pub command: Vec<String>,
    pub model: Option<JudgeModel>,
    /// The file that writes are judged against. Its path may hold `{tenant}`.
    pub reference: Option<ConfigPath>,
    /// What a write must do to pass.
    pub criteria: Option<String>,
    #[serde(default = "every_write")]
    pub one_in: NonZeroU64,
    #[serde(default = "half_a_minute")]
    pub timeout_seconds: u64,
}

impl<'de> Deserialize<'de> for Judge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Judge, D::Error> {
        let judge = Judge::deserialize(deserializer)?;
        match judge.command.is_empty() == judge.model.is_none() {
            true => Err(D::Error::custom("a judge needs either a command or a model")),
            false => Ok(judge),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JudgeModel {
    pub api: JudgeApi,
    /// The base URL, as the API's SDK takes it.
    pub url: String,
    pub name: Name,
    pub key: Option<Secret>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JudgeApi {
    OpenAi,
    Anthropic,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stash {
    pub write: Name,
    pub read: Name,
    /// The write's arguments that name the item. The read gets them too.
    pub key: Vec<String>,
    /// Key arguments that the read tool calls by another name.
    #[serde(default)]
    pub read_as: BTreeMap<String, String>,
    /// Where in the read's result an argument's value lies; by default under its own name.
    #[serde(default)]
    pub fields: BTreeMap<String, String>,
    /// Arguments that are no part of the item, such as a comment. A rollback passes them as they were.
    #[serde(default)]
    pub passthrough: Vec<String>,
    /// Whether the server alters the values that it stores. If so, what is read right after a write counts as written.
    #[serde(default)]
    pub rewrites: bool,
    #[serde(default = "half_a_minute")]
    pub timeout_seconds: u64,
}

fn every_write() -> NonZeroU64 {
    NonZeroU64::MIN
}

fn half_a_minute() -> u64 {
    30
}
