//! Transcripts that were archived, compressed, cut of their last line ending, or written by an older host.

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};

use super::{claude, lines, outputs, stamp, turn};
use crate::support::Sandbox;

const LIVE: &str = "home/.codex/sessions/2026/03/02";
const ARCHIVE: &str = "home/.codex/archived_sessions";

fn row(kind: &str, payload: Value) -> Value {
    json!({"type": kind, "timestamp": stamp(0), "payload": payload})
}

fn response(id: &str, input: u64, output: u64) -> Value {
    row("token_usage_record", json!({"response_id": id, "usage": {"input_tokens": input, "output_tokens": output}}))
}

fn rollout(header: Value, output: u64) -> String {
    lines(&[
        row("session_meta", header),
        response(&format!("{output}a"), 0, output),
        response(&format!("{output}b"), 0, output),
    ])
}

fn compressed(text: &str) -> Vec<u8> {
    compress_to_vec(text.as_bytes(), CompressionLevel::Fastest)
}

fn chat(output: u64) -> Value {
    let tokens = json!({"input": 1000, "output": output});
    json!({"id": format!("m{output}"), "type": "gemini", "timestamp": stamp(0), "model": "gemini-2.5-pro", "tokens": tokens})
}

#[test]
fn an_archived_or_compressed_thread_counts_once_with_its_sub_agents() {
    let sandbox = Sandbox::new();
    let both = rollout(json!({"id": "both"}), 1);
    sandbox.write(format!("{LIVE}/rollout-1-both.jsonl"), &both);
    sandbox.write(format!("{LIVE}/rollout-1-both.jsonl.zst"), compressed(&both));
    sandbox.write(format!("{ARCHIVE}/rollout-1-both.jsonl"), &both);
    let packed = rollout(json!({"id": "packed"}), 10);
    let (first, second) = packed.split_at(packed.len() / 2);
    sandbox.write(format!("{ARCHIVE}/rollout-2-packed.jsonl.zst"), [compressed(first), compressed(second)].concat());
    let child = rollout(json!({"id": "child", "parent_thread_id": "packed"}), 100);
    sandbox.write(format!("{ARCHIVE}/rollout-3-child.jsonl"), child);
    let grandchild = rollout(json!({"id": "grandchild", "parent_thread_id": "child"}), 1000);
    sandbox.write(format!("{LIVE}/rollout-4-grandchild.jsonl"), grandchild);
    assert_eq!(outputs(&sandbox), json!({"both": 2, "packed": 2220}));
    assert_eq!(sandbox.session("both")["turns"], 2);
}

#[test]
fn a_damaged_archive_is_named_and_what_it_still_gives_is_a_lower_bound() {
    let sandbox = Sandbox::new();
    sandbox.write(format!("{LIVE}/rollout-1-junk.jsonl.zst"), "not zstd");
    let cut = [compressed(&rollout(json!({"id": "cut"}), 1)), compressed("more")[..7].to_vec()].concat();
    sandbox.write(format!("{LIVE}/rollout-2-cut.jsonl.zst"), cut);
    let notes = sandbox.run(&["sessions", "--all"]).success().stderr;
    assert!(notes.contains("junk.jsonl.zst") && notes.contains("cut.jsonl.zst"), "{notes}");
    assert_eq!(outputs(&sandbox), json!({"cut": 2}));
    assert_eq!(sandbox.session("cut")["dropped_records"], 1);
}

#[test]
fn a_codex_response_is_priced_on_the_tier_in_force_at_its_time() {
    let sandbox = Sandbox::new();
    let settings = |settings| row("event_msg", json!({"type": "thread_settings_applied", "thread_settings": settings}));
    let rows = [
        row("session_meta", json!({"id": "talk"})),
        row("turn_context", json!({"model": "gpt-5.4"})),
        response("standard", 100_000, 1_000),
        settings(json!({"service_tier": "priority"})),
        row("turn_context", json!({"model": "gpt-5.4"})),
        response("twice", 100_000, 1_000),
        settings(json!({})),
        response("standard again", 100_000, 1_000),
    ];
    sandbox.write(format!("{LIVE}/rollout-1-talk.jsonl"), lines(&rows));
    assert_eq!(sandbox.session("talk")["cost_usd"], 1.06);
}

#[test]
fn an_older_gemini_chat_is_read_and_counts_once_after_it_is_resumed() {
    let sandbox = Sandbox::new();
    let chats = "home/.gemini/tmp/shop/chats";
    let document = json!({"sessionId": "talk", "messages": [{"type": "user"}, chat(50)]});
    sandbox.write(format!("{chats}/session-1-talk.json"), format!("{document:#}"));
    sandbox.write("home/.gemini/tmp/shop/logs.json", "[]");
    assert_eq!(
        sandbox.session("talk")["tokens"],
        json!({"input": 1000, "output": 50, "cache_read": 0, "cache_write": 0})
    );
    let rows = [json!({"sessionId": "talk"}), json!({"$set": {"messages": [chat(50), chat(7)]}}), chat(100)];
    sandbox.write(format!("{chats}/session-1-talk.jsonl"), lines(&rows));
    assert_eq!(outputs(&sandbox), json!({"talk": 157}));
    assert_eq!(sandbox.run(&["sessions", "--all"]).success().stderr, "");
}

#[test]
fn a_sub_agent_beside_its_parent_counts_toward_it() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[turn(0, "a", 1)]);
    let mut sidechain = turn(1, "b", 2);
    (sidechain["isSidechain"], sidechain["sessionId"]) = (json!(true), json!("talk"));
    claude(&sandbox, "agent-1a2b3c4d", &[json!({"type": "summary"}), sidechain]);
    claude(&sandbox, "agent-empty", &[]);
    claude(&sandbox, "agent-alone", &[turn(2, "c", 4)]);
    assert_eq!(outputs(&sandbox), json!({"talk": 3, "agent-alone": 4}));
}

#[test]
fn a_whole_last_row_needs_no_line_ending_on_any_host() {
    let sandbox = Sandbox::new();
    let files = [
        ("home/.claude/projects/p/claude.jsonl".to_owned(), lines(&[turn(0, "a", 1)])),
        (format!("{LIVE}/rollout-1-codex.jsonl"), rollout(json!({"id": "codex"}), 1)),
        ("home/.gemini/tmp/p/chats/session-1.jsonl".to_owned(), lines(&[json!({"sessionId": "gemini"}), chat(3)])),
    ];
    for (path, text) in files {
        sandbox.write(path, text.trim_end());
    }
    assert_eq!(outputs(&sandbox), json!({"claude": 1, "codex": 2, "gemini": 3}));
}
