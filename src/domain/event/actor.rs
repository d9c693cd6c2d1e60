//! Who killed, held or released a session.

use serde::{Deserialize, Serialize};

use super::detection::Kind;
use crate::domain::id::{Name, SessionId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Guard(Kind),
    Operator(Name),
    /// Whoever stopped the run that this job belongs to.
    Run {
        id: SessionId,
        by: Box<Actor>,
    },
    /// An operator's standing order. `of` is what it covers, as in `tenant acme`.
    Order {
        of: Name,
        by: Name,
    },
}

impl Actor {
    /// Whether the stop was meant for the session's run, tenant or server, and not for the session alone.
    pub fn is_inherited(&self) -> bool {
        matches!(self, Actor::Run { .. } | Actor::Order { .. })
    }

    /// Whether a person decided on the stop.
    pub fn is_person(&self) -> bool {
        match self {
            Actor::Guard(_) => false,
            Actor::Operator(_) | Actor::Order { .. } => true,
            Actor::Run { by, .. } => by.is_person(),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Actor::Guard(_) | Actor::Run { .. } | Actor::Order { .. } => self.by(),
            Actor::Operator(user) => user.to_string(),
        }
    }

    /// The words that follow "killed by" or "held by".
    pub fn by(&self) -> String {
        match self {
            Actor::Guard(Kind::Unknown) => "a guard of a newer mcpops".to_owned(),
            Actor::Guard(kind) => format!("the {} guard", kind.as_str()),
            Actor::Operator(user) => format!("operator {user}"),
            Actor::Run { id, by } => format!("{} with its run {id}", by.by()),
            Actor::Order { of, by } => format!("the standing order of {by} for {of}"),
        }
    }
}
