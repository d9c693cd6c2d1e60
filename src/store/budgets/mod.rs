//! The ledger of what all sessions spend, and the budgets' totals that are summed from it.
//!
//! Every report of a model response is appended to one file, before it goes into its journal. Summing counts each
//! response once, so a line may be written any number of times, by anyone. That is why writers need no lock, and why a
//! repair only appends what the journals have and the ledger lacks.

mod balances;
mod charge;
mod end_mark;
pub mod incidents;
mod ledger;
pub mod peers;
mod reader;
pub mod repair;
mod saved;
mod totals;
mod tracker;

pub use self::balances::Balances;
pub use self::charge::{Charge, Payer};
pub use self::ledger::{Access, Extension, path as ledger_path};
pub use self::tracker::{Freshness, Tracker};
