//! Which session a call or a model response is counted in.

mod host;
pub mod jobs;
pub mod orchestrator;
mod proxy_clients;
mod tenants;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::host::Host;
use crate::support::{MCPOPS, Sandbox, assert_mentions, wait_until};

const RUN: [&str; 7] = [MCPOPS, "run", "--session", "outer", "--meter", "on", "--"];

/// There are these rows, with these counts of calls, and no others.
#[track_caller]
fn assert_rows(sandbox: &Sandbox, expected: &[(&str, u64)]) {
    let rows = sandbox.sessions();
    let found = rows.iter().map(|row| (row["id"].as_str().unwrap(), row["iterations"].as_u64().unwrap()));
    assert_eq!(BTreeMap::from_iter(found), BTreeMap::from_iter(expected.iter().copied()));
}

/// A row of Claude Code's transcript.
fn claude_turn(id: &str, input_tokens: u64, content: &Value) -> String {
    let usage = json!({"input_tokens": input_tokens, "output_tokens": 20});
    let message =
        json!({"id": id, "model": "claude-sonnet-5-5", "stop_reason": "end_turn", "usage": usage, "content": content});
    format!("{}\n", json!({"type": "assistant", "timestamp": chrono::Utc::now().to_rfc3339(), "message": message}))
}

fn codex_meta(session: &str, thread: &str) -> Value {
    json!({"sessionId": session, "threadId": thread})
}

#[test]
fn the_strongest_rule_names_the_session() {
    let sandbox = Sandbox::new();
    let mut supervised = Host::under(&sandbox, &RUN, "claude");
    supervised.enter("under-the-run");
    let mut flagged = supervised.tap("--session flag");
    flagged.call_for("job").unwrap();
    flagged.call().unwrap();
    supervised.tap_behind("env -i", "").call().unwrap();
    let mut known = Host::start(&sandbox, "claude");
    known.enter("conversation");
    known.tap("").call().unwrap();
    let mut unknown = Host::start(&sandbox, "crawler");
    unknown.tap("").call().unwrap();

    let guess = format!("crawler-{}", unknown.process.pid);
    assert_rows(&sandbox, &[("job", 1), ("flag", 1), ("outer", 3), ("conversation", 1), (&guess, 1)]);
    assert_eq!(sandbox.session("outer")["own_iterations"], 1);
}

#[test]
fn a_guess_spans_its_hosts_taps_their_launchers_and_their_restarts() {
    for program in ["crawler", "codex"] {
        let sandbox = Sandbox::new();
        let mut host = Host::start(&sandbox, program);
        let (mut first, mut second) = (host.tap("--name a"), host.tap_behind("timeout 600", "--name b"));
        first.call().unwrap();
        second.call().unwrap();
        first.close();
        host.tap("--name a").call().unwrap();
        assert_rows(&sandbox, &[(&format!("{program}-{}", host.process.pid), 3)]);
    }
}

#[test]
fn a_guess_gives_way_to_the_hosts_own_id() {
    let sandbox = Sandbox::new();
    let mut host = Host::start(&sandbox, "claude");
    let (mut first, _never_called) = (host.tap("--name a"), host.tap("--name b"));
    host.enter("late");
    first.call().unwrap();
    assert_rows(&sandbox, &[("late", 1)]);
}

#[test]
fn clear_starts_a_session_and_continue_resumes_one() {
    let sandbox = Sandbox::new();
    sandbox.set_env("CLAUDE_CODE_SESSION_ID", "stale");
    let mut host = Host::start(&sandbox, "claude");
    host.enter("first");
    let mut tap = host.tap("");
    tap.call().unwrap();
    host.enter("second");
    tap.call().unwrap();
    sandbox.session_when("first", "to end", |session| session["state"] == "ended");
    tap.close();
    host.shell.finish();
    sandbox.session_when("second", "to end", |session| session["state"] == "ended");

    let mut continued = Host::start(&sandbox, "claude");
    continued.enter("second");
    continued.tap("").call().unwrap();
    assert_rows(&sandbox, &[("first", 1), ("second", 2)]);
    assert_eq!(sandbox.session("second")["state"], "running");
}

