//! Snapshots of this machine, for the console and the reading commands.

mod incident_file;
pub mod incidents;
mod live;
pub mod sessions;
pub mod tail;
mod watcher;

pub use live::Live;
