//! `watch` pages once when a job's success is overdue.

use std::fs;

use super::{incidents, job, run};
use crate::support::{Guard, Sandbox, wait_until};

fn watch(sandbox: &Sandbox) -> Guard {
    Guard::spawn(&mut sandbox.command(&["watch"]))
}

#[test]
fn one_miss_is_one_incident_and_the_next_success_resolves_it() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.nightly]\nexpect_every = '1s'");
    run(&sandbox, "nightly", "true").success();
    let first = watch(&sandbox);
    wait_until("the miss", || incidents(&sandbox, "job_missed") == ["open"]);
    drop(first);

    // The miss of a job that has never run shows that the new `watch` has looked at both.
    sandbox.config("[jobs.nightly]\nexpect_every = '1s'\n[jobs.never]\nexpect_every = '1s'");
    let second = watch(&sandbox);
    wait_until("the second job's miss", || incidents(&sandbox, "job_missed").len() > 1);
    drop(second);
    assert_eq!(incidents(&sandbox, "job_missed"), ["open"; 2]);

    run(&sandbox, "nightly", "false").exited(1);
    assert_eq!(job(&sandbox, "nightly")["status"], "missed");
    run(&sandbox, "nightly", "true").success();
    assert_eq!(incidents(&sandbox, "job_missed"), ["open", "resolved"]);
    let _third = watch(&sandbox);
    wait_until("the next miss", || incidents(&sandbox, "job_missed") == ["open", "open", "resolved"]);
}

#[test]
fn a_new_job_and_one_whose_success_was_removed_are_not_missed() {
    let sandbox = Sandbox::new();
    sandbox.config(
        "[jobs.pruned]\nexpect_every = '1h'\n[jobs.new]\nexpect_every = '1h'\n[jobs.probe]\nexpect_every = '1s'",
    );
    run(&sandbox, "pruned", "true").success();
    let succeeded = job(&sandbox, "pruned")["last_success"].clone();
    fs::remove_dir_all(sandbox.state().join("sessions/pruned")).unwrap();
    let _watch = watch(&sandbox);
    wait_until("the probe's miss", || !incidents(&sandbox, "job_missed").is_empty());
    assert_eq!(incidents(&sandbox, "job_missed"), ["open"]);
    assert_eq!(
        ["probe", "pruned", "new"].map(|name| job(&sandbox, name)["status"].clone()),
        ["missed", "ok", "no_runs"]
    );
    assert!(succeeded.is_string() && job(&sandbox, "pruned")["last_success"] == succeeded);
}
