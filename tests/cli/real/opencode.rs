//! OpenCode, with a scripted server and the stand-in API.

use serde_json::{Value, json};

use crate::support::{ModelApi, Sandbox, detections, output};
use crate::transcripts::conversations::calls;

const COMMAND: [&str; 3] = ["opencode", "run", "Refresh the catalogue"];

/// Takes the `[model]` table of a scenario. The server `shop` is not wrapped yet.
fn with_model(model: &str) -> (ModelApi, Sandbox) {
    let sandbox = super::sandbox();
    let scenario =
        sandbox.scenario("opencode", &format!("servers.shop.tools.find = {{ text = \"hits\" }}\n[model]\n{model}"));
    let api = sandbox.model_api(&scenario);
    let config = json!({
        "model": "anthropic/claude-sonnet-4-5",
        "autoupdate": false,
        // The request for a title has no row in the database, so the totals would differ.
        "agent": {"title": {"disable": true}},
        "provider": {"anthropic": {"options": {"baseURL": format!("{}/v1", api.url)}}},
        "mcp": {"shop": {"type": "local", "command": scenario.server("shop")}},
    });
    sandbox.write("home/.config/opencode/opencode.json", config.to_string());
    sandbox.set_env("OPENCODE_DISABLE_MODELS_FETCH", "1");
    (api, sandbox)
}

#[track_caller]
fn only_session(sandbox: &Sandbox) -> Value {
    let [session] = &sandbox.sessions()[..] else { panic!("{:#?}", sandbox.sessions()) };
    session.clone()
}

#[test]
#[ignore = "needs OpenCode; .ci/real runs it"]
fn after_install_a_conversation_is_one_row_with_exact_totals() {
    let steps = r#"steps = [
        { tool = "bash", arguments = { command = "exit 3", description = "Fail" } },
        { tool = "shop/find", arguments = { query = "m{n}" }, times = 2 },
    ]"#;
    let (api, sandbox) = with_model(steps);
    sandbox.run(&["install", "--yes"]).success();
    output(&mut sandbox.program(&COMMAND)).success();

    let session = only_session(&sandbox);
    let fields =
        ["coverage", "project", "title", "iterations", "builtin_calls", "pricing"].map(|field| &session[field]);
    assert_eq!(json!(fields), json!(["tapped", "work", "Refresh the catalogue", 2, 1, ["reported"]]));
    assert_eq!(session["tokens"], api.tokens());
    let mut calls = calls(&sandbox, "ses_");
    calls.retain(|call| call.starts_with("builtin/") || call.contains("find"));
    calls.sort();
    assert_eq!(calls, ["builtin/bash error", "shop/find ok", "shop/find ok"]);
}

#[test]
#[ignore = "needs OpenCode; .ci/real runs it"]
fn a_run_is_stopped_at_its_ceiling_by_the_database_alone() {
    let steps = r#"steps = [{ tool = "shop/find", arguments = { query = "m{n}" }, times = 300 }]
        usage = { input = 100000, output = 20 }"#;
    let (api, sandbox) = with_model(steps);
    output(&mut sandbox.around(&["run", "--max-cost", "0.5"], &COMMAND)).exited(124);
    let session = only_session(&sandbox);
    assert!(detections(&session).contains(&"cost_ceiling") && api.requests().len() < 15, "{session:#}");
    assert_eq!(session["cost_sources"], json!(["transcript"]));
}
