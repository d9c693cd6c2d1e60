//! The taps: where traffic passes through mcpops.

pub mod meter;
