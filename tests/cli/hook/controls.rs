//! `controls`, and the claims of plans and results that are worded by it.

use serde_json::json;

use super::{Host, ID};
use crate::support::{ANSWERING, McpClient, Sandbox, assert_mentions};

fn said(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.run(args).success().stdout
}

#[test]
fn hooks_that_can_end_a_turn_stop_its_spending() {
    for name in ["claude", "gemini"] {
        let sandbox = Sandbox::new();
        let host = Host::new(&sandbox, name);
        host.send(&host.prompt());
        assert_eq!(host.row()["controls"], json!(["mcp_calls", "builtin_calls", "model_requests"]));
        for args in [&["hold", ID][..], &["block", ID, "Bash"], &["kill", ID]] {
            let said = said(&sandbox, &[args, &["--yes"]].concat());
            assert!(!said.contains("Warning") && !said.contains("verified gone"), "{said}");
        }
        assert_mentions(&sandbox.run(&["block", ID, "Edit", "--yes"]).exited(1).stderr, &["was killed", "release"]);
        assert_mentions(&said(&sandbox, &["release", ID, "--yes"]), &["Lifts its kill"]);
    }
}

#[test]
fn a_codex_hook_counts_once_it_has_seen_a_call_and_never_stops_spending() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "codex");
    host.send(&host.prompt());
    assert_eq!(host.row()["controls"], json!([]));
    host.call(&host.shell("ls"), "a");
    assert_eq!(host.row()["controls"], json!(["mcp_calls", "builtin_calls"]));
    assert_mentions(&said(&sandbox, &["hold", ID, "--yes"]), &["spending stops only at its next call"]);
    assert_mentions(&said(&sandbox, &["kill", ID, "--dry-run"]), &["spending can go on until its turn ends"]);
}

#[test]
fn nothing_is_claimed_once_the_host_has_left() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    host.send(&host.prompt());
    host.send(&host.event("SessionEnd", json!({})));
    assert_eq!(host.row()["controls"], json!([]));
    assert_mentions(&said(&sandbox, &["hold", ID, "--yes"]), &["nothing waits now", "if it is resumed with hooks"]);
}

#[test]
fn a_tap_alone_stops_only_mcp_calls() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::spawn(&mut sandbox.around_script(&["wrap", "--session", "job"], ANSWERING));
    client.request("tools/call", json!({"name": "read"}));
    assert_eq!(sandbox.session("job")["controls"], json!(["mcp_calls"]));
    assert!(said(&sandbox, &["block", "job", "read", "--yes"]).ends_with("Blocked read in job.\n"));
    assert_mentions(&said(&sandbox, &["block", "job", "Bash", "--yes"]), &["Bash still runs if it is a built-in tool"]);
    assert_mentions(&said(&sandbox, &["hold", "job", "--yes"]), &["its MCP calls wait", "spending can go on"]);
}

#[test]
fn a_meter_counts_only_once_a_request_has_come_through_it() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("job", "");
    let _api = sandbox.model_api(&scenario);
    let agent = shell_words::join(scenario.agent());
    let _run = sandbox.supervise("job", &format!("until [ -e go ]; do sleep 0.05; done; {agent}; exec sleep 60"));
    assert_eq!(sandbox.session("job")["controls"], json!(["processes"]));
    assert_mentions(&said(&sandbox, &["hold", "job", "--yes"]), &["no request has come through its meter"]);
    said(&sandbox, &["release", "job", "--yes"]);
    sandbox.write("work/go", "");
    sandbox.session_when("job", "to be metered", |row| row["controls"] == json!(["model_requests", "processes"]));
    let held = said(&sandbox, &["hold", "job", "--yes"]);
    assert!(held.contains("its model requests wait") && !held.contains("Warning"), "{held}");
    said(&sandbox, &["kill", "job", "--yes"]);
    sandbox.session_when("job", "to have no controls", |row| row["controls"] == json!([]));
}

#[test]
fn a_session_that_is_only_observed_cannot_be_held() {
    let sandbox = Sandbox::new();
    let host = Host::new(&sandbox, "claude");
    host.respond(&json!([]));
    assert_eq!(host.row()["controls"], json!([]));
    sandbox.run(&["hold", ID, "--yes"]).exited(1);
}

#[test]
fn a_run_exits_124_when_a_hook_has_stopped_a_host_that_reports_success() {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\non_cost_ceiling = 'refuse'\nmax_cost_usd = 0.01");
    let host = Host::new(&sandbox, "claude");
    sandbox.write("work/prompt", host.prompt().to_string());
    sandbox.write("work/call", host.shell("ls").to_string());
    let script =
        r#""$0" hook claude <prompt; echo >asked; until [ -e go ]; do sleep 0.05; done; "$0" hook claude <call"#;
    let mut run = sandbox.supervise("job", script);
    sandbox.written("asked");
    host.respond(&json!([]));
    sandbox.write("work/go", "");
    assert_mentions(&run.finish().exited(124).stdout, &[r#""continue":false"#]);
}

#[test]
fn a_claude_too_old_to_end_a_turn_does_not_stop_its_spending() {
    for (versions, can_end_turn) in [(["2.1.358", "2.1.85"], false), (["2.1.85", "2.1.358"], true)] {
        let sandbox = Sandbox::new();
        let host = Host::new(&sandbox, "claude");
        for version in versions {
            host.append(&json!({"type": "user", "version": version, "message": {"content": "go"}}));
        }
        host.append(&json!({"type": "mode"}));
        host.send(&host.shell("ls"));
        let controls = &["mcp_calls", "builtin_calls", "model_requests"][..2 + usize::from(can_end_turn)];
        assert_eq!(host.row()["controls"], json!(controls));
        let plan = said(&sandbox, &["kill", ID, "--dry-run"]);
        assert_eq!(plan.contains("spending can go on"), !can_end_turn, "{plan}");
        assert!(!plan.contains("No process is left"), "{plan}");
        host.send(&host.event("PostToolBatch", json!({"tool_calls": []})));
        assert_eq!(host.row()["controls"][2], "model_requests");
    }
}
