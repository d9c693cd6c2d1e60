//! `rerun` starts a past run again, or says why it cannot do so faithfully.

use serde_json::json;

use super::{incidents, run, run_with};
use crate::support::{Guard, MCPOPS, Sandbox, assert_mentions, output, wait_until};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, session: &str, causes: &[&str]) {
    let before = sandbox.sessions().len();
    assert_mentions(&sandbox.run(&["rerun", session, "--yes"]).exited(1).stderr, causes);
    assert_eq!(sandbox.sessions().len(), before);
}

#[test]
fn the_recorded_command_runs_again_with_its_options_and_our_variables() {
    let sandbox = Sandbox::new();
    sandbox.set_env("SHOP_TOKEN", "first-value");
    sandbox.set_env("INVOCATION_ID", "1");
    let limits = ["--max-cost", "1.25", "--max-iterations=7", "--no-hooks", "--skip-preflight"];
    let options = [&limits[..], &["--tenant", "acme", "--done-when", "test -e cured"]].concat();
    run_with(&sandbox, "nightly", &options, "printenv SHOP_TOKEN >seen").exited(1);
    let first = sandbox.session("nightly")["run_id"].as_str().unwrap().to_owned();
    sandbox.unset_env("SHOP_TOKEN");
    sandbox.unset_env("INVOCATION_ID");
    assert_refused(&sandbox, "nightly", &["not set here: SHOP_TOKEN;"]);

    sandbox.set_env("SHOP_TOKEN", "second-value");
    sandbox.write("work/cured", "");
    let plan = sandbox.run(&["rerun", &first, "--dry-run"]).success().stdout;
    assert!(plan.contains("--no-hooks") && !plan.contains("--skip-preflight"), "{plan}");
    assert_eq!(sandbox.sessions().len(), 1);
    let started = output(sandbox.command(&["rerun", &first, "--yes", "--reason", "cured"]).current_dir("/")).success();
    let again = sandbox.session_when("nightly", "to succeed", |row| row["outcome"] == "succeeded");
    assert_mentions(
        &started.stdout,
        &["Started nightly again", again["run_id"].as_str().unwrap(), "nightly.1/content"],
    );
    assert_eq!(json!([again["tenant"], again["max_cost_usd"], again["max_iterations"]]), json!(["acme", 1.25, 7]));
    assert_eq!(sandbox.written("seen"), "second-value\n");
    wait_until("the resolution", || incidents(&sandbox, "job_failed") == ["resolved"]);
    assert_mentions(&sandbox.json(&["audit"]).to_string(), &["rerun", "cured"]);
    assert!(!sandbox.stored_text().contains("-value"));
}

#[test]
fn what_cannot_be_repeated_faithfully_is_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["run", "--session", "secret", "--", "true", "--api-key", "sk-ant-api03-0123456789abcdefghij"])
        .success();
    assert_refused(&sandbox, "secret", &["held a secret", "[jobs.secret]"]);
    run_with(&sandbox, "goal", &["--done-when", "true --password=hunter2hunter2"], "true").success();
    assert_refused(&sandbox, "goal", &["held a secret"]);
    sandbox.write("work/task", "Do it\n");
    output(&mut sandbox.script(r#"exec "$0" run --session fed -- cat <task"#)).success();
    assert_refused(&sandbox, "fed", &["stdin"]);
    sandbox.run(&["wrap", "--session", "tapped", "--", "true"]).success();
    assert_refused(&sandbox, "tapped", &["not started by `mcpops run`"]);
}

#[test]
fn no_second_copy_and_no_run_of_a_retired_tenant_is_started() {
    let sandbox = Sandbox::new();
    sandbox.config("[jobs.live]\nrerun = ['touch', 'ran']\n[jobs.left]\nrerun = ['touch', 'ran']");
    run(&sandbox, "live", "true").success();
    let mut live =
        Guard::piped(&mut sandbox.around_script(&["run", "--session", "live"], "echo >up; read -r go; true"));
    sandbox.written("up");
    assert_refused(&sandbox, "live", &["still running"]);
    assert_refused(&sandbox, "live.1", &["live is still running"]);
    live.finish().success();

    run_with(&sandbox, "left", &["--tenant", "acme"], "true").success();
    assert_mentions(&run(&sandbox, "agent", r#""$0" rerun left --yes"#).exited(1).stderr, &["runs inside session"]);
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    assert_refused(&sandbox, "left", &["retired"]);
    assert!(!sandbox.work().join("ran").exists());
}

#[test]
fn a_configured_command_is_said_to_have_started_only_what_was_seen() {
    let sandbox = Sandbox::new();
    sandbox.config(&format!(
        "[jobs.real]\nrerun = ['{MCPOPS}', 'run', '--session', 'real', '--', 'true']\n\
         [jobs.idle]\nrerun = ['true']\n[jobs.failing]\nrerun = ['false']\n[jobs.absent]\nrerun = ['no-such-manager']"
    ));
    let started = sandbox.json(&["rerun", "real", "--yes"]);
    assert_eq!((&started["started"], &started["verified"]), (&json!("real"), &json!(true)));
    let idle = sandbox.json(&["rerun", "idle", "--yes"]);
    assert!(idle["started"].is_null() && idle["summary"].as_str().unwrap().contains("No new run"), "{idle}");
    assert_mentions(&sandbox.run(&["rerun", "failing", "--yes"]).exited(1).stdout, &["The command failed"]);
    assert_mentions(&sandbox.run(&["rerun", "absent", "--yes"]).exited(1).stderr, &["command not found"]);
}

#[test]
fn a_rerun_that_cannot_start_is_not_verified() {
    let sandbox = Sandbox::new();
    sandbox.run(&["run", "--session", "typo", "--", "no-such-agent"]).exited(127);
    assert_mentions(&sandbox.run(&["rerun", "typo", "--yes"]).exited(1).stdout, &["typo did not start"]);
}

#[test]
fn a_rerun_that_a_standing_order_stops_says_so() {
    let sandbox = Sandbox::new();
    run_with(&sandbox, "nightly", &["--tenant", "acme"], "true").success();
    sandbox.run(&["kill", "--tenant", "acme", "--future", "--yes"]).success();
    let said = sandbox.run(&["rerun", "nightly", "--yes"]).exited(1).stdout;
    assert_mentions(&said, &["nightly did not start", "standing order"]);
}

#[test]
fn of_two_reruns_at_once_only_one_starts() {
    let sandbox = Sandbox::new();
    run(&sandbox, "nightly", "while [ -e wait ]; do sleep 0.05; done").success();
    let wait = sandbox.write("work/wait", "");
    let both = [(); 2].map(|()| Guard::spawn(&mut sandbox.command(&["rerun", "nightly", "--yes"])));
    let said = both.map(|mut rerun| rerun.finish().stdout);
    assert_eq!(said.concat().matches("Started nightly again").count(), 1, "{said:?}");
    assert_eq!((sandbox.sessions().len(), incidents(&sandbox, "job_failed")), (2, vec![]));
    std::fs::remove_file(wait).unwrap();
    sandbox.session_when("nightly", "to succeed", |row| row["outcome"] == "succeeded");
}
