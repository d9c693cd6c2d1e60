//! The hosts' configs: where they are, which servers they list, and the edits that add taps and hooks.
//!
//! A config is never serialised again. Edits are splices into its text, so every other byte stays as it was.

mod edit;
mod environment;
mod file;
pub mod hooks;
mod places;
pub(super) mod policy;
mod rules;
mod server;
mod splice;
pub(super) mod syntax;
mod wrapping;

#[cfg(test)]
mod tests;

pub use self::environment::Environment;
pub use self::file::ConfigFile;
pub use self::places::{Place, places};
pub use self::rules::Rules;
pub use self::server::{Launch, Server};
pub use self::wrapping::{Change, Rewrite, Tap, Verdict, unwrap, wrap};
