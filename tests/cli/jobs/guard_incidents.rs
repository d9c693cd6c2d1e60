//! The success of a later run resolves the incidents of a job's loops and limits.

use serde_json::json;

use super::{incidents, run, run_until_stopped, run_with};
use crate::identity::orchestrator::orchestrator;
use crate::support::{Sandbox, call_line};

/// A script that repeats one call, waiting for each answer, until it is killed or has made this many.
fn looping(sandbox: &Sandbox, calls: usize) -> String {
    sandbox.write("work/server", crate::support::ANSWERING);
    sandbox.write("work/call", call_line(1, "get_page"));
    format!(r#"for n in $(seq {calls}); do "$0" wrap --name shop -- sh server <call >/dev/null; done"#)
}

#[test]
fn a_loop_and_a_limit_are_resolved_by_their_own_jobs_next_success() {
    let sandbox = Sandbox::new();
    run(&sandbox, "nightly", &looping(&sandbox, 20)).exited(124);
    run_until_stopped(&sandbox, "nightly");
    run(&sandbox, "nightly", "false").exited(1);
    run(&sandbox, "weekly", "true").success();
    run_with(&sandbox, "nightly", &["--tenant", "acme"], "true").success();
    let statuses = || ["loop", "time_limit"].map(|category| incidents(&sandbox, category));
    assert_eq!(statuses(), [["open"]; 2]);
    run(&sandbox, "nightly", "true").success();
    assert_eq!(statuses(), [["resolved"]; 2]);
}

#[test]
fn the_success_of_the_run_that_looped_or_of_its_retry_resolves_nothing() {
    let sandbox = Sandbox::new();
    run_with(&sandbox, "watched", &["--profile", "interactive"], &looping(&sandbox, 7)).success();
    run(&sandbox, "nightly", &format!(r#"[ -n "$MCPOPS_BRIEF" ] || {}"#, looping(&sandbox, 20))).exited(124);
    sandbox.run(&["recover", "nightly", "--fit", "--yes"]).success();
    sandbox.session_when("nightly-retry1", "to succeed", |row| row["outcome"] == "succeeded");
    run(&sandbox, "watched", "true").success();
    assert_eq!(incidents(&sandbox, "loop"), ["open", "resolved"]);
}

#[test]
fn the_loop_of_an_orchestrators_job_is_resolved_in_a_later_run() {
    let sandbox = Sandbox::new();
    let mut first = orchestrator(&sandbox, "nightly", &[]);
    for _ in 0..12 {
        first.request("tools/call", json!({"name": "get", "arguments": {}, "_meta": {"dev.mcpops/session": "report"}}));
    }
    first.child.finish();
    assert_eq!(incidents(&sandbox, "loop"), ["open"]);
    let meta = json!({"dev.mcpops/session": "report", "dev.mcpops/outcome": "succeeded"});
    let mut second = orchestrator(&sandbox, "nightly", &[]);
    second.request("tools/list", json!({"_meta": meta}));
    assert_eq!(incidents(&sandbox, "loop"), ["resolved"]);
}
