//! A storm escalates, and work that only looks like one is left alone.

use serde_json::{Value, json};

use super::played::{Kind, Played};
use super::run_scenario;
use crate::support::{Sandbox, assert_mentions, detections, text_result};

fn severities(session: &Value) -> Vec<&str> {
    let found = session["detections"].as_array().unwrap().iter();
    found.map(|fault| fault["severity"].as_str().unwrap()).collect()
}

fn fail(tap: &mut Played, tool: &str, arguments: Value, error: &str) {
    tap.exchange("tools/call", json!({"name": tool, "arguments": arguments}), text_result(error, true));
}

#[test]
fn twelve_identical_failures_are_warned_of_then_refused_then_killed() {
    for (error, admitted) in [("no such table", 5), ("socket hang up", 8)] {
        let sandbox = Sandbox::new();
        let storm = format!(
            "model.steps = [{{ tool = 'web/fetch', times = 12 }}]\nservers.web.tools.fetch = {{ error = '{error}' }}"
        );
        let stderr = run_scenario(&sandbox, &[], &storm).0.exited(124).stderr;
        assert_mentions(&stderr, &["that call is refused", "storm_errors", "run `mcpops recover job --fit`"]);
        assert!(!stderr.contains("SESSION"), "{stderr}");
        let session = sandbox.session("job");
        assert_eq!([&session["state"], &session["iterations"]], [&json!("killed"), &json!(admitted)]);
        assert_eq!(detections(&session), ["error_storm", "error_storm"]);
        assert_eq!(severities(&session), ["critical", "warning"]);
    }
}

#[test]
fn an_agent_that_heeds_the_refusal_finishes_its_job() {
    let sandbox = Sandbox::new();
    let heeding = r#"
        model.steps = [{ tool = "web/fetch", times = 6 }, { tool = "web/search" }]
        servers.web.tools.fetch = { error = "the disk is full" }
        servers.web.tools.search = { text = "found" }"#;
    run_scenario(&sandbox, &[], heeding).0.success();
    let session = sandbox.session("job");
    assert_eq!([&session["state"], &session["iterations"]], [&json!("ended"), &json!(6)]);
}

#[test]
fn an_error_is_read_beside_the_arguments_of_its_call() {
    for kind in [Kind::Wrap, Kind::Proxy] {
        let mut tap = Played::new(kind, "");
        for round in 0..4 {
            let id = format!("5e0c9a1{round}-7c1d-4e2a-9b3f-0a1b2c3d4e5f");
            fail(&mut tap, "refund", json!({"id": id}), &format!("Payment {id} was refunded before"));
        }
        fail(&mut tap, "pay", json!({"from": 7}), "insufficient balance");
        let code = "// rate limit\nconst options = { retryAfter: 30 };";
        fail(&mut tap, "edit", json!({"old": code}), &format!("No match for:\n{code}"));
        fail(&mut tap, "lint", json!({}), r#"a.js:1 no semicolon: throw Error("rate limit, retry after 30 seconds")"#);
        assert_eq!(tap.sandbox.session("job")["detections"], json!([]));
        assert_eq!(tap.sandbox.json(&["servers"])[0]["status"], "degraded");

        fail(&mut tap, "edit", json!({"old": code}), "429 Too Many Requests");
        assert_eq!(detections(&tap.sandbox.session("job")), ["rate_limit"]);
        assert_eq!(tap.sandbox.json(&["servers"])[0]["status"], "limited");
    }
}
