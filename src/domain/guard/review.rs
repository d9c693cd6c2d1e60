//! The review gate: a session's first write to a gated tool waits for a person. No profile switches it off.

use std::time::Duration;

use crate::domain::event::Call;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

/// Refuses every write, gated or not, once the reviewed write is rejected.
pub fn refuse(session: &Session, call: &Call) -> Option<Refusal> {
    let decision =
        session.reviews.decision().filter(|decision| !decision.approved && (call.needs_review || !call.read_only))?;
    Some(Refusal::because(format_args!(
        "{} reviewed this session's first write and rejected it, so stop writing and report",
        decision.by.by()
    )))
}

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let Some(review) = session.reviews.pending_review().filter(|_| session.killed.is_none() && session.ended.is_none())
    else {
        return Vec::new();
    };
    let (tool, limit) = (review.call.tool(), Duration::from_secs(session.policy().review_page_seconds));
    let is_overdue = now.since(review.since) >= limit;
    let message = match is_overdue {
        true => format!(
            "its first write, to {tool}, has waited over {} for a review, and still waits",
            crate::domain::text::duration(limit)
        ),
        false => format!("its first write, to {tool}, waits for a review"),
    };
    vec![Detection {
        key: if is_overdue { "overdue" } else { "waiting" }.into(),
        severity: if is_overdue { Severity::Critical } else { Severity::Info },
        server: Some(tool.server),
        tool: Some(tool.tool),
        evidence: Some(review.call.id),
        ..Detection::critical(
            Kind::Review,
            Response::Alert,
            message,
            "See it with `mcpops review`, then approve or reject it.",
        )
    }]
}
