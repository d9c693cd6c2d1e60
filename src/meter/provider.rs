//! The providers whose requests the meter relays.

use hyper::StatusCode;
use serde_json::{Value, json};

pub struct Provider {
    /// Its segment in the meter's paths.
    pub name: &'static str,
    /// The variable from which its clients take their base URL.
    pub variable: &'static str,
    /// The base URL that its clients use when the variable is not set.
    pub default_url: &'static str,
    /// Variables that the agent also gets, unless the user has set them or has chosen another host for the base URL.
    /// They undo what clients do differently at a custom base URL.
    pub default_variables: &'static [(&'static str, &'static str)],
    /// Builds an error body in the shape that its clients expect.
    pub error: fn(StatusCode, &str) -> Value,
}

pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "anthropic",
        variable: "ANTHROPIC_BASE_URL",
        default_url: "https://api.anthropic.com",
        // Claude Code turns tool search off at any other address, which would raise the bill.
        default_variables: &[("ENABLE_TOOL_SEARCH", "true")],
        error: anthropic_error,
    },
    Provider {
        name: "openai",
        variable: "OPENAI_BASE_URL",
        default_url: "https://api.openai.com/v1",
        default_variables: &[],
        error: openai_error,
    },
    Provider {
        name: "gemini",
        variable: "GOOGLE_GEMINI_BASE_URL",
        default_url: "https://generativelanguage.googleapis.com",
        default_variables: &[],
        error: google_error,
    },
];

fn anthropic_error(status: StatusCode, message: &str) -> Value {
    json!({"type": "error", "error": {"type": error_type(status), "message": message}})
}

fn openai_error(status: StatusCode, message: &str) -> Value {
    json!({"error": {"message": message, "type": error_type(status), "param": null, "code": null}})
}

fn google_error(status: StatusCode, message: &str) -> Value {
    let name = if status.is_server_error() { "INTERNAL" } else { "FAILED_PRECONDITION" };
    json!({"error": {"code": status.as_u16(), "message": message, "status": name}})
}

fn error_type(status: StatusCode) -> &'static str {
    if status.is_server_error() { "api_error" } else { "invalid_request_error" }
}
