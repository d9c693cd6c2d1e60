//! The taps: where traffic passes through mcpops.

mod gate;
pub mod http;
pub mod identity;
mod stderr;
pub mod stdio;

pub use self::gate::await_cancelled_tasks;
