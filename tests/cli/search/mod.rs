//! `mcpops search`.

mod console;
mod erased;

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::{Guard, McpClient, Sandbox, StandIn, assert_mentions, call_line, text_result, wait_until};
use crate::transcripts::{claude, journal, linked, turn, with_fixtures};

/// A call and its result as rows of Claude Code's transcript, at this second after noon.
fn exchange(second: i64, tool: &str, input: Value, result: &str) -> [Value; 2] {
    let (mut asked, id) = (turn(second, &format!("m{second}"), 10), format!("t{second}"));
    asked["message"]["content"] = json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]);
    let block = json!({"type": "tool_result", "tool_use_id": id, "content": result});
    let answered = json!({"type": "user", "timestamp": asked["timestamp"], "message": {"content": [block]}});
    [asked, answered]
}

fn shell(second: i64, command: &str, result: &str) -> [Value; 2] {
    exchange(second, "Bash", json!({"command": command}), result)
}

/// A session whose tap recorded one call at each of these seconds, with this text as its result.
fn stored(sandbox: &Sandbox, id: &str, seconds: impl Iterator<Item = i64>, text: &str) {
    let (mut events, mut excerpts) = (vec![(0, json!({"opened": {}}))], String::new());
    for (second, entry) in seconds.zip(1..) {
        events.push((second, json!({"call": {"id": entry, "server": "shop", "name": "get"}})));
        events.push((second, json!({"reply": {"id": entry}})));
        excerpts += &format!("{}\n", json!({"id": entry, "side": "response", "text": text}));
    }
    events.push((events[events.len() - 1].0, json!({"tap_left": 0})));
    journal(sandbox, id, &events);
    sandbox.write(sandbox.state().join(format!("sessions/{id}/content/no-tenant/excerpts.jsonl")), excerpts);
}

fn tap(sandbox: &Sandbox, server: &StandIn<'_>, flags: &[&str]) -> McpClient {
    McpClient::connect(&mut sandbox.around(&[&["wrap", "--name", "shop"], flags].concat(), &server.command()))
}

