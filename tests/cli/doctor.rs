//! `mcpops doctor`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::install::JSON;
use crate::support::{MCPOPS, Sandbox};

#[track_caller]
pub fn expect(sandbox: &Sandbox, exit: i32, status: &str, message: &str) {
    let findings: Vec<Value> = serde_json::from_str(&sandbox.run(&["doctor", "--json"]).exited(exit).stdout).unwrap();
    let is_it = |found: &Value| found["status"] == status && found["message"].as_str().unwrap().contains(message);
    assert!(findings.iter().any(is_it), "{findings:#?}");
    assert!(findings.iter().all(|found| (found["status"] == "ok") == found["fix"].is_null()), "{findings:#?}");
}

fn tapped(program: &str, profile: &str) -> String {
    let args = ["wrap", "--name", "a", "--profile", profile, "--", "x"];
    json!({"mcpServers": {"a": {"command": program, "args": args}}}).to_string()
}

#[test]
fn coverage_goes_from_observed_to_tapped() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.claude.json", JSON);
    expect(&sandbox, 0, "warn", "observed");
    assert!(sandbox.run(&["doctor"]).success().stdout.contains("fix: run `mcpops install`"));
    assert!(!sandbox.state().exists());
    sandbox.run(&["install", "--yes"]).success();
    expect(&sandbox, 0, "ok", "tapped on 1 of 1 server");
}

#[test]
fn a_remote_server_is_covered_while_its_proxy_runs() {
    let sandbox = Sandbox::new();
    let proxy = sandbox.proxy("http://127.0.0.1:1/mcp", &[]);
    sandbox.write("home/.claude.json", json!({"mcpServers": {"crm": {"type": "http", "url": proxy.url}}}).to_string());
    expect(&sandbox, 0, "ok", "behind a running `mcpops proxy`");
    drop(proxy);
    expect(&sandbox, 0, "warn", "it is remote");
}

#[test]
fn a_tap_that_cannot_do_its_job_fails() {
    let cases = [
        (tapped("/gone/mcpops", "interactive"), "/gone/mcpops no longer exists"),
        (tapped(MCPOPS, "unattended"), "$0.50 ceiling of profile `unattended` is not enforced"),
        (tapped(MCPOPS, "unatended"), "there is no profile"),
        ("{".to_owned(), "not valid JSON"),
    ];
    for (config, message) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("home/.cursor/mcp.json", config);
        expect(&sandbox, 1, "fail", message);
    }
}

#[test]
fn a_broken_config_stops_no_other_check() {
    let sandbox = Sandbox::new();
    sandbox.config("[profile.x]");
    sandbox.write("home/.claude.json", JSON);
    expect(&sandbox, 1, "fail", "did you mean `profiles`?");
    expect(&sandbox, 1, "warn", "not wrapped");
}

#[test]
fn settings_that_would_keep_the_console_shut_fail() {
    for (settings, message) in [("keys.kil = 'K'", "kill"), ("theme = 'drak'", "drak")] {
        let sandbox = Sandbox::new();
        sandbox.config(&format!("[console]\n{settings}"));
        expect(&sandbox, 1, "fail", message);
    }
}

#[test]
fn what_a_route_or_a_judge_lacks_shows_before_it_is_needed() {
    let sandbox = Sandbox::new();
    let (route, judge) = ("[[paging.routes]]\nkind =", "[[servers.shop.judges]]\ntools = ['put']");
    let model = "model = { api = 'openai', url = 'http://127.0.0.1:1', name = 'm', key.file = 'no.key' }";
    for (config, exit, status, message) in [
        (format!("{route} 'slack'\nurl.file = 'no.url'"), 1, "fail", "no.url"),
        (format!("{route} 'pagerduty'\nrouting_key.env = 'NO_KEY'"), 0, "warn", "NO_KEY is not set"),
        (format!("{route} 'command'\ncommand = ['no-pager']"), 0, "warn", "no program `no-pager`"),
        (format!("{judge}\n{model}"), 1, "fail", "no.key"),
        (format!("{judge}\ncommand = ['true']\nreference = 'guides/{{tenant}}.md'"), 1, "fail", "guides, which"),
    ] {
        sandbox.config(&config);
        expect(&sandbox, exit, status, message);
    }
}

#[test]
fn an_unfit_state_directory_fails() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.state()).unwrap();
    fs::set_permissions(sandbox.state(), Permissions::from_mode(0o755)).unwrap();
    expect(&sandbox, 1, "fail", "not private");
    sandbox.set_env("MCPOPS_STATE_DIR", sandbox.write("file", "").join("state"));
    expect(&sandbox, 1, "fail", "not a directory");
}

#[test]
fn an_old_price_file_is_stale() {
    let sandbox = Sandbox::new();
    let prices =
        sandbox.write("prices.json", r#"{"m": {"input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6}}"#);
    sandbox.config(&format!("prices.litellm_file = {prices:?}"));
    File::open(prices).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    expect(&sandbox, 0, "warn", "stale");
}
