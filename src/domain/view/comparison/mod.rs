//! Compares two runs: `run` is what each machine gives of one, `alignment` pairs their calls, and `figures` sets their
//! totals side by side.

pub mod alignment;
pub mod figures;
pub mod run;
pub mod whole;
