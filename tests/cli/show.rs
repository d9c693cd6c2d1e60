//! `mcpops show`, and a session's page in the console.

mod compare;
mod hosts;

use serde_json::{Value, json};

use crate::long_sessions::tap;
use crate::support::{Sandbox, Terminal, assert_mentions, output};
use crate::transcripts::{claude, journal, linked, turn};

/// A Claude Code row in the user's name.
pub fn user(second: i64, content: Value) -> Value {
    json!({"type": "user", "timestamp": turn(second, "", 0)["timestamp"], "message": {"content": content}})
}

pub fn says(second: i64, id: &str, text: &str) -> Value {
    let mut row = turn(second, id, 10);
    row["message"]["content"] = json!([{"type": "text", "text": text}]);
    row
}

/// The rows of a call that takes until the second `end`.
pub fn uses(second: i64, end: i64, id: &str, tool: &str, input: Value) -> [Value; 2] {
    let mut row = says(second, id, "Working on it.");
    row["message"]["stop_reason"] = "tool_use".into();
    let block = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
    row["message"]["content"].as_array_mut().unwrap().push(block);
    [row, user(end, json!([{"type": "tool_result", "tool_use_id": id, "content": "stored"}]))]
}

/// Each row as its tool or its type, indented by its depth, with its count and any failure.
pub fn outline(shown: &Value) -> Vec<String> {
    let words = |row: &Value| {
        let name = row.get("tool").unwrap_or(&row["type"]).as_str().unwrap();
        let count = if row["count"] == 1 { String::new() } else { format!(" x{}", row["count"]) };
        let outcome = row["outcome"].as_str().filter(|outcome| *outcome != "ok").map(|outcome| format!(" {outcome}"));
        format!("{}{name}{count}{}", "  ".repeat(row["depth"].as_u64().unwrap() as usize), outcome.unwrap_or_default())
    };
    shown["timeline"].as_array().unwrap().iter().map(words).collect()
}

pub fn assert_costs_add_up(shown: &Value) {
    let sum: f64 = shown["timeline"].as_array().unwrap().iter().filter_map(|row| row["cost_usd"].as_f64()).sum();
    assert!(sum > 0.0 && (sum - shown["cost_usd"].as_f64().unwrap()).abs() < 1e-9, "{shown:#}");
}

const LOOPING: &str = r#"
model.steps = [{ tool = "site/search", arguments = { q = "prices" } }, { tool = "site/fetch" }]
model.rounds = "forever"
servers.site.tools.search.text = "partial"
servers.site.tools.fetch.text = "partial"
"#;

#[test]
fn a_loop_folds_with_its_turns_and_hides_no_decision() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("loop", LOOPING);
    let _api = sandbox.model_api(&scenario);
    output(&mut sandbox.around(&["run", "--session", "nightly"], &scenario.agent())).exited(124);
    let (shown, listed) = (sandbox.json(&["show", "nightly"]), sandbox.session("nightly"));
    for (field, value) in listed.as_object().unwrap().iter().filter(|(field, _)| *field != "usd_per_minute") {
        assert_eq!(&shown[field], value, "{field}");
    }
    let (rows, timeline) = (outline(&shown), shown["timeline"].as_array().unwrap());
    assert!(
        rows[0].starts_with("turn x") && rows[1].starts_with("search x") && rows[3].starts_with("fetch x"),
        "{rows:?}"
    );
    assert!(rows.iter().any(|row| row.ends_with(" refused")), "{rows:?}");
    assert!(["loop", "kill", "end"].iter().all(|name| timeline.iter().any(|row| row["name"] == *name)), "{rows:?}");
    assert!(shown["first_trouble"]["count"].as_u64() > Some(1), "the mark is on the loop: {shown:#}");
    assert_costs_add_up(&shown);

    let unfolded = sandbox.json(&["show", "nightly", "--all"]);
    assert_eq!(outline(&unfolded).iter().filter(|row| *row == "turn").count() as u64, listed["turns"]);
    assert_costs_add_up(&unfolded);
    let text = sandbox.run(&["show", "night"]).success().stdout;
    assert_mentions(&text, &["stopped: killed by the loop guard", "first sign of trouble", "there is no transcript"]);
    let work = text.lines().find(|line| line.starts_with("Work")).unwrap();
    let refused = outline(&unfolded).iter().filter(|row| row.ends_with(" refused")).count();
    assert!(
        listed["errors"] == 0 && !work.contains("error") && work.contains(&format!(" {refused} refusal")),
        "{work}"
    );
}

