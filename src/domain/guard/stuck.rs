//! A stuck conversation: the model API rejects something that the host sends again with every request.
//!
//! One rejection proves nothing, since some hosts drop the image and go on.

use crate::domain::conversation::{Rejections, Sighting};
use crate::domain::detection::{Detection, Kind, Stage};
use crate::domain::session::Session;
use crate::domain::text;
use crate::domain::time::Time;
use crate::domain::usage::ErrorClass;

pub fn check(session: &Session, _now: Time) -> Vec<Detection> {
    let exited_on = |rejections: &Rejections| {
        session.ended.is_some() && session.killed.is_none() && rejections.latest_at >= session.active_at
    };
    let is_stuck = |rejections: &&Rejections| {
        rejections.count >= session.policy().stuck_errors || rejections.gave_up || exited_on(rejections)
    };
    session.conversation.rejections().filter(is_stuck).map(|rejections| describe(rejections, session)).collect()
}

fn describe(rejections: &Rejections, session: &Session) -> Detection {
    let (kind, cause) = match rejections.class {
        ErrorClass::HistoryCorruption => (Kind::HistoryCorruption, "the model API rejects the conversation's history"),
        ErrorClass::ImageCorruption => (Kind::ImageCorruption, "the model API rejects an image in every request"),
        _ => (Kind::ImageCorruption, "suspected image corruption: the model API rejects every request since an image"),
    };
    let status = rejections.latest.status.map_or("error".to_owned(), |status| status.to_string());
    let image = rejections.image.as_ref().filter(|_| kind == Kind::ImageCorruption);
    let culprit = image.map(culprit).unwrap_or_default();
    let message = format!("{cause} ({} × {status}){culprit}", rejections.count);
    let advice = match session.opening.recovery {
        None => "Retry in a fresh conversation with `mcpops recover`; resuming this one fails again.",
        Some(_) => "This was the one retry. Fix the cause, then start a new run.",
    };
    Detection {
        key: rejections.first.0.to_string().into(),
        server: image.map(|image| image.tool.server.clone()),
        tool: image.map(|image| image.tool.tool.clone()),
        stage: Some(Stage::Stuck),
        evidence: Some(rejections.latest.id),
        ..Detection::critical(kind, session.policy().on_stuck, message, advice)
    }
}

fn culprit(image: &Sighting) -> String {
    let Sighting { tool, call_number, images, .. } = image;
    format!("; the image came from {tool}, call {call_number} ({}, {})", images.media_type, text::bytes(images.bytes))
}
