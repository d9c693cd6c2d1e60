//! The taps: where traffic passes through mcpops.

mod gate;
pub mod identity;
pub mod meter;
mod seats;
pub mod stdio;
