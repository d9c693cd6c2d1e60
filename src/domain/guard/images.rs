//! Images that a model API would reject, alone or in sum. The tap has replaced them, so this only warns.

use std::time::Duration;

use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::images::{BadImage, Cause, ImageLimits, Offer};
use crate::domain::event::policy::Response;
use crate::domain::state::images::Load;
use crate::domain::state::session::Session;
use crate::domain::text::bytes;
use crate::domain::time::Time;

/// How long the warning stays active. The image was replaced, so the session is not harmed.
const SHOWN_FOR: Duration = Duration::from_secs(300);

/// Why the conversation has no room for this image. Every request resends all the earlier ones.
pub fn overload(load: &Load, offer: &Offer, limits: &ImageLimits) -> Option<String> {
    let (count, total) = (load.count + 1, load.base64_bytes.saturating_add(offer.base64_bytes));
    if let Some(limit) = limits.max_images.filter(|limit| count > *limit) {
        return Some(format!("it would be image {count} of the session, and the limit is {limit}"));
    }
    if let Some(limit) = limits.max_total_image_bytes.filter(|limit| total > *limit) {
        let (total, limit) = (bytes(total), bytes(limit));
        return Some(format!("the session's images would come to {total} of base64, and the limit is {limit}"));
    }
    let (side, limit) = (load.longest_side.max(offer.longest_side), limits.many_images_side);
    let many = limits.many_images.filter(|many| count > *many && side > limit)?;
    let which = if offer.longest_side == side { "it" } else { "an earlier one" };
    Some(format!("past {many} images in a session none may be over {limit} px a side, and {which} has {side} px"))
}

pub fn check(session: &Session, now: Time) -> Vec<Detection> {
    let recent = session.images.faults.iter().filter(|(at, _)| now.since(*at) < SHOWN_FOR);
    recent.map(|(_, bad)| warning(bad, &session.policy().profile)).collect()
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
