//! The pure core: events and a time go in, verdicts come out. Nothing here touches a file, a clock or a runtime.

pub mod conversation;
pub mod detection;
pub mod errors;
pub mod event;
pub mod guard;
pub mod id;
pub mod images;
pub mod incident;
pub mod money;
pub mod oversight;
pub mod paging;
pub mod plan;
pub mod policy;
pub mod progress;
pub mod repeats;
pub mod session;
pub mod snapshot;
pub mod sources;
pub mod spend;
pub mod summary;
pub mod tenancy;
pub mod text;
pub mod time;
pub mod traffic;
pub mod usage;
pub mod writes;
