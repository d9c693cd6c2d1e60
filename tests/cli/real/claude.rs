//! Claude Code under `run`, with the reference server `server-everything` behind `wrap`, against the stand-in API.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Guard, MCPOPS, ModelApi, Sandbox, detections, wait_for};

/// One in which Claude Code calls nothing but its model API.
pub fn sandbox() -> Sandbox {
    let sandbox = super::sandbox();
    for name in [
        "DISABLE_AUTOUPDATER",
        "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    ] {
        sandbox.set_env(name, "1");
    }
    sandbox
}

pub struct Claude {
    pub api: ModelApi,
    pub sandbox: Sandbox,
}

impl Claude {
    /// Takes the `[model]` table of a scenario. The server is `ev`.
    pub fn with_model(model: &str) -> Claude {
        let sandbox = sandbox();
        let server = json!({"command": MCPOPS, "args": ["wrap", "--name", "ev", "--", "mcp-server-everything"]});
        sandbox.write("work/mcp.json", json!({"mcpServers": {"ev": server}}).to_string());
        let api = sandbox.model_api(&sandbox.scenario("claude", &format!("[model]\n{model}")));
        Claude { api, sandbox }
    }

    fn start(&self, flags: &[&str]) -> Guard {
        let claude = "claude task -p --model claude-sonnet-5-5 --mcp-config mcp.json --permission-mode dontAsk \
                      --allowedTools mcp__ev";
        let claude: Vec<&str> = claude.split(' ').collect();
        Guard::spawn(&mut self.sandbox.around(&[&["run", "--meter", "on"], flags].concat(), &claude))
    }
}

/// Claude Code declares a tool, or with tool search only names it.
fn offers_the_image_tool(request: &Value) -> bool {
    request["body"].to_string().contains("mcp__ev__get-tiny-image")
}

fn files_holding(text: &str, root: &Path) -> Vec<PathBuf> {
    let paths = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))).collect()
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn a_healthy_run_is_one_session_with_the_providers_token_totals() {
    let claude = Claude::with_model(r#"steps = [{ tool = "ev/echo", arguments = { message = "m{n}" }, times = 3 }]"#);
    assert_eq!(claude.start(&[]).finish().success().stdout, "Done.\n");

    let requests = claude.api.requests();
    assert!(requests.last().unwrap()["body"]["messages"].to_string().contains("Echo: m3"));
    let [session] = &claude.sandbox.sessions()[..] else { panic!("{:#?}", claude.sandbox.sessions()) };
    assert_eq!(session["state"], "ended");
    assert_eq!(session["iterations"], 3);
    assert_eq!(session["turns"], requests.iter().filter(|request| request["status"] == 200).count());
    assert_eq!(session["tokens"], claude.api.tokens());
    assert_eq!(session["detections"], json!([]));
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn a_run_whose_tools_were_never_allowed_gets_a_warning() {
    for (hooks, mode) in [(&[][..], "default"), (&["--no-hooks"], "dontAsk")] {
        let claude =
            Claude::with_model(r#"steps = [{ tool = "ev/echo", arguments = { message = "m{n}" }, times = 2 }]"#);
        let command =
            format!("claude task -p --model claude-sonnet-5-5 --mcp-config mcp.json --permission-mode {mode}");
        let command: Vec<&str> = command.split(' ').collect();
        let mut run = claude.sandbox.around(&[&["run", "--session", "job"], hooks].concat(), &command);
        let stderr = Guard::spawn(&mut run).finish().success().stderr;
        assert!(stderr.contains("WARNING: 2 of the run's 2 tool calls were denied"), "{stderr}");
        assert_eq!(detections(&claude.sandbox.session("job")), ["calls_denied"]);
    }
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn a_loop_stops_at_25_calls() {
    let claude = Claude::with_model(r#"steps = [{ tool = "ev/echo", arguments = { message = "m{n}" }, times = 300 }]"#);
    let run = claude.start(&["--session", "loop"]).finish().exited(124);
    assert!(run.stderr.contains("--max-iterations"), "{run:#?}");

    let session = claude.sandbox.session("loop");
    assert_eq!(session["iterations"], 25);
    assert_eq!(detections(&session), ["iteration_cap"]);
    let seen_by_the_model = Value::from(claude.api.requests()).to_string();
    assert!(seen_by_the_model.contains("Echo: m25") && !seen_by_the_model.contains("Echo: m26"));
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn kill_ends_the_whole_tree() {
    let busy = r#"steps = [{ tool = "ev/trigger-long-running-operation", arguments = { duration = 600, steps = 2 } }]"#;
    let claude = Claude::with_model(busy);
    let mut run = claude.start(&["--session", "busy"]);
    claude.sandbox.session_when("busy", "to make its call", |session| session["iterations"] == 1);
    let agent_tree = run.process().tree().split_off(1);
    assert!(agent_tree.len() >= 3, "expected the host, the tap and the server: {agent_tree:?}");

    claude.sandbox.run(&["kill", "busy", "--yes"]).success();
    assert!(!agent_tree.iter().any(|process| process.is_alive()));
    run.finish().exited(124);
    assert_eq!(claude.sandbox.session("busy")["state"], "killed");
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn a_stuck_image_is_detected_and_the_recovery_finishes_without_the_image_tool() {
    let claude = Claude::with_model(
        r#"
        error = { when = "image", status = 400, message = "Provider returned error" }
        steps = [{ tool = "ev/get-tiny-image" }, { tool = "ev/echo", arguments = { message = "past the image" } }]
        "#,
    );
    claude.start(&["--session", "stuck"]).finish().exited(124);
    assert_eq!(detections(&claude.sandbox.session("stuck")), ["image_corruption"]);
    let first_attempt = claude.api.requests().len();

    claude.sandbox.run(&["recover", "stuck", "--yes"]).success();
    let has_ended = |session: &Value| session["recovery_of"] == "stuck" && session["state"] == "ended";
    let retry = wait_for("the recovery to end", || claude.sandbox.sessions().into_iter().find(has_ended));
    assert_eq!((&retry["iterations"], &retry["max_iterations"]), (&json!(1), &json!(12)));
    assert_eq!(retry["detections"], json!([]));

    let requests = claude.api.requests().split_off(first_attempt);
    assert!(requests.iter().all(|request| request["status"] == 200 && !offers_the_image_tool(request)));
    assert!(requests.last().unwrap()["body"]["messages"].to_string().contains("Echo: past the image"));
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn purge_erases_the_tenants_content() {
    let claude = Claude::with_model(r#"steps = [{ tool = "ev/echo", arguments = { message = "unreleased range" } }]"#);
    let stored = || files_holding("unreleased range", &claude.sandbox.state());
    claude.start(&["--tenant", "client_b"]).finish().success();
    let of_client_b = stored();
    assert!(!of_client_b.is_empty());
    claude.start(&["--tenant", "client_a"]).finish().success();
    assert!(stored().len() > of_client_b.len());

    claude.sandbox.run(&["purge", "client_a", "--confirm", "client_a"]).success();
    assert_eq!(stored(), of_client_b);
}
