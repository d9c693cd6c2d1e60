//! Snapshots of this machine, for the console and the reading commands.

mod deeds;
mod dossier;
mod followed;
pub mod incidents;
mod live;
pub mod radius;
pub mod report;
pub mod servers;
pub mod sessions;
pub mod tail;
mod transcripts;
mod watcher;

pub use live::{Filing, Live};
