//! Sessions that are known from their hosts' transcripts.

mod compaction;
pub mod conversations;
mod forms;
mod opencode;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Guard, Sandbox, Terminal, detections};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/transcripts");
/// 2026-03-02 at noon, UTC.
const NOON: i64 = 1_772_452_800;

/// One conversation of each host.
pub fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_env("TZ", "UTC");
    for host in ["claude", "codex", "gemini"] {
        std::os::unix::fs::symlink(Path::new(FIXTURES).join(host), sandbox.home().join(format!(".{host}"))).unwrap();
    }
    sandbox
}

fn stamp(second: i64) -> String {
    chrono::DateTime::from_timestamp(NOON + second, 0).unwrap().to_rfc3339()
}

pub fn now() -> i64 {
    chrono::Utc::now().timestamp() - NOON
}

pub fn reply(second: i64, id: &str, model: &str, usage: Value) -> Value {
    let message = json!({"id": id, "model": model, "stop_reason": "end_turn", "content": [], "usage": usage});
    json!({"type": "assistant", "timestamp": stamp(second), "message": message})
}

pub fn turn(second: i64, id: &str, output: u64) -> Value {
    reply(second, id, "claude-sonnet-4-6", json!({"output_tokens": output}))
}

pub fn notice(second: i64, kind: &str, text: &str) -> Value {
    let message = json!({"model": "<synthetic>", "content": [{"type": "text", "text": text}]});
    json!({"type": "assistant", "timestamp": stamp(second), "isApiErrorMessage": true, "apiError": kind, "message": message})
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

pub fn claude(sandbox: &Sandbox, name: &str, rows: &[Value]) -> PathBuf {
    sandbox.write(format!("home/.claude/projects/-srv-shop/{name}.jsonl"), lines(rows))
}

fn append(path: &Path, text: &str) {
    OpenOptions::new().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn session_of(rows: &[Value]) -> Value {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", rows);
    sandbox.session("talk")
}

/// A session's id and output tokens, by id.
pub fn outputs(sandbox: &Sandbox) -> Value {
    sandbox
        .sessions()
        .iter()
        .map(|row| (row["id"].as_str().unwrap().to_owned(), row["tokens"]["output"].clone()))
        .collect()
}

/// Each event is at a second after noon.
pub fn journal(sandbox: &Sandbox, id: &str, events: &[(i64, Value)]) {
    let records: Vec<Value> =
        events.iter().map(|(second, event)| json!({"v": 1, "at": (NOON + second) * 1000, "e": event})).collect();
    sandbox.write(sandbox.state().join(format!("sessions/{id}/journal.jsonl")), lines(&records));
}

pub fn linked(sandbox: &Sandbox, since: i64) -> Value {
    let home = sandbox.home().join(".claude");
    json!({"linked": {"host": "claude", "conversation": "talk", "home": home, "since": (NOON + since) * 1000}})
}

#[test]
fn every_host_is_seen_with_no_set_up() {
    let sandbox = with_fixtures();
    let figures = |id| {
        let row = sandbox.session(id);
        assert_eq!((&row["coverage"], &row["cost_sources"]), (&json!("observed"), &json!(["transcript"])));
        json!([row["program"], row["turns"], row["iterations"], row["errors"], row["tokens"]])
    };
    let tokens = |input, output, read, write| json!({"input": input, "output": output, "cache_read": read, "cache_write": write});
    assert_eq!(figures("mockups"), json!(["claude", 2, 2, 3, tokens(200, 40, 2000, 20)]));
    assert_eq!(figures("research"), json!(["codex", 2, 2, 2, tokens(2 * 86, 80, 2 * 17_817, 0)]));
    assert_eq!(figures("queries"), json!(["gemini", 1, 1, 0, tokens(100, 60, 500, 0)]));
    assert_eq!(sandbox.sessions().len(), 3);
    assert_eq!(sandbox.json(&["sessions"]), json!([]));
    assert!(!sandbox.state().exists());
}

#[test]
fn a_final_error_is_classified_and_neither_it_nor_a_running_total_is_a_cost() {
    let row = with_fixtures().session("mockups");
    assert_eq!(detections(&row), ["image_corruption"]);
    assert!(row["detections"][0]["message"].as_str().unwrap().contains("design/render, call 2 (image/png, 6 B)"));
    assert_eq!((&row["cost_usd"], &row["pricing"]), (&json!(0.001_875), &json!(["bundled"])));
}

#[test]
fn the_hosts_own_variables_move_their_folders() {
    let sandbox = Sandbox::new();
    sandbox.set_env("CLAUDE_CONFIG_DIR", format!("{FIXTURES}/claude"));
    sandbox.set_env("CODEX_HOME", format!("{FIXTURES}/codex"));
    assert_eq!(outputs(&sandbox), json!({"mockups": 40, "research": 80}));
}

#[test]
fn traffic_is_shown_with_secrets_masked_and_actions_say_why_not() {
    let sandbox = with_fixtures();
    let traffic = sandbox.run(&["tail", "mockups", "--json"]).success().stdout;
    let kinds = traffic.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].clone());
    assert_eq!(kinds.collect::<Value>(), json!(["turn", "call", "call", "model_error", "turn", "call", "model_error"]));
    assert!(traffic.contains("no such board") && !traffic.contains("hunter2"), "{traffic}");
    assert!(sandbox.run(&["tail", "--no-follow"]).success().stdout.contains("run_query"));
    assert!(sandbox.run(&["kill", "mockups", "--yes"]).exited(1).stderr.contains("only observed"));
    assert!(sandbox.run(&["recover", "mockups", "--yes"]).success().stdout.contains("not started by `mcpops run`"));
}

