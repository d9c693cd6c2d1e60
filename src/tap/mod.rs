//! The taps: where traffic passes through mcpops.

mod gate;
pub mod identity;
pub mod meter;
pub mod stdio;
