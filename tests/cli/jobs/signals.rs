//! A TERM from outside pages, since the run's work was not done. A person's stop does not.

use rustix::process::Signal;
use serde_json::json;

use super::{incidents, run};
use crate::support::{Guard, Sandbox, Terminal, assert_mentions, wait_until};

fn waiting(id: &str, traps: &str) -> String {
    format!("{traps}; echo >{id}; while :; do sleep 0.05; done")
}

#[test]
fn a_term_stops_the_run_and_pages_until_the_next_success() {
    let sandbox = Sandbox::new();
    for (id, on_term, status) in [("dies", "-", 143), ("polite", "'exit 0'", 0), ("cross", "'exit 9'", 9)] {
        let mut run = sandbox.supervise(id, &waiting(id, &format!("trap {on_term} TERM")));
        sandbox.written(id);
        run.process().signal(Signal::TERM);
        assert_mentions(&run.finish().exited(status).stderr, &["job_failed", "TERM signal"]);
        let row = sandbox.session(id);
        assert_eq!(json!([row["outcome"], row["exit_status"]]), json!(["stopped", status]));
    }
    run(&sandbox, "dies", "true").success();
    assert_eq!(incidents(&sandbox, "job_failed"), ["open", "open", "resolved"]);
}

#[test]
fn a_term_pages_nobody_for_a_run_that_is_done_unnamed_or_interactive() {
    let sandbox = Sandbox::new();
    let cases: [(&str, &[&str]); 3] = [
        ("done", &["run", "--session", "done", "--done-when", "true"]),
        ("unnamed", &["run"]),
        ("watched", &["run", "--session", "watched", "--profile", "interactive"]),
    ];
    for (id, args) in cases {
        let mut run = Guard::piped(&mut sandbox.around_script(args, &waiting(id, "true")));
        sandbox.written(id);
        run.process().signal(Signal::TERM);
        run.finish();
    }
    assert_eq!(sandbox.session("done")["outcome"], "succeeded");
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}

#[test]
fn a_term_that_follows_ctrl_c_pages_nobody() {
    let sandbox = Sandbox::new();
    let args = ["run", "--session", "keyed", "--profile", "unattended"];
    let mut terminal = Terminal::spawn(&sandbox.around_script(&args, &waiting("up", "trap 'echo >keyed' INT")));
    sandbox.written("up");
    terminal.send("\x03");
    sandbox.written("keyed");
    terminal.process().signal(Signal::TERM);
    assert_eq!(terminal.wait_exit(), 143);
    assert_eq!(sandbox.session("keyed")["outcome"], "stopped");
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}

#[test]
fn a_process_managers_int_pages_nobody() {
    let sandbox = Sandbox::new();
    // A terminal resets the signals that the test's own parent may have ignored.
    let args = ["run", "--session", "service", "--profile", "unattended"];
    let mut terminal = Terminal::spawn(&sandbox.around_script(&args, &waiting("up", "trap 'exit 2' INT")));
    sandbox.written("up");
    terminal.process().signal(Signal::INT);
    assert_eq!(terminal.wait_exit(), 2);
    assert_eq!(sandbox.session("service")["outcome"], "stopped");
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}

#[test]
fn the_kill_of_an_outer_run_pages_nobody_for_the_run_inside_it() {
    let sandbox = Sandbox::new();
    let mut outer = sandbox.supervise("outer", r#""$0" run --session inner -- sh -c 'echo >up; exec sleep 60'; true"#);
    sandbox.written("up");
    sandbox.run(&["kill", "outer", "--yes"]).success();
    outer.finish().exited(124);
    wait_until("the inner run's end", || sandbox.session("inner")["outcome"] == "stopped");
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}
