//! Hosts after `install`, with no supervisor.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use super::{Host, Kind};
use crate::doctor::expect;
use crate::real::real_tests;
use crate::support::{Guard, Terminal, assert_mentions, detections, output, wait_until};

const STEP: &str = "echo item {n} | tee -a log";

fn installed(kind: Kind, model: &str) -> Host {
    let host = Host::new(kind, model);
    host.sandbox.run(&["install", "--yes"]).success();
    host
}

/// Trusts Codex's hooks as its user would, with the keys and hashes that Codex itself lists.
fn trust_codex_hooks(host: &Host) {
    let mut server = Guard::piped(&mut host.sandbox.program(&["codex", "app-server"]));
    let hello = json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}});
    let list = json!({"id": 2, "method": "hooks/list", "params": {"cwds": [host.sandbox.work()]}});
    writeln!(server.stdin.as_mut().unwrap(), "{hello}\n{}\n{list}", json!({"method": "initialized"})).unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines().map(|line| line.unwrap().parse::<Value>());
    let listed =
        replies.find_map(|reply| reply.ok().filter(|reply| reply["id"] == 2)).unwrap()["result"]["data"][0].take();
    assert_eq!(listed["warnings"], json!([]));
    let path = host.sandbox.home().join(".codex/config.toml");
    let mut config = std::fs::read_to_string(&path).unwrap();
    config += &format!("[projects.{}]\ntrust_level = 'trusted'\n", json!(host.sandbox.work()));
    for hook in listed["hooks"].as_array().unwrap() {
        config += &format!("[hooks.state.{}]\ntrusted_hash = {}\n", hook["key"], hook["currentHash"]);
    }
    host.sandbox.write(path, config);
}

fn hold_release_block_and_kill_have_their_effect(kind: Kind, tool: &str, resume: &[&str]) {
    let host = installed(kind, &format!("delay_ms = 200\nrounds = 'forever'\n{}", kind.shell(STEP, 1)));
    let mut agent = host.start(&[]);
    let session = host.session_when("its first call", |_| host.lines_in("log") > 0);
    assert_eq!(session["controls"], json!(["mcp_calls", "builtin_calls", "model_requests"]));
    let id = session["id"].as_str().unwrap();
    let act = |args: &[&str]| host.sandbox.run(&[args, &["--yes"]].concat()).success().stdout;
    let progress = || (host.lines_in("log"), host.requests());

    assert!(!act(&["hold", id]).contains("Warning"));
    host.session_when("it to wait", |session| session["waiting"] == 1);
    let held = progress();
    assert_eq!((&host.session()["state"], progress()), (&json!("held"), held));
    assert_mentions(&act(&["release", id]), &["1 waiting call"]);
    wait_until("it to go on", || host.lines_in("log") > held.0);

    act(&["block", id, tool]);
    let is_told = || host.api.requests().last().unwrap()["body"].to_string().contains("an operator has blocked");
    wait_until("the model to be told", is_told);
    let blocked = progress();
    wait_until("the turn to go on", || host.requests() > blocked.1);
    assert_eq!(host.lines_in("log"), blocked.0);
    act(&["block", id, tool, "--undo"]);

    act(&["kill", id]);
    agent.finish();
    let killed = progress();
    host.start(resume).finish();
    assert_eq!((&host.session()["state"], progress()), (&json!("killed"), killed));
}

fn the_users_permissions_and_hook_stay_whole() {
    let write = "[[model.steps]]\ntool = 'Write'\narguments = { file_path = 'forbidden', content = 'x' }\n";
    let host = Host::new(Kind::Claude, &(Kind::Claude.shell(STEP, 2) + write));
    let hooks =
        json!({"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "echo >>theirs"}]}]});
    let settings = json!({"hooks": hooks}).to_string();
    let path = host.sandbox.write("home/.claude/settings.json", &settings);
    host.sandbox.run(&["install", "--yes"]).success();
    host.start(&[]).finish().success();
    assert_eq!((host.lines_in("log"), host.lines_in("theirs")), (2, 2));
    assert!(!host.sandbox.work().join("forbidden").exists());
    assert_eq!(host.sandbox.traffic_named(host.session()["id"].as_str().unwrap(), "Write").len(), 1);
    host.sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(std::fs::read_to_string(path).unwrap(), settings);
}

fn it_works_on_when_mcpops_is_gone_or_older(kind: Kind) {
    let host = Host::new(kind, &kind.shell(STEP, 1));
    let copy = host.sandbox.tmp().join("mcpops");
    output(host.sandbox.script(r#"cp "$0" "$1" && "$1" install --yes"#).arg(&copy)).success();
    std::fs::remove_file(&copy).unwrap();
    host.start(&[]).finish().success();
    crate::install::hooks::program(&host.sandbox, "tmp/mcpops", "echo 'unrecognized subcommand' >&2; exit 2");
    host.start(&[]).finish().success();
    assert_eq!(host.lines_in("log"), 2);
}

fn a_guards_kill_interrupts_the_turn_on_the_codex_daemon() {
    // The model answers every refusal with another call, so only an interrupt ends the turn.
    let host = installed(Kind::Codex, &format!("rounds = 'forever'\n{}", Kind::Codex.shell("echo not yet", 1)));
    let sandbox = &host.sandbox;
    expect(sandbox, 0, "warn", "untrusted for");
    trust_codex_hooks(&host);
    assert!(!sandbox.run(&["doctor"]).success().stdout.contains("untrusted"));
    sandbox.config("[profiles.interactive]\non_loop = 'kill'");
    let daemon = Guard::spawn(&mut sandbox.program(&["codex", "app-server", "--listen", "unix://"]));
    wait_until("its socket", || sandbox.home().join(".codex/app-server-control/app-server-control.sock").exists());
    let command = sandbox.program(&["codex", "--remote", "unix://", "--sandbox", "danger-full-access", "task"]);
    let terminal = Terminal::sized(&command, 120, 40);

    let session = host.session_when("the kill", |session| session["state"] == "killed");
    terminal.wait_for("interrupted");
    let plan = || sandbox.run(&["kill", session["id"].as_str().unwrap(), "--dry-run"]).stdout;
    wait_until("the turn to end", || !plan().contains("Interrupts turn"));
    assert_eq!(detections(&session), ["loop"]);
    assert!(daemon.process().is_alive() && host.requests() <= 15, "{} requests", host.requests());
}

real_tests! {
    claude_obeys_an_operator: hold_release_block_and_kill_have_their_effect(Kind::Claude, "Bash", &["--continue"]);
    claude_keeps_its_permissions: the_users_permissions_and_hook_stay_whole();
    claude_works_without_mcpops: it_works_on_when_mcpops_is_gone_or_older(Kind::Claude);
    codex_daemon_is_interrupted_by_a_guard: a_guards_kill_interrupts_the_turn_on_the_codex_daemon();
    gemini_obeys_an_operator: hold_release_block_and_kill_have_their_effect(Kind::Gemini, "run_shell_command", &["--resume", "latest"]);
    gemini_works_without_mcpops: it_works_on_when_mcpops_is_gone_or_older(Kind::Gemini);
}
