//! What has happened on this machine. `reader` merges a session's journal with its transcripts, and every view of a
//! session is made from that.

mod audited_actions;
pub mod backtest;
pub mod budgets;
pub mod counting;
pub mod detail;
mod entries;
pub mod evidence;
pub mod follow;
mod headings;
pub mod incident_detail;
pub mod incidents;
pub mod jobs;
mod live;
pub mod radius;
mod reader;
pub mod report;
pub mod reviews;
pub mod run_ids;
pub mod search;
pub mod selection;
pub mod servers;
pub mod sessions;
mod share;
pub mod story;
mod tail;
pub mod traffic;
mod transcripts;
mod usage;
mod watcher;
pub mod writes;

pub use self::live::{Audience, Live};
pub use self::reader::Step;
