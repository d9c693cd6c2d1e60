//! What transcripts show besides cost: built-in calls, the project, the title and the activity.

use serde_json::{Value, json};

use crate::support::{Guard, Sandbox, Terminal, assert_mentions, detections};
use crate::transcripts::{claude, journal, linked, now, turn};

const UUID: &str = "3cd00b0e-0782-4ed4-8020-675c5d032282";

fn stamp(second: i64) -> Value {
    turn(second, "", 0)["timestamp"].clone()
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

fn user(second: i64, content: Value) -> Value {
    json!({"type": "user", "timestamp": stamp(second), "cwd": "/srv/shop", "message": {"content": content}})
}

fn asks(second: i64, tool: &str, input: Value) -> Value {
    let mut row = turn(second, &format!("msg_{second}"), 5);
    row["message"]["stop_reason"] = json!("tool_use");
    row["message"]["content"] = json!([{"type": "tool_use", "id": format!("t{second}"), "name": tool, "input": input}]);
    row
}

fn claude_call(second: i64, tool: &str, input: Value, result: &str, is_error: bool) -> [Value; 2] {
    let block =
        json!({"type": "tool_result", "tool_use_id": format!("t{second}"), "content": result, "is_error": is_error});
    [asks(second, tool, input), user(second, json!([block]))]
}

/// Each call as `SERVER/TOOL OUTCOME`.
pub fn calls(sandbox: &Sandbox, id: &str) -> Vec<String> {
    let word = |entry: &Value, key| entry[key].as_str().unwrap().to_owned();
    let calls = sandbox.traffic(id).into_iter().filter(|entry| entry["type"] == "call");
    calls.map(|it| format!("{}/{} {}", word(&it, "server"), word(&it, "name"), word(&it, "outcome"))).collect()
}

fn heading(row: &Value) -> Value {
    json!([row["project"], row["title"], row["activity"]])
}

#[test]
fn claudes_own_tools_are_calls_but_no_iterations() {
    let sandbox = Sandbox::new();
    let rows = [
        claude_call(1, "Bash", json!({"command": "deploy --token hunter2hunter2"}), "done", false),
        claude_call(2, "Read", json!({"file_path": "a"}), "File does not exist.", true),
        claude_call(3, "mcp__shop__find", json!({}), "none", false),
        claude_call(4, "Write", json!({"file_path": "a"}), "The user doesn't want to proceed", true),
    ];
    claude(&sandbox, "talk", &rows.concat());
    let row = sandbox.session("talk");
    assert_eq!([&row["builtin_calls"], &row["iterations"], &row["errors"]], [3, 1, 1]);
    let expected = ["builtin/Bash ok", "builtin/Read error", "shop/find ok", "builtin/Write cancelled"];
    assert_eq!(calls(&sandbox, "talk"), expected);
    let writes = sandbox.json(&["writes", "talk"]).to_string();
    assert!(writes.contains("deploy") && !writes.contains("hunter2") && !writes.contains("Read"), "{writes}");
}

#[test]
fn a_loop_of_edits_that_match_nothing_is_detected_and_honest_work_is_not() {
    let sandbox = Sandbox::new();
    let edit = |second| claude_call(second, "Edit", json!({"old_string": "x"}), "String to replace not found", true);
    let read = |second: i64| {
        let name = "z".repeat(second as usize);
        claude_call(second, "Read", json!({"file_path": name}), &format!("text of {name}"), false)
    };
    claude(&sandbox, "stuck", &Vec::from_iter((1..13).flat_map(edit)));
    claude(&sandbox, "honest", &Vec::from_iter((21..61).flat_map(read)));
    assert!(detections(&sandbox.session("stuck")).contains(&"loop"), "{:#}", sandbox.session("stuck"));
    let honest = sandbox.session("honest");
    assert_eq!((&honest["builtin_calls"], &honest["detections"]), (&json!(40), &json!([])));
}

#[test]
fn a_call_that_a_hook_and_the_transcript_both_saw_counts_once() {
    let sandbox = Sandbox::new();
    let (start, input) = (now(), json!({"command": "ls"}));
    let event = json!({"hook_event_name": "PreToolUse", "session_id": "talk", "cwd": "/srv/shop",
        "tool_name": "Bash", "tool_input": input, "tool_use_id": format!("t{start}")});
    sandbox.write("work/event", event.to_string());
    crate::support::output(&mut sandbox.script(r#""$0" hook claude <event"#)).success();
    let rows = [start, start + 5].map(|second| claude_call(second, "Bash", input.clone(), "a", false));
    claude(&sandbox, "talk", &rows.concat());
    assert_eq!(sandbox.session("talk")["builtin_calls"], 2);
}

#[test]
fn a_title_is_the_given_name_or_else_the_users_first_words() {
    let sandbox = Sandbox::new();
    let mut caveat = user(1, json!("Do not answer this."));
    caveat["isMeta"] = json!(true);
    let clear = user(1, json!("<command-name>/clear</command-name>"));
    let blocks = json!([{"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"},
        {"type": "text", "text": "Fix\nthe \u{1b}[2Jcheckout, password=hunter2hunter2"}]);
    let mut rows = vec![caveat, clear, user(2, blocks), turn(3, "a", 5), user(4, json!("Thanks"))];
    claude(&sandbox, UUID, &rows);
    claude(&sandbox, &format!("{UUID}/subagents/agent-1"), &[user(1, json!("Search the code"))]);
    assert_eq!(heading(&sandbox.session(UUID)), json!(["shop", "Fix the checkout, password=[redacted]", null]));
    let table = sandbox.run(&["sessions", "--all", "--filter", "project:shop title:checkout"]).success().stdout;
    assert!(table.contains("3cd00b0e-0782  shop     Fix the checkout"), "{table}");

    rows.extend(["First name", "Checkout"].map(|name| json!({"type": "custom-title", "customTitle": name})));
    claude(&sandbox, UUID, &rows);
    assert_eq!(sandbox.session(UUID)["title"], "Checkout");

    let review = user(5, json!("<command-name>/review</command-name><command-args>12</command-args>"));
    claude(&sandbox, "command", &[review, turn(6, "b", 5)]);
    assert_eq!(sandbox.session("command")["title"], "/review 12");
}

#[test]
fn the_activity_follows_the_transcript_and_claudes_own_note() {
    let (sandbox, start) = (Sandbox::new(), now());
    let mut rows = vec![user(start, json!("Fix it")), turn(start, "a", 5)];
    let mut after = |row: Value| {
        rows.push(row);
        claude(&sandbox, "talk", &rows);
        sandbox.session("talk")["activity"].clone()
    };
    assert_eq!(after(json!({"type": "mode"})), "idle");
    assert_eq!(after(user(start + 1, json!("More"))), "working");
    assert_eq!(after(asks(start + 2, "AskUserQuestion", json!({}))), "waiting");
    assert_eq!(after(user(start + 3, json!("[Request interrupted by user]"))), "idle");
    assert_eq!(after(asks(start + 4, "Bash", json!({}))), "working");

    let host = Guard::spawn(&mut sandbox.script("echo $$ >pid; exec sleep 600"));
    let note = json!({"sessionId": "talk", "startedAt": i64::MAX / 2, "status": "waiting"});
    sandbox.write(format!("home/.claude/sessions/{}.json", sandbox.written("pid").trim()), note.to_string());
    assert_eq!(sandbox.session("talk")["activity"], "waiting");
    drop(host);
}

#[test]
fn a_title_is_never_stored_and_leaves_an_open_console_with_its_tenant() {
    let sandbox = Sandbox::new();
    sandbox.run(&["run", "--session", "job", "--tenant", "acme", "--", "true"]).success();
    let path = sandbox.state().join("sessions/job/journal.jsonl");
    let records = std::fs::read_to_string(path).unwrap();
    let opened = serde_json::from_str::<Value>(records.trim_start().lines().next().unwrap()).unwrap()["e"].clone();
    journal(&sandbox, "job", &[(0, opened), (0, linked(&sandbox, 0)), (5, linked(&sandbox, 0))]);
    claude(&sandbox, "talk", &[user(1, json!("Plan the merger")), turn(2, "a", 5), turn(60, "b", 5)]);
    let titles = || ["job", "talk"].map(|id| sandbox.session(id)["title"].clone());
    assert_eq!(titles(), ["Plan the merger"; 2]);
    let console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("shop: Plan the merger");
    assert!(!sandbox.stored_text().contains("merger"));

    sandbox.run(&["purge", "acme", "--confirm", "acme"]);
    assert_eq!(titles(), [Value::Null, Value::Null]);
    console.wait_until("the title to go", |screen| screen.contains("shop: talk") && !screen.contains("merger"));
}

fn codex(sandbox: &Sandbox, start: i64, payloads: &[(&str, Value)]) {
    let header = ("session_meta", json!({"id": "research", "cwd": "/srv/billing"}));
    let row = |((kind, payload), second): (&(&str, Value), i64)| json!({"type": kind, "timestamp": stamp(second), "payload": payload});
    let rows = Vec::from_iter([&header].into_iter().chain(payloads).zip(start..).map(row));
    sandbox.write("home/.codex/sessions/2026/03/02/rollout-2026-03-02T12-00-00-research.jsonl", lines(&rows));
}

#[test]
fn codex_gives_each_call_once_whichever_rows_it_has() {
    let sandbox = Sandbox::new();
    let request = |id: &str, name: &str, arguments: Value| {
        (
            "response_item",
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()}),
        )
    };
    let output = |id: &str, text: &str| {
        ("response_item", json!({"type": "function_call_output", "call_id": id, "output": text}))
    };
    let command = |id: &str, status: &str| {
        let item = json!({"type": "CommandExecution", "id": id, "command": ["bash", "-lc", "make"], "status": status, "aggregated_output": id});
        ("event_msg", json!({"type": "item_completed", "turn_id": "one", "item": item}))
    };
    let says = |text: &str| ("response_item", json!({"type": "message", "role": "user", "content": [{"text": text}]}));
    let mut rows = vec![
        ("event_msg", json!({"type": "task_started", "turn_id": "one"})),
        says("<environment_context>here</environment_context>"),
        says("Check the invoices"),
        request("a", "exec_command", json!({"cmd": "make"})),
        command("a", "completed"),
        output("a", "Chunk ID: 1\nProcess exited with code 0\nOutput:\na"),
        request("slow", "exec_command", json!({"cmd": "make"})),
        output("slow", "Chunk ID: 2\nProcess running with session ID 7\nOutput:\n"),
        request("poll", "write_stdin", json!({"session_id": 7})),
        command("slow", "failed"),
        output("poll", "Chunk ID: 3\nProcess exited with code 2\nOutput:\n"),
        command("in-a-script", "completed"),
        request("old", "shell", json!({"command": ["bash", "-lc", "ls nope"]})),
        output("old", r#"{"output":"no such file","metadata":{"exit_code":2}}"#),
        request("image", "view_image", json!({"path": "a.png"})),
        output("image", "unable to locate image"),
    ];
    codex(&sandbox, now(), &rows);
    let expected = ["Bash ok", "Bash error", "Bash ok", "Bash error", "view_image error"];
    assert_eq!(calls(&sandbox, "research"), expected.map(|call| format!("builtin/{call}")));
    assert_mentions(&json!(sandbox.traffic("research")).to_string(), &["ls nope", "no such file"]);
    assert_eq!(heading(&sandbox.session("research")), json!(["billing", "Check the invoices", "working"]));

    rows.push(("event_msg", json!({"type": "task_complete"})));
    codex(&sandbox, now(), &rows);
    sandbox.write("home/.codex/session_index.jsonl", lines(&[json!({"id": "research", "thread_name": "Invoices"})]));
    assert_eq!(heading(&sandbox.session("research")), json!(["billing", "Invoices", "idle"]));
}

#[test]
fn geminis_shell_loop_is_seen_although_each_result_has_a_new_process_group() {
    let (sandbox, start) = (Sandbox::new(), now());
    let says = |text: &str| json!({"id": text, "type": "user", "timestamp": stamp(start), "content": [{"text": text}]});
    let shell = |number: i64| {
        let output = format!("Output: no such file\nExit Code: 2\nProcess Group PGID: {}", 7 * number);
        let call = json!({"id": "c", "name": "run_shell_command", "displayName": "Shell", "args": {"command": "ls nope"},
            "status": "success", "result": [{"functionResponse": {"response": {"output": output}}}]});
        json!({"id": number.to_string(), "type": "gemini", "timestamp": stamp(start), "content": "", "toolCalls": [call]})
    };
    let mut rows =
        vec![json!({"sessionId": "queries"}), says("<session_context>Today</session_context>"), says("List it")];
    rows.extend((1..9).map(shell));
    sandbox.write("home/.gemini/tmp/shop/chats/session-1-queries.jsonl", lines(&rows));
    let row = sandbox.session("queries");
    assert_eq!(heading(&row), json!(["shop", "List it", "working"]));
    assert_eq!([&row["builtin_calls"], &row["errors"]], [8, 8]);
    assert!(detections(&row).contains(&"loop"), "{row:#}");

    rows.push(json!({"id": "end", "type": "gemini", "timestamp": stamp(start + 1), "content": "It is not there."}));
    sandbox.write("home/.gemini/tmp/shop/chats/session-1-queries.jsonl", lines(&rows));
    sandbox.write("home/.gemini/tmp/shop/.project_root", "/srv/Web Shop");
    assert_eq!(heading(&sandbox.session("queries")), json!(["Web Shop", "List it", "idle"]));
}
