//! Black-box tests of the `mcpops` binary, one module per topic. They share one test binary to keep link time low.

// Helpers outside a `#[test]` function fail the same way as those inside.
#![allow(clippy::unwrap_used)]

mod actors;
mod classify;
mod console;
mod demo;
mod meter;
mod real;
mod support;
