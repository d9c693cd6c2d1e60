//! Rejected images, kills and retries, with the real hosts.

use serde_json::{Value, json};

use super::claude::Claude;
use super::codex::Codex;
use crate::support::{Guard, ModelApi, Sandbox, Terminal, assert_mentions, detections, output, wait_for, wait_until};

fn rejecting(message: &str) -> String {
    format!(
        r#"error = {{ when = "image", status = 400, message = "{message}" }}
        steps = [{{ tool = "ev/get-tiny-image" }}, {{ tool = "ev/echo", arguments = {{ message = "past the image" }} }}]"#
    )
}

/// Returns the retry's last request.
#[track_caller]
fn assert_recovered(sandbox: &Sandbox, api: &ModelApi) -> Value {
    assert!(detections(&sandbox.session("job")).contains(&"image_corruption"));
    let retry = sandbox.session_when("job-retry1", "to end", |retry| retry["live"] == false);
    assert_eq!((&retry["exit_status"], &retry["detections"]), (&json!(0), &json!([])));
    let last = api.requests().pop().unwrap()["body"].take();
    assert_mentions(&last.to_string(), &["the only retry of session job"]);
    assert!(!last["tools"].to_string().contains("tiny"));
    last
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn claude_heals_an_image_that_the_api_names_and_is_left_alone() {
    for meter in ["on", "off"] {
        let claude = Claude::with_model(&rejecting("Could not process image"));
        let mut run =
            Guard::spawn(&mut claude.sandbox.around(&["run", "--meter", meter, "--auto-recover"], &claude_command()));
        assert_eq!(run.finish().success().stdout, "Done.\n");
        assert!(claude.api.requests().iter().any(|request| request["status"] == 400));
        let [session] = &claude.sandbox.sessions()[..] else { panic!("it was retried") };
        assert_eq!(session["state"], "ended");
    }
}

fn claude_command() -> Vec<&'static str> {
    let command = "claude -p --model claude-sonnet-5-5 --mcp-config mcp.json --allowedTools mcp__ev \
                   --permission-mode dontAsk --append-system-prompt Own-rules. \
                   --session-id 0b9c6f1e-52aa-4d0e-9d57-3f1c2a7be001 task";
    command.split(' ').collect()
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn claude_stuck_behind_a_gateway_is_recovered() {
    for meter in ["on", "off"] {
        let claude = Claude::with_model(&rejecting("Provider returned error"));
        output(
            &mut claude
                .sandbox
                .around(&["run", "--session", "job", "--meter", meter, "--auto-recover"], &claude_command()),
        )
        .success();
        // The transcript tells of the errors only as the host gives up, which may be before the kill.
        assert!(meter == "off" || claude.sandbox.session("job")["state"] == "killed");
        assert_mentions(
            &assert_recovered(&claude.sandbox, &claude.api).to_string(),
            &["Own-rules.", "Echo: past the image"],
        );
    }
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn claude_without_mcp_starts_no_server_and_reads_no_image() {
    let read = r#"}, { tool = "Read", arguments = { file_path = "shot.png" } }]"#;
    let claude = Claude::with_model(&rejecting("Provider returned error").replace("}]", read));
    claude.sandbox.write("work/shot.png", "");
    let mut command = claude_command();
    command.retain(|word| !["--append-system-prompt", "Own-rules."].contains(word));
    output(&mut claude.sandbox.around(&["run", "--session", "job"], &command)).exited(124);
    claude.sandbox.run(&["recover", "job", "--yes", "--without", "mcp"]).success();
    let last = assert_recovered(&claude.sandbox, &claude.api);
    assert_mentions(&last["messages"].to_string(), &["denied by your permission settings"]);
    assert!(!last.to_string().contains("mcp__ev"));
}

#[test]
#[ignore = "needs Codex and server-everything; .ci/real runs it"]
fn codex_stuck_behind_a_gateway_is_recovered_in_either_mode() {
    for without in ["image-tools", "mcp"] {
        let codex = Codex::with_model(&rejecting("Provider returned error"));
        codex.start(&["--session", "job"]).finish().exited(124);
        codex.sandbox.run(&["recover", "job", "--yes", "--without", without]).success();
        let last = assert_recovered(&codex.sandbox, &codex.api);
        assert!(!last["tools"].to_string().contains("view_image"));
        assert_eq!(last["tools"].to_string().contains("mcp__ev"), without != "mcp");
        assert_eq!(last.to_string().contains("Echo: past the image"), without != "mcp");
    }
}

const LOOPING: &str = r#"steps = [{ tool = "ev/echo", arguments = { message = "again" }, times = 20 }]"#;

#[track_caller]
fn assert_retried_without_the_looping_tool(sandbox: &Sandbox, api: &ModelApi) {
    sandbox.run(&["recover", "job", "--yes", "--fit"]).success();
    assert_eq!(sandbox.session_when("job-retry1", "to end", |retry| retry["live"] == false)["exit_status"], 0);
    let last = api.requests().pop().unwrap()["body"].to_string();
    assert_mentions(&last, &["ev/echo is blocked", "Echo: again", "tiny"]);
    assert!(!last.contains("Echoes back") && !last.contains("mcp__ev__echo"), "{last}");
}

#[test]
#[ignore = "needs Claude Code and server-everything; .ci/real runs it"]
fn claude_in_a_loop_is_retried_without_that_tool() {
    let claude = Claude::with_model(LOOPING);
    output(&mut claude.sandbox.around(&["run", "--session", "job"], &claude_command())).exited(124);
    assert_retried_without_the_looping_tool(&claude.sandbox, &claude.api);
}

#[test]
#[ignore = "needs Codex and server-everything; .ci/real runs it"]
fn codex_in_a_loop_is_retried_without_that_tool() {
    let codex = Codex::with_model(LOOPING);
    codex.start(&["--session", "job"]).finish().exited(124);
    assert_retried_without_the_looping_tool(&codex.sandbox, &codex.api);
}

#[test]
#[ignore = "needs Codex and server-everything; .ci/real runs it"]
fn an_unsupervised_codex_exec_is_ended_on_request() {
    let codex = Codex::with_model(BUSY);
    let mut host = Guard::spawn(&mut codex.sandbox.program(&Codex::COMMAND));
    let id = busy_sessions(&codex.sandbox, 1).remove(0);
    let tree = host.process().tree();
    let said = codex.sandbox.run(&["kill", &id, "--host", "--yes"]).success().stdout;
    assert_mentions(&said, &[&format!("pid {}  ", host.id())]);
    assert!(!tree.iter().any(|process| process.is_alive()));
    host.finish();
}

const BUSY: &str =
    r#"steps = [{ tool = "ev/trigger-long-running-operation", arguments = { duration = 600, steps = 2 } }]"#;

fn busy_sessions(sandbox: &Sandbox, count: usize) -> Vec<String> {
    wait_for("the calls", || {
        let busy = sandbox.sessions().into_iter().filter(|session| session["iterations"] == 1);
        Some(busy.map(|session| session["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>())
            .filter(|ids| ids.len() == count)
    })
}

#[test]
#[ignore = "needs Codex and server-everything; .ci/real runs it"]
fn on_the_codex_daemon_one_turn_is_interrupted_and_the_other_goes_on() {
    // The model answers every refusal with another call, so only an interrupt ends a turn.
    let model = format!("rounds = 'forever'\n{BUSY}\ndelay_ms = 500");
    let codex = Codex::with_model(&model);
    let sandbox = &codex.sandbox;
    let config = std::fs::read_to_string(sandbox.home().join(".codex/config.toml")).unwrap();
    sandbox.write(
        "home/.codex/config.toml",
        format!("{config}\n[projects.{}]\ntrust_level = 'trusted'\n", json!(sandbox.work())),
    );
    let daemon = Guard::spawn(&mut sandbox.program(&["codex", "app-server", "--listen", "unix://"]));
    wait_until("its socket", || sandbox.home().join(".codex/app-server-control/app-server-control.sock").exists());
    let _terminals = [1, 2].map(|count| {
        let terminal = Terminal::sized(&sandbox.program(&["codex", "--remote", "unix://", "task"]), 120, 40);
        busy_sessions(sandbox, count);
        terminal
    });
    let [killed, spared] = &busy_sessions(sandbox, 2)[..] else { unreachable!() };

    assert_mentions(&sandbox.run(&["kill", killed, "--host", "--yes"]).success().stdout, &["1 turn interrupted"]);
    assert!(!sandbox.run(&["kill", killed, "--dry-run"]).stdout.contains("Interrupts turn"));
    assert_mentions(&sandbox.run(&["kill", spared, "--dry-run"]).success().stdout, &["Interrupts turn"]);
    assert!(daemon.process().is_alive());
    assert_eq!(sandbox.session(spared)["state"], "running");
}
