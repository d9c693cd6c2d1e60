//! Under `run`, an agent behaves as it does alone, and its taps find their session.

use rustix::process::Signal;

use crate::support::{ANSWERING, Guard, MCPOPS, Sandbox, Terminal, assert_mentions, call_line, output};

/// An interactive shell with job control, at its prompt.
fn shell(sandbox: &Sandbox) -> Terminal {
    sandbox.set_env("PS1", "ready> ");
    sandbox.set_env("M", MCPOPS);
    let terminal = Terminal::sized(&sandbox.program(&["bash", "--norc", "--noprofile", "-i"]), 120, 40);
    terminal.wait_for("ready>");
    terminal
}

#[test]
fn input_output_and_status_are_the_agents() {
    let sandbox = Sandbox::new();
    let piped = r#"echo task | "$0" run --session job -- sh -c 'cat; echo $MCPOPS_SESSION; echo oh >&2; exit 7'"#;
    let ended = output(&mut sandbox.script(piped)).exited(7);
    assert_eq!(ended.stdout, "task\njob\n");
    assert_mentions(&ended.stderr, &["oh\n", "25 tool calls and $0.50"]);
    let session = sandbox.session("job");
    assert_eq!([&session["state"], &session["coverage"]], ["ended", "supervised"]);
    assert_eq!(session["exit_status"], 7);
    sandbox.supervise("crash", "kill -KILL $$").finish().exited(137);
}

#[test]
fn a_signal_to_the_supervisor_is_the_agents_to_handle() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.supervise("job", "trap 'kill $!; exit 9' TERM; sleep 60 & echo >up; wait");
    sandbox.written("up");
    run.process().signal(Signal::TERM);
    run.finish().exited(9);
}

#[test]
fn under_nohup_a_hangup_ends_nothing() {
    let sandbox = Sandbox::new();
    let agent = "echo $$ >agent; read -r go; exit 5";
    let mut run = Guard::piped(&mut sandbox.program(&["nohup", MCPOPS, "run", "--", "sh", "-c", agent]));
    sandbox.process_in("agent").signal(Signal::HUP);
    run.process().signal(Signal::HUP);
    run.finish().exited(5);
}

#[test]
fn taps_join_with_no_environment_and_another_state_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("work/server", ANSWERING);
    sandbox.write("work/call", call_line(1, "read"));
    let agent = r#"for name in a b; do env -i "$0" wrap --name $name -- /bin/sh server <call; done"#;
    let ended = output(&mut sandbox.around_script(&["run", "--state-dir", "elsewhere", "--session", "job"], agent));
    assert!(!ended.success().stderr.contains("cannot record"));
    let sessions = sandbox.json(&["sessions", "--all", "--state-dir", "elsewhere"]);
    assert_eq!(sessions.as_array().unwrap().len(), 1);
    assert_eq!(sessions[0]["iterations"], 2);
    assert!(!sandbox.state().exists());
}

#[test]
fn a_live_id_is_refused_and_an_ended_one_starts_afresh() {
    let sandbox = Sandbox::new();
    let mut first =
        Guard::piped(&mut sandbox.around_script(&["run", "--session", "job"], "echo >up; read -r go; exit 3"));
    sandbox.written("up");
    assert_mentions(&sandbox.supervise("job", "touch second").finish().exited(1).stderr, &["`job` is still running"]);
    assert!(!sandbox.work().join("second").exists());
    first.finish().exited(3);

    sandbox.supervise("job", "exit 4").finish().exited(4);
    assert_eq!([&sandbox.session("job.1")["exit_status"], &sandbox.session("job")["exit_status"]], [3, 4]);
}

