//! What a script started before `exec mcpops` is not the session's, and outlives it.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::support::{ANSWERING, Guard, MCPOPS, McpClient, Process, Sandbox, Terminal, assert_mentions, wait_until};

/// Leaves a daemon that has no parent, terminal or environment.
const DAEMONISING: &str =
    "(env -i setsid /bin/sh -c 'echo $$ >daemon; exec /bin/sleep 60' &); echo $$ >agent; exec sleep 60";
/// Once the agent runs, it starts a child and leaves an orphan.
const SIDECAR: &str = "until [ -e agent ]; do sleep 0.01; done; (sleep 60 & echo $! >orphan); \
                       sleep 60 & echo $! >child; echo $$ >sidecar; wait";

/// Starts the sidecar, and then becomes `mcpops ARGS -- SCRIPT`.
fn beside_sidecar(sandbox: &Sandbox, args: &str, script: &str) -> Command {
    sandbox.write("work/sidecar.sh", SIDECAR);
    sandbox.write("work/agent.sh", script);
    sandbox.script(&format!(r#"sh sidecar.sh >/dev/null 2>&1 & exec "$0" {args} -- sh agent.sh"#))
}

/// The sidecar's processes. They are killed when the test ends.
struct Sidecar([Process; 3]);

impl Sidecar {
    fn of(sandbox: &Sandbox) -> Sidecar {
        Sidecar(["sidecar", "child", "orphan"].map(|name| sandbox.process_in(name)))
    }

    #[track_caller]
    fn assert_alive(&self) {
        assert_eq!(self.0.map(Process::is_alive), [true; 3]);
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.0.iter().for_each(|process| process.signal(Signal::KILL));
    }
}

#[test]
fn a_kill_ends_the_agents_daemon_and_nothing_of_the_sidecar() {
    for (command, status) in [("run", 124), ("wrap", 0)] {
        let sandbox = Sandbox::new();
        let mut controller =
            Guard::piped(&mut beside_sidecar(&sandbox, &format!("{command} --session job"), DAEMONISING));
        let (sidecar, ours) = (Sidecar::of(&sandbox), ["agent", "daemon"].map(|name| sandbox.process_in(name)));
        assert_mentions(&sandbox.run(&["kill", "job", "--yes"]).success().stdout, &["ends 2 processes"]);
        controller.finish().exited(status);
        assert_eq!(ours.map(Process::is_alive), [false; 2]);
        assert_eq!(sandbox.session("job")["live"], false);
        sidecar.assert_alive();
    }
}

#[test]
fn a_goal_a_retry_and_an_exit_leave_the_sidecar() {
    for (args, script, status) in [
        ("run --done-when true", "echo >agent; read -r go; exit 5", 0),
        ("run", "echo >agent; read -r go; exit 5", 5),
        ("run", "echo >agent; read -r go; kill -KILL $$", 137),
        ("wrap", "echo >agent; read -r go; exit 5", 5),
        ("run --session retried", r#"[ "$MCPOPS_BRIEF" ] && exit 6; echo >agent; exec sleep 60"#, 6),
    ] {
        let sandbox = Sandbox::new();
        let mut controller = Guard::piped(&mut beside_sidecar(&sandbox, args, script));
        let sidecar = Sidecar::of(&sandbox);
        if args.ends_with("retried") {
            // This retry dies before it makes a call.
            sandbox.run(&["recover", "retried", "--yes"]).exited(1);
        }
        controller.finish().exited(status);
        sidecar.assert_alive();
    }
}

#[test]
fn a_goal_that_ends_the_agent_leaves_the_sidecar() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\ncheckpoint_calls = 1");
    sandbox.write("work/server", ANSWERING);
    sandbox.write("work/call", crate::support::call_line(1, "read"));
    let agent = format!(
        "echo $$ >agent; until [ -s sidecar ]; do sleep 0.01; done; '{MCPOPS}' wrap -- sh server <call; exec sleep 600"
    );
    let mut run = Guard::spawn(&mut beside_sidecar(&sandbox, "run --done-when true", &agent));
    let sidecar = Sidecar::of(&sandbox);
    run.finish().success();
    assert!(!sandbox.process_in("agent").is_alive());
    sidecar.assert_alive();
}

#[test]
fn the_sidecar_is_no_orphan_of_a_controller_that_was_killed_outright() {
    for command in ["run", "wrap"] {
        let sandbox = Sandbox::new();
        let mut controller = Guard::piped(&mut beside_sidecar(&sandbox, command, DAEMONISING));
        let (sidecar, [agent, daemon]) =
            (Sidecar::of(&sandbox), ["agent", "daemon"].map(|name| sandbox.process_in(name)));
        sandbox.wait_until_listed(daemon);
        let forked = *controller
            .process()
            .tree()
            .iter()
            .rfind(|process| process.tree().contains(&daemon) && **process != daemon)
            .unwrap();
        controller.process().signal(Signal::KILL);
        controller.finish();
        forked.wait_gone();
        agent.signal(Signal::KILL);
        agent.wait_gone();
        // The test is the tap's host, and keeps a guessed session alive.
        let id = sandbox.sessions()[0]["id"].as_str().unwrap().to_owned();
        sandbox.run(&["kill", if command == "run" { "--orphans" } else { &id }, "--yes"]).success();
        assert!(!daemon.is_alive());
        sidecar.assert_alive();
    }
}

#[test]
fn a_compressed_log_is_whole_after_a_kill() {
    let sandbox = Sandbox::new();
    let script = r#"exec "$0" run --session job -- sh -c 'echo work; echo >up; exec sleep 60' > >(gzip >log.gz; echo $? >done) 2>&1"#;
    let mut run = Guard::spawn(&mut sandbox.program(&["bash", "-c", script, MCPOPS]));
    sandbox.written("up");
    sandbox.run(&["kill", "job", "--yes"]).success();
    run.finish().exited(124);
    assert_eq!(sandbox.written("done"), "0\n");
    let log = crate::support::output(&mut sandbox.program(&["gzip", "-dc", "log.gz"])).success().stdout;
    assert_mentions(&log, &["work\n", "no process of it is left"]);
}

#[test]
fn a_tap_beside_a_sidecar_has_the_same_host_as_any_other() {
    let sandbox = Sandbox::new();
    let mut plain = McpClient::spawn(&mut sandbox.around_script(&["wrap"], ANSWERING));
    let mut beside = McpClient::spawn(&mut beside_sidecar(&sandbox, "wrap", &format!("echo >agent; {ANSWERING}")));
    let _sidecar = Sidecar::of(&sandbox);
    plain.call("read", json!({}));
    beside.call("read", json!({}));
    assert_eq!(Vec::from_iter(sandbox.sessions().iter().map(|session| session["iterations"].clone())), [2]);
}

#[test]
fn a_signal_reaches_the_server_once_whether_it_is_sent_to_the_process_or_its_group() {
    let sandbox = Sandbox::new();
    let server = "trap 'echo >>got' USR1; trap 'exit 9' TERM; echo >agent; while :; do read -r line; done";
    let mut tap = Guard::piped(&mut beside_sidecar(&sandbox, "wrap --session job", server));
    let _sidecar = Sidecar::of(&sandbox);
    kill_process_group(Pid::from_child(&tap), Signal::USR1).unwrap();
    sandbox.written("got");
    tap.process().signal(Signal::TERM);
    tap.process().wait_gone();
    tap.finish().exited(9);
    assert_eq!(sandbox.written("got"), "\n");
}

#[test]
fn keys_reach_an_agent_beside_a_sidecar_and_a_suspended_one_can_be_killed() {
    let sandbox = Sandbox::new();
    sandbox.set_env("PS1", "ready> ");
    sandbox.write(
        "work/agent",
        r#"n=0; trap 'n=$((n+1)); echo caught' INT; echo up; while :; do read -r word && echo "$word $n"; done"#,
    );
    sandbox.write(
        "work/start",
        format!("sleep 60 & echo $! >sidecar; echo $$ >run; exec '{MCPOPS}' run --session job -- sh agent"),
    );
    let mut terminal = Terminal::sized(&sandbox.program(&["bash", "--norc", "--noprofile", "-i"]), 120, 40);
    terminal.send("sh start\r");
    terminal.wait_for("up\n");
    terminal.send("\x03");
    terminal.wait_for("caught");
    terminal.send("\x1a");
    terminal.wait_for("Stopped");
    terminal.send("fg\r");
    terminal.wait_for("\nsh start\n");
    terminal.send("interrupts\r");
    terminal.wait_for("interrupts 1");
    terminal.send("\x1a");
    terminal.wait_until("the second stop", |screen| screen.matches("Stopped").count() == 2);
    sandbox.run(&["kill", "job", "--yes"]).success();
    sandbox.process_in("run").wait_gone();
    sandbox.process_in("sidecar").signal(Signal::KILL);
}

#[test]
fn a_supervisor_that_goes_on_late_leaves_an_agent_that_has_stopped_again() {
    for (sidecar, depth) in [("", 2), ("sleep 60 &", 3)] {
        let sandbox = Sandbox::new();
        sandbox.write("work/agent.sh", "echo $$ >agent; exec sleep 60");
        let terminal = Terminal::spawn(&sandbox.script(&format!(r#"{sidecar} exec "$0" run -- sh agent.sh"#)));
        let agent = sandbox.process_in("agent");
        // From the shell's child down to the agent.
        let mut job = terminal.process().tree();
        job.retain(|process| process.tree().contains(&agent));
        assert_eq!(job.len(), depth);
        let wait_for_job = |is_stopped: bool| {
            wait_until("the whole job", || job.iter().all(|process| process.is_stopped() == is_stopped));
        };
        agent.signal(Signal::STOP);
        wait_for_job(true);

        // As after `fg` and Ctrl-Z, when only the agent got a turn on the processor between them.
        agent.signal(Signal::CONT);
        agent.signal(Signal::STOP);
        for process in job.iter().rev().skip(1) {
            process.signal(Signal::CONT);
            wait_for_job(true);
        }
        job[0].signal(Signal::CONT);
        wait_for_job(false);
    }
}