#[test]
fn a_respawned_server_gets_no_new_budget() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.max_iterations = 1");
    let mut host = Host::start(&sandbox, "claude");
    host.enter("chat");
    let mut tap = host.tap("");
    tap.call().unwrap();
    tap.close();
    assert_mentions(&host.tap("").call().unwrap_err(), &["its limit is 1"]);
    assert_rows(&sandbox, &[("chat", 1)]);
}

#[test]
fn terminals_on_one_codex_daemon_are_apart_and_sub_agents_join_their_parent() {
    let sandbox = Sandbox::new();
    let mut daemon = Host::start(&sandbox, "codex app-server --listen unix://");
    let [mut left, mut sub_agent, mut right, _never_called] = [(); 4].map(|()| daemon.tap(""));
    left.call_with(&codex_meta("left", "left")).unwrap();
    sub_agent.call_with(&codex_meta("left", "helper")).unwrap();
    right.call_with(&codex_meta("right", "right")).unwrap();
    assert_rows(&sandbox, &[("left", 2), ("right", 1)]);

    let doomed = [left.server(), sub_agent.server()];
    sandbox.run(&["kill", "left", "--yes"]).success();
    assert!(daemon.process.is_alive() && !doomed.iter().any(|server| server.is_alive()));
    assert_mentions(&left.call_with(&codex_meta("left", "left")).unwrap_err(), &["killed"]);
    right.call_with(&codex_meta("right", "right")).unwrap();
}

#[test]
fn conversations_on_one_tap_each_get_their_own_transcript() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.max_cost_usd = 1");
    for (thread, tokens) in [("thrifty", 10), ("lavish", 9_000_000)] {
        let row =
            |kind, payload| json!({"type": kind, "timestamp": chrono::Utc::now().to_rfc3339(), "payload": payload});
        let usage = json!({"response_id": thread, "model": "gpt-5", "usage": {"input_tokens": tokens}});
        let rows = format!("{}\n{}\n", row("session_meta", json!({"id": thread})), row("token_usage_record", usage));
        sandbox.write(format!("home/.codex/sessions/2026/01/01/rollout-0-{thread}.jsonl"), rows);
    }
    let mut daemon = Host::start(&sandbox, "codex app-server");
    let mut tap = daemon.tap("");
    tap.call_with(&codex_meta("thrifty", "thrifty")).unwrap();
    assert_mentions(&tap.call_with(&codex_meta("lavish", "lavish")).unwrap_err(), &["cost ceiling"]);
    tap.call_with(&codex_meta("thrifty", "thrifty")).unwrap();
}

#[test]
fn forty_jobs_share_servers_and_a_meter_but_no_limit_or_kill() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.unattended.max_iterations = 3");
    let _api = sandbox.model_api(&sandbox.scenario("model", ""));
    let mut host = Host::under(&sandbox, &RUN, "orchestrator");
    let mut taps = [host.tap("--name a"), host.tap("--name b")];
    let jobs = &Vec::from_iter((0..40).map(|number| format!("job-{number}")));
    std::thread::scope(|scope| {
        let host = &host;
        for tap in &mut taps {
            scope.spawn(move || jobs.iter().for_each(|job| tap.call_for(job).unwrap()));
        }
        for job in jobs {
            scope.spawn(move || assert_mentions(&host.ask_model(job), &["200 OK"]));
        }
    });
    let rows = Vec::from_iter(jobs.iter().map(|job| (job.as_str(), 2)).chain([("outer", 80)]));
    assert_rows(&sandbox, &rows);
    wait_until("one turn for each job", || sandbox.sessions().iter().filter(|row| row["turns"] == 1).count() == 40);

    let shared = host.process.tree();
    sandbox.run(&["kill", "job-0", "--yes"]).success();
    assert!(shared.iter().all(|process| process.is_alive()));
    assert_mentions(&taps[0].call_for("job-0").unwrap_err(), &["killed"]);
    assert_mentions(&host.ask_model("job-0"), &["400 Bad Request", "killed"]);
    for job in &jobs[1..] {
        taps[0].call_for(job).unwrap();
        assert_mentions(&taps[1].call_for(job).unwrap_err(), &["its limit is 3"]);
    }
    assert_mentions(&host.ask_model("job-1"), &["200 OK"]);
}

