//! Claude Code's rules that match on a server's command. Managed settings and Codex are in `real/hosts/rules.rs`.

use serde_json::{Value, json};

use super::{JSON, is_wrapped, read, server};
use crate::doctor::expect;
use crate::support::{MCPOPS, Sandbox, assert_mentions};

const BARE: [&str; 2] = ["echo", "served"];
const TAPPED: [&str; 7] = [MCPOPS, "wrap", "--name", "files", "--", "echo", "served"];
const USER: &str = "home/.claude/settings.json";
const ALLOWED: &str = "allowedMcpServers";
const DENIED: &str = "deniedMcpServers";

fn listing(key: &str, commands: &[&[&str]]) -> String {
    json!({key: Value::from_iter(commands.iter().map(|words| json!({"serverCommand": words})))}).to_string()
}

#[test]
fn a_server_that_a_rule_matches_is_left_alone_and_the_rule_is_named() {
    for key in [ALLOWED, DENIED] {
        for (config, settings) in [
            ("home/.claude.json", USER),
            ("home/.claude.json", "home/.claude/remote-settings.json"),
            ("home/.claude.json", "work/.claude/settings.local.json"),
            ("work/.mcp.json", USER),
            ("work/.mcp.json", "work/.claude/settings.json"),
        ] {
            let sandbox = Sandbox::new();
            let path = sandbox.write(config, JSON);
            let rule = format!("{key}[1] in {}", sandbox.write(settings, listing(key, &[&["other"], &BARE])).display());
            for flag in ["--dry-run", "--yes"] {
                assert_mentions(&sandbox.run(&["install", flag]).success().stdout, &["Left alone", &rule]);
            }
            assert_eq!(read(&path), JSON);
            expect(&sandbox, 0, "warn", &rule);
        }
    }
}

#[test]
fn a_projects_rule_covers_the_users_servers_and_its_own_but_no_other_projects() {
    let sandbox = Sandbox::new();
    sandbox.write("strict/.claude/settings.json", listing(DENIED, &[&BARE]));
    let [strict, lax] = ["strict", "lax"].map(|name| sandbox.root().join(name).display().to_string());
    let mut config: Value = JSON.parse().unwrap();
    config["projects"] = json!({&strict: config, &lax: config});
    let path = sandbox.write("home/.claude.json", config.to_string());
    sandbox.run(&["install", "--yes"]).success();
    let after: Value = read(&path).parse().unwrap();
    let programs = [&after, &after["projects"][&strict], &after["projects"][&lax]];
    assert_eq!(programs.map(|table| table["mcpServers"]["files"]["command"] == "echo"), [true, true, false]);
}

#[test]
fn a_rule_is_found_through_variables_and_a_moved_config_folder() {
    for (rule, program, is_matched) in [
        ("${TOOLS}/x", "/srv/x", true),
        ("/srv/x", "${TOOLS:-/opt}/x", true),
        ("/srv/x", "${SET_ONLY_FOR_THE_HOST}/x", true),
        ("/srv/y", "${SET_ONLY_FOR_THE_HOST}/x", false),
        ("/opt/x", "${TOOLS:-/opt}/x", false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.set_env("TOOLS", "/srv");
        sandbox.set_env("CLAUDE_CONFIG_DIR", sandbox.tmp());
        let path = sandbox.write("tmp/.claude.json", JSON.replace("echo", program));
        sandbox.write("tmp/settings.json", listing(DENIED, &[&[rule, "served"]]));
        sandbox.run(&["install", "--yes"]).success();
        assert_eq!(is_wrapped(&path), !is_matched, "{rule} and {program}");
    }
}

#[test]
fn rules_that_decide_the_same_with_a_tap_do_not_stop_it() {
    for settings in [
        json!({ALLOWED: [{"serverName": "files"}, {"serverUrl": "https://h.test/*"}]}).to_string(),
        listing(DENIED, &[&["echo"], &["echo", "served", "more"]]),
        listing(ALLOWED, &[&BARE, &TAPPED]),
        "{ broken, with no rule".to_owned(),
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.write("home/.claude.json", JSON);
        sandbox.write(USER, &settings);
        // Settings that do not parse can take no hooks, which is a failure of its own.
        let status = i32::from(settings.contains("broken"));
        sandbox.run(&["install", "--yes", "--no-hooks"]).success();
        assert!(is_wrapped(&path), "{settings}");
        sandbox.run(&["install", "--yes"]).exited(status);
        expect(&sandbox, status, "ok", "wrapped");
    }
}

#[test]
fn rules_that_cannot_be_read_stop_it() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("home/.claude.json", JSON);
    sandbox.write(USER, listing(DENIED, &[&BARE]) + "}");
    assert_mentions(&sandbox.run(&["install", "--yes"]).stdout, &["settings.json does not load"]);
    assert_eq!(read(&path), JSON);
}

#[test]
fn a_tap_that_changed_the_outcome_fails_the_doctor_and_install_takes_it_away() {
    for (key, effect) in [(ALLOWED, "keeps it from loading"), (DENIED, "lets it load")] {
        let sandbox = Sandbox::new();
        let path = sandbox.write("work/.mcp.json", JSON);
        sandbox.write("work/.git", "gitdir: nowhere");
        sandbox.run(&["install", "--yes", "--tracked"]).success();
        sandbox.write(USER, listing(key, &[&BARE]));
        expect(&sandbox, 1, "fail", effect);
        assert_mentions(&sandbox.run(&["install", "--dry-run"]).success().stdout, &["+ echo served", effect]);
        assert_mentions(&sandbox.run(&["install", "--yes"]).success().stdout, &["Unwrapped 1 server in 1 file."]);
        assert_eq!(read(&path), JSON);
        expect(&sandbox, 0, "warn", key);
    }
}

#[test]
fn a_tap_whose_own_command_a_rule_names_stays_as_it_is() {
    for key in [ALLOWED, DENIED] {
        let sandbox = Sandbox::new();
        let path = sandbox.write("home/.claude.json", JSON);
        sandbox.run(&["install", "--yes"]).success();
        sandbox.write(USER, listing(key, &[&TAPPED]));
        expect(&sandbox, 0, "ok", "wrapped");
        assert_mentions(&sandbox.run(&["install", "--yes", "--state-dir", "elsewhere"]).success().stdout, &[key]);
        assert_eq!(server(&path)["args"], json!(TAPPED[1..]));
        sandbox.run(&["uninstall", "--yes"]).success();
        assert_eq!(is_wrapped(&path), key == DENIED);
    }
}
