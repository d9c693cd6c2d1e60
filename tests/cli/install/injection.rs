//! The hooks that `run` gives to a host for one run.

use std::path::Path;

use serde_json::Value;

use crate::install::hooks::program;
use crate::support::{Sandbox, assert_mentions, output};

/// Notes its arguments and its plugin folders, and copies the hooks of the last of those.
const HOST: &str = r#"printf '%s\n' "$@" >arguments
cp "${CLAUDE_CODE_PLUGIN_DIRS##*:}/hooks/hooks.json" hooks.json 2>/dev/null
echo "$CLAUDE_CODE_PLUGIN_DIRS" >"$MCPOPS_SESSION.plugins""#;

fn arguments(sandbox: &Sandbox, command: &[&str]) -> Vec<String> {
    program(sandbox, &format!("work/{}", command[0]), HOST);
    output(&mut sandbox.around(&["run"], command)).success();
    sandbox.written("arguments").lines().map(String::from).collect()
}

fn injected_events(sandbox: &Sandbox) -> Value {
    std::fs::read_to_string(sandbox.work().join("hooks.json")).unwrap().parse::<Value>().unwrap()["hooks"].take()
}

#[test]
fn any_agent_gets_a_plugin_beside_the_users_which_goes_with_the_run() {
    let sandbox = Sandbox::new();
    sandbox.set_env("CLAUDE_CODE_PLUGIN_DIRS", "/mine:/tmp/mcpops-hooks-outer");
    output(&mut sandbox.around_script(&["run", "--session", "job"], HOST)).success();
    let plugins = sandbox.written("job.plugins");
    let ours = plugins.trim().strip_prefix("/mine:").unwrap();
    assert!(!ours.contains(':') && !Path::new(ours).exists(), "{plugins}");
    assert!(injected_events(&sandbox)["PostToolBatch"].to_string().contains("hook claude"));
    assert!(!sandbox.home().join(".claude").exists() && sandbox.tmp().read_dir().unwrap().count() == 0);
}

#[test]
fn a_claude_of_known_version_gets_a_flag_and_only_the_events_that_it_knows() {
    for (version, knows_batches) in [("2.1.85", false), ("2.1.358", true)] {
        let sandbox = Sandbox::new();
        let claude = format!("./claude-code/{version}/claude");
        let given = arguments(&sandbox, &[&claude, "--plugin-dir", "mine", "task"]);
        assert!(given[0].starts_with("--plugin-dir=") && given[1..] == ["--plugin-dir", "mine", "task"], "{given:?}");
        assert_eq!(injected_events(&sandbox)["PostToolBatch"].is_array(), knows_batches);
    }
}

#[test]
fn codex_keeps_the_hooks_and_trust_of_its_own_flags() {
    let sandbox = Sandbox::new();
    let (hook, trust) = (r#"hooks.PreToolUse=[{hooks=[{type="command",command="lint"}]}]"#, "hooks.state={a={b=1}}");
    let theirs = ["exec", "-c", hook, "--config", trust];
    let given = arguments(&sandbox, &[&["./codex"], &theirs[..], &["--", "-c"]].concat());
    assert!(given.starts_with(&theirs.map(String::from)) && given.ends_with(&["--".into(), "-c".into()]), "{given:?}");
    let settings: Vec<&str> = given[5..given.len() - 2].iter().skip(1).step_by(2).map(String::as_str).collect();
    let hooks = &settings.join("\n").parse::<toml::Table>().unwrap()["hooks"];
    assert_eq!(hooks["PreToolUse"][0]["hooks"][0]["command"].as_str(), Some("lint"));
    assert!(hooks["PreToolUse"][1].to_string().contains("hook codex"));
    let trusted = |position: &str| hooks["state"].get(format!("/<session-flags>/config.toml:pre_tool_use:{position}"));
    assert!(hooks["state"].get("a").is_some() && trusted("0:0").is_none() && trusted("1:0").is_some());

    for words in [&["login"][..], &["--remote", "unix://", "task"]] {
        assert_eq!(arguments(&sandbox, &[&["./codex"], words].concat()), words);
    }
}

#[test]
fn a_retry_has_hooks_unless_its_first_attempt_had_none() {
    for flags in [&[][..], &["--no-hooks"]] {
        let sandbox = Sandbox::new();
        output(&mut sandbox.around_script(&[&["run", "--session", "job"], flags].concat(), HOST)).success();
        sandbox.run(&["recover", "job", "--yes"]).success();
        for id in ["job", "job-retry1"] {
            assert_eq!(sandbox.written(&format!("{id}.plugins")).contains("mcpops-hooks-"), flags.is_empty(), "{id}");
        }
        sandbox.session_when("job-retry1", "to end", |session| session["state"] == "ended");
    }
}

#[test]
fn run_warns_of_a_host_that_gets_no_hooks() {
    let sandbox = Sandbox::new();
    for host in ["claude", "codex", "gemini"] {
        std::os::unix::fs::symlink("/bin/true", sandbox.work().join(host)).unwrap();
    }
    let warning = |flags: &[&str], command: &str| {
        let command = shell_words::split(command).unwrap();
        let stderr = output(&mut sandbox.around(&[&["run"], flags].concat(), &command)).success().stderr;
        stderr.lines().find(|line| line.contains("neither held nor refused")).unwrap_or_default().to_owned()
    };
    for (command, cause) in [
        ("./gemini", "cannot take hooks for one run; run `mcpops install`"),
        ("sh -c 'cd .; ./codex task'", "a script starts it; run `mcpops install`"),
        ("./codex --remote unix:// task", "a server of its own"),
        ("./codex --disable hooks task", "--disable hooks"),
        ("./claude --bare task", "--bare"),
    ] {
        assert_mentions(&warning(&[], command), &[cause]);
    }
    for command in ["./claude task", "sh -c './claude task'", "./codex task", "./codex login", "./gemini --version"] {
        assert_eq!(warning(&[], command), "", "{command}");
    }
    assert_eq!(warning(&["--no-hooks"], "./gemini"), "");

    sandbox.write("home/.gemini/settings.json", "{}");
    sandbox.write("home/.codex/config.toml", "");
    sandbox.run(&["install", "--yes"]).success();
    assert_eq!(warning(&[], "./gemini"), "");
    assert_mentions(&warning(&[], "sh -c './codex task'"), &["untrusted"]);
    sandbox.write("home/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    assert_mentions(&warning(&[], "./claude task"), &["disableAllHooks"]);
}
