//! `backtest` replays journals and transcripts under another profile, and changes nothing.

mod journals;
mod suggestions;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};

use self::journals::Journal;
use crate::support::{Sandbox, Terminal, assert_mentions, output};

/// The row of the one session that the backtest with these flags stops.
#[track_caller]
fn only_stop(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let backtest = sandbox.json(&[&["backtest"], flags].concat());
    let [row] = &backtest["stopped"].as_array().unwrap()[..] else { panic!("{backtest:#}") };
    row.clone()
}

#[track_caller]
fn stopped_ids(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    let backtest = sandbox.json(&[&["backtest"], flags].concat());
    let rows = backtest["stopped"].as_array().unwrap().iter();
    let mut ids: Vec<String> = rows.map(|row| row["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

fn fields<const N: usize>(row: &Value, names: [&str; N]) -> Value {
    names.iter().map(|name| row[name].clone()).collect()
}

fn files(sandbox: &Sandbox) -> BTreeMap<PathBuf, (u64, SystemTime)> {
    let entries = walkdir::WalkDir::new(sandbox.home()).into_iter().map(|entry| entry.unwrap().into_path());
    let stamp = |path: &PathBuf| path.metadata().map(|file| (file.len(), file.modified().unwrap())).unwrap();
    entries.map(|path| (path.clone(), stamp(&path))).collect()
}

fn run_pages(sandbox: &Sandbox, flags: &[&str], calls: u64) -> i32 {
    let steps =
        format!(r#"model.steps = [{{ tool = "site/get", arguments = {{ page = "p{{n}}" }}, times = {calls} }}]"#);
    let scenario = sandbox.scenario("pages", &format!("{steps}\nservers.site.tools.get.text = 'page {{page}}'"));
    let _api = sandbox.model_api(&scenario);
    output(&mut sandbox.around(&[&["run"], flags].concat(), &scenario.agent())).status
}

#[test]
fn a_real_run_is_stopped_where_the_live_guards_stop_it_and_nothing_changes() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.tight]\nmax_iterations = 4");
    assert_eq!(run_pages(&sandbox, &["--session", "free"], 7), 0);
    assert_eq!(run_pages(&sandbox, &["--session", "capped", "--profile", "tight"], 7), 124);
    let before = files(&sandbox);

    let backtest = sandbox.json(&["backtest", "--profile", "tight"]);
    let [free, capped] = [0, 1].map(|row| &backtest["stopped"][row]);
    let shown = ["id", "kind", "action", "call", "turn", "outcome"];
    assert_eq!(fields(free, shown), json!(["free", "iteration_cap", "refused", 5, 5, "succeeded"]));
    assert_eq!(fields(capped, shown), json!(["capped", "iteration_cap", "refused", 5, 5, "stopped"]));
    let (after, whole) =
        (free["cost_after_usd"].as_f64().unwrap(), sandbox.session("free")["cost_usd"].as_f64().unwrap());
    assert!((after - whole * 3.0 / 8.0).abs() < 1e-9, "{after} of {whole}");

    let loose = sandbox.json(&["backtest"]);
    assert_eq!(fields(&loose, ["sessions", "stopped", "cut_short"]), json!([2, [], ["capped"]]));
    let text = sandbox.run(&["backtest", "--profile", "tight"]).success();
    assert_mentions(
        &text.stdout,
        &["the cap is 4", "exit status 0", "2 of 2 sessions", "1 session stopped at the time"],
    );
    assert_eq!(text.stderr, "");
    sandbox.run(&["backtest", "--profile", "tight", "--suggest"]).success();
    assert_eq!(files(&sandbox), before);
}

#[test]
fn without_history_nothing_is_created_and_doctor_is_silent_on_it() {
    let sandbox = Sandbox::new();
    assert_mentions(&sandbox.run(&["backtest"]).success().stderr, &["nothing to replay"]);
    assert_eq!(fields(&sandbox.json(&["backtest"]), ["sessions", "stopped"]), json!([0, []]));
    assert!(!sandbox.run(&["doctor"]).stdout.contains("would have stopped"));
    assert_eq!(files(&sandbox).len(), 1);
    assert_mentions(&sandbox.run(&["backtest", "--profile", "unatended"]).exited(2).stderr, &["`unattended`?"]);
}

#[test]
fn doctor_gives_the_share_that_the_defaults_would_stop() {
    let sandbox = Sandbox::new();
    for (id, calls) in [("a", 30), ("b", 25), ("c", 1), ("d", 2)] {
        Journal::new().calls(calls).exit(0).save(&sandbox, id);
    }
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["stopped 1 of 4 sessions (25%)", "--suggest"]);
}

#[test]
fn old_decisions_do_not_decide_the_replay() {
    let sandbox = Sandbox::new();
    let ada = json!({"operator": "ada"});
    let raised = json!({"extended": {"max_iterations": 500, "max_cost": null}});
    Journal::new().calls(20).event(raised).calls(10).exit(0).save(&sandbox, "extended");
    let lowered = json!({"extended": {"max_iterations": 1, "max_cost": null}});
    Journal::new().event(lowered).calls(1).ask("get").wait(600).exit(0).save(&sandbox, "lowered");
    Journal::new().event(json!({"blocked": "get"})).ask("get").exit(0).save(&sandbox, "blocked");
    Journal::new().event(json!({"held": ada})).ask("get").wait(600).exit(0).save(&sandbox, "held");
    Journal::new().calls(2).event(json!({"killed": {"guard": "loop"}})).calls(30).exit(143).save(&sandbox, "killed");
    sandbox.config("[profiles.unattended]\non_hung_call = 'kill'");
    assert_eq!(stopped_ids(&sandbox, &[]), ["extended"]);
}

#[test]
fn a_deadline_between_two_records_is_met_at_its_own_time() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\non_hung_call = 'kill'\nhung_call_seconds = 90");
    Journal::new().turn(0.1).ask("slow").wait(3_600).answer(None).turn(0.2).exit(0).save(&sandbox, "slow");
    let row = only_stop(&sandbox, &[]);
    let shown = fields(&row, ["kind", "action", "time", "tool", "cost_after_usd"]);
    assert_eq!(shown, json!(["hung_call", "killed", "2026-06-01T00:01:32.000Z", "slow", 0.2]));
}

