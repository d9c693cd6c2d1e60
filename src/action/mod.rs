//! The one path for dangerous actions, from the console and the command line alike.
//!
//! An action is planned, shown and confirmed. Then its intent is audited, it runs, it is verified, and its outcome
//! is audited. The config is read anew for the plan and for the run, since a console or `watch` stays up for weeks.

mod act;
mod budget;
mod claims;
mod contain;
mod incident;
pub mod install;
mod kill;
mod killed_job;
mod operator;
mod order;
pub mod preflight;
mod purge;
mod recover;
mod rerun;
mod resolve;
mod restart_loop;
mod retire;
mod review;
mod rollback;
pub mod several;
mod silence;
mod target;
mod tool_names;

pub use self::act::Act;
pub use self::operator::{Asker, Operator};
pub use self::order::is_named_by;
pub use self::purge::REMAINS;
pub use self::target::Target;
use crate::store::clock::wait_until;

#[cfg(any(test, fuzzing))]
pub use self::purge::{json::index_without, pattern::claims_key};
