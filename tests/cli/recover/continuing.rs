//! What `run` does by itself: checkpoints, `--resume`, `--done-when` and `--auto-recover`.

use super::{DESIGN, retry_once_ended};
use crate::support::{Guard, Sandbox, assert_mentions, output};

const PAGES: &str = r#"
model.steps = [{ tool = "site/save", arguments = { page = "p{n}" }, times = 13 }, { tool = "site/finish" }]
servers.site.tools.save = { text = "saved {page}", writes = "{page}.html" }
"#;

#[test]
fn a_resumed_run_is_told_the_last_checkpoint() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("pages", PAGES);
    let _api = sandbox.model_api(&scenario);
    output(&mut sandbox.around(&["run", "--session", "job", "--tenant", "acme"], &scenario.agent())).success();
    assert_mentions(
        &sandbox.stored_text(),
        &[r#"{"checkpoint":{"iteration":10,"#, r#"{"checkpoint":{"iteration":13,"#],
    );

    let resume = |flags: &[&str]| {
        output(&mut sandbox.around_script(&[&["run", "--resume"], flags].concat(), r#"cat "$MCPOPS_BRIEF""#))
    };
    assert_mentions(&resume(&["job", "--tenant", "other"]).stderr, &["another tenant"]);
    assert_mentions(&resume(&["jbo"]).stderr, &["no session `jbo`"]);
    let brief = resume(&["job", "--session", "job"]).success().stdout;
    assert_mentions(&brief, &["session job, iteration 13, last tool site/save", "saved p13", "p1.html"]);
    assert_eq!(sandbox.session("job")["tenant"], "acme");
}

#[test]
fn the_goal_decides_the_status_at_exit() {
    for (agent, status) in [("touch done; exit 3", 0), ("exit 0", 1)] {
        let sandbox = Sandbox::new();
        let run = output(&mut sandbox.around_script(&["run", "--done-when", "test -e done"], agent)).exited(status);
        assert_mentions(&run.stderr, &["--done-when"]);
    }
}

#[test]
fn a_goal_met_at_a_checkpoint_ends_an_agent_that_would_go_on() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("pages", PAGES);
    let _api = sandbox.model_api(&scenario);
    let agent = format!("{}; exec sleep 600", shell_words::join(scenario.agent()));
    output(&mut sandbox.around_script(&["run", "--session", "job", "--done-when", "test -e p9.html"], &agent))
        .success();
    assert_eq!(sandbox.session("job")["state"], "ended");
}

#[test]
fn a_stuck_session_is_recovered_once_whether_it_is_killed_or_exits() {
    for (attempts, config) in [(r#""forever""#, ""), ("4", "[profiles.unattended]\non_stuck = 'alert'")] {
        let sandbox = Sandbox::new();
        sandbox.config(config);
        let scenario = sandbox.scenario("design", &DESIGN.replace(r#""forever""#, attempts));
        let _api = sandbox.model_api(&scenario);
        output(&mut sandbox.around(&["run", "--session", "job", "--auto-recover"], &scenario.agent())).success();
        assert_eq!(retry_once_ended(&sandbox)["exit_status"], 0);
        assert_eq!(sandbox.session("job")["state"], if config.is_empty() { "killed" } else { "ended" });
    }
}

#[test]
fn a_retry_that_is_stuck_too_is_the_last_and_an_account_error_gets_none() {
    let errors = [
        (400, "Could not process image", 2),
        (401, "invalid x-api-key", 1),
        (400, "Your credit balance is too low", 1),
        (429, "rate limit exceeded", 1),
    ];
    for (status, message, sessions) in errors {
        let sandbox = Sandbox::new();
        let scenario = sandbox.scenario(
            "failing",
            &format!("model.error = {{ when = 'always', status = {status}, message = '{message}' }}"),
        );
        let _api = sandbox.model_api(&scenario);
        assert_ne!(output(&mut sandbox.around(&["run", "--auto-recover"], &scenario.agent())).status, 0);
        assert_eq!(sandbox.sessions().len(), sessions, "{message}");
    }
}

#[test]
fn a_run_that_is_told_to_end_starts_no_retry() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\non_stuck = 'alert'\non_error_storm = 'alert'");
    let scenario = sandbox.scenario("design", DESIGN);
    let _api = sandbox.model_api(&scenario);
    let mut run = Guard::spawn(&mut sandbox.around(&["run", "--session", "job", "--auto-recover"], &scenario.agent()));
    sandbox.session_when("job", "to be stuck", |session| session["errors_in_window"].as_u64() >= Some(3));
    run.process().signal(rustix::process::Signal::TERM);
    run.finish();
    assert_eq!(sandbox.sessions().len(), 1);
}
