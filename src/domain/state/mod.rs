//! What is known of a session after its records have been applied. The engine changes it, and the guards read it.

pub mod allowance;
pub mod budgets;
pub mod context;
pub mod conversation;
pub mod denials;
pub mod errors;
pub mod hooks;
pub mod images;
pub mod job;
pub mod large_results;
pub mod last_errors;
pub mod overload;
pub mod pending;
pub mod progress;
pub mod repeats;
pub mod reviews;
mod run;
pub mod servers;
pub mod session;
pub mod sources;
pub mod spend;
pub mod tenancy;
pub mod tool_calls;
