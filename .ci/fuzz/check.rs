//! Fuzzes the check of `src/fuzzing` that `MCPOPS_FUZZ_CHECK` names.

#![no_main]

use std::sync::LazyLock;

use mcpops::fuzzing::{CHECKS, Check};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("MCPOPS_FUZZ_CHECK").unwrap_or_default();
    let Some((_, check)) = CHECKS.iter().find(|(name, _)| *name == wanted) else {
        let names: Vec<_> = CHECKS.iter().map(|(name, _)| *name).collect();
        eprintln!("there is no check {wanted:?}; set MCPOPS_FUZZ_CHECK to one of {}", names.join(", "));
        std::process::exit(2);
    };
    *check
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
