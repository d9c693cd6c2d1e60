//! A cost ceiling is said to be enforced only once a cost has arrived, and a run that works without one pages.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{ANSWERING, Endpoint, Guard, MCPOPS, Sandbox, assert_mentions, call_line, detections, output};
use crate::transcripts::{now, turn};

const RUN: [&str; 3] = ["run", "--session", "job"];

fn script(sandbox: &Sandbox, name: &str, text: &str) -> String {
    let file = sandbox.write(format!("work/{name}"), format!("#!/bin/sh\n{text}\n"));
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
    format!("./{name}")
}

/// A shell under Claude Code's name. It takes its first operand for a script, so `claude -p task` runs this one.
fn pose(sandbox: &Sandbox, task: &str) {
    std::os::unix::fs::symlink("/bin/bash", sandbox.work().join("claude")).unwrap();
    sandbox.write("work/task", task);
}

/// A line of a script that makes one tool call through a tap.
fn call(sandbox: &Sandbox) -> String {
    sandbox.write("work/call", call_line(1, "find"));
    sandbox.write("work/server", ANSWERING);
    format!("'{MCPOPS}' wrap --name shop -- sh server <call >/dev/null")
}

/// A line of a posing Claude Code that writes its note and one response.
fn respond(sandbox: &Sandbox, output_tokens: u64) -> String {
    sandbox.write("work/row", format!("{}\n", turn(now() + 60, "a", output_tokens)));
    let note = json!({"sessionId": "talk", "startedAt": i64::MAX / 2});
    format!(
        "cd ~; mkdir -p .claude/sessions .claude/projects/p; echo '{note}' >.claude/sessions/$$.json; cd - >/dev/null; cp row ~/.claude/projects/p/talk.jsonl"
    )
}

const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.05; done";

#[test]
fn tool_calls_without_a_cost_page_once_until_a_cost_arrives_and_a_plain_script_does_not() {
    let (sandbox, pager) = (Sandbox::new(), Endpoint::new());
    sandbox.config(&format!("[[paging.routes]]\nkind = 'slack'\nurl = '{}'\n", pager.url));
    let mut plain = sandbox.supervise("plain", AWAIT_GO);
    let (call, respond) = (call(&sandbox), respond(&sandbox, 1));
    pose(&sandbox, &format!("{call}; {call}; {AWAIT_GO}; {respond}; sleep 600"));
    let _run = Guard::spawn(&mut sandbox.around(&RUN, &["./claude", "-p", "task"]));

    let session = sandbox.session_when("job", "to be found without a cost", |it| detections(it) == ["no_cost"]);
    assert_eq!(session["ceiling_enforced"], false);
    assert_mentions(pager.serve(200, &[], "ok").json()["text"].as_str().unwrap(), &["[critical]", "job"]);

    sandbox.write("work/go", "");
    plain.finish().success();
    let session = sandbox.session_when("job", "to get its cost", |it| it["ceiling_enforced"] == true);
    assert_eq!(session["detections"][0]["active"], false);
    assert_eq!(sandbox.incident_categories(), ["no_cost"]);
    assert_eq!(sandbox.session("plain")["ceiling_enforced"], false);
}

#[test]
fn a_transcript_that_comes_after_the_calls_pages_nobody() {
    let sandbox = Sandbox::new();
    let (call, respond) = (call(&sandbox), respond(&sandbox, 1));
    pose(&sandbox, &format!("{call}; {AWAIT_GO}; {respond}; until [ -e end ]; do sleep 0.05; done"));
    let mut run = Guard::spawn(&mut sandbox.around(&RUN, &["./claude", "-p", "task"]));
    let session = sandbox.session_when("job", "to make its call", |it| it["iterations"] == 1);
    assert_eq!(session["ceiling_enforced"], false);
    sandbox.write("work/go", "");
    sandbox.session_when("job", "to get its cost", |it| it["ceiling_enforced"] == true);
    sandbox.write("work/end", "");
    run.finish().success();
    assert_eq!(sandbox.session("job")["detections"], json!([]));
}

