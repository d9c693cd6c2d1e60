//! `install` never changes which servers a real host loads under its allow and deny rules.

use std::fs;

use serde_json::{Value, json};

use crate::real::claude;
use crate::support::{MCPOPS, Output, Sandbox, assert_mentions, output};

const NAMES: [&str; 2] = ["shop", "other"];

/// Runs a command in a mount namespace whose `/etc` is the sandbox's `etc`.
fn with_own_etc(sandbox: &Sandbox, command: &[&str]) -> Output {
    sandbox.write("etc/passwd", fs::read("/etc/passwd").unwrap());
    let script = r#"mount --bind ../etc /etc && exec "$@""#;
    output(&mut sandbox.program(&[&["unshare", "--mount", "sh", "-c", script, "sh"], command].concat()))
}

/// `claude mcp list` starts servers only in a trusted folder.
fn configure_claude(sandbox: &Sandbox, servers: &Value) {
    let projects = json!({sandbox.work().to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    sandbox.write("home/.claude.json", json!({"mcpServers": servers, "projects": projects}).to_string());
}

/// Which of the servers Claude Code starts. Each notes its start in a file of its name, and exits.
fn started_by_claude(sandbox: &Sandbox) -> [bool; 2] {
    with_own_etc(sandbox, &["claude", "mcp", "list"]);
    NAMES.map(|name| fs::remove_file(sandbox.work().join(name)).is_ok())
}

#[test]
#[ignore = "needs Claude Code and a mount namespace; .ci/real runs it"]
fn claude_loads_the_same_servers_after_install_and_after_its_repair() {
    let shop = json!([{"serverCommand": ["touch", "${PWD}/shop"]}]);
    let (allow, deny) = (json!({"allowedMcpServers": shop}), json!({"deniedMcpServers": shop}));
    for (file, settings, loaded) in [
        ("home/.claude/settings.json", &allow, [true, false]),
        ("home/.claude/settings.json", &deny, [false, true]),
        ("work/.claude/settings.json", &deny, [false, true]),
        ("work/.claude/settings.local.json", &allow, [true, false]),
        ("etc/claude-code/managed-settings.json", &deny, [false, true]),
        ("etc/claude-code/managed-settings.d/10-mcp.json", &allow, [true, false]),
    ] {
        let sandbox = claude::sandbox();
        let entry = |name| (name, json!({"command": "touch", "args": [sandbox.work().join(name)]}));
        configure_claude(&sandbox, &Value::from_iter(NAMES.map(entry)));
        let mcpops = |args: &[&str]| with_own_etc(&sandbox, &[&[MCPOPS], args].concat());
        let rules = sandbox.write(file, settings.to_string());
        assert_eq!(started_by_claude(&sandbox), loaded, "{file}, with no tap");
        assert_mentions(&mcpops(&["install", "--yes"]).success().stdout, &["McpServers[0] in", "Wrapped 1 server"]);
        assert_eq!(started_by_claude(&sandbox), loaded, "{file}, after install");
        mcpops(&["doctor"]).success();

        fs::remove_file(rules).unwrap();
        mcpops(&["install", "--yes"]).success();
        sandbox.write(file, settings.to_string());
        assert_eq!(started_by_claude(&sandbox), [!loaded[0], loaded[1]], "{file}, with a tap from before the rule");
        assert_mentions(&mcpops(&["doctor"]).exited(1).stdout, &["McpServers[0] in"]);
        mcpops(&["install", "--yes"]).success();
        assert_eq!(started_by_claude(&sandbox), loaded, "{file}, after the repair");
    }
}

#[test]
#[ignore = "needs Claude Code and a mount namespace; .ci/real runs it"]
fn a_users_list_cannot_allow_the_tap_where_only_the_managed_list_counts() {
    let sandbox = claude::sandbox();
    configure_claude(&sandbox, &json!({"shop": {"command": "touch", "args": ["shop"]}}));
    let managed =
        json!({"allowedMcpServers": [{"serverCommand": ["touch", "shop"]}], "allowManagedMcpServersOnly": true});
    sandbox.write("etc/claude-code/managed-settings.json", managed.to_string());
    let tapped = json!([{"serverCommand": [MCPOPS, "wrap", "--name", "shop", "--", "touch", "shop"]}]);
    sandbox.write("home/.claude/settings.json", json!({"allowedMcpServers": tapped}).to_string());
    assert_mentions(
        &with_own_etc(&sandbox, &[MCPOPS, "install", "--yes"]).success().stdout,
        &["managed-settings.json"],
    );
    assert_eq!(started_by_claude(&sandbox), [true, false]);
}

#[test]
#[ignore = "needs Codex and a mount namespace; .ci/real runs it"]
fn codex_enables_the_same_servers_after_install_and_after_its_repair() {
    let config = "[mcp_servers.shop]\ncommand = 'node'\nargs = ['shop.js', '--port=1', 'n42']\n";
    let arguments = "{ match = 'exact', value = 'shop.js' }, { match = 'prefix', value = '--port=' }, \
                     { match = 'regex', expression = 'n[0-9]+' }";
    for command in ["'node'".to_owned(), format!("{{ executable = 'node', args = [{arguments}] }}")] {
        let sandbox = crate::real::sandbox();
        let path = sandbox.write("home/.codex/config.toml", config);
        let mcpops = |args: &[&str]| with_own_etc(&sandbox, &[&[MCPOPS], args].concat());
        let is_enabled = || {
            let listed = with_own_etc(&sandbox, &["codex", "mcp", "list", "--json"]).success().stdout;
            listed.parse::<Value>().unwrap()[0]["enabled"].as_bool().unwrap()
        };
        mcpops(&["install", "--yes"]).success();
        sandbox.write("etc/codex/requirements.toml", format!("[mcp_servers.shop.identity]\ncommand = {command}\n"));
        assert!(!is_enabled());
        assert_mentions(&mcpops(&["doctor"]).exited(1).stdout, &["mcp_servers.shop in /etc/codex/requirements.toml"]);

        mcpops(&["install", "--yes"]).success();
        assert_mentions(&mcpops(&["install", "--yes"]).success().stdout, &["Left alone", "requirements.toml"]);
        assert_eq!(fs::read_to_string(&path).unwrap(), config);
        assert!(is_enabled());
    }
}
