//! The state directory: journals, content, incidents and the audit log. Every file is private to its owner.

pub mod audit;
pub mod census;
pub mod clock;
pub mod content;
mod context;
mod detached;
pub mod echoes;
pub mod errands;
pub mod files;
pub mod foreign;
pub mod incident_record;
pub mod incidents;
pub mod journal;
mod last_good;
pub mod launch;
mod layout;
pub mod learnings;
pub mod lines;
mod liveness;
pub mod machines;
mod opening;
pub mod pages;
pub mod receipts;
mod recorder;
pub mod retention;
pub mod reviews;
pub mod servers;
pub mod stash;
pub mod tenants;
pub mod watch;
pub mod writes;

pub use context::{Context, Locations};
pub use layout::{SessionDir, StateDir};
pub use liveness::{is_live, summarize};
pub use opening::{OpenError, Reuse};
pub use recorder::Recorder;
