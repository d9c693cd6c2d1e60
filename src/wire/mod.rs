//! Wire formats: bytes in, facts out. Nothing here touches a file, a clock or a runtime.

pub mod backoff;
pub mod classify;
pub mod document;
pub mod encoding;
pub mod excerpt;
pub mod fields;
pub mod framing;
pub mod image;
pub mod incident;
pub mod json;
pub mod jsonrpc;
pub mod judge_answer;
pub mod mask;
pub mod mcp;
pub mod mcp_headers;
pub mod media;
pub mod package;
pub mod rate_headers;
pub mod redact;
pub mod reply;
pub mod schema;
pub mod sse;
pub mod tenancy;
pub mod tool_result;
pub mod usage;
pub mod verdict;
mod volatile;
