//! The prompt, the answer and the sub-agents in each host's transcripts.

use serde_json::{Value, json};

use super::{assert_costs_add_up, outline, says, user, uses};
use crate::support::Sandbox;
use crate::transcripts::{claude, journal, linked, turn};

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

fn stamp(second: i64) -> Value {
    turn(second, "", 0)["timestamp"].clone()
}

#[test]
fn claude_code_nests_a_sub_agent_under_its_call_even_where_a_tap_saw_the_calls() {
    let sandbox = Sandbox::new();
    let mut caveat = user(0, json!("Base directory for this skill"));
    caveat["isMeta"] = true.into();
    let prompt = json!([{"text": "<system-reminder>Be brief.</system-reminder>"}, {"text": "Check the stock"}]);
    let [asked, answered] = uses(2, 20, "outer", "Agent", json!({"prompt": "Count it"}));
    let notice = user(21, json!("<task-notification>done</task-notification>"));
    claude(&sandbox, "talk", &[caveat, user(1, prompt), asked, answered, notice, says(22, "end", "Twelve.")]);
    let inner = uses(4, 9, "inner", "Agent", json!({"prompt": "Ask the shop"}));
    claude(
        &sandbox,
        "talk/subagents/agent-a1",
        &[&[user(3, json!("Count it"))][..], &inner, &[says(10, "a1", "12")]].concat(),
    );
    let call = uses(6, 7, "toolu_1", "mcp__shop__get", json!({}));
    claude(&sandbox, "talk/subagents/agent-a2", &[&[user(5, json!("Ask the shop"))][..], &call].concat());
    let expected = [
        "prompt",
        "turn",
        "Agent",
        "subagent",
        "  turn",
        "  Agent",
        "  subagent",
        "    turn",
        "    get",
        "  turn",
        "turn",
        "answer",
    ];
    let shown = sandbox.json(&["show", "talk"]);
    assert_eq!(outline(&shown), expected);
    assert_eq!(
        [&shown["prompt"], &shown["answer"], &shown["timeline"][3]["task"]],
        ["Check the stock", "Twelve.", "Count it"]
    );
    assert_costs_add_up(&shown);

    let host_id = xxhash_rust::xxh3::xxh3_64(b"toolu_1");
    let tapped = json!({"call": {"id": 1, "server": "shop", "name": "get", "host_id": host_id}});
    let events = [(0, json!({"opened": {}})), (0, linked(&sandbox, 0)), (7, tapped), (7, json!({"reply": {"id": 1}}))];
    journal(&sandbox, "talk", &events);
    assert_eq!(outline(&sandbox.json(&["show", "talk"])), expected);
}

#[test]
fn a_slash_command_is_a_prompt_only_if_the_model_answers_it() {
    let sandbox = Sandbox::new();
    let command = |second, name| {
        user(second, json!(format!("<command-name>{name}</command-name><command-args>42</command-args>")))
    };
    claude(&sandbox, "talk", &[command(1, "/clear"), command(3, "/review"), says(4, "a", "Fine.")]);
    assert_eq!(sandbox.json(&["show", "talk"])["prompt"], "/review 42");
}

#[test]
fn codex_says_each_message_once_and_leaves_out_its_context() {
    let sandbox = Sandbox::new();
    let row =
        |second, kind: &str, payload: Value| json!({"timestamp": stamp(second), "type": kind, "payload": payload});
    let message = |second, role: &str, text: &str| {
        row(second, "response_item", json!({"type": "message", "role": role, "content": [{"text": text}]}))
    };
    let usage = |second, id: &str| {
        row(second, "token_usage_record", json!({"response_id": id, "model": "gpt-5", "usage": {"output_tokens": 9}}))
    };
    let main = [
        row(0, "session_meta", json!({"id": "main", "session_id": "main"})),
        message(0, "developer", "Use the sandbox"),
        message(0, "user", "<environment_context><cwd>/srv</cwd></environment_context>"),
        message(0, "user", "# AGENTS.md instructions for /srv"),
        message(1, "user", "Research it"),
        row(1, "event_msg", json!({"type": "user_message", "message": "Research it"})),
        usage(2, "r1"),
        message(8, "assistant", "Found it."),
        usage(8, "r3"),
        row(8, "event_msg", json!({"type": "task_complete", "last_agent_message": "Found it."})),
    ];
    let header = json!({"id": "helper", "session_id": "main", "parent_thread_id": "main"});
    let helper =
        [row(3, "session_meta", header), message(3, "user", "Look"), usage(4, "r2"), message(9, "assistant", "No.")];
    sandbox.write("home/.codex/sessions/2026/03/02/rollout-2026-03-02T12-00-00-main.jsonl", lines(&main));
    sandbox.write("home/.codex/sessions/2026/03/02/rollout-2026-03-02T12-00-03-helper.jsonl", lines(&helper));
    let shown = sandbox.json(&["show", "main"]);
    assert_eq!([&shown["prompt"], &shown["answer"]], ["Research it", "Found it."]);
    assert_eq!(outline(&shown), ["prompt", "turn", "subagent", "  turn", "turn", "answer"]);
    assert_costs_add_up(&shown);
}

#[test]
fn gemini_cli_leaves_out_its_context_its_thoughts_and_what_it_writes_again() {
    let sandbox = Sandbox::new();
    let row = |second, id: &str, kind: &str, content: Value| json!({"id": id, "timestamp": stamp(second), "type": kind, "content": content, "model": "gemini-2.5-pro", "tokens": {"output": 5}});
    let prompt = row(1, "b", "user", json!([{"text": "Run the queries"}]));
    let rows = [
        json!({"sessionId": "queries", "kind": "main"}),
        row(0, "a", "user", json!([{"text": "<session_context>This is the Gemini CLI.</session_context>"}])),
        prompt.clone(),
        row(2, "c", "user", json!([{"functionResponse": {}}, {"text": "Here is the image"}])),
        row(3, "d", "gemini", json!([{"text": "Hmm", "thought": true}, {"text": "One row."}])),
        json!({"$set": {"messages": [prompt]}}),
    ];
    sandbox.write("home/.gemini/tmp/shop/chats/session-2026-03-02T12-00-queries.jsonl", lines(&rows));
    let shown = sandbox.json(&["show", "queries"]);
    assert_eq!([&shown["prompt"], &shown["answer"]], ["Run the queries", "One row."]);
    assert_eq!(outline(&shown), ["prompt", "turn", "answer"]);
}