#[test]
fn the_header_counts_the_errors_that_the_session_does() {
    let sandbox = Sandbox::new();
    let mut events = vec![(0, json!({"opened": {}}))];
    for (id, outcome) in (1..).zip(["lost", "refused", "refused", "withheld", "ok"]) {
        events.push((id, json!({"call": {"id": id, "server": "shop", "name": "get"}})));
        events.push((id, json!({"reply": {"id": id, "outcome": outcome}})));
    }
    journal(&sandbox, "job", &events);
    assert_eq!(sandbox.session("job")["errors"], 1);
    assert_mentions(&sandbox.run(&["show", "job"]).success().stdout, &["5 calls, 1 error and 2 refusals"]);
}

#[test]
fn an_error_or_an_action_splits_a_repeat_and_an_unknown_cost_is_not_zero() {
    let sandbox = Sandbox::new();
    let mut events = vec![(0, json!({"opened": {}}))];
    for id in 1..=7 {
        let outcome = if id == 4 { json!({"error": "other"}) } else { json!("ok") };
        events.push((id, json!({"call": {"id": id, "server": "shop", "name": "get"}})));
        events.push((id, json!({"reply": {"id": id, "outcome": outcome}})));
    }
    journal(&sandbox, "past", &events);
    let shown = sandbox.json(&["show", "past"]);
    assert_eq!(outline(&shown), ["get x3", "get error", "get x3"]);
    assert_eq!((&shown["first_trouble"]["outcome"], &shown["cost_usd"]), (&json!("error"), &Value::Null));
    let text = sandbox.run(&["show", "past"]).success().stdout;
    assert!(text.contains("Cost      unknown") && !text.contains('$'), "{text}");

    let mut client = tap(&sandbox, "job");
    (0..2).for_each(|_| _ = client.call("get", json!({})));
    sandbox.run(&["block", "job", "put", "--yes", "--reason", "it overwrites"]).success();
    (0..2).for_each(|_| _ = client.call("get", json!({})));
    let shown = sandbox.json(&["show", "job"]);
    assert_eq!(outline(&shown), ["get x2", "operator", "get x2"]);
    assert_eq!((&shown["timeline"][1]["reason"], &shown["first_trouble"]), (&json!("it overwrites"), &Value::Null));
    assert_mentions(&sandbox.run(&["show", "nothing"]).exited(1).stderr, &["nothing"]);
}

#[test]
fn each_run_of_a_resumed_conversation_has_its_own_prompt_and_answer() {
    let sandbox = Sandbox::new();
    let first = [user(1, json!("Plan it")), says(2, "a", "Planned.")];
    let [asked, answered] = uses(13, 14, "b", "Bash", json!({"command": "make"}));
    claude(&sandbox, "talk", &[&first[..], &[user(12, json!("Build it")), asked, answered]].concat());
    let events = [(10, json!({"opened": {}})), (11, linked(&sandbox, 10)), (20, json!({"ended": {"status": 1}}))];
    journal(&sandbox, "nightly", &events);
    let (talk, run) = (sandbox.json(&["show", "talk"]), sandbox.json(&["show", "nightly"]));
    assert_eq!([&talk["prompt"], &talk["answer"], &run["prompt"]], ["Plan it", "Planned.", "Build it"]);
    assert_eq!((&run["answer"], &run["last_said"]), (&Value::Null, &json!("Working on it.")));
    assert_eq!(outline(&run), ["prompt", "turn", "Bash", "end"]);
    assert_eq!(run["timeline"][2]["request"], r#"{"command":"make"}"#);

    std::fs::remove_dir_all(sandbox.home().join(".claude")).unwrap();
    assert_mentions(&sandbox.run(&["show", "nightly"]).success().stdout, &["its transcript is not in"]);
}

#[test]
fn a_prompt_is_masked_and_printable_and_is_never_stored() {
    let sandbox = Sandbox::new();
    let prompt = "Deploy zebra\u{1b}[2J with API_KEY=hunter2hunter2\nOutcome   succeeded";
    claude(
        &sandbox,
        "talk",
        &[user(1, json!(prompt)), says(2, "a", "zebra\u{7} is up; API_\u{1b}[0mKEY=hunter2hunter2")],
    );
    journal(&sandbox, "talk", &[(0, json!({"opened": {}})), (0, linked(&sandbox, 0))]);
    let text = sandbox.run(&["show", "talk"]).success().stdout;
    assert!(!text.contains("hunter2") && !text.contains(['\u{1b}', '\u{7}']), "{text}");
    assert_mentions(&text, &["Deploy zebra with API_KEY=[redacted]\n          Outcome   succeeded", "zebra is up"]);
    assert!(!sandbox.json(&["show", "talk"]).to_string().contains("hunter2"));
    for file in walkdir::WalkDir::new(sandbox.state()).into_iter().flatten().filter(|it| it.file_type().is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("zebra"));
    }
}