#[test]
fn an_idle_job_ends_and_its_server_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.idle_seconds = 1");
    let mut host = Host::start(&sandbox, "orchestrator");
    let mut tap = host.tap("");
    tap.call_for("job").unwrap();
    sandbox.session_when("job", "to end", |session| session["state"] == "ended");
    tap.call_for("job").unwrap();
    assert_eq!(sandbox.session("job")["iterations"], 1);
}

#[test]
fn a_guessed_budget_starts_afresh_after_the_idle_gap() {
    let sandbox = Sandbox::new();
    sandbox.config(
        "[profiles.interactive]\nidle_seconds = 2\nmax_iterations = 1\nmax_cost_usd = 1\non_cost_ceiling = 'refuse'",
    );
    let _api = sandbox.model_api(&sandbox.scenario("model", "model.usage.input = 9_000_000"));
    let metered = Host::under(&sandbox, &RUN, "orchestrator");
    let mut host = Host::start(&sandbox, "crawler");
    let (mut tap, guess) = (host.tap(""), format!("crawler-{}", host.process.pid));
    tap.call().unwrap();
    metered.ask_model(&guess);
    sandbox.session_when(&guess, "to pass its ceiling", |session| session["cost_usd"].as_f64() > Some(1.0));

    let spent_at = std::time::Instant::now();
    wait_until("the idle gap to pass", || spent_at.elapsed().as_millis() > 2100);
    tap.call().unwrap();
    let session = sandbox.session(&guess);
    assert!(session["iterations"] == 1 && session["cost_usd"].as_f64() > Some(1.0), "{session}");
}

#[test]
fn a_tap_the_meter_and_a_transcript_count_once() {
    let sandbox = Sandbox::new();
    let api = sandbox.model_api(&sandbox.scenario("model", "model.usage = { input = 100, output = 20 }"));
    let mut host = Host::under(&sandbox, &RUN, "claude");
    host.enter("chat");
    host.ask_model("");
    let mut tap = host.tap("--name ev");
    tap.call().unwrap();
    let metered = format!("msg_{}", api.requests()[0]["id"].as_str().unwrap());
    let call = json!([{"type": "tool_use", "id": "t", "name": "mcp__ev__echo", "input": {}}]);
    let answer = json!({"content": [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]});
    let answer = json!({"type": "user", "timestamp": chrono::Utc::now().to_rfc3339(), "message": answer});
    sandbox.write("home/.claude/projects/p/chat.jsonl", format!("{}{answer}\n", claude_turn(&metered, 100, &call)));
    sandbox.write("home/.claude/projects/p/chat/subagents/agent-1.jsonl", claude_turn("msg_sub", 7, &json!([])));
    tap.close();
    host.shell.finish().success();

    assert_rows(&sandbox, &[("outer", 1)]);
    let session = sandbox.session("outer");
    assert_eq!((&session["turns"], &session["tokens"]["input"]), (&json!(2), &json!(107)));
}

#[test]
fn under_a_tap_alone_a_ceiling_refuses_calls_and_says_what_it_cannot_stop() {
    let sandbox = Sandbox::new();
    sandbox.config("profiles.interactive.max_cost_usd = 1");
    let mut host = Host::start(&sandbox, "claude");
    host.enter("chat");
    sandbox.write("home/.claude/projects/p/chat.jsonl", claude_turn("msg_1", 9_000_000, &json!([])));
    let mut tap = host.tap("");
    assert_mentions(&tap.call().unwrap_err(), &["cost ceiling", "model spending can go on"]);
    assert!(host.process.is_alive() && tap.server().is_alive());
    tap.close();
    assert!(!host.shell.stderr().contains("not being enforced"));
}

#[test]
fn a_tap_says_once_that_a_ceiling_has_no_cost_source() {
    for job in ["", "job"] {
        let sandbox = Sandbox::new();
        let mut host = Host::start(&sandbox, "crawler");
        let mut tap = host.tap("--profile unattended");
        tap.call_for(job).unwrap();
        tap.call_for(job).unwrap();
        tap.close();
        assert_eq!(host.shell.stderr().matches("the cost ceiling of $0.50 is not being enforced").count(), 1);
    }
}
