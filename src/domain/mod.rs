//! The pure core: events and a time go in, verdicts come out. Nothing here touches a file, a clock or a runtime.
//!
//! Imports point down: `view`, `engine`, `guard`, `state`, `verdict`, `event`, then the small value types.

pub mod budget;
pub mod engine;
pub mod event;
pub mod guard;
pub mod id;
pub mod money;
pub mod pairs;
pub mod state;
pub mod text;
pub mod time;
pub mod verdict;
pub mod view;
