//! The ceiling holds on the real hosts when they write no transcript, and a compaction is counted.

use serde_json::json;

use super::claude::Claude;
use super::codex::Codex;
use crate::support::{ModelApi, Sandbox, assert_mentions, detections, output};

/// Each response costs $0.10 or more.
const COSTLY: &str = r#"
    usage = { output = 10000 }
    steps = [{ tool = "ev/echo", arguments = { message = "m{n}" }, times = 20 }]
"#;
const CLAUDE: &str =
    "claude task -p --model claude-sonnet-5-5 --mcp-config mcp.json --permission-mode dontAsk --allowedTools mcp__ev";

fn run(sandbox: &Sandbox, flags: &[&str], command: &str) -> crate::support::Output {
    let command: Vec<&str> = command.split(' ').collect();
    output(&mut sandbox.around(&[&["run", "--session", "job"], flags].concat(), &command))
}

#[track_caller]
fn assert_stopped_by_the_meter(sandbox: &Sandbox, api: &ModelApi, command: &str) {
    run(sandbox, &[], command).exited(124);
    let session = sandbox.session("job");
    assert_eq!(detections(&session), ["cost_ceiling"]);
    assert_eq!((&session["cost_sources"], &session["ceiling_enforced"]), (&json!(["meter"]), &json!(true)));
    assert_eq!(session["tokens"], api.tokens());
    assert!(api.requests().len() <= 5);
}

#[test]
#[ignore = "needs Claude Code; .ci/real runs it"]
fn claude_without_persistence_is_stopped() {
    let Claude { api, sandbox } = Claude::with_model(COSTLY);
    assert_stopped_by_the_meter(&sandbox, &api, &format!("{CLAUDE} --no-session-persistence"));
}

#[test]
#[ignore = "needs Claude Code; .ci/real runs it"]
fn claude_is_stopped_when_its_settings_skip_the_transcript_and_name_a_gateway() {
    let Claude { api, sandbox } = Claude::with_model(COSTLY);
    sandbox.set_env("ANTHROPIC_BASE_URL", "http://127.0.0.1:9");
    let variables = json!({"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1", "ANTHROPIC_BASE_URL": api.url});
    sandbox.write("home/.claude/settings.json", json!({"env": variables}).to_string());
    assert_stopped_by_the_meter(&sandbox, &api, CLAUDE);
}

#[test]
#[ignore = "needs Claude Code; .ci/real runs it"]
fn claude_in_another_config_folder_is_stopped() {
    let Claude { api, sandbox } = Claude::with_model(COSTLY);
    assert_stopped_by_the_meter(&sandbox, &api, &format!("env CLAUDE_CONFIG_DIR={} {CLAUDE}", sandbox.tmp().display()));
}

#[test]
#[ignore = "needs Claude Code; .ci/real runs it"]
fn claude_with_no_source_of_cost_pages() {
    let Claude { api: _api, sandbox } = Claude::with_model(&COSTLY.replace("20", "2"));
    run(&sandbox, &["--meter", "off"], &format!("{CLAUDE} --no-session-persistence")).success();
    let session = sandbox.session("job");
    assert_eq!((detections(&session), &session["ceiling_enforced"]), (vec!["no_cost"], &json!(false)));
}

#[test]
#[ignore = "needs Claude Code; .ci/real runs it"]
fn claude_in_the_background_is_refused() {
    let Claude { api, sandbox } = Claude::with_model(COSTLY);
    assert_mentions(&run(&sandbox, &[], "claude --bg task").exited(1).stderr, &["--bg", "nothing was started"]);
    assert!(api.requests().is_empty());
}

#[test]
#[ignore = "needs Claude Code; .ci/real runs it"]
fn claudes_compactions_are_counted_as_they_were_billed() {
    let steps = r#"steps = [{ tool = "ev/echo", arguments = { message = "m{n}" }, times = 4 }]"#;
    let Claude { api, sandbox } = Claude::with_model(&format!("usage = {{ input = 180000, output = 50 }}\n{steps}"));
    run(&sandbox, &["--max-cost", "100"], &format!("{CLAUDE} --autocompact 200000 --max-turns 4"));
    assert!(json!(api.requests()).to_string().contains("<summary>"), "it did not compact");
    let session = sandbox.session("job");
    assert_eq!((&session["tokens"], &session["cost_sources"]), (&api.tokens(), &json!(["transcript"])));
}

#[test]
#[ignore = "needs Codex; .ci/real runs it"]
fn ephemeral_codex_is_stopped_and_reaches_only_its_own_provider() {
    let Codex { api, sandbox } = Codex::with_model(COSTLY);
    sandbox.set_env("OPENAI_BASE_URL", "http://127.0.0.1:9/v1");
    assert_stopped_by_the_meter(&sandbox, &api, "codex exec --ephemeral --skip-git-repo-check task");
}

#[test]
#[ignore = "needs Codex; .ci/real runs it"]
fn ephemeral_codex_that_cannot_be_metered_pages() {
    let Codex { api: _api, sandbox } = Codex::with_model(&COSTLY.replace("20", "2"));
    sandbox.write("work/job", "cd .\ncodex exec --ephemeral --skip-git-repo-check task\n");
    run(&sandbox, &[], "sh job").success();
    assert_eq!(detections(&sandbox.session("job")), ["no_cost"]);
}
