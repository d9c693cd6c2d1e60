//! How a run turns out, and who hears of it.

use serde_json::{Value, json};

use super::{calling, incidents, run, run_until_stopped, run_with};
use crate::support::{Endpoint, Guard, Sandbox, Terminal, assert_mentions, detections};

fn end_of(sandbox: &Sandbox, id: &str) -> Value {
    let row = sandbox.session(id);
    json!([row["outcome"], row["exit_status"], row["status"], row["not_started"]])
}

#[test]
fn each_way_to_end_has_its_outcome_and_only_failures_page() {
    let sandbox = Sandbox::new();
    run(&sandbox, "fine", "true").success();
    run_with(&sandbox, "done", &["--done-when", "true"], "exit 3").success();
    run_until_stopped(&sandbox, "slow");
    assert_eq!(end_of(&sandbox, "fine"), json!(["succeeded", 0, "ended", null]));
    assert_eq!(end_of(&sandbox, "done"), json!(["succeeded", 3, "ended", null]));
    assert_eq!(end_of(&sandbox, "slow"), json!(["stopped", 143, "killed", null]));
    sandbox.run(&["run", "--", "false"]).exited(1);
    run_with(&sandbox, "watched", &["--profile", "interactive"], "false").exited(1);
    assert!(incidents(&sandbox, "job_failed").is_empty());

    assert_mentions(
        &run(&sandbox, "broken", "exit 7").exited(7).stderr,
        &["job_failed", "status 7", "mcpops rerun run-"],
    );
    run(&sandbox, "crash", "kill -SEGV $$").exited(139);
    run(&sandbox, "shot", "kill -TERM $$").exited(143);
    run_with(&sandbox, "idle", &["--done-when", "false"], "true").exited(1);
    for (id, status) in [("broken", 7), ("crash", 139), ("shot", 143), ("idle", 0)] {
        assert_eq!(end_of(&sandbox, id), json!(["failed", status, "failed", null]));
    }
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"; 4]);
    let failed = sandbox.json(&["sessions", "--all", "--filter", "outcome:failed job:b*"]);
    assert_eq!((failed.as_array().unwrap().len(), &failed[0]["id"]), (1, &json!("broken")));
}

#[test]
fn a_run_that_cannot_start_has_a_row_and_an_incident() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.checked]\npreflight = ['gone']");
    sandbox.run(&["run", "--session", "typo", "--", "no-such-agent"]).exited(127);
    sandbox.run(&["run", "--session", "folder", "--", "/"]).exited(126);
    run_with(&sandbox, "checked", &["--profile", "checked"], "true").exited(2);
    run_with(&sandbox, "profile", &["--profile", "absent"], "true").exited(2);
    sandbox.config("nonsense = 1");
    run(&sandbox, "config", "true").exited(2);
    sandbox.config("");
    assert_eq!(end_of(&sandbox, "typo"), json!(["failed", 127, "failed", "program"]));
    assert_eq!(end_of(&sandbox, "folder"), json!(["failed", 126, "failed", "program"]));
    for (id, why) in [("checked", "preflight"), ("profile", "setup"), ("config", "setup")] {
        assert_eq!(end_of(&sandbox, id), json!(["failed", null, "failed", why]));
    }
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"; 4]);
    assert_eq!(incidents(&sandbox, "config"), ["open"]);
    assert_mentions(&sandbox.run(&["recover", "checked", "--yes"]).exited(1).stderr, &["mcpops rerun"]);
}

#[test]
fn a_start_beside_a_live_run_fails_and_leaves_that_run_its_name() {
    let sandbox = Sandbox::new();
    let mut first =
        Guard::piped(&mut sandbox.around_script(&["run", "--session", "job"], "echo >up; read -r go; true"));
    sandbox.written("up");
    run(&sandbox, "job", "true").exited(1);
    assert_eq!(end_of(&sandbox, "job-refused1"), json!(["failed", null, "failed", "still_running"]));
    assert_eq!([&sandbox.session("job-refused1")["job"], &sandbox.session("job")["state"]], ["job", "running"]);
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"]);
    first.finish().success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["resolved"]);
}

