//! The meter's own answers, each in the shape that the request's client expects of an error.

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Response, StatusCode};
use serde_json::{Value, json};

use crate::net::forward::body::{Body, whole};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorShape {
    Anthropic,
    OpenAi,
    Google,
    Bedrock,
    Ollama,
}

impl ErrorShape {
    /// The shape follows the request and not its address, since one gateway may serve every format.
    pub fn of(request: &Parts) -> ErrorShape {
        let (path, has) = (request.uri.path(), |name: &str| request.headers.contains_key(name));
        let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        if path.contains("/model/") && (last.starts_with("converse") || last.starts_with("invoke")) {
            ErrorShape::Bedrock
        } else if has("anthropic-version") || last == "messages" || path.contains("/publishers/anthropic/") {
            ErrorShape::Anthropic
        } else if has("x-goog-api-key")
            || path.contains("/v1beta") && !path.contains("/openai/")
            || last.ends_with("Content")
        {
            ErrorShape::Google
        } else if path.trim_end_matches(last).ends_with("/api/") {
            ErrorShape::Ollama
        } else {
            ErrorShape::OpenAi
        }
    }

    pub fn body(self, status: StatusCode, message: &str) -> Value {
        let kind = match status.as_u16() {
            403 => "permission_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        match self {
            ErrorShape::Anthropic => json!({"type": "error", "error": {"type": kind, "message": message}}),
            ErrorShape::OpenAi => json!({"error": {"message": message, "type": kind, "param": null, "code": null}}),
            ErrorShape::Google => {
                let name = if status.is_server_error() { "INTERNAL" } else { "FAILED_PRECONDITION" };
                json!({"error": {"code": status.as_u16(), "message": message, "status": name}})
            }
            ErrorShape::Bedrock => json!({"message": message}),
            ErrorShape::Ollama => json!({"error": message}),
        }
    }

    /// No SDK retries a 400 or a 403, and the header tells those that ask.
    pub fn respond(self, status: StatusCode, message: &str) -> Response<Body> {
        tracing::debug!(shape = ?self, status = status.as_u16(), "the meter answered a request itself");
        let mut response = Response::new(whole(self.body(status, message).to_string()));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if status.is_client_error() {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if self == ErrorShape::Bedrock {
            let kind = match status.as_u16() {
                403 => "AccessDeniedException",
                500.. => "InternalServerException",
                _ => "ValidationException",
            };
            headers.insert("x-amzn-errortype", HeaderValue::from_static(kind));
        }
        response
    }
}
