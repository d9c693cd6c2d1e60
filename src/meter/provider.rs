//! The providers whose addresses the meter stands in for, and the shape in which each one's clients expect an error.

use hyper::StatusCode;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Gemini,
}

impl Provider {
    pub const ALL: [Provider; 3] = [Provider::Anthropic, Provider::OpenAi, Provider::Gemini];

    /// Its segment in the meter's paths.
    pub fn as_str(self) -> &'static str {
        match self {
            Provider::Anthropic => "anthropic",
            Provider::OpenAi => "openai",
            Provider::Gemini => "gemini",
        }
    }

    pub fn variable(self) -> &'static str {
        match self {
            Provider::Anthropic => "ANTHROPIC_BASE_URL",
            Provider::OpenAi => "OPENAI_BASE_URL",
            Provider::Gemini => "GOOGLE_GEMINI_BASE_URL",
        }
    }

    pub fn own_url(self) -> &'static str {
        match self {
            Provider::Anthropic => "https://api.anthropic.com",
            Provider::OpenAi => "https://api.openai.com/v1",
            Provider::Gemini => "https://generativelanguage.googleapis.com",
        }
    }

    pub fn error(self, status: StatusCode, message: &str) -> Value {
        let (kind, google_status) = match status.is_server_error() {
            true => ("api_error", "INTERNAL"),
            false => ("invalid_request_error", "FAILED_PRECONDITION"),
        };
        match self {
            Provider::Anthropic => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Provider::OpenAi => json!({"error": {"message": message, "type": kind, "param": null, "code": null}}),
            Provider::Gemini => {
                json!({"error": {"code": status.as_u16(), "message": message, "status": google_status}})
            }
        }
    }
}
