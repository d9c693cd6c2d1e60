//! Every command gives a transcript's row to the same session.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::transcripts::{claude, journal, linked, reply, turn};

/// A run, `nightly`, that held the conversation `talk` from second 10 to second 20.
fn with_run(rows: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", rows);
    let events = [(10, json!({"opened": {}})), (11, linked(&sandbox, 10)), (20, json!({"ended": {}}))];
    journal(&sandbox, "nightly", &events);
    sandbox
}

/// The rows of one MCP call and its result.
fn call(second: i64, sku: &str) -> [Value; 2] {
    let mut asked = reply(second, sku, "claude-sonnet-4-6", json!({"output_tokens": 1}));
    asked["message"]["content"] =
        json!([{"type": "tool_use", "id": sku, "name": "mcp__shop__put", "input": {"sku": sku}}]);
    let content = json!([{"type": "tool_result", "tool_use_id": sku, "content": "stored"}]);
    let answered = json!({"type": "user", "timestamp": asked["timestamp"], "message": {"content": content}});
    [asked, answered]
}

fn tailed(sandbox: &Sandbox, id: &str) -> Vec<Value> {
    let lines = sandbox.run(&["tail", id, "--no-follow", "--json"]).success().stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn tail_and_export_show_the_turns_that_the_session_counts() {
    let sandbox = with_run(&[turn(0, "a", 1), turn(15, "b", 2), turn(50, "c", 4)]);
    let id = xxhash_rust::xxh3::xxh3_64(b"b");
    let copy = json!({"turn": {
        "id": id, "response": id, "model": "m", "tokens": {"output": 2}, "cost": 1,
        "source": "transcript", "pricing": "bundled", "partial": false,
    }});
    journal(&sandbox, "talk", &[(30, json!({"opened": {}})), (30, linked(&sandbox, 0)), (15, copy)]);
    let outputs = |entries: &[Value]| entries.iter().map(|entry| entry["tokens"]["output"].clone()).collect::<Value>();
    for (id, expected) in [("nightly", json!([2])), ("talk", json!([1, 4]))] {
        assert_eq!(outputs(&tailed(&sandbox, id)), expected, "{id}");
        assert_eq!(outputs(sandbox.json(&["export", id])["traffic"].as_array().unwrap()), expected, "{id}");
    }
}

#[test]
fn a_call_that_only_the_transcript_has_is_shown_with_its_excerpts() {
    let entries = tailed(&with_run(&call(15, "in-run")), "nightly");
    let call = entries.iter().find(|entry| entry["type"] == "call").unwrap();
    assert_eq!(call["request"], r#"{"sku":"in-run"}"#);
    assert!(call["response"].as_str().unwrap().contains("stored"), "{call}");
}

#[test]
fn writes_lists_the_calls_that_only_a_transcript_has() {
    let sandbox = with_run(&[call(15, "in-run"), call(50, "later")].concat());
    for (id, target) in [("nightly", "sku=in-run"), ("talk", "sku=later")] {
        let radius = sandbox.json(&["writes", id]);
        assert_eq!(radius["by_tool"], json!({"shop/put": 1}), "{id}");
        assert_eq!([&radius["writes"][0]["target"], &radius["writes"][0]["result"]], [target, "done"]);
    }
}

#[test]
fn a_write_that_runs_as_a_task_has_the_result_of_the_task() {
    let sandbox = Sandbox::new();
    let mut events = vec![json!({"opened": {}})];
    for id in [1, 2] {
        let call = json!({"call": {"id": id, "server": "shop", "name": "put", "role": "tool"}});
        events.extend([call, json!({"task_started": id}), json!({"reply": {"id": id, "outcome": "ok"}})]);
    }
    events.push(json!({"task_ended": {"id": 1, "outcome": "ok"}}));
    journal(&sandbox, "job", &(0..).zip(events).collect::<Vec<_>>());
    let writes = &sandbox.json(&["writes", "job"])["writes"];
    assert_eq!([&writes[0]["result"], &writes[1]["result"]], ["done", "outcome unknown"]);
}

#[test]
fn an_action_sees_a_conversation_without_the_rows_of_a_run() {
    let sandbox = with_run(&[call(0, "earlier"), call(15, "in-run")].concat());
    sandbox.run(&["recover", "talk", "--yes"]).success();
    let brief = std::fs::read_to_string(sandbox.state().join("sessions/talk/content/no-tenant/hand-over.txt")).unwrap();
    assert!(brief.contains("iteration 1,") && brief.matches("(done)").count() == 1, "{brief}");
    assert!(!brief.contains("sku"), "a purge could not find arguments that come from a transcript: {brief}");
}
