//! Snapshots of this machine, for the console and the reading commands.

mod audited_actions;
pub mod detail;
mod entries;
pub mod evidence;
pub mod follow;
mod followed;
pub mod incidents;
mod live;
pub mod radius;
pub mod report;
pub mod reviews;
pub mod selection;
pub mod servers;
pub mod sessions;
pub mod tail;
pub mod traffic;
mod transcripts;
mod watcher;

pub use self::live::{Audience, Live};
