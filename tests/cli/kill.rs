//! `kill` ends all of one session and nothing else, after a confirmation, and leaves a record.

mod hosts;
mod inherited;

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    ANSWERING, Guard, McpClient, Process, Sandbox, Terminal, assert_mentions, call_line, output, wait_until,
};

const IDLE: &str = "echo $$ >agent; exec sleep 60";
const FAMILY: &str = "sleep 60 & echo $! >child; setsid sh -c 'echo $$ >leaver; exec sleep 60' & echo $$ >agent; wait";

/// Starts a session, and gives the processes that its script names.
fn started<const N: usize>(sandbox: &Sandbox, script: &str, names: [&str; N]) -> (Guard, [Process; N]) {
    let run = sandbox.supervise("job", script);
    (run, names.map(|name| sandbox.process_in(name)))
}

#[track_caller]
fn assert_killed(sandbox: &Sandbox, processes: &[Process]) {
    let outcome = sandbox.json(&["kill", "job", "--yes"]);
    assert_eq!(outcome["verified"], true);
    assert!(!processes.iter().any(|process| process.is_alive()), "{outcome:#}");
    assert_eq!(sandbox.session("job")["state"], "killed");
}

#[test]
fn children_that_ignore_term_or_leave_the_group_are_ended_and_a_neighbour_is_not() {
    let sandbox = Sandbox::new();
    let _neighbour = sandbox.supervise("job-2", "echo $$ >neighbour; exec sleep 60");
    let script = format!(
        r#"sh -c 'trap "" TERM; echo $$ >deaf; exec sleep 60' & (setsid sh -c 'echo $$ >daemon; exec sleep 60' &); {FAMILY}"#
    );
    let (mut run, processes) = started(&sandbox, &script, ["agent", "child", "leaver", "deaf", "daemon"]);
    assert_killed(&sandbox, &processes);
    assert_mentions(&run.finish().exited(124).stderr, &["killed by operator", "no process of it is left"]);
    assert!(sandbox.process_in("neighbour").is_alive());
    assert_mentions(&sandbox.run(&["kill", "job", "--yes"]).exited(1).stderr, &["no longer running"]);
}

#[test]
fn a_dead_or_stopped_supervisor_is_no_obstacle() {
    for signal in [Signal::KILL, Signal::STOP] {
        let sandbox = Sandbox::new();
        let (mut run, processes) = started(&sandbox, FAMILY, ["agent", "child", "leaver"]);
        wait_for_agent_record(&sandbox, "job");
        run.process().signal(signal);
        assert_killed(&sandbox, &processes);
        run.finish().exited(if signal == Signal::KILL { 137 } else { 124 });
    }
}

#[test]
fn what_a_supervisor_or_a_tap_leaves_when_it_is_killed_outright_is_still_found() {
    for command in ["run", "wrap"] {
        let sandbox = Sandbox::new();
        let script = "(setsid sh -c 'echo $$ >daemon; exec sleep 60' &); echo $$ >first; exec sleep 60";
        let mut controller = Guard::piped(&mut sandbox.around_script(&[command, "--session", "job"], script));
        let [daemon, first] = ["daemon", "first"].map(|name| sandbox.process_in(name));
        sandbox.wait_until_listed(daemon);
        controller.process().signal(Signal::KILL);
        controller.finish();
        first.signal(Signal::KILL);
        first.wait_gone();
        assert!(daemon.is_alive());
        assert_killed(&sandbox, &[daemon]);
    }
}

/// An agent runs before its supervisor has recorded it.
fn wait_for_agent_record(sandbox: &Sandbox, id: &str) {
    let journal = sandbox.state().join(format!("sessions/{id}/journal.jsonl"));
    wait_until("the agent's record", || fs::read_to_string(&journal).is_ok_and(|text| text.contains("agent_started")));
}