/// One field of each hit.
#[track_caller]
fn found(sandbox: &Sandbox, args: &[&str], field: &str) -> Vec<String> {
    let hits = sandbox.json(&[&["search"], args].concat());
    hits.as_array().unwrap().iter().map(|hit| hit[field].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn sessions(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    found(sandbox, args, "session")
}

#[test]
fn arguments_results_and_errors_are_found_however_they_are_escaped() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &[]);
    server.answer("call-read", &text_result(r#"{"name": "M\u00fcller \"Jr\""}"#, false));
    server.answer("call-deny", &text_result("first\nQuota \x1b[2Jspent", true));
    server.fail("call-crash", -32603, "disk on fire");
    let mut client = tap(&sandbox, &server, &["--session", "job"]);
    client.call("write", json!({"path": r"C:\new\a.b", "note": "say \"hi\"\nÉté"}));
    for (id, tool) in (10..).zip(["read", "deny", "crash"]) {
        client.send_bytes(call_line(id, tool).as_bytes());
        client.receive();
    }

    let cases = [
        (r"c:\new", "write"),
        ("\"hi\"\néTÉ", "write"),
        ("MÜLLER \"jr", "read"),
        ("first\nquota", "deny"),
        ("on fire", "crash"),
    ];
    for (text, tool) in cases {
        assert_eq!(found(&sandbox, &[text], "tool"), [tool], "{text}");
    }
    for text in
        ["side", "response", "content", "text", "isError", "message", "a?b", "C.*new", "u00e9", "protocolVersion"]
    {
        assert_eq!(sandbox.json(&["search", text]), json!([]), "{text}");
    }
    assert_eq!(found(&sandbox, &[], "tool").len(), 4);
    let hit = &sandbox.json(&["search", "quota"])[0];
    assert_eq!([&hit["outcome"], &hit["match"], &hit["match_in"]], ["error", "first Quota spent", "response"]);
    assert_eq!(hit["run_id"], sandbox.session("job")["run_id"]);
    let table = sandbox.run(&["search", "quota"]).success().stdout;
    assert_mentions(&table, &["SESSION", "job", "shop/deny", "error", "first Quota spent"]);
}

#[test]
fn every_hosts_transcript_is_searched_and_lists_the_calls_that_its_session_counts() {
    let sandbox = with_fixtures();
    let listed = sessions(&sandbox, &[]);
    for row in sandbox.sessions() {
        let calls = row["iterations"].as_u64().unwrap() + row["builtin_calls"].as_u64().unwrap();
        assert_eq!(listed.iter().filter(|id| row["id"] == **id).count() as u64, calls, "{}", row["id"]);
    }
    assert_eq!(sessions(&sandbox, &[r#""q":"C2""#]), ["research"]);
    assert_eq!(sessions(&sandbox, &["tool_use"]), [""; 0]);
    assert!(sessions(&sandbox, &["--filter", "type:model_error"]).contains(&"mockups".to_owned()));
}

#[test]
fn a_call_that_several_sources_saw_is_one_hit_in_the_session_that_owns_it() {
    let sandbox = Sandbox::new();
    let tapped = exchange(2, "mcp__shop__get", json!({}), "needle");
    let rows = [tapped, shell(3, "ls", "needle"), shell(50, "pwd", "needle")].concat();
    let parent = claude(&sandbox, "talk", &rows);
    stored(&sandbox, "job", [2].into_iter(), "needle");
    let call = json!({"call": {"id": 1, "server": "shop", "name": "get"}});
    let events =
        [json!({"opened": {}}), linked(&sandbox, 0), call, json!({"reply": {"id": 1}}), json!({"tap_left": 0})];
    journal(&sandbox, "job", &[0, 0, 2, 2, 10].into_iter().zip(events).collect::<Vec<_>>());
    // A fork copies its parent's rows.
    let created = |path: &std::path::Path| path.metadata().unwrap().created().unwrap();
    wait_until("the fork to be younger", || {
        _ = std::fs::remove_file(parent.with_file_name("fork.jsonl"));
        let fork = claude(&sandbox, "fork", &[&rows[..], &shell(60, "id", "needle")].concat());
        created(&fork).duration_since(created(&parent)).is_ok_and(|age| age.as_millis() > 1)
    });
    assert_eq!(sessions(&sandbox, &["needle"]), ["fork", "talk", "job", "job"]);
    assert_eq!(found(&sandbox, &["needle", "--filter", "session:job"], "tool"), ["Bash", "get"]);
}

#[test]
fn a_call_that_a_hook_and_the_transcript_saw_is_one_hit() {
    let sandbox = Sandbox::new();
    let second = crate::transcripts::now();
    let path =
        claude(&sandbox, "talk", &[shell(second - 9, "make early", "x"), shell(second, "make all", "built")].concat());
    for name in ["PreToolUse", "PostToolUse"] {
        let event = json!({
            "session_id": "talk", "transcript_path": path, "hook_event_name": name, "tool_use_id": format!("t{second}"),
            "tool_name": "Bash", "tool_input": {"command": "make all"}, "tool_response": {"stdout": "built", "stderr": ""},
        });
        let file = std::fs::File::open(sandbox.write("event.json", event.to_string())).unwrap();
        Guard::spawn(sandbox.command(&["hook", "claude"]).stdin(file)).finish().success();
    }
    assert_eq!(found(&sandbox, &["make"], "match"), [r#"{"command":"make all"}"#, r#"{"command":"make early"}"#]);
    assert_eq!(sessions(&sandbox, &["built"]), ["talk"]);
}

#[test]
fn terms_about_the_call_and_about_its_session_hold_together() {
    let sandbox = with_fixtures();
    stored(&sandbox, "job", [7_200].into_iter(), "done");
    for (filter, expected) in [
        ("status:error program:codex", &["research"][..]),
        ("tenant:acme cost>0", &["mockups"]),
        ("status:ended !coverage:observed", &["job"]),
        ("job:job tool:get", &["job"]),
        ("session:job status:error", &[]),
        ("status:killed", &[]),
    ] {
        assert_eq!(sessions(&sandbox, &["--filter", filter]), expected, "{filter}");
    }
    assert_eq!(sessions(&sandbox, &["--since", "2026-03-02T13:00:00Z"]), ["job"]);
    assert_mentions(&sandbox.run(&["search", "--filter", "projct:a"]).exited(2).stderr, &["did you mean project"]);
    assert_mentions(&sandbox.run(&["search", &"x".repeat(1_001)]).exited(2).stderr, &["at most 1000 bytes"]);
}

#[test]
fn more_hits_than_fit_in_memory_all_come_once_and_newest_first() {
    let sandbox = Sandbox::new();
    let text = format!("needle {}", "x".repeat(60_000));
    stored(&sandbox, "even", (0..500).map(|call| call * 2), &text);
    stored(&sandbox, "odd", (0..500).map(|call| call * 2 + 1), &text);
    let table = sandbox.run(&["search", "needle"]).success().stdout;
    let times: Vec<&str> = table.lines().skip(1).map(|row| &row[..19]).collect();
    assert!(times.len() == 1_000 && times.is_sorted_by(|later, earlier| later > earlier), "{}", times.len());
}

#[test]
fn a_reader_that_has_seen_enough_ends_the_search() {
    let sandbox = Sandbox::new();
    stored(&sandbox, "job", 0..2_000, "needle");
    let mut search = Guard::piped(&mut sandbox.command(&["search", "needle", "--json"]));
    assert_eq!(BufReader::new(search.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "[");
    assert_eq!(search.finish().success().stderr, "");
}

#[test]
fn a_miss_says_what_was_not_searched() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json(&["search"]), json!([]));
    claude(&sandbox, "talk", &shell(1, "cat log", &format!("{} needle", "word ".repeat(2_000))));
    let missed = sandbox.run(&["search", "needle"]).success();
    assert_eq!(missed.stdout, "");
    assert_mentions(&missed.stderr, &["no call matches", "cut"]);

    journal(&sandbox, "live", &[(0, json!({"opened": {}})), (1, json!({"excerpts_removed": 1_772_452_800_000_i64}))]);
    let excerpts = sandbox.write(sandbox.state().join("sessions/live/content/no-tenant/excerpts.jsonl"), "");
    let file = std::fs::File::options().write(true).open(excerpts).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, b"\n", 1 << 20).unwrap();
    assert_mentions(
        &sandbox.run(&["search", "needle"]).success().stderr,
        &["removed the excerpts of live up to 2026-03"],
    );
    assert!(!sandbox.run(&["search", "needle", "--since", "1h"]).success().stderr.contains("retention"));
}
