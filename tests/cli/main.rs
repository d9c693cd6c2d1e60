//! Black-box tests of the `mcpops` binary, one module per topic. They share one test binary to keep link time low.

// Helpers outside a `#[test]` function fail the same way as those inside.
#![allow(clippy::unwrap_used)]

mod actors;
mod architecture;
mod bad_input;
mod classify;
mod console;
mod containment;
mod contracts;
mod demo;
mod doctor;
mod faults;
mod filters;
mod foreign_incidents;
mod generated;
mod guards;
mod history;
mod identity;
mod images;
mod incidents;
mod install;
mod kill;
mod large_results;
mod limits;
mod log;
mod long_sessions;
mod manual;
mod meter;
mod metrics;
mod paging;
mod prefixes;
mod preflight;
mod proxy;
mod purge;
mod purge_faults;
mod purge_jobs;
mod purge_kinds;
mod purge_retired;
mod purge_sqlite;
mod purge_transcripts;
mod purge_uncertain;
mod reading;
mod real;
mod recover;
mod released_state;
mod report;
mod retention;
mod run;
mod secrets;
mod support;
mod tenants;
mod time_and_turns;
mod transcripts;
mod wrap;
mod wrap_lifecycle;