#[test]
fn a_response_counts_once_at_its_largest() {
    let row = session_of(&[turn(0, "a", 9), turn(1, "a", 159), turn(2, "a", 9)]);
    assert_eq!(json!([row["turns"], row["tokens"]["output"], row["cost_is_lower_bound"]]), json!([1, 159, false]));
}

#[test]
fn a_response_with_no_final_usage_is_a_lower_bound() {
    let mut unfinished = turn(0, "a", 1);
    unfinished["message"]["stop_reason"] = Value::Null;
    assert_eq!(session_of(&[unfinished])["cost_is_lower_bound"], true);
}

#[test]
fn each_response_is_priced_by_its_own_model_and_tier() {
    let cost = |model, usage| session_of(&[reply(0, "a", model, usage)])["cost_usd"].clone();
    let input = |tokens: u64| json!({"input_tokens": tokens});
    let long_writes =
        json!({"cache_creation_input_tokens": 1_000_000, "cache_creation": {"ephemeral_1h_input_tokens": 1_000_000}});
    assert_eq!(cost("claude-sonnet-4-6", long_writes), 6.0);
    assert_eq!(cost("claude-opus-4-7[1m]", input(1_000_000)), 5.0);
    assert_eq!(cost("claude-sonnet-4-5", input(250_000)), 1.5);
    assert_eq!(cost("claude-sonnet-4-6", input(250_000)), 0.75);
    let both =
        [reply(0, "a", "claude-opus-4.7", input(1_000_000)), reply(1, "b", "claude-haiku-4-5", input(1_000_000))];
    assert_eq!(session_of(&both)["cost_usd"], 6.0);
    let unknown = session_of(&[reply(0, "a", "house-model", input(1_000_000))]);
    assert!(unknown["cost_usd"].as_f64().unwrap() > 1.0 && unknown["pricing"] == json!(["fallback"]), "{unknown}");
}

#[test]
fn sub_agents_at_any_depth_belong_to_their_parent() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk/subagents/agent-1", &[turn(0, "a", 1)]);
    claude(&sandbox, "talk/subagents/workflows/w/agent-2", &[turn(1, "b", 2)]);
    assert_eq!(outputs(&sandbox), json!({"talk": 3}));
}

