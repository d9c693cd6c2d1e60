//! A newer mcpops may write to the same journal, with guards that this build does not know.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use crate::long_sessions::tap;
use crate::support::{McpClient, Sandbox, assert_mentions};

/// Starts the session `job`, and appends these events to its journal.
fn start_with(sandbox: &Sandbox, events: &[Value]) -> McpClient {
    let mut client = tap(sandbox, "job");
    client.call("get", json!({}));
    let mut journal = File::options().append(true).open(sandbox.state().join("sessions/job/journal.jsonl")).unwrap();
    for event in events {
        journal.write_all(format!("\n{{\"v\":1,\"at\":1,\"e\":{event}}}\n").as_bytes()).unwrap();
    }
    client
}

fn detected(kind: &str, response: &str) -> Value {
    let message = format!("{kind} is spent");
    json!({"detected": {
        "kind": kind, "key": "", "severity": "critical", "response": response, "message": message, "advice": "",
    }})
}

#[test]
fn a_kill_by_an_unknown_guard_is_obeyed() {
    let sandbox = Sandbox::new();
    let _tap = start_with(&sandbox, &[json!({"killed": {"guard": "newer_guard"}})]);
    assert_eq!(sandbox.session("job")["state"], "killed");
    // A hold reads only the outline.
    assert_mentions(&sandbox.run(&["hold", "job", "--yes"]).exited(1).stderr, &["job was killed"]);
}

#[test]
fn an_unknown_guards_kill_is_carried_out_even_after_anothers_alert() {
    let sandbox = Sandbox::new();
    let _tap = start_with(&sandbox, &[detected("quota", "alert"), detected("newer_guard", "kill")]);
    let row = sandbox.session_when("job", "to be killed", |row| row["state"] == "killed");
    assert_mentions(&row.to_string(), &["quota is spent", "newer_guard is spent"]);
}

#[test]
fn a_hold_by_an_unknown_guard_lasts_until_a_release() {
    let sandbox = Sandbox::new();
    let mut client = start_with(&sandbox, &[json!({"held": {"guard": "newer_guard"}})]);
    let params = json!({"name": "put", "_meta": {"progressToken": "p"}});
    client.send(&json!({"jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": params}));
    assert_mentions(&client.receive().to_string(), &["held by a guard of a newer mcpops"]);
    sandbox.run(&["release", "job", "--yes"]).success();
    while client.receive()["id"] != 9 {}
    assert_eq!(sandbox.session("job")["iterations"], 2);
}
