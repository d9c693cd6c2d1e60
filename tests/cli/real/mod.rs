//! Tests against real software. `.ci/real` installs the pinned versions and runs these with only loopback.

mod budgets;
mod ccusage;
mod ceiling;
mod claude;
mod codex;
mod container;
mod faults;
mod fleet;
mod frameworks;
mod guide;
mod hooks;
mod hosts;
mod jobs;
mod mounted_files;
mod offboarding;
mod opencode;
mod prometheus;
mod protocol;
mod providers;
mod recovery;
mod redis;
mod released_state;
mod rollback;
mod traces;
mod watch_limit;

use std::path::PathBuf;

use crate::support::Sandbox;

/// A sandbox with the pinned programs on its PATH. A missing need fails the test, so that none passes unrun.
fn sandbox() -> Sandbox {
    let programs =
        std::env::var_os("MCPOPS_REAL_BIN").expect("MCPOPS_REAL_BIN is not set; run these tests with .ci/real");
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "a real agent host must not have a network; run these tests with .ci/real");

    // The rest of the PATH has the Node and the Python that the script chose.
    let rest = std::env::var_os("PATH").unwrap();
    let path = std::iter::once(PathBuf::from(programs)).chain(std::env::split_paths(&rest));
    let sandbox = Sandbox::new();
    sandbox.set_env("PATH", std::env::join_paths(path).unwrap());
    sandbox
}

/// Makes an ignored test of each check.
macro_rules! real_tests {
    ($($name:ident: $check:expr;)*) => {$(
        #[test]
        #[ignore = "needs the pinned hosts; .ci/real runs it"]
        fn $name() {
            $check;
        }
    )*};
}
use real_tests;