#[test]
fn a_claude_fork_does_not_count_what_it_copied() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[turn(0, "a", 100)]);
    claude(&sandbox, "fork", &[turn(0, "a", 100), turn(60, "b", 50)]);
    assert_eq!(outputs(&sandbox).as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), 150);
}

#[test]
fn a_codex_counter_counts_only_its_growth_also_in_a_fork() {
    let sandbox = Sandbox::new();
    let rollout = |second, id: &str, parent: Option<&str>, totals: &[u64]| {
        let header = json!({"type": "session_meta", "timestamp": stamp(second), "payload": {"id": id, "forked_from_id": parent}});
        let counts = totals.iter().zip(second..).map(|(total, second)| {
            let payload = json!({"type": "token_count", "info": {"total_token_usage": {"output_tokens": total}}});
            json!({"type": "event_msg", "timestamp": stamp(second), "payload": payload})
        });
        let rows: Vec<Value> = [header].into_iter().chain(counts).collect();
        sandbox.write(format!("home/.codex/sessions/2026/03/02/rollout-{second}-{id}.jsonl"), lines(&rows))
    };
    let parent = rollout(0, "parent", None, &[100, 100, 100]);
    rollout(10, "child", Some("parent"), &[100, 150]);
    assert_eq!(outputs(&sandbox), json!({"parent": 100, "child": 50}));
    fs::remove_file(parent).unwrap();
    assert_eq!(outputs(&sandbox), json!({"child": 50}));
}

#[test]
fn a_removed_image_is_an_alert_only_when_the_notice_comes_with_every_turn() {
    let removed = |second| notice(second, "media_removed", "API Error: an image was removed");
    let healed =
        [removed(0), turn(1, "a", 1), turn(2, "b", 1), removed(3), turn(4, "c", 1), removed(5), turn(6, "d", 1)];
    let row = session_of(&healed);
    assert_eq!(detections(&row), ["image_corruption"]);
    assert_eq!([&row["detections"][0]["stage"], &row["detections"][0]["severity"]], ["healed", "info"]);
    let rows: Vec<Value> =
        (0..5).flat_map(|round| [removed(2 * round), turn(2 * round + 1, &format!("m{round}"), 1)]).collect();
    let row = session_of(&rows);
    let worst = &row["detections"][0];
    assert_eq!([&worst["kind"], &worst["severity"]], ["image_corruption", "warning"]);
    assert_eq!(worst["active"], true);
}

#[test]
fn bad_rows_and_folders_are_counted_and_hide_nothing() {
    let sandbox = Sandbox::new();
    let mut huge = turn(1, "b", 2);
    huge["message"]["content"] = json!([{"type": "text", "text": "x".repeat(10_000_000)}]);
    let path = claude(&sandbox, "talk", &[turn(0, "a", 1), huge]);
    let last = lines(&[turn(3, "d", 8)]);
    append(&path, &format!("not json\n{{\"type\":\"assist\n{}\r\n{}", turn(2, "c", 4), &last[..40]));
    // Permissions do not bind root, but nobody can list a link to itself.
    std::os::unix::fs::symlink("circle", sandbox.home().join(".claude/projects/circle")).unwrap();
    let notes = sandbox.run(&["sessions", "--all"]).success().stderr;
    assert!(notes.contains("skipped 2 unreadable rows") && notes.contains("circle"), "{notes}");
    assert_eq!((outputs(&sandbox), &sandbox.session("talk")["dropped_records"]), (json!({"talk": 7}), &json!(2)));
    append(&path, &last[40..]);
    assert_eq!(outputs(&sandbox), json!({"talk": 15}));
}

