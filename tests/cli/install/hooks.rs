//! The hooks that `install` writes, and what `doctor` says of them. Layouts are tested in `src/host/config/hooks`.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{JSON, is_wrapped, read};
use crate::doctor::expect;
use crate::support::{MCPOPS, Sandbox, assert_mentions, output};

const CLAUDE: &str = "home/.claude/settings.json";
const CODEX: &str = "home/.codex/hooks.json";
const GEMINI: &str = "home/.gemini/settings.json";
const THEIRS: &str = r#"{
    "permissions": {"deny": ["Bash(rm:*)"]},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint SECRET"}]}]}
}
"#;

fn settings(sandbox: &Sandbox, file: &str) -> Value {
    read(&sandbox.root().join(file)).parse().unwrap()
}

fn events(sandbox: &Sandbox, file: &str) -> Vec<String> {
    settings(sandbox, file)["hooks"].as_object().unwrap().keys().cloned().collect()
}

fn handler(sandbox: &Sandbox, file: &str, event: &str) -> Value {
    settings(sandbox, file)["hooks"][event].as_array().unwrap().last().unwrap()["hooks"][0].clone()
}

/// Writes a shell script that can be run.
pub fn program(sandbox: &Sandbox, path: &str, script: &str) -> PathBuf {
    let path = sandbox.write(path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    path
}

fn with_claude(sandbox: &Sandbox, version: &str) {
    program(sandbox, "bin/claude", &format!(r#"[ "$*" = --version ] && echo '{version} (Claude Code)'"#));
    sandbox.set_env("PATH", format!("{0}/bin:{0}/more:/usr/bin:/bin", sandbox.root().display()));
}

/// Every file and folder in the home, other than our state.
fn home(sandbox: &Sandbox) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(sandbox.home()).into_iter().filter_entry(|entry| entry.file_name() != ".local");
    entries.flatten().map(|entry| (entry.path().to_owned(), fs::read(entry.path()).ok())).collect()
}

#[test]
fn every_present_host_gets_hooks_once_and_its_files_come_back() {
    let sandbox = Sandbox::new();
    with_claude(&sandbox, "2.1.358");
    fs::create_dir(sandbox.home().join(".codex")).unwrap();
    let gemini = sandbox.write(GEMINI, JSON);
    let before = home(&sandbox);
    let said = sandbox.run(&["install", "--yes"]).success().stdout;
    assert_mentions(&said, &["Added hooks for Claude Code, Codex and Gemini CLI.", "the hooks of Codex are untrusted"]);
    assert!(is_wrapped(&gemini));
    assert_eq!(handler(&sandbox, CLAUDE, "PostToolBatch")["timeout"], 604_800);
    assert_eq!(handler(&sandbox, GEMINI, "BeforeTool")["timeout"], 604_800_000);
    assert_eq!(handler(&sandbox, CODEX, "PreToolUse")["command"], format!("{MCPOPS} hook codex 2>/dev/null || true"));
    assert!(!events(&sandbox, CLAUDE).contains(&"Stop".into()) && !sandbox.home().join(".codex/config.toml").exists());

    let installed = home(&sandbox);
    assert_mentions(&sandbox.run(&["install"]).success().stdout, &["Hooks are already installed"]);
    assert_eq!(home(&sandbox), installed);
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(home(&sandbox), before);
}

#[test]
fn an_absent_host_gets_none_and_an_install_without_hooks_gains_them() {
    let sandbox = Sandbox::new();
    let servers = sandbox.write("home/.claude.json", JSON);
    sandbox.run(&["install", "--yes", "--no-hooks"]).success();
    assert!(is_wrapped(&servers) && !sandbox.home().join(".claude").exists());
    expect(&sandbox, 0, "warn", "hooks are missing");
    assert_mentions(&sandbox.run(&["install", "--yes"]).success().stdout, &["Added hooks for Claude Code."]);
    assert!(!sandbox.home().join(".codex").exists() && !sandbox.home().join(".gemini").exists());
    expect(&sandbox, 0, "ok", "hooks are installed");
    sandbox.run(&["install", "--yes", "--no-hooks"]).success();
    assert!(events(&sandbox, CLAUDE).contains(&"PreToolUse".into()));
}

#[test]
fn the_users_hooks_keep_their_place_and_later_edits_outlive_uninstall() {
    let sandbox = Sandbox::new();
    let path = sandbox.write(CLAUDE, THEIRS);
    assert!(!sandbox.run(&["install", "--yes"]).success().stdout.contains("SECRET"));
    let (mut edited, mut expected): (Value, Value) = (settings(&sandbox, CLAUDE), THEIRS.parse().unwrap());
    assert_eq!(edited["hooks"]["PreToolUse"][0], expected["hooks"]["PreToolUse"][0]);
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&path), THEIRS);

    (edited["model"], expected["model"]) = (json!("opus"), json!("opus"));
    sandbox.write(CLAUDE, format!("{edited:#}"));
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&path), format!("{expected:#}"));
}

