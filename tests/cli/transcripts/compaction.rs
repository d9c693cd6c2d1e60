//! What Claude Code is billed for beyond its responses: compactions and advice.

use serde_json::{Value, json};

use super::{claude, reply, session_of, stamp};
use crate::support::Sandbox;

const MODEL: &str = "claude-sonnet-4-6";

fn boundary(second: i64, metadata: Value) -> Value {
    json!({"type": "system", "subtype": "compact_boundary", "timestamp": stamp(second), "compactMetadata": metadata})
}

fn summary(second: i64, tokens: usize) -> Value {
    let message = json!({"content": "x".repeat(4 * tokens - 2)});
    json!({"type": "user", "timestamp": stamp(second), "isCompactSummary": true, "message": message})
}

fn totals(input: u64, output: u64) -> Value {
    let usage = json!({"inputTokens": input, "outputTokens": output});
    json!({"type": "cost-state", "modelUsage": {format!("{MODEL}[1m]"): usage, "claude-haiku-4-5": {"inputTokens": 9}}})
}

fn uncached(second: i64, id: &str) -> Value {
    reply(second, id, MODEL, json!({"input_tokens": 100_000}))
}

fn tokens(session: &Value) -> [u64; 4] {
    ["input", "output", "cache_read", "cache_write"].map(|kind| session["tokens"][kind].as_u64().unwrap())
}

#[test]
fn a_compaction_is_estimated_from_its_context_its_cache_and_its_summary() {
    let cached =
        reply(0, "a", MODEL, json!({"cache_read_input_tokens": 90_000, "cache_creation_input_tokens": 10_000}));
    let after = |second, metadata| session_of(&[cached.clone(), boundary(second, metadata), summary(second, 2_000)]);
    let warm = after(10, json!({"preTokens": 130_000}));
    assert_eq!((tokens(&warm), &warm["cost_is_lower_bound"]), ([30_000, 2_000, 190_000, 10_000], &json!(true)));
    assert_eq!(tokens(&after(600, json!({"preTokens": 130_000}))), [30_000, 2_000, 90_000, 110_000]);
    assert_eq!(tokens(&after(10, json!({"preTokens": 130_000, "preservedSegment": {}}))), [0, 2_000, 190_000, 10_000]);
}

#[test]
fn the_hosts_totals_replace_the_estimates_in_each_run_of_a_conversation() {
    let size = || json!({"preTokens": 100_000});
    let first = [uncached(0, "a"), boundary(1, size()), uncached(2, "b"), boundary(3, size()), totals(250_001, 700)];
    let settled = session_of(&first);
    assert_eq!((tokens(&settled), &settled["cost_is_lower_bound"]), ([250_001, 700, 0, 0], &json!(false)));
    let resumed = [&first[..], &[uncached(4, "c"), boundary(5, size()), totals(470_001, 900)]].concat();
    assert_eq!(tokens(&session_of(&resumed)), [470_001, 900, 0, 0]);
}

#[test]
fn totals_that_hold_more_than_compactions_change_nothing() {
    assert_eq!(tokens(&session_of(&[uncached(0, "a"), totals(101_000, 50)]))[0], 100_000);
    let rows = |input| [uncached(0, "a"), boundary(1, json!({"preTokens": 100_000})), totals(input, 0)];
    assert_eq!([5_000_000, 100_000, 7].map(|input| tokens(&session_of(&rows(input)))[0]), [200_000; 3]);

    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &rows(300_000));
    claude(&sandbox, "talk/subagents/agent-1", &[uncached(0, "b")]);
    assert_eq!(tokens(&sandbox.session("talk"))[0], 300_000);
}

#[test]
fn a_compaction_that_has_a_file_of_its_own_is_not_estimated_too() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[uncached(0, "a"), boundary(2, json!({"preTokens": 100_000}))]);
    claude(&sandbox, "talk/subagents/agent-acompact-1", &[uncached(1, "b")]);
    assert_eq!(tokens(&sandbox.session("talk"))[0], 200_000);
}

#[test]
fn recorded_compactions_count_exactly_even_if_they_failed_and_no_other_side_request_does() {
    let call = |second, source, members: Value| {
        let mut attachment = members;
        attachment["source"] = json!(source);
        json!({"type": "attachment", "timestamp": stamp(second), "attachment": attachment})
    };
    let came = |input: u64| json!({"came": {"usage": {"input_tokens": input}}});
    let sent = call(1, "compact", json!({"sent": {"model": "claude-haiku-4-5"}}));
    let record = [
        sent,
        call(2, "compact", came(70_000)),
        call(2, "title", came(9)),
        call(5, "compact", came(20_000)),
        call(7, "compact", came(10_000)),
    ];
    let sandbox = Sandbox::new();
    let size = || json!({"preTokens": 100_000});
    let file = claude(
        &sandbox,
        "talk",
        &[uncached(0, "a"), boundary(3, size()), summary(3, 9), uncached(4, "b"), boundary(6, size())],
    );
    sandbox.write(file.with_extension("").join("subagents/model-calls/calls.jsonl.record"), super::lines(&record));
    let session = sandbox.session("talk");
    assert_eq!((tokens(&session), &session["cost_usd"]), ([300_000, 0, 0, 0], &json!(0.7)));
}

#[test]
fn advice_counts_once_for_its_response_under_its_own_model() {
    let advice = json!({"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 200_000});
    let usage =
        json!({"input_tokens": 100_000, "iterations": [{"type": "message", "input_tokens": 100_000}, advice, advice]});
    let sandbox = Sandbox::new();
    let nothing = reply(1, "b", MODEL, json!({"input_tokens": 0}));
    claude(&sandbox, "talk", &[reply(0, "a", MODEL, usage.clone()), nothing, reply(2, "a", MODEL, usage)]);
    assert_eq!(sandbox.session("talk")["cost_usd"], 2.3);
    let report = sandbox.json(&["report", "--by", "model"]);
    let advisor = report.as_array().unwrap().iter().find(|row| row["model"] == "claude-opus-5");
    assert_eq!(advisor.unwrap()["cost_usd"], 2.0);
}
