//! The hosts' MCP configs: where they are, which servers they list, and the edits that put a tap before each.
//!
//! A config is never serialised again. Edits are splices into its text, so every other byte stays as it was.

mod file;
mod places;
mod server;
mod splice;
mod syntax;
mod wrapping;

#[cfg(test)]
mod tests;

pub use file::ConfigFile;
pub use places::{App, Place, places};
pub use server::{Launch, Server};
pub use wrapping::{Change, Rewrite, Tap, Verdict, unwrap, wrap};
