//! The few facts that the meter takes from a model request. Its content is never kept.

use percent_encoding::percent_decode_str;

use super::{APIS, Api, Outline, text};
use crate::domain::id::{Name, name};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    /// The model's name, or empty when it is unknown.
    pub model: Name,
    pub text_bytes: u64,
    /// Whether it asks for a streamed response.
    pub is_stream: bool,
    /// Whether the response will be a stream that ends without usage.
    pub omits_usage: bool,
    /// Whether it only prepares a WebSocket's next request, and generates nothing.
    pub is_warm_up: bool,
}

impl Asked {
    pub fn read(api: &dyn Api, path: &str, body: &[u8]) -> Asked {
        let mut asked = Outline::of(body, api).map(|request| Asked::of(api, &request)).unwrap_or_default();
        // Google and Bedrock have methods of their own for streams, and Ollama never streams an embedding.
        let method = path.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        asked.is_stream = method.contains("stream") || asked.is_stream && method != "embed";
        if let Some(model) = model_in(path) {
            asked.model = model;
        } else if let Some((_, rest)) = path.rsplit_once("/deployments/").filter(|_| asked.model.is_empty()) {
            asked.model = name(rest.split('/').next().unwrap_or(rest));
        }
        asked
    }

    pub fn of(api: &dyn Api, request: &Outline) -> Asked {
        Asked {
            model: text(&request.value["model"]).map(name).unwrap_or_default(),
            text_bytes: request.text_bytes,
            is_stream: request.value["stream"].as_bool().unwrap_or(api.streams_by_default()),
            omits_usage: api.omits_usage(&request.value),
            is_warm_up: request.value["generate"] == false,
        }
    }
}

/// The model in Google's `/models/NAME:method`, or in Bedrock's `/model/ID/method`.
fn model_in(path: &str) -> Option<Name> {
    let googles = || Some(path.rsplit_once("/models/")?.1.rsplit_once(':')?.0);
    let bedrocks = || {
        let (id, method) = path.rsplit_once("/model/")?.1.trim_end_matches('/').rsplit_once('/')?;
        (method.starts_with("converse") || method.starts_with("invoke")).then_some(id)
    };
    let id = percent_decode_str(googles().or_else(bedrocks)?).decode_utf8_lossy();
    // An ARN ends in the model's id, and may be too long for a name.
    Some(name(id.rsplit('/').next().unwrap_or_default()))
}

/// The API that bills a POST to this path, at any provider's address.
pub fn billed_api(path: &str) -> Option<&'static dyn Api> {
    APIS.iter().copied().find(|api| api.bills(path.trim_end_matches('/')))
}

/// The end of the path, if providers bill a POST to it and the meter cannot price one.
pub fn unpriced_service(path: &str) -> Option<&'static str> {
    #[rustfmt::skip]
    const ENDINGS: [&str; 20] = [
        "/images/generations", "/images/edits", "/images/variations", "/audio/speech", "/audio/transcriptions",
        "/audio/translations", "/videos", "/batches", "/runs", "/fine_tuning/jobs", "/rerank", "/ocr", "/async-invoke",
        "/cachedContents", ":batchGenerateContent", ":embedContent", ":batchEmbedContents",
        ":asyncBatchEmbedContent", ":predict", ":predictLongRunning",
    ];
    ENDINGS.into_iter().find(|ending| path.trim_end_matches('/').ends_with(ending))
}

/// The API of the stored response that this path names, as a client does to fetch or cancel a background response.
pub fn stored_response_api(path: &str) -> Option<&'static dyn Api> {
    APIS.iter().copied().find(|api| api.names_stored_response(path))
}