#[test]
fn a_run_keeps_the_rows_of_its_time_even_if_a_later_tap_copies_them() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[turn(15, "b", 2)]);
    journal(
        &sandbox,
        "nightly",
        &[(10, json!({"opened": {}})), (11, linked(&sandbox, 10)), (20, json!({"ended": {}}))],
    );
    assert_eq!(outputs(&sandbox), json!({"nightly": 2}));

    claude(&sandbox, "talk", &[turn(0, "a", 1), turn(15, "b", 2), turn(50, "c", 4)]);
    assert_eq!(outputs(&sandbox), json!({"nightly": 2, "talk": 5}));

    let id = xxhash_rust::xxh3::xxh3_64(b"b");
    let copy = json!({"turn": {
        "id": id, "response": id, "model": "m", "tokens": {"output": 2}, "cost": 1,
        "source": "transcript", "pricing": "bundled", "partial": false,
    }});
    journal(&sandbox, "talk", &[(30, json!({"opened": {}})), (30, linked(&sandbox, 0)), (15, copy)]);
    assert_eq!(outputs(&sandbox), json!({"nightly": 2, "talk": 5}));
    assert_eq!(sandbox.session("talk")["coverage"], "tapped");
}

#[test]
fn an_unused_placeholder_is_not_listed_and_a_ceiling_with_no_source_says_so() {
    let sandbox = Sandbox::new();
    journal(&sandbox, "waiting", &[(0, json!({"opened": {"is_provisional": true}}))]);
    journal(&sandbox, "blind", &[(0, json!({"opened": {"policy": {"max_cost": 500_000_000}}}))]);
    assert_eq!(outputs(&sandbox), json!({"blind": null}));
    assert_eq!(sandbox.session("blind")["ceiling_enforced"], false);
    assert!(sandbox.run(&["sessions", "--all"]).success().stdout.contains("NOT ENFORCED"));
}

#[test]
fn a_quiet_conversation_is_live_while_its_own_process_runs() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[turn(0, "a", 1)]);
    let host = Guard::piped(&mut sandbox.program(&["sh", "-c", "echo $$ > pid.new; mv pid.new pid; exec sleep 600"]));
    let pid = crate::support::wait_for("its pid", || fs::read_to_string(sandbox.work().join("pid")).ok());
    let live_with = |note: Value| {
        sandbox.write(format!("home/.claude/sessions/{}.json", pid.trim()), note.to_string());
        sandbox.json(&["sessions"]).as_array().unwrap().len()
    };
    assert_eq!(live_with(json!({"sessionId": "talk", "startedAt": 1_000})), 0);
    assert_eq!(live_with(json!({"sessionId": "talk", "procStart": "1"})), 0);
    assert_eq!(live_with(json!({"sessionId": "talk", "startedAt": (NOON + now()) * 1000})), 1);
    drop(host);
    sandbox.session_when("talk", "to end", |row| row["state"] == "ended");
}

#[test]
fn a_read_only_console_files_no_incident() {
    let sandbox = Sandbox::new();
    let console = Terminal::spawn(&sandbox.command(&["--read-only"]));
    claude(
        &sandbox,
        "talk",
        &[turn(now(), "a", 1), notice(now() + 1, "other", "API Error: 400 Could not process image")],
    );
    console.wait_for("✖ stuck");
    assert!(!sandbox.state().join("incidents").exists());
}

#[test]
fn the_console_follows_new_grown_and_replaced_files_and_files_an_incident() {
    let sandbox = Sandbox::new();
    let console = Terminal::sized(&sandbox.command(&[]), 160, 40);
    let dollars =
        |id, millions: u64| reply(now(), id, "claude-haiku-4-5", json!({"input_tokens": millions * 1_000_000}));
    console.wait_for("mcpops");
    let path = claude(&sandbox, "talk", &[dollars("a", 1)]);
    console.wait_for("~$1.00");
    claude(&sandbox, "talk/subagents/agent-1", &[dollars("b", 2)]);
    console.wait_for("~$3.00");
    claude(&sandbox, "talk", &[dollars("c", 4), dollars("d", 8)]);
    console.wait_for("~$14.00");
    fs::write(&path, "").unwrap();
    console.wait_for("~$2.00");
    append(&path, &lines(&[notice(now() + 1, "other", "API Error: 400 Could not process image")]));
    console.wait_for("1 open incident");
    assert_eq!(sandbox.json(&["incidents"])[0]["session"], "talk");
}
