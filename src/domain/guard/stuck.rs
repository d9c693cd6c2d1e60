//! A corrupted conversation: the model API rejects something that the host sends again with every request.
//!
//! One rejection proves nothing, since some hosts drop the image and go on. Only a stuck conversation is killed.

use crate::domain::event::detection::{Detection, Kind, Severity, Stage};
use crate::domain::event::policy::Response;
use crate::domain::event::usage::ErrorClass;
use crate::domain::state::conversation::{Healing, Rejections, SeenImage};
use crate::domain::state::session::Session;
use crate::domain::text;
use crate::domain::time::Time;

const RECOVER: &str = "Retry in a fresh conversation with `mcpops recover SESSION`; resuming this one fails again.";

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let conversation = &session.conversation;
    let ongoing = conversation.rejections().filter_map(|rejections| ongoing(rejections, session));
    let healed = conversation.healing.iter().filter_map(|healing| healed(healing, session, now));
    ongoing.chain(healed).chain(conversation.resumed_with.iter().map(|before| resumed(before, session))).collect()
}

fn ongoing(rejections: &Rejections, session: &Session) -> Option<Detection> {
    let policy = session.policy();
    let exited_on = session.ended.is_some() && session.killed.is_none() && rejections.latest_at >= session.active_at;
    if rejections.count >= policy.stuck_errors || rejections.gave_up || exited_on {
        let advice = match session.opening.recovery {
            None => RECOVER,
            Some(_) => "This was the one retry. Fix the cause, then start a new run.",
        };
        let cause = match rejections.class {
            ErrorClass::HistoryCorruption => "the model API rejects the conversation's history",
            ErrorClass::ImageCorruption => "the model API rejects an image in every request",
            _ => "suspected image corruption: the model API rejects every request since an image",
        };
        let fault = describe(rejections, session, cause, advice);
        let key = rejections.first.0.to_string().into();
        return Some(Detection { key, severity: Severity::Critical, response: policy.on_stuck, ..fault });
    }
    rejections.is_credible().then(|| {
        let cause = format!("the model API rejected {}, and the host may yet get past it", subject(rejections));
        let advice =
            format!("Nothing to do yet: it counts as stuck after {} rejections in a row.", policy.stuck_errors);
        Detection {
            key: "retrying".into(),
            stage: Some(Stage::Retrying),
            ..describe(rejections, session, &cause, &advice)
        }
    })
}

fn healed(Healing { rejections, at, turns }: &Healing, session: &Session, now: Time) -> Option<Detection> {
    let (policy, subject) = (session.policy(), subject(rejections));
    let fault = if *turns >= policy.healed_turns {
        let cause = format!(
            "the model API rejected {subject} on {turns} turns in a row, though a later request succeeded each time"
        );
        let advice = "Each turn pays for a failed request and a rewritten cache. Start a fresh conversation.";
        let fault = describe(rejections, session, &cause, advice);
        Detection { key: "every turn".into(), severity: Severity::Warning, ..fault }
    } else if now.since(*at) < policy.error_window() {
        let cause = format!("the model API rejected {subject}, and a later request succeeded");
        Detection { key: "healed".into(), ..describe(rejections, session, &cause, "Nothing to do: the agent went on.") }
    } else {
        return None;
    };
    Some(Detection { stage: Some(Stage::Healed), ..fault })
}

fn resumed(rejections: &Rejections, session: &Session) -> Detection {
    let cause = format!("resumed a corrupted conversation: the model API had rejected {}", subject(rejections));
    let key = format!("resumed {}", rejections.first.0).into();
    Detection { key, severity: Severity::Critical, ..describe(rejections, session, &cause, RECOVER) }
}

fn subject(rejections: &Rejections) -> &'static str {
    match rejections.class {
        ErrorClass::HistoryCorruption => "the conversation's history",
        ErrorClass::ImageCorruption => "an image",
        _ => "what is suspected to be an image",
    }
}

/// Builds the detection in its mildest form: a note on the session, which pages nobody.
fn describe(rejections: &Rejections, session: &Session, cause: &str, advice: &str) -> Detection {
    let is_history = rejections.class == ErrorClass::HistoryCorruption;
    let kind = if is_history { Kind::HistoryCorruption } else { Kind::ImageCorruption };
    let status = rejections.latest.status.map_or("error".to_owned(), |status| status.to_string());
    let image = rejections.image.as_ref().filter(|_| !is_history);
    let message = format!("{cause} ({} × {status}){}", rejections.count, image.map(culprit).unwrap_or_default());
    Detection {
        severity: Severity::Info,
        server: image.map(|image| image.tool.server.clone()),
        tool: image.map(|image| image.tool.tool.clone()),
        stage: Some(Stage::Stuck),
        evidence: Some(rejections.latest.id),
        ..Detection::critical(kind, session.policy().on_stuck.min(Response::Alert), message, advice)
    }
}

fn culprit(image: &SeenImage) -> String {
    let SeenImage { tool, call_number, images, .. } = image;
    format!("; the image came from {tool}, call {call_number} ({}, {})", images.media_type, text::bytes(images.bytes))
}
