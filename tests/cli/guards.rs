//! The guards hold with no console open.

mod holds;
mod played;
mod storms;
mod tasks;
mod unknown;

use std::fs;

use serde_json::json;

use crate::support::{ANSWERING, ModelApi, Output, Sandbox, assert_mentions, call_line, detections, output};

fn run_scenario(sandbox: &Sandbox, flags: &[&str], toml: &str) -> (Output, ModelApi) {
    let scenario = sandbox.scenario("job", toml);
    let api = sandbox.model_api(&scenario);
    (output(&mut sandbox.around(&[&["run", "--session", "job"], flags].concat(), &scenario.agent())), api)
}

/// The trip is a detection, an incident file, and a line on stderr with the way to raise the limit.
#[track_caller]
fn assert_tripped(sandbox: &Sandbox, run: Output, kind: &str, advice: &str) {
    let stderr = run.exited(124).stderr;
    assert!(detections(&sandbox.session("job")).contains(&kind), "{stderr}");
    let incidents = sandbox.json(&["incidents"]);
    let text_of = |incident: &serde_json::Value| fs::read_to_string(incident["path"].as_str().unwrap()).unwrap();
    let of_kind: Vec<_> =
        incidents.as_array().unwrap().iter().filter(|incident| text_of(incident).contains(kind)).collect();
    assert_eq!(of_kind.len(), 1, "{incidents:#}");
    assert_eq!([&of_kind[0]["session"], &of_kind[0]["severity"], &of_kind[0]["status"]], ["job", "critical", "open"]);
    assert_mentions(&stderr, &[kind, advice, of_kind[0]["path"].as_str().unwrap()]);
}

#[test]
fn exactly_25_calls_pass_across_parallel_taps() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\nrefusals_before_kill = 'off'");
    sandbox.write("work/server", "cat >>received");
    for tap in 0..8 {
        sandbox.write(
            format!("work/calls{tap}"),
            (0..10).map(|id| call_line(id, &format!("t{tap}-{id}"))).collect::<String>(),
        );
    }
    let agent = r#"for tap in 0 1 2 3 4 5 6 7; do "$0" wrap -- sh server <calls$tap >>answers & done; wait"#;
    let run = sandbox.supervise("job", agent).finish();
    assert_eq!(sandbox.written("received").lines().count(), 25);
    assert_eq!(sandbox.written("answers").matches("limit is 25").count(), 55);
    assert_eq!(sandbox.session("job")["iterations"], 25);
    assert_tripped(&sandbox, run, "iteration_cap", "--max-iterations");
}