#[test]
fn on_a_terminal_the_agent_has_the_keyboard_and_no_limits() {
    let sandbox = Sandbox::new();
    let agent = r#"[ -t 0 ] && [ -t 1 ] && echo "name?" && read -r name && echo "hello $name"; exit 6"#;
    let mut terminal = Terminal::spawn(&sandbox.around_script(&["run", "--session", "job"], agent));
    terminal.wait_for("name?");
    terminal.send("you\r");
    terminal.wait_for("hello you");
    assert_eq!(terminal.wait_exit(), 6);
    let session = sandbox.session("job");
    assert!(session["max_iterations"].is_null() && session["max_cost_usd"].is_null());
}

#[test]
fn ctrl_c_reaches_an_agent_that_handles_it_once() {
    let sandbox = Sandbox::new();
    let agent = r#"n=0; trap 'n=$((n+1)); echo caught' INT; echo up; until read -r go; do :; done; echo "$n in all""#;
    let mut terminal = Terminal::spawn(&sandbox.around_script(&["run"], agent));
    terminal.wait_for("up\n");
    terminal.send("\x03");
    terminal.wait_for("caught");
    terminal.send("\r");
    assert_eq!(terminal.wait_exit(), 0);
    assert_mentions(&terminal.screen(), &["1 in all"]);
}

#[test]
fn ctrl_c_ends_the_agent_and_the_loop_around_it() {
    let sandbox = Sandbox::new();
    let mut terminal = shell(&sandbox);
    terminal.send("for n in 1 2; do $M run --session job$n -- sh -c 'echo >up; exec cat'; done\r");
    sandbox.written("up");
    terminal.send("\x03");
    terminal.wait_until("the prompt", |screen| screen.matches("ready>").count() == 2);
    terminal.send("echo status $?\r");
    terminal.wait_for("status 130");
    assert_eq!(sandbox.sessions().len(), 1);
    assert_eq!(sandbox.session("job1")["state"], "ended");
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_resumes_it() {
    let sandbox = Sandbox::new();
    sandbox.write("work/agent", r#"echo up; while read -r word; do echo "heard $word"; done; exit 8"#);
    let mut terminal = shell(&sandbox);
    terminal.send("$M run --session job -- sh agent\r");
    terminal.wait_for("up\n");
    for round in 1..=2 {
        terminal.send("\x1a");
        terminal.wait_until("the prompt", |screen| screen.matches("ready>").count() == round + 1);
        assert_eq!(terminal.screen().matches("Stopped").count(), round);
        terminal.send("fg\r");
        terminal.wait_until("the job", |screen| screen.matches("\n$M run").count() == round);
        terminal.send(&format!("word{round}\r"));
        terminal.wait_for(&format!("heard word{round}"));
    }
    terminal.send("\x04");
    terminal.wait_until("the prompt", |screen| screen.matches("ready>").count() == 4);
    terminal.send("echo status $?\r");
    terminal.wait_for("status 8");
}

#[test]
fn a_killed_full_screen_agent_leaves_the_terminal_usable() {
    let sandbox = Sandbox::new();
    let agent = r"stty raw -echo; printf '\033[?1049h\033[?25ldrawing'; exec sleep 60";
    let mut terminal = Terminal::spawn(&sandbox.around_script(&["run", "--session", "job"], agent));
    terminal.wait_for("drawing");
    sandbox.run(&["kill", "job", "--yes"]).success();
    assert_eq!(terminal.wait_exit(), 124);
    assert!(terminal.is_restored());
    assert_mentions(&terminal.screen(), &["was killed by"]);
}

#[test]
fn each_earlier_run_of_an_id_is_kept_under_the_next_number() {
    let sandbox = Sandbox::new();
    (0..7).for_each(|_| drop(sandbox.supervise("job", "true").finish().success()));
    let mut ids: Vec<String> = sandbox.sessions().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    assert_eq!(ids, ["job", "job.1", "job.2", "job.3", "job.4", "job.5", "job.6"]);
}

#[test]
fn on_a_terminal_a_goal_may_run_an_interactive_shell() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::spawn(&sandbox.around(&["run", "--done-when", "bash --norc -ic true"], &["true"]));
    assert_eq!(terminal.wait_exit(), 0);
}
