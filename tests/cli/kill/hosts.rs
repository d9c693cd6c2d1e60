//! Hosts that mcpops did not start, and what dead ones leave behind.

use rustix::process::Signal;
use serde_json::json;

use super::{IDLE, started, wait_for_agent_record};
use crate::support::{ANSWERING, Guard, MCPOPS, McpClient, Sandbox, Terminal, assert_mentions, wait_until};

const TAP: &str = r#"sleep 600 | "$0" wrap --session job -- sh -c 'echo $$ >server; exec sleep 600' &"#;

/// A shell script under another program's name.
fn posing_as(sandbox: &Sandbox, name: &str, script: &str) -> Guard {
    let program = sandbox.work().join(name);
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    Guard::spawn(&mut sandbox.program(&[program.to_str().unwrap(), "-c", script, MCPOPS]))
}

#[test]
fn a_tapped_host_is_ended_only_on_request_and_the_plan_tells_its_processes_apart() {
    let sandbox = Sandbox::new();
    let mut host =
        posing_as(&sandbox, "scraper", &format!("{TAP} sh -c 'echo >up; sleep 600; :' --token swordfish & wait"));
    sandbox.written("server");
    sandbox.written("up");
    assert_mentions(&sandbox.run(&["kill", "job", "--dry-run"]).success().stdout, &["`kill --host` ends it too"]);
    let tree = host.process().tree();
    let said = sandbox.run(&["kill", "job", "--host", "--yes"]).success().stdout;
    assert_mentions(&said, &["  scraper -c", "  mcpops wrap --session job", "--token", "verified gone"]);
    assert!(!said.contains("swordfish") && !tree.iter().any(|process| process.is_alive()), "{said}");
    host.finish().exited(143);
}

#[test]
fn a_shell_an_editor_or_a_shared_host_is_never_ended() {
    let second = TAP.replace("job", "other");
    for (name, more, reason) in
        [("tmux", "", "a shell"), ("nvim", "", "an editor"), ("scraper", &*second, "live session other")]
    {
        let sandbox = Sandbox::new();
        let script = format!(r#"sh -c {} "$0"; :"#, shell_words::quote(&format!("{TAP} {more} wait")));
        let host = posing_as(&sandbox, name, &script);
        wait_until("its sessions", || {
            sandbox.json(&["sessions"]).as_array().unwrap().len() > usize::from(!more.is_empty())
        });
        assert_mentions(&sandbox.run(&["kill", "job", "--host", "--yes"]).exited(1).stderr, &[reason]);
        assert!(host.process().is_alive());
        assert_eq!(sandbox.session("job")["state"], "running");
    }
}

#[test]
fn a_host_is_ended_with_its_node_launcher() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("/bin/sh", sandbox.work().join("node")).unwrap();
    let tap = TAP.replace("$0", MCPOPS);
    sandbox.write(
        "work/gemini.js",
        format!(r#"[ "$INNER" ] || {{ INNER=1 ./node gemini.js; exec sleep 600; }}; {tap} wait"#),
    );
    let mut launcher = Guard::spawn(&mut sandbox.script("exec ./node gemini.js"));
    sandbox.written("server");
    let said = sandbox.run(&["kill", "job", "--host", "--yes"]).success().stdout;
    assert_mentions(&said, &[&format!("pid {}  ./node gemini.js", launcher.id())]);
    launcher.finish().exited(143);
}

#[test]
fn a_job_that_shares_its_taps_is_only_fenced() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap"], &format!("echo $$ >server; {ANSWERING}")));
    client.request("tools/call", json!({"name": "read", "_meta": {"dev.mcpops/session": "job"}}));
    assert_mentions(
        &sandbox.run(&["kill", "job", "--host", "--dry-run"]).exited(1).stderr,
        &["only its requests can be refused"],
    );
    assert_mentions(&sandbox.run(&["kill", "job", "--yes"]).success().stdout, &["other jobs share them"]);
    assert!(sandbox.process_in("server").is_alive());
}

#[test]
fn a_host_cannot_be_ended_from_inside() {
    let sandbox = Sandbox::new();
    let script = format!(r#"{TAP} until [ -e server ]; do sleep 0.1; done; "$0" kill job --host --yes 2>said; wait"#);
    let _host = posing_as(&sandbox, "scraper", &script);
    assert_mentions(&sandbox.written("said"), &["runs inside the host"]);
}

#[test]
fn an_observed_session_has_only_its_host_to_end_and_can_be_handed_over() {
    let sandbox = Sandbox::new();
    let mut host = posing_as(&sandbox, "claude", "sleep 600; :");
    let now = chrono::Utc::now();
    let note = json!({"sessionId": "seen", "startedAt": now.timestamp_millis()});
    sandbox.write(format!("home/.claude/sessions/{}.json", host.id()), note.to_string());
    let message = json!({"id": "m", "model": "claude-sonnet-5-5", "usage": {"input_tokens": 1, "output_tokens": 1}});
    let row = json!({"type": "assistant", "timestamp": now, "sessionId": "seen", "message": message});
    sandbox.write("home/.claude/projects/-job/seen.jsonl", format!("{row}\n"));

    assert_mentions(&sandbox.run(&["kill", "seen", "--yes"]).exited(1).stderr, &["--host"]);
    let said = sandbox.run(&["recover", "seen", "--yes"]).success().stdout;
    assert_mentions(&said, &["claude --disallowedTools", "--append-system-prompt-file", "still running"]);
    assert_eq!(sandbox.session("seen")["coverage"], "observed");
    sandbox.run(&["kill", "seen", "--host", "--yes"]).success();
    host.finish().exited(143);
}

#[test]
fn what_a_dead_host_left_is_offered_for_clean_up_and_nothing_else_is() {
    let sandbox = Sandbox::new();
    let (_neighbour, [agent]) = started(&sandbox, IDLE, ["agent"]);
    wait_for_agent_record(&sandbox, "job");
    let script = "(setsid sh -c 'echo $$ >daemon; exec sleep 60' &); echo $$ >first; exec sleep 60";
    let mut run = sandbox.supervise("dead", script);
    let [daemon, first] = ["daemon", "first"].map(|name| sandbox.process_in(name));
    wait_for_agent_record(&sandbox, "dead");
    sandbox.wait_until_listed(daemon);
    run.process().signal(Signal::KILL);
    run.finish();
    assert_mentions(&sandbox.run(&["kill", "--orphans", "--yes"]).exited(1).stderr, &["no orphaned process"]);
    first.signal(Signal::KILL);
    first.wait_gone();

    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["kill --orphans"]);
    let mut console = Terminal::sized(&sandbox.command(&[]), 160, 40);
    console.wait_for("dead");
    console.send("Gx");
    console.wait_for(&format!("pid {}  sleep 60", daemon.pid));
    console.send("n!");
    console.wait_for("kill --orphans");
    sandbox.run(&["kill", "--orphans", "--yes"]).success();
    assert!(!daemon.is_alive() && agent.is_alive());
    assert_eq!(sandbox.json(&["audit"])[1]["target"], "orphans");
}
