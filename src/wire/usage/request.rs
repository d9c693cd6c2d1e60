//! The few facts that the meter takes from a model request. Its content is never kept.

use super::skim::Skimmer;
use super::{APIS, Api, text};
use crate::domain::id::{Name, name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    /// The model's name, or empty when it is unknown.
    pub model: Name,
    pub text_bytes: u64,
    /// Whether the response will be a stream that ends without usage.
    pub omits_usage: bool,
}

impl Asked {
    pub fn read(api: &dyn Api, path: &str, body: &[u8]) -> Asked {
        let mut asked = Asked::default();
        Skimmer::default().feed(body, api, |outline| {
            let request = &outline.value;
            asked = Asked {
                model: text(&request["model"]).map(name).unwrap_or_default(),
                text_bytes: outline.text_bytes,
                omits_usage: api.omits_usage(request),
            };
        });
        if let Some((_, call)) = path.rsplit_once("/models/") {
            asked.model = name(call.split(':').next().unwrap_or(call));
        }
        asked
    }
}

/// The API that bills a POST to this path, at any provider's address.
pub fn billed_api(path: &str) -> Option<&'static dyn Api> {
    APIS.iter().copied().find(|api| api.bills(path.trim_end_matches('/')))
}

/// The API of the stored response that this path names, as a client does to fetch or cancel a background response.
pub fn stored_response_api(path: &str) -> Option<&'static dyn Api> {
    APIS.iter().copied().find(|api| api.names_stored_response(path))
}
