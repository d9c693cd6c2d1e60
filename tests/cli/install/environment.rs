//! A server's own environment never moves its tap.

use std::process::Command;

use serde_json::{Value, json};

use super::{read, server};
use crate::doctor::expect;
use crate::faults::{Caller, MIRROR};
use crate::support::{MCPOPS, Sandbox, assert_mentions, output};

fn config(command: &[&str], env: &Value) -> String {
    json!({"mcpServers": {"files": {"command": command[0], "args": command[1..], "env": env}}}).to_string()
}

/// The server's command line with its environment before it, as a host starts it.
fn as_started(sandbox: &Sandbox) -> Vec<String> {
    let entry = server(&sandbox.home().join(".claude.json"));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let variables = entry["env"].as_object().unwrap().iter().map(|(name, value)| format!("{name}={}", text(value)));
    let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap()).map(text);
    ["env".to_owned()].into_iter().chain(variables).chain(words).collect()
}

fn assert_capped_at_two(command: &mut Command) {
    let mut caller = Caller::spawn(command);
    caller.passes(2);
    caller.send("one too many");
    assert_mentions(&caller.receive(), &["limit is 2"]);
}

#[test]
fn the_tap_obeys_our_config_and_the_server_keeps_its_variable() {
    for name in ["HOME", "MCPOPS_STATE_DIR", "MCPOPS_CONFIG", "CLAUDE_CONFIG_DIR"] {
        let sandbox = Sandbox::new();
        sandbox.config("[profiles.interactive]\nmax_iterations = 2");
        let (other, script) = (sandbox.root().join("other"), format!("echo ${name} >seen; {MIRROR}"));
        let original = config(&["sh", "-c", &script], &json!({name: other}));
        let path = sandbox.write("home/.claude.json", &original);
        assert_mentions(&sandbox.run(&["install", "--dry-run"]).success().stdout, &["--state-dir", "--config"]);
        sandbox.run(&["install", "--yes"]).success();
        expect(&sandbox, 0, "ok", "tapped on 1 of 1 server");

        assert_capped_at_two(&mut sandbox.program(&as_started(&sandbox)));
        assert_eq!(sandbox.written("seen").trim(), other.to_str().unwrap());
        assert!(!other.exists() && sandbox.sessions().iter().any(|session| session["iterations"] == 2), "{name}");
        assert_mentions(&sandbox.run(&["install"]).success().stdout, &["1 server already wrapped"]);
        sandbox.run(&["uninstall", "--yes"]).success();
        assert_eq!(read(&path), original);
    }
}

#[test]
fn with_no_config_file_the_tap_runs_quietly_and_joins_a_run_in_another_state_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.claude.json", config(&["sh", "-c", MIRROR], &json!({"HOME": sandbox.tmp()})));
    sandbox.run(&["install", "--yes"]).success();
    expect(&sandbox, 0, "ok", "wrapped");
    assert_eq!(output(&mut sandbox.program(&as_started(&sandbox))).success().stderr, "");

    let run = ["run", "--state-dir", "elsewhere", "--max-iterations", "2"];
    assert_capped_at_two(&mut sandbox.around(&run, &as_started(&sandbox)));
}

#[test]
fn a_path_below_home_in_our_config_stays_in_our_home() {
    let sandbox = Sandbox::new();
    sandbox.config("incidents.dir = '~/filed'\n[profiles.interactive]\nmax_iterations = 2");
    sandbox.write("home/.claude.json", config(&["sh", "-c", MIRROR], &json!({"HOME": sandbox.tmp()})));
    sandbox.run(&["install", "--yes"]).success();
    let mut caller = Caller::spawn(&mut sandbox.program(&as_started(&sandbox)));
    caller.passes(2);
    caller.send("one too many");
    crate::support::wait_until("the incident", || sandbox.home().join("filed").exists());
}

#[test]
fn an_earlier_tap_fails_the_doctor_and_is_repaired_with_its_own_options_kept() {
    let sandbox = Sandbox::new();
    let (env, own) = (json!({"HOME": "/srv/second-account"}), sandbox.write("own.toml", ""));
    let tap = [MCPOPS, "wrap", "--name", "files", "--config", own.to_str().unwrap(), "--", "echo", "served"];
    let path = sandbox.write("home/.claude.json", config(&tap, &env).replace("\",\"", "\", \""));
    expect(&sandbox, 1, "fail", "its own HOME moves the tap");
    expect(&sandbox, 1, "warn", "observed");
    sandbox.run(&["install", "--yes"]).success();
    expect(&sandbox, 0, "ok", "tapped on 1 of 1 server");
    assert_eq!(server(&path)["args"][4], json!(own));
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&path), config(&["echo", "served"], &env).replace("\",\"", "\", \""));
}

#[test]
fn a_tap_written_by_hand_is_told_what_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.cursor/mcp.json", config(&["mcpops", "wrap", "--", "x"], &json!({"HOME": "/srv/other"})));
    assert_mentions(&sandbox.run(&["doctor"]).exited(1).stdout, &["--state-dir, --config", "add what it lacks"]);
}

#[test]
fn every_form_of_environment_counts_and_one_that_changes_nothing_does_not() {
    let cases = [
        ("home/.codex/config.toml", "[mcp_servers.a]\ncommand = 'x'\n[mcp_servers.a.env]\nHOME = '/b'\n", true),
        ("home/.codex/config.toml", "mcp_servers.a = { command = 'x', env = { CODEX_HOME = '/b' } }", true),
        ("home/.gemini/settings.json", r#"{"mcpServers": {"a": {"command": "x", "env": {"HOME": ""}}}}"#, true),
        ("work/.vscode/mcp.json", r#"{"servers": {"a": {"command": "x", "envFile": ".env"}}}"#, true),
        ("work/.vscode/mcp.json", r#"{"servers": {"a": {"command": "x", "env": {"HOME": null}}}}"#, true),
        ("work/.mcp.json", r#"{"mcpServers": {"a": {"command": "x", "env": {"HOME": "${HOME}", "A": "b"}}}}"#, false),
    ];
    for (path, text, is_moved) in cases {
        let sandbox = Sandbox::new();
        let path = sandbox.write(path, text);
        sandbox.run(&["install", "--yes"]).success();
        let written = read(&path);
        assert_eq!(
            ["--state-dir", "--config", "--tap-env"].map(|flag| written.contains(flag)),
            [is_moved; 3],
            "{written}"
        );
        sandbox.run(&["uninstall", "--yes"]).success();
        assert_eq!(read(&path), text);
    }
}
