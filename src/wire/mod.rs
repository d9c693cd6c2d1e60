//! Wire formats: bytes in, facts out. Nothing here touches a file, a clock or a runtime.

pub mod classify;
