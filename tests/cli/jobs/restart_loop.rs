//! A job that guards keep stopping is not started again until it is released.

use super::{incidents, job, run, run_until_stopped};
use crate::support::{Sandbox, assert_mentions};

#[test]
fn the_fourth_start_is_refused_until_a_release() {
    let sandbox = Sandbox::new();
    run_until_stopped(&sandbox, "worker");
    run_until_stopped(&sandbox, "worker");
    run(&sandbox, "worker", "false").exited(1);
    sandbox.run(&["run", "--session", "worker", "--", "no-such-agent"]).exited(127);
    run_until_stopped(&sandbox, "worker");
    for _ in 0..3 {
        let refused = run(&sandbox, "worker", "touch started").exited(124);
        assert_mentions(&refused.stderr, &["restart_loop", "3 times", "mcpops release worker"]);
    }
    assert!(!sandbox.work().join("started").exists());
    assert_eq!((incidents(&sandbox, "restart_loop"), sandbox.sessions().len()), (vec!["open".to_owned()], 6));
    assert_eq!(job(&sandbox, "worker")["status"], "restart_loop");
    assert_mentions(&sandbox.run(&["rerun", "worker", "--yes"]).exited(1).stderr, &["restart loop"]);
    run(&sandbox, "worker-eu", "true").success();

    // The loop outlasts its sessions, and the name must not be taken for the start of another's.
    for row in sandbox.sessions().iter().filter(|row| row["job"] == "worker") {
        std::fs::remove_dir_all(sandbox.state().join("sessions").join(row["id"].as_str().unwrap())).unwrap();
    }
    run(&sandbox, "worker", "true").exited(124);
    assert_mentions(&sandbox.run(&["release", "worker", "--yes"]).success().stdout, &["4 starts", "Released worker"]);
    assert_eq!(incidents(&sandbox, "restart_loop"), ["resolved"]);
    assert_mentions(&sandbox.json(&["audit"]).to_string(), &["release"]);
    run_until_stopped(&sandbox, "worker");
    run(&sandbox, "worker", "true").success();
}

#[test]
fn a_success_between_stops_resets_the_count() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.worker]\nmax_stops = 2");
    for _ in 0..2 {
        run_until_stopped(&sandbox, "worker");
        run(&sandbox, "worker", "true").success();
    }
    run_until_stopped(&sandbox, "worker");
    run_until_stopped(&sandbox, "worker");
    // A release need not wait for a refused start.
    sandbox.run(&["release", "worker", "--yes"]).success();
    run(&sandbox, "worker", "true").success();
    assert!(incidents(&sandbox, "restart_loop").is_empty());
}

#[test]
fn a_damaged_record_is_reported() {
    let sandbox = Sandbox::new();
    run_until_stopped(&sandbox, "worker");
    std::fs::write(sandbox.state().join("jobs/worker.json"), "{\"stops").unwrap();
    crate::doctor::expect(&sandbox, 0, "warn", "any restart loop are forgotten");
    assert_mentions(&run(&sandbox, "worker", "true").success().stderr, &["worker.json cannot be read"]);
}