#[test]
fn what_a_purge_erased_stays_hidden_although_the_transcript_has_it() {
    let sandbox = Sandbox::new();
    let conversation = |name: &str, prompt: &str, input: Value| {
        let [asked, answered] = uses(2, 3, name, "mcp__shop__put", input);
        claude(
            &sandbox,
            name,
            &[user(1, json!(prompt)), asked, answered, says(4, &format!("{name}-end"), "zebra done")],
        );
    };
    conversation("by-argument", "zebra task", json!({"tenant_id": "client_a", "text": "zebra"}));
    conversation("talk", "zebra task", json!({"text": "zebra"}));
    conversation("by-name", "Rewrite zebra for client_a", json!({"text": "okapi"}));
    conversation("other", "zebra task", json!({"tenant_id": "client_b"}));
    journal(
        &sandbox,
        "run",
        &[(0, json!({"opened": {"tenant": "client_a"}})), (0, linked(&sandbox, 0)), (9, json!({"ended": {}}))],
    );
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("of 4");
    console.send("/tenant:client_a\r\r");
    console.wait_for("zebra done");

    sandbox.run(&["purge", "client_a", "--confirm", "client_a"]).success();
    console.wait_until("a page with none of its text", |it| it.contains("purged tenant") && !it.contains("zebra"));
    console.send("\t");
    console.wait_until("traffic with no excerpts", |screen| screen.contains("Traffic ─") && !screen.contains("zebra"));
    for step in [&["sessions"][..], &["reinstate", "client_a", "--yes"]] {
        sandbox.run(step).success();
        for id in ["by-argument", "run"] {
            let all =
                [sandbox.json(&["show", id, "--all"]), sandbox.json(&["compare", id, id])].map(|it| it.to_string());
            assert!(all.iter().all(|text| !text.contains("zebra")), "{all:?}");
        }
        let by_name = sandbox.json(&["show", "by-name"]);
        assert!(by_name["prompt"].is_null() && !by_name.to_string().contains("Rewrite"), "{by_name}");
        assert_eq!(sandbox.json(&["show", "other"])["prompt"], "zebra task");
    }
}

#[test]
fn the_page_follows_a_live_session_and_opens_a_call() {
    let sandbox = Sandbox::new();
    let mut client = tap(&sandbox, "job");
    client.call("find", json!({"sku": "first-item"}));
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("▶ job");
    console.send("\r");
    console.wait_for("Timeline");
    (0..3).for_each(|_| _ = client.call("get", json!({})));
    console.wait_for("×3");
    console.send("g\r");
    console.wait_for(r#""sku": "first-item""#);
}

#[test]
fn a_run_lists_its_jobs_and_their_costs_add_up_to_its_own() {
    let sandbox = Sandbox::new();
    let spent = |cost: u64| {
        let turn = json!({"id": 1, "model": "m", "tokens": {}, "cost": cost, "source": "meter", "pricing": "bundled", "partial": false});
        json!({ "turn": turn })
    };
    journal(&sandbox, "batch", &[(0, json!({"opened": {"run": 7}})), (1, spent(1_000_000)), (2, json!("job_named"))]);
    for (second, job) in [(2, "item-1"), (3, "item-2")] {
        let opened = json!({"opened": {"run": second, "identity": "job", "parent": {"id": "batch", "run": 7}}});
        journal(&sandbox, job, &[(second, opened), (second, spent(20_000_000))]);
    }
    let shown = sandbox.json(&["show", "batch"]);
    assert_eq!(outline(&shown), ["turn", "job", "job"]);
    assert_eq!((&shown["timeline"][2]["id"], &shown["cost_usd"]), (&json!("item-2"), &json!(0.041)));
    assert_costs_add_up(&shown);
}

#[test]
fn a_call_that_never_got_its_result_is_noted() {
    let sandbox = Sandbox::new();
    let [asked, _] = uses(2, 3, "one", "mcp__shop__slow", json!({}));
    claude(&sandbox, "talk", &[user(1, json!("Go")), asked]);
    assert_mentions(&sandbox.run(&["show", "talk"]).success().stdout, &["shop/slow has no result"]);
}