#[test]
fn claude_is_metered_whenever_its_transcript_will_not_be_found() {
    let is_metered = |prepare: fn(&Sandbox), command: &str| {
        let sandbox = Sandbox::new();
        pose(&sandbox, "echo $ANTHROPIC_BASE_URL");
        sandbox.set_env("ANTHROPIC_BASE_URL", "http://localhost:9");
        prepare(&sandbox);
        let command: Vec<&str> = command.split(' ').collect();
        output(&mut sandbox.around(&RUN, &command)).success().stdout.starts_with("http://127.0.0.1:")
    };
    let plain = "./claude -p task";
    assert!(!is_metered(|_| {}, plain));
    assert!(!is_metered(|it| it.set_env("CLAUDE_CONFIG_DIR", it.tmp()), plain));
    assert!(is_metered(|_| {}, "./claude -p task --no-session-persistence"));
    assert!(is_metered(|_| {}, "env CLAUDE_CONFIG_DIR=other ./claude -p task"));
    assert!(is_metered(|it| it.set_env("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "1"), plain));
    let settings = |it: &Sandbox| {
        _ = it.write("work/.claude/settings.json", r#"{"env": {"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"}}"#)
    };
    assert!(is_metered(settings, plain));
    assert!(is_metered(|it| _ = it.write("home/.claude/projects", ""), plain));
    let wrapper = |it: &Sandbox| _ = script(it, "bin/claude", "export HOME=$PWD/other\nexec ./claude \"$@\"");
    assert!(is_metered(wrapper, "bin/claude -p task"));
}

#[test]
fn codex_is_pointed_at_the_meter_only_where_its_own_address_is_certain() {
    const GATEWAY: &str = "model_provider = 'own'\nmodel_providers.own.base_url = 'http://localhost:9/own'";
    let launch = |files: &[(&str, &str)], command: &str| {
        let sandbox = Sandbox::new();
        std::os::unix::fs::symlink("/bin/echo", sandbox.work().join("codex")).unwrap();
        script(&sandbox, "plain", "exec ./codex exec --ephemeral \"$@\"");
        script(&sandbox, "unclear", ". /dev/null\nexec ./codex exec --ephemeral \"$@\"");
        for (path, text) in files {
            sandbox.write(path, text);
        }
        let command: Vec<&str> = command.split(' ').collect();
        let run = output(&mut sandbox.around(&RUN, &command)).success();
        assert_ne!(run.stdout.contains("127.0.0.1"), run.stderr.contains("not being enforced"), "{run:#?}");
        run.stdout
    };
    let (config, direct) = (("home/.codex/config.toml", GATEWAY), "./codex exec --ephemeral task");
    assert_mentions(
        &launch(&[config], direct),
        &["task -c model_providers.own.base_url=\"http://127.0.0.1:", "/own\""],
    );
    assert_mentions(&launch(&[config], "./plain task"), &["model_providers.own.base_url="]);
    let given = launch(&[], "./codex exec --ephemeral -c openai_base_url=http://localhost:9/given -- task");
    assert_mentions(&given, &["9/given -c openai_base_url=\"http://127.0.0.1:", "/given\" "]);

    let login = ("home/.codex/auth.json", r#"{"auth_mode": "chatgpt", "tokens": {}}"#);
    let project = ("work/.codex/config.toml", "model_provider = 'other'");
    for (files, command) in
        [(&[login][..], direct), (&[config, project][..], direct), (&[config][..], "./unclear task")]
    {
        assert!(!launch(files, command).contains("base_url"), "{command}");
    }
}

#[test]
fn work_that_would_leave_for_a_service_or_the_cloud_is_refused() {
    let sandbox = Sandbox::new();
    pose(&sandbox, "true");
    let wrapper = script(&sandbox, "nightly", "cd /srv && claude --background \"$1\"");
    for command in [
        &["./claude", "--bg", "task"][..],
        &["timeout", "9", "./claude", "--cloud", "task"],
        &["./codex", "exec", "--cloud", "task"],
        &["sh", "-c", "./claude --bg task"],
        &[wrapper.as_str()],
    ] {
        let refusal = output(&mut sandbox.around(&RUN, command)).exited(1).stderr;
        assert_mentions(&refusal, &["neither count its cost nor stop it", "nothing was started"]);
    }
    assert!(sandbox.sessions().iter().all(|row| row["not_started"] == "setup"));
    output(&mut sandbox.around(&RUN, &["./claude", "-p", "task", "--", "--bg"])).success();
}

#[test]
fn a_host_that_a_script_leaves_running_stays_guarded() {
    let sandbox = Sandbox::new();
    let respond = respond(&sandbox, 1_000_000);
    pose(&sandbox, &format!("echo $$ >pid; {AWAIT_GO}; {respond}; sleep 600; :"));
    let mut run = Guard::spawn(&mut sandbox.around_script(&RUN, "nohup ./claude -p task >/dev/null 2>&1 &"));
    let host = sandbox.process_in("pid");
    crate::support::wait_until("the notice", || run.stderr().contains("still running"));
    sandbox.write("work/go", "");
    run.finish().exited(124);
    assert!(!host.is_alive());
}
