//! Wire formats: bytes in, facts out. Nothing here touches a file, a clock or a runtime.

pub mod classify;
pub mod encoding;
pub mod excerpt;
pub mod framing;
pub mod image;
pub mod json;
pub mod jsonrpc;
pub mod mask;
pub mod mcp;
pub mod media;
pub mod redact;
pub mod sse;
pub mod usage;
mod volatile;
