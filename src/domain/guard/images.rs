//! Images that a model API would reject, alone or in sum. The tap replaces them, or lets those over a total
//! through, so this guard only warns.

use std::time::Duration;

use crate::domain::event::detection::{Detection, Kind, Severity, Stage};
use crate::domain::event::images::{BadImage, Cause, ImageLimits, Offer, OnTotals};
use crate::domain::event::policy::{Policy, Response};
use crate::domain::state::images::Load;
use crate::domain::state::session::Session;
use crate::domain::text::{bytes, count};
use crate::domain::time::Time;
use crate::domain::verdict::Refusal;

/// How long the warning stays active. The image was replaced, so the session is not harmed.
const SHOWN_FOR: Duration = Duration::from_secs(300);

/// The total that a conversation's images are over. Every request resends all of them.
enum Excess {
    Count { limit: u64 },
    Bytes { limit: u64 },
    Side { many: u64 },
}

fn excess(count: u64, base64_bytes: u64, longest_side: u64, limits: &ImageLimits) -> Option<Excess> {
    let too_many = limits.max_images.filter(|limit| count > *limit).map(|limit| Excess::Count { limit });
    let too_large = limits.max_total_image_bytes.filter(|limit| base64_bytes > *limit);
    let too_long = limits.many_images.filter(|many| count > *many && longest_side > limits.many_images_side);
    too_many.or(too_large.map(|limit| Excess::Bytes { limit })).or(too_long.map(|many| Excess::Side { many }))
}

/// Why the conversation has no room for this image, under a profile that refuses it.
pub fn refuse(load: &Load, offer: &Offer, limits: &ImageLimits) -> Option<Refusal> {
    let (count, total) = (load.count + 1, load.base64_bytes.saturating_add(offer.base64_bytes));
    let (side, side_limit) = (load.longest_side.max(offer.longest_side), limits.many_images_side);
    let sentence = match excess(count, total, side, limits).filter(|_| limits.on_totals == OnTotals::Refuse)? {
        Excess::Count { limit } => format!("it would be image {count} of the session, and the limit is {limit}"),
        Excess::Bytes { limit } => {
            format!("the session's images would come to {} of base64, and the limit is {}", bytes(total), bytes(limit))
        }
        Excess::Side { many } => {
            let which = if offer.longest_side == side { "it" } else { "an earlier one" };
            format!(
                "past {many} images in a session none may be over {side_limit} px a side, and {which} has {side} px"
            )
        }
    };
    Some(Refusal { sentence, toward_kill: None })
}

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let recent = session.images.faults.iter().filter(|(at, _)| now.since(*at) < SHOWN_FOR);
    recent.map(|(_, bad)| warning(bad, &session.policy().profile)).chain(over_totals(session)).collect()
}

/// The warning about images that were let through although they are over a total. It holds until a compaction.
fn over_totals(session: &Session) -> Option<Detection> {
    let (load, Policy { images: limits, profile, .. }) = (&session.images.load, session.policy());
    let excess = excess(load.count, load.base64_bytes, load.longest_side, limits);
    let (size, key) = match excess.filter(|_| limits.on_totals != OnTotals::Off)? {
        Excess::Count { limit } => (format!("; the limit is {limit}"), "max_images"),
        Excess::Bytes { limit } => {
            (format!(" of {} in all; the limit is {}", bytes(load.base64_bytes), bytes(limit)), "max_total_image_bytes")
        }
        Excess::Side { many } => {
            let (side, limit) = (load.longest_side, limits.many_images_side);
            (format!(", one of {side} px a side; past {many} the limit is {limit} px"), "many_images")
        }
    };
    let message = format!("the conversation may hold {}{size}", count(load.count, "image"));
    let advice = format!(
        "None was replaced. Compact the conversation before the model API rejects it, or raise {key} in \
         [profiles.{profile}]."
    );
    Some(Detection {
        key: "totals".into(),
        severity: Severity::Warning,
        stage: Some(Stage::AtRisk),
        ..Detection::critical(Kind::BadImage, Response::Alert, message, advice)
    })
}

fn warning(bad: &BadImage, profile: &str) -> Detection {
    let BadImage { tool, why, cause, .. } = bad;
    let call = bad.call_number.map(|number| format!(", call {number}")).unwrap_or_default();
    let media_type = if bad.media_type.is_empty() { "no type" } else { &bad.media_type };
    let message = format!("replaced an image from {tool}{call} ({media_type}, {}): {why}", bytes(bad.bytes));
    let raise = |keys| format!("Have the tool save images to files, or raise {keys} in [profiles.{profile}].");
    let advice = match cause {
        Cause::Bytes => raise("max_image_bytes"),
        Cause::Dimensions => raise("max_image_side"),
        Cause::Budget => raise("max_images, max_total_image_bytes or many_images"),
        _ => "The agent got text in its place. Fix the server, or have the tool save images to files.".to_owned(),
    };
    Detection {
        key: format!("{tool} {cause:?}").into(),
        severity: Severity::Warning,
        server: Some(tool.server.clone()),
        tool: Some(tool.tool.clone()),
        evidence: Some(bad.entry),
        ..Detection::critical(Kind::BadImage, Response::Alert, message, advice)
    }
}
