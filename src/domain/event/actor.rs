//! Who killed, held or released a session.

use serde::{Deserialize, Serialize};

use super::detection::Kind;
use crate::domain::id::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Guard(Kind),
    Operator(Name),
}

impl Actor {
    pub fn name(&self) -> String {
        match self {
            Actor::Guard(_) => self.by(),
            Actor::Operator(user) => user.to_string(),
        }
    }

    /// The words that follow "killed by" or "held by".
    pub fn by(&self) -> String {
        match self {
            Actor::Guard(Kind::Unknown) => "a guard of a newer mcpops".to_owned(),
            Actor::Guard(kind) => format!("the {} guard", kind.as_str()),
            Actor::Operator(user) => format!("operator {user}"),
        }
    }
}