#[test]
fn an_unknown_cost_or_end_is_never_made_up() {
    let sandbox = Sandbox::new();
    Journal::new().calls(26).save(&sandbox, "tapped");
    assert_eq!(fields(&only_stop(&sandbox, &[]), ["outcome", "cost_after_usd"]), json!([null, null]));
    assert_mentions(&sandbox.run(&["backtest"]).success().stdout, &["no recorded end", "no recorded cost"]);
}

#[test]
fn sessions_are_chosen_by_time_and_by_filter() {
    let sandbox = Sandbox::new();
    Journal::new().calls(26).exit(0).save(&sandbox, "old");
    Journal::new().calls(20).wait(10 * 86_400).calls(6).exit(0).save(&sandbox, "long");
    assert_eq!(stopped_ids(&sandbox, &["--since", "2026-06-05"]), ["long"]);
    assert_eq!(stopped_ids(&sandbox, &["--filter", "session:old"]), ["old"]);
}

/// A Claude Code conversation with this many MCP calls, and perhaps a closing answer.
fn write_conversation(sandbox: &Sandbox, id: &str, calls: u64, is_answered: bool) {
    let row = |step: u64, kind: &str, message: Value| {
        let time = format!("2026-06-01T10:{:02}:{:02}.000Z", step / 60, step % 60);
        json!({"type": kind, "uuid": format!("{id}-{step}"), "timestamp": time, "message": message}).to_string() + "\n"
    };
    let response = |number: u64, block: Value, stop: &str| {
        let (id, usage) = (format!("msg_{id}{number}"), json!({"input_tokens": 10, "output_tokens": 10}));
        let message =
            json!({"id": id, "model": "claude-sonnet-4-6", "usage": usage, "stop_reason": stop, "content": [block]});
        row(2 * number, "assistant", message)
    };
    let mut text = String::new();
    for number in 0..calls {
        let call = format!("toolu_{id}{number}");
        let ask = json!({"type": "tool_use", "id": call, "name": "mcp__docs__read", "input": {"page": number}});
        let result = json!({"type": "tool_result", "tool_use_id": call, "content": format!("page {number}")});
        text += &(response(number, ask, "tool_use") + &row(2 * number + 1, "user", json!({"content": [result]})));
    }
    text.extend(is_answered.then(|| response(calls, json!({"type": "text", "text": "Done."}), "end_turn")));
    sandbox.write(format!("home/.claude/projects/-work/{id}.jsonl"), text);
}

#[test]
fn a_conversation_that_only_a_transcript_records_is_replayed() {
    let sandbox = Sandbox::new();
    for (id, calls, is_answered) in [("answered", 30, true), ("broken-off", 40, false), ("short", 3, true)] {
        write_conversation(&sandbox, id, calls, is_answered);
    }
    let row = only_stop(&sandbox, &["--filter", "session:answered"]);
    assert_eq!(fields(&row, ["call", "outcome", "cost_is_estimate"]), json!([26, "succeeded", true]));
    assert_eq!(stopped_ids(&sandbox, &[]), ["answered", "broken-off"]);
    assert!(!sandbox.state().exists());
    sandbox.config(&sandbox.run(&["backtest", "--suggest"]).success().stdout);
    assert_eq!(stopped_ids(&sandbox, &["--profile", "suggested"]), ["broken-off"]);
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let sandbox = Sandbox::new();
    Journal::new().calls(1).exit(0).save(&sandbox, "job");
    // Opening a pipe blocks, which keeps the bar on the screen.
    let pipe = sandbox.state().join("sessions/slow/journal.jsonl");
    std::fs::create_dir(pipe.parent().unwrap()).unwrap();
    output(sandbox.program(&["mkfifo"]).arg(&pipe)).success();
    let terminal = Terminal::spawn(&sandbox.command(&["backtest"]));
    terminal.wait_for_all(&["/2 reading journals", "-----] "]);
}