#[test]
fn a_recorded_pid_that_is_now_another_program_is_left_alone() {
    let sandbox = Sandbox::new();
    let (mut run, [agent]) = started(&sandbox, IDLE, ["agent"]);
    wait_for_agent_record(&sandbox, "job");
    run.process().signal(Signal::KILL);
    run.finish();
    let journal = sandbox.state().join("sessions/job/journal.jsonl");
    let text = fs::read_to_string(&journal).unwrap();
    let (before, after) = text.split_once(&format!(r#""pid":{},"started":"#, agent.pid)).unwrap();
    let after = after.trim_start_matches(|c: char| c.is_ascii_digit());
    fs::write(&journal, format!(r#"{before}"pid":{},"started":1{after}"#, agent.pid)).unwrap();

    sandbox.run(&["kill", "job", "--yes"]).exited(1);
    assert!(agent.is_alive());
    agent.signal(Signal::KILL);
}

#[test]
fn a_tapped_session_loses_its_servers_and_stays_fenced() {
    let sandbox = Sandbox::new();
    let server = format!("echo $$ >server; {ANSWERING}");
    let connect = || McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "job"], &server));
    let mut client = connect();
    client.call("read", json!({}));
    let first = sandbox.process_in("server");
    assert_mentions(&sandbox.run(&["kill", "job", "--yes"]).success().stdout, &["It keeps running", "verified gone"]);
    assert!(!first.is_alive());
    for mut client in [client, connect()] {
        let refusal = client.call("read", json!({}));
        assert_eq!(refusal["isError"], true);
        assert_mentions(&refusal["content"].to_string(), &["killed by operator"]);
    }
    assert_eq!(sandbox.written("received").lines().count(), 1);
}

#[test]
fn a_call_in_flight_is_answered() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "job"], "cat >received"));
    client.send_bytes(call_line(1, "slow").as_bytes());
    sandbox.written("received");
    assert_killed(&sandbox, &[]);
    assert_mentions(&client.receive()["result"].to_string(), &["isError", "killed by operator"]);
}

#[test]
fn it_asks_on_a_terminal_and_needs_yes_without_one() {
    let sandbox = Sandbox::new();
    let (_run, [agent]) = started(&sandbox, IDLE, ["agent"]);
    assert_mentions(&sandbox.run(&["kill", "job"]).exited(1).stderr, &["--yes"]);
    output(&mut sandbox.script(r#"echo y | "$0" kill job"#)).exited(1);
    for (answer, status) in [("\r", 1), ("n\r", 1), ("\x04", 1), ("y\r", 0)] {
        assert!(agent.is_alive());
        assert_eq!(sandbox.json(&["audit"]), json!([]));
        let mut terminal = Terminal::spawn(&sandbox.command(&["kill", "job"]));
        assert_mentions(&terminal.wait_for("Kill job? [y/N]"), &[&format!("pid {}", agent.pid)]);
        terminal.send(answer);
        assert_eq!(terminal.wait_exit(), status);
    }
    assert!(!agent.is_alive());
}

#[test]
fn consent_for_one_run_does_not_kill_the_next_under_its_id() {
    let sandbox = Sandbox::new();
    let (mut first, [agent]) = started(&sandbox, IDLE, ["agent"]);
    let mut terminal = Terminal::spawn(&sandbox.command(&["kill", "job"]));
    terminal.wait_for("[y/N]");
    agent.signal(Signal::TERM);
    first.finish();
    let (_second, [next]) = started(&sandbox, "echo $$ >next; exec sleep 60", ["next"]);
    terminal.send("y\r");
    assert_eq!(terminal.wait_exit(), 1);
    assert!(next.is_alive());
}

#[test]
fn the_audit_names_the_person_behind_sudo_and_the_reason() {
    let sandbox = Sandbox::new();
    let _run = started(&sandbox, IDLE, ["agent"]);
    sandbox.set_env("SUDO_USER", "oncall");
    sandbox.run(&["--yes", "kill", "job", "--reason", "looping"]).success();
    let audit = sandbox.json(&["audit"]);
    assert_eq!(audit.as_array().unwrap().len(), 2);
    for (entry, phase) in [(&audit[0], "intent"), (&audit[1], "done")] {
        let fields = ["action", "target", "sudo_user", "reason", "phase"].map(|field| &entry[field]);
        assert_eq!(fields, ["kill", "job", "oncall", "looping", phase]);
    }
    assert_mentions(&sandbox.run(&["audit"]).success().stdout, &["oncall as ", "looping"]);
}

#[test]
fn neither_a_broken_config_nor_a_broken_audit_log_delays_it() {
    let sandbox = Sandbox::new();
    let (_run, [agent]) = started(&sandbox, IDLE, ["agent"]);
    sandbox.config("[[[");
    fs::create_dir(sandbox.state().join("audit.jsonl")).unwrap();
    assert_mentions(&sandbox.run(&["sessions"]).exited(2).stdout, &["job"]);
    assert_mentions(&sandbox.run(&["kill", "job", "--yes"]).success().stdout, &["missing from the audit log"]);
    assert!(!agent.is_alive());
}
