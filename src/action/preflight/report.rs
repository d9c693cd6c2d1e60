//! The results of one server's pre-flight.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use crate::domain::event::contract::Change;
use crate::domain::event::detection::Kind;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::guard;
use crate::domain::id::Name;
use crate::domain::text::count;

#[derive(Debug)]
pub struct Report {
    pub server: Name,
    pub version: Option<Name>,
    pub protocol: Option<Name>,
    pub checks: Vec<Check>,
    pub drift: Vec<Change>,
    /// How long a run should wait before it starts, because of the rate limit.
    pub wait: Duration,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub category: Option<Kind>,
    /// The result in words, which may quote the server.
    pub message: String,
    pub advice: Option<String>,
    pub incident: Option<PathBuf>,
}

/// A check's result, ordered from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Skipped,
    Ok,
    Warning,
    Failed,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Check {
    pub(super) fn new(name: &'static str, status: Status, message: impl Into<String>) -> Check {
        Check { name, status, category: None, message: message.into(), advice: None, incident: None }
    }

    /// Whether this check keeps a run from starting. A rejected credential always does. Drift and a blocked version do
    /// if the run's taps would refuse calls.
    pub fn stops(&self, policy: &Policy) -> bool {
        let stops = |kind| kind == Kind::Auth || guard::response_to_server_fault(policy, kind) >= Response::Refuse;
        self.status == Status::Failed && self.category.is_some_and(stops)
    }
}

impl Report {
    pub fn status(&self) -> Status {
        self.checks.iter().map(|check| check.status).max().unwrap_or(Status::Skipped)
    }

    /// Marks the drift checks as passed, once the drift has been accepted.
    pub fn accepted(&mut self) {
        for check in self.checks.iter_mut().filter(|check| check.category == Some(Kind::SchemaDrift)) {
            *check =
                Check::new(check.name, Status::Ok, format!("accepted {}", count(self.drift.len() as u64, "change")));
        }
    }
}
