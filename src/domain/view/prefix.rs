//! Chooses the session that a person means by the start of its id.

use crate::domain::id::{RunId, SessionId};

const MAX_CANDIDATES_SHOWN: usize = 10;

#[derive(Debug, thiserror::Error)]
#[error("`{typed}` is the start of {} sessions: {}; give more of the id", .candidates.len(), in_words(.candidates))]
pub struct Ambiguous {
    typed: SessionId,
    candidates: Vec<SessionId>,
}

/// The id that equals `typed`, else the only one that starts with it. If none does, `typed` is returned, so that the
/// command reports the unknown session in its own words. For a run id, `ids` are the sessions that have it.
pub fn choose(typed: &SessionId, mut ids: Vec<SessionId>) -> Result<SessionId, Ambiguous> {
    let is_run_id = RunId::typed_as(&typed.local()).is_some();
    ids.retain(|id| is_run_id || id.as_str().starts_with(typed.as_str()));
    match ids.len() {
        _ if ids.contains(typed) => Ok(typed.clone()),
        0 | 1 => Ok(ids.pop().unwrap_or_else(|| typed.clone())),
        _ => Err(Ambiguous { typed: typed.clone(), candidates: ids }),
    }
}

/// Whether `typed` reads as the whole id of another run in the series of `id`, as `nightly` does beside `nightly-2`,
/// `nightly-retry1` or `nightly+acme`, and `job-1` beside `job-17`.
pub fn is_sibling(typed: &SessionId, id: &SessionId) -> bool {
    let Some(rest) = id.as_str().strip_prefix(typed.as_str()) else { return false };
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_run = |text: &str| is_number(text.strip_prefix("retry").unwrap_or(text));
    // The last group of a UUID can be all digits, and is longer than the number of any run.
    let is_short = |text: &str| text.len() < 12;
    let last = id.as_str().rsplit_once(['.', '-', '_']).map_or("", |(_, last)| last);
    rest.starts_with('+')
        || rest.strip_prefix(['.', '-', '_']).is_some_and(|runs| is_short(last) && runs.split(['.', '-']).all(is_run))
        || is_number(rest) && rest.len() < last.len() && is_run(last) && is_short(last)
}

fn in_words(ids: &[SessionId]) -> String {
    let shown: Vec<&str> = ids.iter().take(MAX_CANDIDATES_SHOWN).map(SessionId::as_str).collect();
    shown.join(", ") + if ids.len() > shown.len() { " and more" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_name_of_the_same_series_is_a_sibling() {
        let uuid = "3cd00b0e-0782-4ed4-8020-675150032282";
        let cases = [
            ("nightly", "nightly-2", true),
            ("nightly", "nightly.14", true),
            ("nightly", "nightly.1-retry1", true),
            ("nightly", "nightly+acme", true),
            ("job-1", "job-17", true),
            ("nightly", "nightly", false),
            ("night", "nightly-2", false),
            ("nightly-", "nightly-2", false),
            ("weekly", "weekly-refresh", false),
            (&uuid[..8], uuid, false),
            (&uuid[..23], uuid, false),
            (&uuid[..35], uuid, false),
        ];
        for (typed, id, expected) in cases {
            assert_eq!(is_sibling(&typed.parse().unwrap(), &id.parse().unwrap()), expected, "{typed} {id}");
        }
    }
}
