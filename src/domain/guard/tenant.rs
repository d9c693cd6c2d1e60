//! The wrong or retired tenant. The tap has already withheld the reply; this alerts, and stops the writes after it.

use crate::domain::event::Call;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::event::tenancy::{Problem, TenantFault};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

/// The fault for which writes are refused until a release.
pub fn latch(session: &Session) -> Option<&TenantFault> {
    session.tenancy.taint().filter(|_| session.policy().on_wrong_tenant >= Response::Refuse)
}

pub fn refuse(session: &Session, call: &Call) -> Option<Refusal> {
    let TenantFault { tool, problem, .. } = latch(session).filter(|_| !call.read_only)?;
    Some(Refusal::because(format_args!(
        "{}, so writes are refused until an operator releases the session",
        problem.in_words(tool)
    )))
}

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    session.tenancy.faults.iter().map(|fault| describe(fault, session)).collect()
}

fn describe(TenantFault { entry, tool, problem }: &TenantFault, session: &Session) -> Detection {
    let (kind, severity, done, advice) = match problem {
        Problem::WrongReply { .. } => (
            Kind::TenantMismatch,
            Severity::Critical,
            "; the reply was withheld",
            "Fix or flush the server's cache, check `mcpops writes SESSION`, then `mcpops release SESSION`.",
        ),
        Problem::WrongRequest { .. } => (
            Kind::TenantMismatch,
            Severity::Critical,
            "; it was refused",
            "Find where the agent got the other id, or correct --tenant.",
        ),
        Problem::Unsigned => (
            Kind::TenantMismatch,
            Severity::Critical,
            "; the reply was withheld",
            "Have the server sign its replies, or narrow require_signed.",
        ),
        Problem::Unnamed => (
            Kind::TenantMismatch,
            Severity::Warning,
            "; it was refused",
            "Have the agent pass its tenant, or narrow require_tenant.",
        ),
        Problem::SameResult { .. } => (
            Kind::TenantMismatch,
            Severity::Warning,
            "",
            "Check the server's cache key. If all tenants share this result, list the tool in shared_tools.",
        ),
        Problem::RetiredRequest(_) => {
            (Kind::RetiredTenant, Severity::Critical, "; it was refused", "Remove the job, or reinstate the tenant.")
        }
        Problem::RetiredReply(_) => (
            Kind::RetiredTenant,
            Severity::Critical,
            "; the reply was withheld",
            "The server still holds its data: add that cache to the config, and purge again.",
        ),
        Problem::RetiredMeanwhile(_) => (
            Kind::RetiredTenant,
            Severity::Warning,
            "; nothing more of that call was passed on",
            "If the call had reached its server, purge the tenant again.",
        ),
        Problem::RetiredMention(_) => {
            (Kind::RetiredTenant, Severity::Warning, "", "Find where it is still stored, and purge it there.")
        }
    };
    let words = problem.in_words(tool);
    let (response, episode) = match problem.taints_writes() {
        true => (session.policy().on_wrong_tenant, session.tenancy.releases),
        false => (Response::Alert, 0),
    };
    let latched = if response == Response::Refuse { ", and writes are refused" } else { "" };
    Detection {
        key: format!("{episode} {words}").into(),
        severity,
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(*entry),
        ..Detection::critical(kind, response, format!("{words}{done}{latched}"), advice)
    }
}
