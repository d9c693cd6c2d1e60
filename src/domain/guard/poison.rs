//! A result that model APIs are known to reject, flagged before any request has failed.

use crate::domain::event::detection::{Detection, Kind, Severity, Stage};
use crate::domain::event::policy::Response;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some((tool, entry)) = &session.conversation.broken_text else { return Vec::new() };
    let message = format!(
        "{tool} returned text that is cut inside a character (a lone surrogate), which can corrupt the conversation"
    );
    let advice =
        "Have the server cut its text between characters. If model requests start to fail, recover the session.";
    vec![Detection {
        key: "lone surrogate".into(),
        severity: Severity::Warning,
        stage: Some(Stage::AtRisk),
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(*entry),
        ..Detection::critical(Kind::HistoryCorruption, Response::Alert, message, advice)
    }]
}
