//! The latest error of each tool and model that has not succeeded since. Incidents are grouped by these.

use serde::{Deserialize, Serialize};

use super::conversation::is_same_model;
use super::overload::Overload;
use crate::domain::event::group::{ErrorFacts, SharedFault, Target};
use crate::domain::event::usage::ErrorClass;

/// Bounds memory when an agent invents tool names.
const MAX_KEPT: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastError {
    pub target: Target,
    pub facts: ErrorFacts,
    pub is_outage: bool,
    /// The errors in a row from this target.
    pub count: u64,
    /// How many of the latest of those were requests that lost their server. Requests in flight together count once.
    pub losses: u64,
    /// Set if the latest of those say that the target cannot serve now.
    pub overload: Option<Overload>,
    /// No tool at all has succeeded since a tool's error, or no model since a model's.
    pub is_last: bool,
}

impl LastError {
    /// The fault of the server or provider that the error shows, if it shows one.
    pub fn shared_fault(&self) -> Option<SharedFault> {
        match self.facts.class {
            ErrorClass::Auth => Some(SharedFault::Key),
            ErrorClass::Billing => Some(SharedFault::Billing),
            ErrorClass::RateLimit => Some(SharedFault::RateLimit),
            ErrorClass::Overloaded => Some(SharedFault::Outage),
            ErrorClass::Other if self.is_outage => Some(SharedFault::Outage),
            _ => None,
        }
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastErrors(Vec<LastError>);

impl LastErrors {
    pub fn newest_first(&self) -> impl Iterator<Item = &LastError> {
        self.0.iter().rev()
    }

    pub fn of(&self, server: Option<&str>, name: &str) -> Option<&LastError> {
        self.0.iter().find(|error| error.target.server.as_deref() == server && error.target.name == name)
    }

    pub fn failed(
        &mut self,
        target: Target,
        facts: ErrorFacts,
        is_outage: bool,
        losses: u64,
        overload: Option<Overload>,
    ) {
        let is_same = |known: &mut LastError| known.target.server == target.server && known.target.name == target.name;
        let count = self.0.extract_if(.., is_same).next().map_or(0, |known| known.count) + 1;
        if self.0.len() >= MAX_KEPT {
            self.0.remove(0);
        }
        self.0.push(LastError { target, facts, is_outage, count, losses, overload, is_last: true });
    }

    /// `tool` is empty for a handshake, which shows nothing about the server's tools.
    pub fn server_succeeded(&mut self, server: &str, tool: &str) {
        self.0.retain_mut(|error| {
            error.is_last &= error.target.server.is_none() || tool.is_empty();
            error.target.server.as_deref() != Some(server) || error.target.name != tool && !error.target.name.is_empty()
        });
    }

    pub fn model_succeeded(&mut self, model: &str) {
        self.0.retain_mut(|error| {
            error.is_last &= error.target.server.is_some();
            error.target.server.is_some() || !is_same_model(&error.target.name, model)
        });
    }
}
