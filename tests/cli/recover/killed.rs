//! When `recover` and `kill` meet, the kill wins.

use std::fs;

use rustix::process::Signal;

use super::WORK;
use crate::support::{Guard, Process, Sandbox, Terminal, assert_mentions, wait_until};

/// On TERM it says so, and ends only once the file `go` exists.
const SLOW_TO_END: &str = "trap 'echo >ending' TERM; echo $$ >agent; until [ -e go ]; do sleep 0.01; done";

/// Its retry never ends by itself.
fn start(sandbox: &Sandbox, first_attempt: &str) -> Guard {
    let retry = format!(r#"[ "$MCPOPS_BRIEF" ] && echo $$ >retry && {WORK} && exec sleep 600"#);
    let run = sandbox.supervise("job", &format!("{retry}; {first_attempt}"));
    sandbox.written("agent");
    run
}

fn spawn(sandbox: &Sandbox, action: &str) -> Guard {
    Guard::spawn(&mut sandbox.command(&[action, "job", "--yes"]))
}

fn wait_for_record(sandbox: &Sandbox, event: &str) {
    wait_until(event, || sandbox.stored_text().contains(event));
}

#[track_caller]
fn assert_nothing_runs(sandbox: &Sandbox) {
    let retry = fs::read_to_string(sandbox.work().join("retry")).ok().and_then(|pid| pid.trim().parse().ok());
    assert!(!retry.is_some_and(|pid| Process::of(pid).is_alive()));
    assert!(sandbox.sessions().iter().all(|session| session["live"] == false), "{:#?}", sandbox.sessions());
}

#[test]
fn a_kill_of_the_first_attempt_ends_a_retry_that_runs() {
    for is_detached in [false, true] {
        let sandbox = Sandbox::new();
        let mut run = start(&sandbox, if is_detached { "echo >agent" } else { "echo >agent; exec sleep 60" });
        if is_detached {
            run.finish();
        }
        spawn(&sandbox, "recover").finish().success();
        sandbox.written("retry");
        assert_mentions(&spawn(&sandbox, "kill").finish().success().stdout, &["Kills its retry", "Killed job-retry1"]);
        assert_nothing_runs(&sandbox);
        assert_eq!(sandbox.session("job")["state"], if is_detached { "ended" } else { "killed" });
        assert_mentions(&spawn(&sandbox, "kill").finish().exited(1).stderr, &["no longer running"]);
    }
}

#[test]
fn a_kill_while_recover_ends_the_first_attempt_keeps_the_retry_from_starting() {
    let sandbox = Sandbox::new();
    let mut run = start(&sandbox, SLOW_TO_END);
    let mut recover = spawn(&sandbox, "recover");
    sandbox.written("ending");
    let mut kill = spawn(&sandbox, "kill");
    wait_for_record(&sandbox, "kill_requested");
    sandbox.write("work/go", "");
    kill.finish().success();
    assert_mentions(&recover.finish().exited(1).stdout, &["was not recovered", "killed it"]);
    run.finish().exited(124);
    assert!(!sandbox.work().join("retry").exists());
    assert_eq!(sandbox.session("job-retry1")["state"], "killed");
}

#[test]
fn a_kill_between_the_two_attempts_keeps_a_detached_retry_from_starting() {
    let sandbox = Sandbox::new();
    let mut run = start(&sandbox, SLOW_TO_END);
    wait_for_record(&sandbox, "agent_started");
    run.process().signal(Signal::KILL);
    run.finish();
    let mut recover = spawn(&sandbox, "recover");
    sandbox.written("ending");
    recover.process().signal(Signal::STOP);
    sandbox.write("work/go", "");
    sandbox.process_in("agent").wait_gone();
    assert_mentions(&spawn(&sandbox, "kill").finish().success().stdout, &["job-retry1, will not start"]);
    recover.process().signal(Signal::CONT);
    recover.finish().exited(1);
    assert!(!sandbox.work().join("retry").exists());
    assert_nothing_runs(&sandbox);
}

#[test]
fn recover_is_refused_during_a_kill_and_works_after_it() {
    let sandbox = Sandbox::new();
    let mut run = start(&sandbox, SLOW_TO_END);
    let mut kill = spawn(&sandbox, "kill");
    sandbox.written("ending");
    assert_mentions(&spawn(&sandbox, "recover").finish().exited(1).stderr, &["is being killed by operator"]);
    sandbox.write("work/go", "");
    kill.finish().success();
    run.finish().exited(124);

    spawn(&sandbox, "recover").finish().success();
    assert!(sandbox.process_in("retry").is_alive());
    spawn(&sandbox, "kill").finish().success();
}

#[test]
fn a_kill_outdates_a_plan_that_waits_for_its_answer() {
    let sandbox = Sandbox::new();
    let mut run = start(&sandbox, "echo >agent; exec sleep 60");
    wait_for_record(&sandbox, "agent_started");
    run.process().signal(Signal::KILL);
    run.finish();
    let mut terminal = Terminal::sized(&sandbox.command(&["recover", "job"]), 200, 40);
    terminal.wait_for("[y/N]");
    spawn(&sandbox, "kill").finish().success();
    terminal.send("y\r");
    assert_eq!(terminal.wait_exit(), 1);
    assert_eq!(sandbox.sessions().len(), 1);
}

#[test]
fn a_kill_wins_at_any_moment_after_the_recovery_has_begun() {
    for moment in ["Recover job?", "recovery_requested", r#""killed""#, r#""ended""#, r#""of":"job""#] {
        let sandbox = Sandbox::new();
        let mut run = start(&sandbox, "echo >agent; exec sleep 60");
        let mut recover = spawn(&sandbox, "recover");
        wait_for_record(&sandbox, moment);
        spawn(&sandbox, "kill").finish().success();
        recover.finish();
        run.finish().exited(124);
        assert_nothing_runs(&sandbox);
    }
}
