//! The traces that `watch` exports.

pub mod collector;
mod delivery;

use serde_json::{Value, json};

use self::collector::Collector;
use crate::meter::rig::{ANTHROPIC, Rig};
use crate::support::{ANSWERING, McpClient, Sandbox, call_line};
use crate::transcripts::{claude, now, turn};

/// A script that makes this many calls of `shop/fetch`, each with other arguments, and waits for no reply.
pub fn calling(calls: usize) -> String {
    let call = r#"{"jsonrpc":"2.0","id":&,"method":"tools/call","params":{"name":"fetch","arguments":{"private":&}}}"#;
    let server = r#"sed -u 's/"method.*private":/"result":{"content":[],"private":{"n":/'"#;
    format!("seq {calls} | sed 's|.*|{call}|' | $0 wrap --name shop -- {server} >/dev/null")
}

fn run(sandbox: &Sandbox, flags: &[&str], script: &str) {
    crate::support::output(&mut sandbox.around_script(&[&["run"], flags].concat(), script));
}

fn pick(span: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| span[key].clone()).collect()
}

#[test]
fn a_run_is_one_trace_with_its_calls_its_refusals_and_its_guards() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    run(&sandbox, &["--session", "job", "--tenant", "acme", "--max-iterations", "2"], &calling(3));
    let _watch = collector.watch(&sandbox, "");
    let request = collector.accept();
    assert!(request.head.starts_with("POST /v1/traces "), "{}", request.head);
    assert_eq!(request.header("content-type"), Some("application/x-protobuf"));

    let root = collector.until("job", "invoke_agent sh");
    assert_eq!(pick(&root, &["parent", "kind", "service.name", "mcpops.iterations"]), json!(["", 1, "mcpops", 2]));
    assert_eq!(root["mcpops.run_id"], sandbox.session("job")["run_id"]);
    assert!(root.get("mcpops.cost_usd").is_none(), "an unknown cost is shown: {root}");
    for span in collector.spans.iter().filter(|span| **span != root) {
        assert_eq!(pick(span, &["trace", "parent", "mcpops.tenant"]), json!([root["trace"], root["id"], "acme"]));
        let times = [&root["start"], &span["start"], &span["end"], &root["end"]].map(Value::as_u64);
        assert!(times.is_sorted(), "{span} lies outside {root}");
    }
    let keys = ["kind", "mcp.method.name", "gen_ai.tool.name", "mcpops.outcome", "mcpops.guard.kind", "failed"];
    let mut calls: Vec<Value> = collector.named("job", "tools/call fetch").iter().map(|it| pick(it, &keys)).collect();
    calls.sort_by_key(Value::to_string);
    let answered = json!([3, "tools/call", "fetch", "ok", null, false]);
    assert_eq!(
        calls,
        [answered.clone(), answered, json!([3, "tools/call", "fetch", "refused", "iteration_cap", true])]
    );
    assert_eq!(collector.named("job", "guard iteration_cap").len(), 1);
    assert!(!collector.text.contains("private"));
    collector.assert_each_span_came_once();
}

#[test]
fn a_live_session_sends_its_spans_as_they_finish_and_its_root_last() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    let _watch = collector.watch(&sandbox, "");
    let failing = ANSWERING.replace("[]", r#"[{"type":"text","text":"private words"}],"isError":true"#);
    let mut agent = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "job"], &failing));
    agent.send_bytes(call_line(1, "fetch").as_bytes());
    agent.receive();
    assert_eq!(pick(&collector.until("job", "tools/call"), &["failed", "error.type"]), json!([true, "tool_error"]));
    let coded = ANSWERING.replace(r#""result":{"content":[]}"#, r#""error":{"code":-32602,"message":"private"}"#);
    let mut other = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "other"], &coded));
    other.send_bytes(call_line(1, "fetch").as_bytes());
    assert_eq!(collector.until("other", "tools/call")["error.type"], "-32602");
    sandbox.run(&["hold", "job", "--yes", "--reason", "private reason"]).success();
    assert!(collector.until("job", "hold")["mcpops.operator"].is_string());
    assert!(collector.named("job", "invoke_agent").is_empty());

    sandbox.run(&["kill", "job", "--yes"]).success();
    agent.child.finish();
    assert_eq!(pick(&collector.until("job", "invoke_agent"), &["failed", "error.type"]), json!([true, "killed"]));
    assert_eq!(collector.named("job", "kill").len(), 1);
    assert!(!collector.text.contains("private"));
    collector.assert_each_span_came_once();
}

