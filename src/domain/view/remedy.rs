//! The recovery that fits a session's fault.

use super::summary::{Finding, Summary};
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::{Actor, Without};

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy<'a> {
    Retry(Without),
    /// Any retry would meet the same fault, until someone cures it outside the session.
    CureFirst(&'a Detection),
}

impl Summary {
    pub fn remedy(&self) -> Remedy<'_> {
        let repeated = self.repeated_failure();
        let is_corruption = |fault: &Detection| {
            fault.kind.is_corruption() && (fault.severity == Severity::Critical || repeated.is_none())
        };
        if self.last_faults().any(is_corruption) {
            return Remedy::Retry(Without::ImageTools);
        }
        // A refused key of one server does not explain a loop on another.
        let is_cause = |fault: &&Detection| {
            matches!(fault.kind, Kind::Auth | Kind::SchemaDrift | Kind::BlockedVersion)
                && fault.severity == Severity::Critical
                && repeated.is_none_or(|repeated| fault.server.is_none() || repeated.server == fault.server)
        };
        if let Some(fault) = self.last_faults().find(is_cause) {
            return Remedy::CureFirst(fault);
        }
        // A loop may be of a method, such as `tools/list`, which cannot be blocked.
        let tool = repeated.and_then(Detection::tool_ref).filter(|tool| !is_method(&tool.tool));
        Remedy::Retry(tool.map_or(Without::Nothing, Without::Tool))
    }

    /// The loop or error storm that the session is in, or ended in.
    pub fn repeated_failure(&self) -> Option<&Detection> {
        self.last_faults().find(|fault| matches!(fault.kind, Kind::Loop | Kind::ErrorStorm))
    }

    /// The faults that hold, that killed the session, or a storm just before its last activity, worst first.
    fn last_faults(&self) -> impl Iterator<Item = &Detection> {
        let is_last = |Finding { at, active, detection }: &&Finding| {
            // A storm stops holding only because its session has gone quiet.
            let is_recent = self.active_at.since(*at) < self.policy.error_window();
            let is_cause = match self.killed_by {
                Some(Actor::Guard(killer)) => killer == detection.kind,
                _ => is_recent && detection.kind == Kind::ErrorStorm,
            };
            *active || is_cause
        };
        self.findings.iter().filter(is_last).map(|finding| &finding.detection).filter(|fault| fault.is_incident())
    }
}

fn is_method(name: &str) -> bool {
    name.ends_with("/list") || matches!(name, "resources/read" | "prompts/get")
}
