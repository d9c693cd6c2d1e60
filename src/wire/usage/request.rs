//! The few facts that the meter takes from a model request. Its content is never kept.

use super::skim::Skimmer;
use super::{Api, text};
use crate::domain::id::{Name, name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    /// Empty when unknown.
    pub model: Name,
    pub text_bytes: u64,
    /// A Chat stream that will end without usage.
    pub omits_usage: bool,
}

impl Asked {
    pub fn read(api: Api, path: &str, body: &[u8]) -> Asked {
        let mut asked = Asked::default();
        Skimmer::default().feed(body, |outline| {
            let request = &outline.value;
            let has_usage = request["stream"] != true || request["stream_options"]["include_usage"] == true;
            asked = Asked {
                model: text(&request["model"]).map(name).unwrap_or_default(),
                text_bytes: outline.text_bytes,
                omits_usage: api == Api::Chat && !has_usage,
            };
        });
        if let Some((_, call)) = path.rsplit_once("/models/") {
            asked.model = name(call.split(':').next().unwrap_or(call));
        }
        asked
    }
}

/// The API that a POST to this path bills by, whichever provider's address it has.
pub fn billed_api(path: &str) -> Option<Api> {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| path.trim_end_matches('/').ends_with(ending));
    // A thread's messages are only stored.
    if ends_with(&["/messages"]) && !path.contains("/threads/") {
        Some(Api::Anthropic)
    } else if ends_with(&["/completions", "/embeddings"]) {
        Some(Api::Chat)
    } else if ends_with(&["/responses", "/responses/compact"]) {
        Some(Api::Responses)
    } else {
        ends_with(&[":generateContent", ":streamGenerateContent"]).then_some(Api::Gemini)
    }
}

/// Whether the path names one stored response, as a client does to fetch or cancel a background one.
pub fn names_stored_response(path: &str) -> bool {
    path.trim_end_matches("/cancel").rsplit('/').nth(1) == Some("responses") && !path.ends_with("/input_tokens")
}
