//! A broken contract refuses a call however it reaches the gate: after a wait, oversized or uninspected.

use serde_json::json;

use super::logs;
use crate::support::{McpClient, Sandbox, StandIn, assert_mentions, call_line};

const DRIFT: [&str; 2] = ["refused", "input.duration: was removed"];

/// Holds the session with a call waiting, lets the tap see a breaking change, and returns the call's answer.
fn answer_after_drift(sandbox: &Sandbox, server: &StandIn<'_>, client: &mut McpClient, tool: &str) -> String {
    sandbox.run(&["hold", "job", "--yes"]).success();
    client.send_bytes(call_line(100, tool).as_bytes());
    server.set_tools(&logs("lookback"));
    client.tool_names();
    sandbox.run(&["release", "job", "--yes"]).success();
    client.receive().to_string()
}

#[test]
fn a_held_call_is_refused_for_drift_found_while_it_waited() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "logs", &logs("duration"));
    let mut client = server.tapped("job", "unattended");
    assert_mentions(&answer_after_drift(&sandbox, &server, &mut client, "query"), &DRIFT);
    assert_eq!((server.calls("query"), &sandbox.session("job")["iterations"]), (0, &json!(0)));

    answer_after_drift(&sandbox, &server, &mut client, "other");
    assert_eq!(server.calls("other"), 1);
}

#[test]
fn no_judge_is_asked_about_a_held_write_that_drift_refuses() {
    let sandbox = Sandbox::new();
    sandbox.config("[[servers.logs.judges]]\ntools = ['query']\ncommand = ['sh', '-c', 'touch judged; echo pass']");
    let server = StandIn::new(&sandbox, "logs", &logs("duration"));
    let mut client = server.tapped("job", "unattended");
    assert_mentions(&answer_after_drift(&sandbox, &server, &mut client, "query"), &DRIFT);
    assert!(!sandbox.work().join("judged").exists());

    sandbox.run(&["preflight", "logs", "--accept"]).success();
    assert_eq!(client.call("query", json!({}))["isError"], false);
    assert!(sandbox.work().join("judged").exists());
}

#[test]
fn drift_refuses_a_call_that_is_not_inspected() {
    let sandbox = Sandbox::new();
    sandbox.set_env("MCPOPS_PANIC_ON", "unreadable");
    let server = StandIn::new(&sandbox, "logs", &logs("duration"));
    let mut client = server.tapped("job", "unattended");
    server.set_tools(&logs("lookback"));
    client.tool_names();
    for text in ["unreadable".to_owned(), "x".repeat(33 << 20)] {
        let call = call_line(100, "query").replace("{}", &format!(r#"{{"text":"{text}"}}"#));
        client.send_bytes(call.as_bytes());
        assert_mentions(&client.receive().to_string(), &DRIFT);
    }
    assert_eq!(server.calls("query"), 0);
}

#[test]
fn a_call_counts_though_the_checks_before_its_admission_panic() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "logs", &logs("duration"));
    sandbox.set_env("MCPOPS_PANIC_ON", "the checks before admission");
    assert_eq!(server.tapped("job", "unattended").call("query", json!({}))["isError"], false);
    assert_eq!(sandbox.session("job")["iterations"], 1);
}