#[test]
fn a_response_is_sent_once_with_its_final_counts() {
    let (mut rig, mut collector) = (Rig::new(), Collector::new());
    let _watch = collector.watch(&rig.sandbox, "");
    let ask = || rig.ask(ANTHROPIC, "POST /v1/messages", &[], r#"{"model":"claude-opus-5","system":"private"}"#);
    let (mut client, mut provider) = (ask(), rig.stream());
    client.receive_head();
    let mut relay = |event: Value| {
        provider.send_chunk(&format!("data: {event}\n\n"));
        client.expect(&format!("data: {event}\n\n"));
    };
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 3});
    relay(json!({"type": "message_start", "message": {"id": "msg_1", "model": "claude-opus-5", "usage": usage}}));

    let mut other = ask();
    rig.serve(529, &[], r#"{"type":"error","error":{"type":"overloaded_error","message":"private words"}}"#);
    other.receive();
    let failure = collector.until("job", "chat claude-opus-5");
    assert_eq!(pick(&failure, &["error.type", "mcpops.error.class"]), json!(["529", "overloaded"]));
    assert_eq!(collector.spans.len(), 1, "a response that still streams was sent");

    relay(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 50}}));
    relay(json!({"type": "message_stop"}));
    provider.send_chunk("");
    client.receive_chunk();
    rig.end_agent();
    let root = collector.until("job", "invoke_agent");
    let [_, response] = collector.named("job", "chat")[..] else { panic!("{:#?}", collector.spans) };
    let totals = ["gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "mcpops.cost_usd"];
    assert_eq!(pick(response, &totals), json!([123, 50, rig.session()["cost_usd"]]));
    assert_eq!(pick(&root, &totals), pick(response, &totals));
    let keys = ["gen_ai.provider.name", "gen_ai.usage.cache_read.input_tokens", "mcpops.cost_is_estimate"];
    assert_eq!(pick(response, &keys), json!(["anthropic", 20, false]));
    assert!(!collector.text.contains("private"));
}

#[test]
fn a_conversation_is_traced_from_its_transcript_and_may_go_on() {
    let (sandbox, mut collector, start) = (Sandbox::new(), Collector::new(), now() - 900);
    let user = |content: Value| json!({"type": "user", "timestamp": turn(start, "", 0)["timestamp"], "message": {"content": content}});
    let mut asks = turn(start, "msg_1", 9);
    asks["message"]["content"] =
        json!([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "private"}}]);
    let result = user(json!([{"type": "tool_result", "tool_use_id": "t", "content": "private"}]));
    let mut rows = vec![user(json!("a private prompt")), turn(start, "msg_1", 2), asks, result];
    claude(&sandbox, "talk", &rows);
    let _watch = collector.watch(&sandbox, "");
    let root = collector.until("talk", "invoke_agent claude");
    assert_eq!(pick(&root, &["gen_ai.conversation.id", "gen_ai.usage.output_tokens"]), json!(["talk", 9]));
    let names: Vec<&Value> = collector.spans.iter().map(|span| &span["name"]).collect();
    assert_eq!(names, ["execute_tool Bash", "chat claude-sonnet-4-6", "invoke_agent claude"]);

    rows.push(turn(start + 300, "msg_2", 1));
    claude(&sandbox, "talk", &rows);
    assert_eq!(pick(&collector.until("talk", "resumed"), &["parent", "mcpops.turns"]), json!([root["id"], 2]));
    assert_eq!(collector.spans.len(), 5);
    assert!(!collector.text.contains("private"));
    collector.assert_each_span_came_once();
}

#[test]
fn the_first_start_leaves_old_sessions_out_unless_it_is_asked() {
    let (sandbox, mut collector) = (Sandbox::new(), Collector::new());
    claude(&sandbox, "old", &[turn(now() - 3 * 86_400, "msg_1", 1)]);
    claude(&sandbox, "recent", &[turn(now() - 3_600, "msg_2", 1)]);
    let mut watch = collector.watch(&sandbox, "");
    collector.until("recent", "invoke_agent");
    watch.process().signal(rustix::process::Signal::TERM);
    watch.finish().success();
    assert!(collector.endpoint.is_idle() && collector.named("old", "").is_empty());

    let _watch = collector.watch(&sandbox, "backfill_hours = 100");
    collector.until("old", "invoke_agent");
    collector.assert_each_span_came_once();
}
