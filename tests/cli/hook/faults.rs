//! A hook never breaks its host.

use std::fs;

use serde_json::{Value, json};

use super::{Host, ID, answer, denies, with};
use crate::support::{Guard, Sandbox};

#[test]
fn a_bad_command_line_exits_with_zero_and_prints_no_answer() {
    let sandbox = Sandbox::new();
    let lines: [&[&str]; 6] = [
        &["hook"],
        &["hook", "cursor"],
        &["hook", "claude", "--newer"],
        &["--newer", "hook", "claude"],
        &["--read-only", "hook", "claude"],
        &["--config", "run", "hook", "claude", "extra"],
    ];
    for line in lines {
        let output = sandbox.run(line).success();
        assert!(output.stdout.is_empty() && !output.stderr.is_empty(), "{line:?}: {output:?}");
    }
    sandbox.run(&["kill", "hook", "--newer"]).exited(2);
}

#[test]
fn bad_input_passes_and_leaves_a_gap_in_the_session_that_it_names() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let whole = host.shell("ls").to_string();
    let escaping = with(host.shell("ls"), json!({"session_id": "../../x"})).to_string();
    for input in [&b""[..], b"\xff\x00", b"[]", b"{}", b"null", escaping.as_bytes(), &vec![b'['; 100_000]] {
        assert_eq!(answer(host.start_with(input)), Value::Null);
    }
    assert_eq!(host.send(&host.event("SomethingNewer", json!({}))), Value::Null);
    assert_eq!(sandbox.sessions().len(), 0);

    host.send(&host.prompt());
    assert_eq!(answer(host.start_with(&whole.as_bytes()[..whole.len() - 2])), Value::Null);
    assert_eq!(host.send(&with(host.shell("ls"), json!({"tool_name": 7}))), Value::Null);
    assert_eq!(host.row()["dropped_records"], 2);
}

#[test]
fn an_event_over_the_inspection_limit_passes_as_uninspected_unless_its_tool_is_blocked() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let large = |event: &Value| event.to_string().replace("LARGE", &"x".repeat(33 << 20));
    let write = host.before("Write", json!({"content": "LARGE"}));
    assert_eq!(answer(host.start_with(large(&write).as_bytes())), Value::Null);
    assert_eq!(answer(host.start_with(large(&host.after(&write, "done")).as_bytes())), Value::Null);
    let calls = host.calls();
    assert_eq!((calls.len(), &calls[0]["tool"], &calls[0]["outcome"]), (1, &json!("Write"), &json!("uninspected")));
    assert_eq!(sandbox.traffic_named(ID, "uninspected").len(), 2);
    host.operate("block", &["Write"]);
    let next = large(&host.before("Write", json!({"content": "LARGE"})));
    assert!(denies(&answer(host.start_with(next.as_bytes()))));
}

#[test]
fn after_a_panic_the_call_runs_and_a_kill_still_holds() {
    let sandbox = Sandbox::new();
    sandbox.set_env("MCPOPS_PANIC_ON", "BOOM");
    let host = Host::new(&sandbox, "gemini");
    assert_eq!(host.send(&host.shell("echo BOOM")), Value::Null);
    assert_eq!((&host.row()["builtin_calls"], &host.row()["dropped_records"]), (&json!(1), &json!(1)));
    host.operate("kill", &[]);
    assert!(denies(&host.send(&host.shell("echo BOOM"))));
}

#[test]
fn on_a_full_disk_the_call_runs_a_kill_still_holds_and_the_gap_is_recorded_later() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    let without_room = || {
        sandbox.write("work/event", host.shell("ls").to_string());
        answer(Guard::spawn(&mut sandbox.script("(ulimit -f 0; $0 hook claude <event || echo failed) | cat")))
    };
    assert_eq!(without_room(), Value::Null);
    host.send(&host.prompt());
    assert_eq!(without_room(), Value::Null);
    host.send(&host.prompt());
    assert_eq!(host.row()["dropped_records"], 2);
    host.operate("kill", &[]);
    assert!(denies(&without_room()));
}

#[test]
fn a_broken_config_or_state_directory_stops_no_call() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "codex");
    let config = sandbox.config("[profiles.interactive]\nmax_iterations = 0");
    host.send(&host.prompt());
    fs::write(config, "[profiles").unwrap();
    let other = Host { conversation: "22222222-other", ..Host::new(&sandbox, "codex") };
    assert_eq!(other.call(&other.shell("ls"), "a"), Value::Null);
    assert!(denies(&other.send(&other.before("mcp__shop__find", json!({})))), "the last good config applies");

    sandbox.set_env("MCPOPS_STATE_DIR", sandbox.write("a-file", ""));
    assert_eq!(host.call(&host.shell("ls"), "a"), Value::Null);
}