#[test]
fn a_job_that_needs_exactly_its_cap_is_healthy() {
    let sandbox = Sandbox::new();
    sandbox.write("work/server", ANSWERING);
    sandbox.write("work/call", call_line(1, "read"));
    output(&mut sandbox.around_script(&["run", "--max-iterations", "1"], r#""$0" wrap -- sh server <call"#)).success();
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}

const ENDLESS: &str = r#"
model = { rounds = "forever", steps = [{ tool = "web/fetch", arguments = { page = "{n}" } }] }
servers.web.tools.fetch = { text = "page {page}" }
"#;

#[test]
fn an_agent_that_ignores_refusals_is_killed() {
    let sandbox = Sandbox::new();
    let (run, _) = run_scenario(&sandbox, &["--max-iterations", "3"], ENDLESS);
    assert_tripped(&sandbox, run, "iteration_cap", "--max-iterations");
    let session = sandbox.session("job");
    assert_eq!([&session["state"], &session["iterations"]], [&json!("killed"), &json!(3)]);
    let audit = sandbox.json(&["audit"]);
    assert_eq!([&audit[1]["guard"], &audit[1]["phase"]], ["iteration_cap", "done"]);
}

#[test]
fn no_request_reaches_the_provider_once_the_ceiling_is_crossed() {
    let costly = ENDLESS.replace("rounds =", "usage = { output = 10000 }, rounds =");
    let sandbox = Sandbox::new();
    let (run, api) = run_scenario(&sandbox, &[], &format!("agent.attempts = 'forever'\n{costly}"));
    assert_tripped(&sandbox, run, "cost_ceiling", "--max-cost");
    let session = sandbox.session("job");
    let (cost, requests) = (session["cost_usd"].as_f64().unwrap(), api.requests().len() as f64);
    assert!(cost >= 0.5 && cost - cost / requests < 0.5, "{requests} requests cost {cost}");
    assert_eq!(session["tokens"], api.tokens());
}

#[test]
fn a_ceiling_that_cannot_be_enforced_is_said_to_be_so() {
    let sandbox = Sandbox::new();
    let run = output(&mut sandbox.around(&["run", "--session", "job", "--meter", "off"], &["true"])).success();
    assert_mentions(&run.stderr, &["not being enforced"]);
    assert!(sandbox.session("job")["cost_usd"].is_null());
}

#[test]
fn a_storm_kills_at_once_where_the_profile_says_so() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\non_error_storm = 'kill'");
    let (run, _) =
        run_scenario(&sandbox, &[], &ENDLESS.replace(r#"text = "page {page}""#, r#"error = "no such table""#));
    assert_tripped(&sandbox, run, "error_storm", "storm_errors");
    assert!(sandbox.session("job")["errors_in_window"].as_u64().unwrap() >= 3);
}

#[test]
fn errors_further_apart_than_the_window_are_no_storm() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\non_error_storm = 'kill'\nerror_window_seconds = 1");
    let slow = r#"
        model.steps = [{ tool = "web/fetch", arguments = { page = "{n}" }, times = 3 }]
        servers.web.tools.fetch = { error = "no such table", delay_ms = 600 }"#;
    run_scenario(&sandbox, &[], slow).0.success();
    let session = sandbox.session("job");
    assert_eq!(session["errors"], 3);
    assert!(detections(&session).is_empty());
}

const POISONED: &str = r#"
model.error = { when = "image", status = 400, message = "Could not process image" }
model.steps = [{ tool = "design/render" }]
servers.design.tools.render = { image = 8 }
"#;

#[test]
fn a_conversation_stuck_on_an_image_is_stopped_whether_it_retries_or_gives_up() {
    for attempts in ["'forever'", "1"] {
        let sandbox = Sandbox::new();
        let (run, _) = run_scenario(&sandbox, &[], &format!("agent.attempts = {attempts}\n{POISONED}"));
        assert_mentions(&run.stderr, &["design/render", "Could not process image"]);
        assert_mentions(
            sandbox.session("job")["detections"][0]["message"].as_str().unwrap(),
            &["Could not process image"],
        );
        assert_tripped(&sandbox, run, "image_corruption", "mcpops recover");
    }
}

#[test]
fn a_host_that_drops_the_image_and_goes_on_is_left_alone() {
    let sandbox = Sandbox::new();
    let poisoned = sandbox.scenario("job", &format!("agent.attempts = 1\n{POISONED}"));
    let _api = sandbox.model_api(&poisoned);
    let without_images = sandbox.scenario("healed", "");
    let agent = format!("{}; {}", poisoned.agent().join(" "), without_images.agent().join(" "));
    sandbox.supervise("job", &agent).finish().success();
    let session = sandbox.session("job");
    assert_eq!(session["errors"], 1);
    let stages: Vec<_> = session["detections"].as_array().unwrap().iter().map(|found| &found["stage"]).collect();
    assert_eq!(stages, ["healed"]);
    assert_eq!(sandbox.json(&["incidents"]), json!([]));
}

#[test]
fn a_cycle_across_two_servers_is_refused_and_then_killed() {
    let sandbox = Sandbox::new();
    let cycle = r#"
        model = { rounds = "forever", steps = [{ tool = "web/fetch" }, { tool = "sheets/read" }] }
        servers.web.tools.fetch = { text = '{"status":"partial","request_id":"r{n}"}' }
        servers.sheets.tools.read = { text = "48 rows" }"#;
    let (run, _) = run_scenario(&sandbox, &[], cycle);
    assert_mentions(&run.stderr, &["web/fetch, sheets/read", "killed by the loop guard"]);
    assert_tripped(&sandbox, run, "loop", "loop_rounds_per_tool");
    assert_eq!(sandbox.session("job")["iterations"], 10);
}

#[test]
fn a_tool_at_its_own_cap_is_refused_and_the_job_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\nmax_calls_per_tool = { search = 3 }");
    sandbox.write("work/server", "cat >>received");
    sandbox.write("work/calls", (0..8).map(|id| call_line(id, "search")).collect::<String>() + &call_line(8, "save"));
    sandbox.supervise("job", r#""$0" wrap -- sh server <calls >answers"#).finish().success();
    assert_eq!(sandbox.written("received").lines().count(), 4);
    assert_eq!(sandbox.written("answers").matches("make do").count(), 5);
}
