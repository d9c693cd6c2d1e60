//! `mcpops install` and `uninstall`. The layouts of files are tested beside their reader, in `src/host/config`.

mod environment;
pub mod hooks;
mod injection;
mod rules;

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Sandbox, output};

pub const JSON: &str = r#"{"mcpServers": {"files": {"command": "echo", "args": ["served"]}}}"#;
const VS_CODE: &str = "{\n  // mine\n  \"servers\": {\"files\": {\"command\": \"echo\"},},\n}\n";
const TOML: &str = "# mine\n[mcp_servers.files]\ncommand = 'echo'\n";

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn server(path: &Path) -> Value {
    read(path).parse::<Value>().unwrap()["mcpServers"]["files"].take()
}

pub fn every_config(sandbox: &Sandbox) -> Vec<(PathBuf, &'static str)> {
    let configs = [
        ("home/.claude.json", r#"{"projects": {"/srv/app": {"mcpServers": {"files": {"command": "echo"}}}}}"#),
        ("home/.codex/config.toml", TOML),
        ("home/.gemini/settings.json", JSON),
        ("home/.cursor/mcp.json", JSON),
        ("home/.config/Claude/claude_desktop_config.json", JSON),
        ("home/Library/Application Support/Claude/claude_desktop_config.json", JSON),
        ("home/.config/Code/User/mcp.json", VS_CODE),
        ("home/.config/Code/User/settings.json", r#"{"mcp": {"servers": {"files": {"command": "echo"}}}}"#),
        ("home/Library/Application Support/Code/User/profiles/1a/mcp.json", VS_CODE),
        ("work/.mcp.json", JSON),
        ("work/.codex/config.toml", TOML),
        ("work/.gemini/settings.json", JSON),
        ("work/.cursor/mcp.json", JSON),
        ("work/.vscode/mcp.json", VS_CODE),
    ];
    configs.map(|(path, text)| (sandbox.write(path, text), text)).into()
}

pub fn is_wrapped(path: &Path) -> bool {
    read(path).matches(r#""wrap", "--name", "files""#).count() == 1
}

#[test]
fn every_host_is_wrapped_once_and_restored_from_any_folder() {
    let sandbox = Sandbox::new();
    let configs = every_config(&sandbox);
    assert!(sandbox.run(&["install", "--yes"]).success().stdout.contains("Wrapped 14 servers in 14 files."));
    assert!(sandbox.run(&["install"]).success().stdout.contains("14 servers already wrapped"));
    assert!(configs.iter().all(|(path, _)| is_wrapped(path)));

    sandbox.config("broken = [");
    output(sandbox.command(&["uninstall", "--yes"]).current_dir(sandbox.tmp())).success();
    configs.iter().for_each(|(path, text)| assert_eq!(read(path), *text));
    sandbox.config("");
    let audit = sandbox.json(&["audit"]);
    let actions: Vec<_> = audit.as_array().unwrap().iter().map(|entry| &entry["action"]).collect();
    assert_eq!(actions, ["install", "install", "uninstall", "uninstall"]);
}

#[test]
fn nothing_changes_without_consent_and_no_secret_is_shown() {
    let sandbox = Sandbox::new();
    let local = json!({"command": "x", "args": ["--token", "HIDDEN", "https://h.test/HIDDEN"], "env": {"A": "HIDDEN"}});
    let remote = json!({"url": "https://h.test/HIDDEN", "headers": {"A": "HIDDEN"}});
    let text = json!({"mcpServers": {"local": local, "far": remote}}).to_string();
    let path = sandbox.write("home/.claude.json", &text);
    let shown = sandbox.run(&["install", "--dry-run"]).success().stdout;
    assert!(shown.contains("wrap --name local -- x --token") && shown.contains("mcpops proxy"), "{shown}");
    assert!(!shown.contains("HIDDEN"), "{shown}");
    assert!(sandbox.run(&["install"]).exited(1).stderr.contains("--yes"));
    assert_eq!((read(&path), sandbox.home().read_dir().unwrap().count()), (text, 1));
}

#[test]
fn the_written_command_runs_with_our_locations() {
    let sandbox = Sandbox::new();
    sandbox.set_env("CLAUDE_CONFIG_DIR", sandbox.tmp());
    let (path, config) = (sandbox.write("tmp/.claude.json", JSON), sandbox.write("work/ops.toml", ""));
    sandbox.run(&["install", "--yes", "--state-dir", "state", "--config", "ops.toml"]).success();
    let state = sandbox.work().join("state");
    let arguments =
        json!(["wrap", "--name", "files", "--state-dir", state, "--config", config, "--", "echo", "served"]);
    assert_eq!(server(&path)["args"], arguments);

    let mut words = vec![server(&path)["command"].as_str().unwrap().to_owned()];
    words.extend(serde_json::from_value::<Vec<String>>(arguments).unwrap());
    assert_eq!(output(&mut sandbox.program(&words)).success().stdout, "served\n");
}

#[test]
fn a_moved_codex_home_reaches_the_tap() {
    let sandbox = Sandbox::new();
    sandbox.set_env("CODEX_HOME", sandbox.tmp());
    let path = sandbox.write("tmp/config.toml", TOML);
    sandbox.run(&["install", "--yes"]).success();
    let config: toml::Table = read(&path).parse().unwrap();
    assert_eq!(config["mcp_servers"]["files"]["env_vars"][0].as_str(), Some("CODEX_HOME"));
}

#[test]
fn links_and_modes_stay_and_backups_are_private() {
    let sandbox = Sandbox::new();
    let (real, link) = (sandbox.write("dotfiles/claude.json", JSON), sandbox.home().join(".claude.json"));
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    let printed = sandbox.run(&["install", "--yes"]).success().stdout;
    assert!(link.is_symlink() && is_wrapped(&real));
    let backup = Path::new(
        printed.lines().find_map(|line| Some(line.strip_prefix("Backed up ")?.rsplit_once(" as ")?.1)).unwrap(),
    );
    assert_eq!(read(backup), JSON);
    assert_eq!([&real, backup].map(|path| path.metadata().unwrap().mode() & 0o777), [0o640, 0o600]);
}

#[test]
fn a_stale_path_is_mended_and_later_edits_outlive_uninstall() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("home/.claude.json", JSON);
    sandbox.run(&["install", "--yes"]).success();
    let (binary, edit) =
        (server(&path)["command"].take(), |text: &str| text.replace(r#""served""#, r#""served", "more""#));
    fs::write(&path, edit(&read(&path)).replace(binary.as_str().unwrap(), "/gone/mcpops")).unwrap();
    sandbox.run(&["install", "--yes", "--state-dir", "elsewhere"]).success();
    assert_eq!((&server(&path)["command"], &server(&path)["args"][3]), (&binary, &json!("--state-dir")));
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&path), edit(JSON));
}

#[test]
fn a_config_that_may_be_tracked_needs_asking() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("work/.mcp.json", JSON);
    // Git cannot say that a file in this repository is untracked, whether it is installed or not.
    sandbox.write("work/.git", "gitdir: nowhere");
    assert!(sandbox.run(&["install", "--yes"]).success().stdout.contains("--tracked"));
    assert_eq!(read(&path), JSON);
    sandbox.run(&["install", "--yes", "--tracked"]).success();
    assert!(is_wrapped(&path));
    sandbox.run(&["uninstall", "--yes"]).success();
    assert_eq!(read(&path), JSON);
}

#[test]
fn a_broken_config_is_named_and_the_rest_are_done() {
    let sandbox = Sandbox::new();
    let (broken, sound) =
        (sandbox.write("home/.claude.json", "{\n\"a\": HIDDEN"), sandbox.write("work/.mcp.json", JSON));
    for _ in 0..2 {
        let shown = sandbox.run(&["install", "--yes"]).exited(1).stdout;
        assert!(shown.contains(".claude.json is left untouched: line 2") && !shown.contains("HIDDEN"), "{shown}");
    }
    assert!(is_wrapped(&sound) && read(&broken) == "{\n\"a\": HIDDEN");
}

#[test]
fn a_file_that_a_rename_would_wrong_is_left_untouched() {
    let sandbox = Sandbox::new();
    let (locked, linked) = (sandbox.write("home/.claude.json", JSON), sandbox.write("work/.mcp.json", JSON));
    fs::set_permissions(&locked, Permissions::from_mode(0o444)).unwrap();
    fs::hard_link(&linked, sandbox.tmp().join("twin")).unwrap();
    let shown = sandbox.run(&["install", "--yes"]).exited(1).stdout;
    assert!(shown.contains("read-only") && shown.contains("hard link"), "{shown}");
    assert_eq!([read(&locked), read(&linked)], [JSON, JSON]);
}
