//! What the console, the commands and the fleet show, built from sessions' states.

pub mod audit;
pub mod buckets;
pub mod budget;
pub mod controls;
pub mod cost;
pub mod detail;
pub mod filter;
pub mod incident;
pub mod job_totals;
mod label;
pub mod machine;
pub mod paging;
pub mod plan;
pub mod prefix;
pub mod remedy;
pub mod roster;
pub mod routine;
pub mod series;
pub mod servers;
pub mod snapshot;
pub mod standing;
pub mod summary;
pub mod traffic;
pub mod usage;
pub mod writes;
