//! An incident's status, where its file states one and where it only implies one.

use super::Fields;
use super::keys::{self, Field};

const CLOSING_TAGS: [&str; 6] = ["resolved", "closed", "fixed", "solved", "done", "completed"];

/// The stated status. If there is none, or only a number, the incident is resolved when a yes, a tag in its title or an
/// end in the past says so. An explicit no wins over the other two.
pub fn of(fields: &Fields, has_ended: bool) -> String {
    let stated = keys::get(fields, Field::Status).map(|status| keys::keyword(&status));
    if let Some(words) = stated.as_ref().filter(|status| status.parse::<i64>().is_err()) {
        return words.clone();
    }
    let is_resolved = match keys::get(fields, Field::Resolved).map(|answer| answer.to_lowercase()).as_deref() {
        Some("true" | "yes" | "y" | "1") => true,
        Some("false" | "no" | "n" | "0") => false,
        _ => {
            has_ended
                || [Field::Title, Field::Description]
                    .into_iter()
                    .find_map(|field| keys::get(fields, field))
                    .is_some_and(is_tagged)
        }
    };
    if is_resolved { "resolved".to_owned() } else { stated.unwrap_or_else(|| "open".to_owned()) }
}

/// Whether a title has a tag such as `[RESOLVED]` or `(fixed)`, or starts with one such as `Resolved:`.
fn is_tagged(title: String) -> bool {
    let title = title.lines().next().unwrap_or_default().to_lowercase();
    CLOSING_TAGS.iter().any(|tag| {
        [format!("[{tag}]"), format!("({tag})")].iter().any(|tag| title.contains(tag))
            || title.strip_prefix(tag).is_some_and(|rest| rest.starts_with(':') || rest.starts_with(" - "))
    })
}