#[test]
fn failures_page_once_until_a_success_resolves_them() {
    let (sandbox, pager) = (Sandbox::new(), Endpoint::new());
    sandbox.config(&format!("[[paging.routes]]\nkind = 'pagerduty'\nrouting_key = 'KEY'\nurl = '{}'", pager.url));
    let next_page = || pager.serve(202, &[], "{}").json()["event_action"].clone();
    run(&sandbox, "nightly", "exit 3").exited(3);
    assert_eq!(next_page(), "trigger");
    run(&sandbox, "nightly", "exit 4").exited(4);
    run(&sandbox, "another", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["open"]);
    assert_eq!(detections(&sandbox.session("nightly")), ["job_failed"]);
    run(&sandbox, "nightly", "true").success();
    assert_eq!(next_page(), "resolve");
    run(&sandbox, "nightly", "exit 5").exited(5);
    assert_eq!(next_page(), "trigger");
    assert_eq!(incidents(&sandbox, "job_failed"), ["open", "resolved"]);
}

#[test]
fn a_recovery_that_succeeds_is_a_success_of_the_job() {
    let sandbox = Sandbox::new();
    run(&sandbox, "nightly", r#"[ -n "$MCPOPS_BRIEF" ]"#).exited(1);
    sandbox.run(&["recover", "nightly", "--without", "nothing", "--yes"]).success();
    let retry = sandbox.session_when("nightly-retry1", "to succeed", |row| row["outcome"] == "succeeded");
    assert_eq!(retry["job"], "nightly");
    crate::support::wait_until("the resolution", || incidents(&sandbox, "job_failed") == ["resolved"]);
}

#[test]
fn an_operators_stop_is_no_failure_and_no_success() {
    let sandbox = Sandbox::new();
    let args = ["run", "--session", "keyed", "--profile", "unattended"];
    let mut terminal = Terminal::spawn(&sandbox.around_script(&args, "trap 'exit 1' INT; echo up; read -r go"));
    terminal.wait_for("up\n");
    terminal.send("\x03");
    assert_eq!(terminal.wait_exit(), 1);
    let mut killed = sandbox.supervise("killed", "echo >up; exec sleep 60");
    sandbox.written("up");
    sandbox.run(&["kill", "killed", "--yes"]).success();
    killed.finish().exited(124);
    assert_eq!([&sandbox.session("keyed")["outcome"], &sandbox.session("killed")["outcome"]], ["stopped"; 2]);
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}

#[test]
fn a_run_id_names_its_run_after_the_session_is_renamed() {
    let sandbox = Sandbox::new();
    run(&sandbox, "v1", &calling(&sandbox, 2)).success();
    let first = sandbox.session("v1")["run_id"].as_str().unwrap().to_owned();
    for name in ["v1", "v1.2", "v1-retry1"] {
        run(&sandbox, name, "true").success();
    }
    assert_eq!(sandbox.session("v1.1")["run_id"], first.as_str());
    assert_ne!(sandbox.session("v1")["run_id"], first.as_str());
    assert_eq!(["v1.1", "v1.2", "v1-retry1"].map(|id| sandbox.session(id)["job"].clone()), ["v1", "v1.2", "v1-retry1"]);
    assert_eq!(sandbox.traffic_named(&first, "get_2").len(), 1);
    assert_eq!(sandbox.json(&["writes", &first])["session"], "v1.1");
    assert_eq!(sandbox.json(&["recover", &first, "--dry-run"])["target"], "v1.1");
    assert_mentions(&sandbox.run(&["tail", "run-0123456789abcdef"]).exited(1).stderr, &["no session"]);
}

#[test]
fn a_run_whose_calls_were_mostly_refused_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox
        .config("[profiles.unattended]\nrefusals_before_kill = 'off'\nmax_calls_per_tool = { get_1 = 0, get_2 = 0 }");
    assert!(!run(&sandbox, "half", &calling(&sandbox, 4)).success().stderr.contains("were denied"));
    assert_mentions(&run(&sandbox, "most", &calling(&sandbox, 3)).success().stderr, &["WARNING: 2 of the run's 3"]);
    let row = sandbox.session("most");
    assert_eq!((&row["outcome"], detections(&row).contains(&"calls_denied")), (&json!("succeeded"), true));
    assert_eq!(super::job(&sandbox, "most")["status"], "denied");
}
