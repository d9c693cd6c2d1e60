//! The quality gate: too many writes failed their judge, or the judge could not say. The fold has held the session.

use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Response;
use crate::domain::event::reviews::{Judgement, Ruling};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let Some(Judgement { entry, tool, ruling }) = &session.reviews.halt else { return Vec::new() };
    let (message, advice) = match ruling {
        Ruling::Unclear => (
            format!("the judge of {tool} is down or gave no verdict, so the session is held"),
            "Fix the judge, whose error is in the traffic, then `mcpops release SESSION`; the write is judged again.",
        ),
        Ruling::Fail | Ruling::Pass => {
            let (failures, judged) = (session.reviews.failures(), count(session.reviews.judged(), "write"));
            let limit = session.policy().judge_failures;
            (
                format!(
                    "the judge failed {failures} of the last {judged} to {tool}, so the session is held; the limit is {limit}"
                ),
                "Read the failed writes in its traffic, then `mcpops kill SESSION` or `mcpops release SESSION`.",
            )
        }
    };
    vec![Detection {
        key: format!("{} {}", entry.0, session.held.as_ref().map_or(0, |(at, _)| at.0)).into(),
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(*entry),
        ..Detection::critical(Kind::QualityGate, Response::Refuse, message, advice)
    }]
}
