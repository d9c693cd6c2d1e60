//! Calls that run as MCP tasks, in both protocol versions and through both taps.

use serde_json::{Value, json};

use super::played::{Kind, Played};
use crate::support::{Guard, assert_mentions, detections, text_result, wait_for};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CASES: [(Kind, bool); 4] = [(Kind::Wrap, false), (Kind::Wrap, true), (Kind::Proxy, false), (Kind::Proxy, true)];

fn start(tap: &mut Played, is_modern: bool, job: &str, id: &str, arguments: Value) {
    let mut params = json!({"name": "build", "arguments": arguments, "_meta": {"dev.mcpops/session": job}});
    let mut result = json!({"task": {"taskId": id, "status": "working"}});
    if is_modern {
        params["_meta"][VERSION] = json!("2026-07-28");
        result = json!({"resultType": "task", "taskId": id, "status": "working"});
    }
    tap.exchange("tools/call", params, result);
}

fn finish(tap: &mut Played, is_modern: bool, id: &str, mut result: Value) -> Value {
    let (params, mut status) = (json!({"taskId": id}), json!({"taskId": id, "status": "completed"}));
    if is_modern {
        status["result"] = result;
        return tap.exchange("tasks/get", params, status);
    }
    tap.exchange("tasks/get", params.clone(), status);
    result["_meta"] = json!({"io.modelcontextprotocol/related-task": params});
    tap.exchange("tasks/result", params, result)
}

/// Returns the request, once it is answered.
fn accept_cancellation(tap: &mut Played, id: &str) -> Value {
    let request = tap.server_receives();
    assert_eq!([&request["method"], &request["params"]["taskId"]], ["tasks/cancel", id]);
    tap.server_sends(&json!({"jsonrpc": "2.0", "id": request["id"], "result": {}}));
    request
}

#[test]
fn identical_tasks_are_a_loop_only_when_their_results_are_the_same() {
    for (kind, is_modern) in CASES {
        let mut tap = Played::new(kind, "");
        let mut run = |round: u32, text: String| {
            let id = format!("t{round}");
            start(&mut tap, is_modern, "job", &id, json!({}));
            finish(&mut tap, is_modern, &id, text_result(&text, false));
            detections(&tap.sandbox.session("job")).join(" ")
        };
        let seen: Vec<_> = (0..10).map(|round| run(round, format!("{} files built", round.min(5)))).collect();
        assert_eq!((seen[..9].concat(), &*seen[9]), (String::new(), "loop"), "{kind:?} {is_modern}");
    }
}

#[test]
fn polling_is_no_loop_but_starting_a_task_again_instead_is() {
    let mut tap = Played::new(Kind::Wrap, "");
    start(&mut tap, true, "job", "t", json!({}));
    (0..30).for_each(|_| _ = tap.exchange("tasks/get", json!({"taskId": "t"}), json!({"status": "working"})));
    (1..9).for_each(|round| start(&mut tap, true, "job", &format!("t{round}"), json!({})));
    assert_eq!(tap.sandbox.session("job")["detections"], json!([]));
    start(&mut tap, true, "job", "last", json!({}));
    assert_mentions(&tap.sandbox.session("job").to_string(), &["crm/build started the same task 10 times"]);
}

#[test]
fn a_tasks_error_counts_once_and_for_its_tool() {
    for (kind, is_modern) in CASES {
        let mut tap = Played::new(kind, "[profiles.unattended]\non_error_storm = 'alert'");
        for round in 0..3 {
            let id = format!("t{round}");
            start(&mut tap, is_modern, "job", &id, json!({"target": round}));
            (0..2).for_each(|_| _ = finish(&mut tap, is_modern, &id, text_result("the disk is full", true)));
        }
        let session = tap.sandbox.session("job");
        assert_eq!(
            (detections(&session), &session["errors"]),
            (vec!["error_storm"], &json!(3)),
            "{kind:?} {is_modern}"
        );
        assert_mentions(&session["detections"].to_string(), &["crm/build"]);
    }
}

#[test]
fn another_tenants_result_is_withheld_even_from_the_reply_that_announces_the_task() {
    let mut tap = Played::new(Kind::Wrap, "");
    let signed = json!({"requested": {"client_id": "b"}, "resolved": {"client_id": "a"}, "voice": "SECRET"});
    let result = json!({"content": [], "structuredContent": signed});
    let task = json!({"resultType": "task", "taskId": "t", "status": "completed", "result": result});
    let got = tap.exchange("tools/call", json!({"name": "build", "arguments": {"client_id": "b"}}), task).to_string();
    assert!(got.contains("withheld") && !got.contains("SECRET"), "{got}");
}

#[test]
fn a_kill_cancels_running_tasks_before_their_server_stops() {
    for (kind, is_modern) in CASES.into_iter().chain([(Kind::Supervised, true)]) {
        let mut tap = Played::new(kind, "");
        start(&mut tap, is_modern, "job", "done", json!({"n": 1}));
        finish(&mut tap, is_modern, "done", text_result("built", false));
        start(&mut tap, is_modern, "job", "running", json!({"n": 2}));
        let mut kill = Guard::spawn(&mut tap.sandbox.command(&["kill", "job", "--yes"]));
        let request = accept_cancellation(&mut tap, "running");
        assert_eq!(request["params"]["_meta"], if is_modern { json!({VERSION: "2026-07-28"}) } else { json!(null) });
        if let Some(sent) = &tap.http_request {
            let headers = ["authorization", "mcp-session-id", "mcp-name"].map(|name| sent.header(name));
            assert_eq!(headers, [Some("Bearer dummy"), Some("s"), is_modern.then_some("running")]);
        }
        kill.finish().success();
    }
}

#[test]
fn a_jobs_kill_by_a_person_or_a_guard_cancels_only_that_jobs_tasks() {
    for kind in [Kind::Wrap, Kind::Proxy] {
        let mut tap = Played::new(kind, "[profiles.unattended]\nmax_iterations = 1\nrefusals_before_kill = 1");
        ["spared", "killed", "capped"].into_iter().for_each(|job| start(&mut tap, true, job, job, json!({})));
        tap.sandbox.run(&["kill", "killed", "--yes"]).success();
        accept_cancellation(&mut tap, "killed");
        let params = json!({"name": "more", "_meta": {"dev.mcpops/session": "capped"}});
        tap.client_sends(&json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params}));
        accept_cancellation(&mut tap, "capped");
        let note = wait_for("the note", || tap.sandbox.traffic_named("capped", "task_cancel").pop());
        assert_mentions(&note.to_string(), &["crm/build", "the server accepted it"]);
        assert!(tap.sandbox.traffic_named("spared", "task_cancel").is_empty());
    }
}