#[test]
fn an_event_is_written_only_for_a_claude_that_knows_it() {
    let sandbox = Sandbox::new();
    sandbox.write(CLAUDE, THEIRS);
    let install = || {
        let said = sandbox.run(&["install", "--yes"]).success().stdout;
        (events(&sandbox, CLAUDE).contains(&"PostToolBatch".into()), said)
    };
    with_claude(&sandbox, "broken");
    assert!(matches!(install(), (false, said) if said.contains("version of Claude Code is unknown")));
    with_claude(&sandbox, "2.1.358");
    assert!(install().0);
    with_claude(&sandbox, "broken");
    assert!(install().0);

    // An older copy further down the PATH reads the same settings. Its package gives its version, so it is not run.
    with_claude(&sandbox, "2.1.358");
    sandbox.write("more/old/package.json", r#"{"name": "@anthropic-ai/claude-code", "version": "2.1.85"}"#);
    symlink(program(&sandbox, "more/old/cli.js", "exit 1"), sandbox.root().join("more/claude")).unwrap();
    expect(&sandbox, 1, "fail", "version 2.1.85 may ignore the whole file");
    let (has_batch, said) = install();
    assert_mentions(&said, &["Updated hooks for Claude Code."]);
    assert!(!has_batch && events(&sandbox, CLAUDE).contains(&"PostToolUseFailure".into()));
    expect(&sandbox, 0, "warn", "PostToolBatch left out");
}

#[test]
fn the_command_carries_our_locations_and_never_fails() {
    let sandbox = Sandbox::new();
    sandbox.write(GEMINI, "{}");
    let (state, config) = (sandbox.work().join("it's $HOME `x`"), sandbox.write("work/a \"b\".toml", ""));
    let [state, config] = [&state, &config].map(|path| path.to_str().unwrap());
    sandbox.run(&["install", "--yes", "--state-dir", state, "--config", config]).success();
    let command = handler(&sandbox, GEMINI, "BeforeTool")["command"].as_str().unwrap().to_owned();
    assert!(!command.contains("$HOME"), "Gemini CLI would expand it: {command}");

    let older = program(&sandbox, "bin/mcpops", r#"printf '%s\n' "$@" >given; echo unrecognized >&2; exit 2"#);
    for binary in [&older, Path::new("/gone/mcpops")] {
        let ran = output(&mut sandbox.script(&command.replace(MCPOPS, binary.to_str().unwrap()))).success();
        assert_eq!((ran.stdout + &ran.stderr).as_str(), "");
    }
    assert_eq!(sandbox.written("given"), format!("hook\ngemini\n--state-dir\n{state}\n--config\n{config}\n"));
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&sandbox.root().join(GEMINI)), "{}");
}

#[test]
fn hooks_under_a_moved_home_are_found_again() {
    let sandbox = Sandbox::new();
    output(sandbox.command(&["install", "--yes"]).env("CODEX_HOME", sandbox.tmp())).success();
    assert!(sandbox.tmp().join("hooks.json").exists());
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(sandbox.tmp().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_that_is_broken_or_tracked_is_left_alone() {
    let sandbox = Sandbox::new();
    let (broken, tracked) = (sandbox.write(CODEX, r#"{"hooks": []}"#), sandbox.write(CLAUDE, THEIRS));
    sandbox.write("home/.claude/.git", "gitdir: nowhere");
    assert_mentions(&sandbox.run(&["install", "--yes"]).exited(1).stdout, &["`hooks` is not an object", "--tracked"]);
    assert_eq!([read(&broken), read(&tracked)], [r#"{"hooks": []}"#, THEIRS]);
    sandbox.run(&["install", "--yes", "--tracked"]).exited(1);
    assert_ne!(read(&tracked), THEIRS);
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&tracked), THEIRS);
}

#[test]
fn doctor_reports_hooks_that_will_not_run() {
    for (file, text, message) in [
        ("work/.claude/settings.local.json", r#"{"disableAllHooks": true}"#, "disabled by `disableAllHooks`"),
        ("home/.codex/config.toml", "features.hooks = false", "disabled under [features]"),
        ("home/.codex/config.toml", "hooks.state.'HOOKS:pre_tool_use:0:0'.enabled = false", "disabled for PreToolUse"),
        ("home/.codex/config.toml", "", "untrusted for SessionStart"),
        ("work/.gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#, "disabled by `hooksConfig.enabled`"),
        ("home/.gemini/trustedFolders.json", r#"{"/": "DO_NOT_TRUST"}"#, "/ is untrusted"),
    ] {
        let sandbox = Sandbox::new();
        let [_, hooks, _] = [CLAUDE, CODEX, GEMINI].map(|file| sandbox.write(file, "{}"));
        sandbox.run(&["install", "--yes"]).success();
        sandbox.write(file, text.replace("HOOKS", hooks.to_str().unwrap()));
        expect(&sandbox, 0, "warn", message);
    }
}

#[test]
fn a_damaged_hook_is_reported_and_mended() {
    for (old, new, exit, status, message) in [
        (MCPOPS, "/gone/mcpops", 1, "fail", "/gone/mcpops no longer exists"),
        ("604800", "60", 0, "warn", "timeout"),
        ("\"PreToolUse\"", "\"Stop\"", 0, "warn", "hooks are missing for PreToolUse"),
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.write(CLAUDE, "{}");
        sandbox.run(&["install", "--yes"]).success();
        let sound = settings(&sandbox, CLAUDE);
        sandbox.write(CLAUDE, read(&path).replace(old, new));
        expect(&sandbox, exit, status, message);
        sandbox.run(&["install", "--yes"]).success();
        assert_eq!(settings(&sandbox, CLAUDE), sound);
    }
}
