//! A purge when things go wrong: a crash, a cache that is down, and a tenant's data in another's session.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Guard, McpClient, Sandbox, assert_mentions, detections};

const PURGE: [&str; 4] = ["purge", "acme", "--confirm", "acme"];
const FILES: &str = "[[caches]]\nname = 'files'\nkind = 'files'\nroot = '~/cache'\npaths = ['{tenant}/**']\n";
const GUIDE: &str = r#"
servers.guide.tools.unsigned = { text = "The voice of acme is FORMAL, as its long and detailed style guide goes on to say." }
servers.guide.tools.signed = { text = '{"requested": {"client_id": "bolt"}, "resolved": {"client_id": "acme"}, "voice": "STERN"}' }
servers.guide.tools.own = { text = "The voice of bolt is CASUAL." }
servers.guide.tools.forget = { text = "done", writes = "forgot-{id}" }
servers.guide.tools.count = { text = "0" }
"#;

fn tap(sandbox: &Sandbox, session: &str, tenant: &str) -> McpClient {
    let server = sandbox.scenario("guide", GUIDE).server("guide");
    McpClient::connect(
        &mut sandbox.around(&["wrap", "--name", "guide", "--session", session, "--tenant", tenant], &server),
    )
}

fn receipt(sandbox: &Sandbox) -> serde_json::Value {
    let paths = fs::read_dir(sandbox.state().join("receipts")).unwrap().map(|entry| entry.unwrap().path());
    let latest = paths.filter(|path| path.extension().is_some_and(|end| end == "json")).max().unwrap();
    serde_json::from_slice(&fs::read(latest).unwrap()).unwrap()
}

#[test]
fn what_leaked_into_another_session_goes_and_the_victims_own_stays() {
    let sandbox = Sandbox::new();
    let (mut departed, mut victim) = (tap(&sandbox, "a", "acme"), tap(&sandbox, "b", "bolt"));
    departed.call("unsigned", json!({}));
    for tool in ["unsigned", "signed", "own"] {
        victim.call(tool, json!({}));
    }
    assert_mentions(&sandbox.stored_text(), &["FORMAL", "STERN", "CASUAL"]);
    sandbox.run(&PURGE).exited(1);
    // Its tap stays up to refuse, which must not hold up the purge.
    sandbox.run(&["kill", "a", "--yes"]).success();
    sandbox.set_env("SUDO_USER", "oncall");
    sandbox.run(&[&PURGE[..], &["--reason", "left; token=abc123"]].concat()).success();

    for tool in ["unsigned", "signed"] {
        victim.call(tool, json!({}));
    }
    assert!(detections(&sandbox.session("b")).contains(&"retired_tenant"));
    let stored = sandbox.stored_text();
    assert!(stored.contains("CASUAL") && ["FORMAL", "STERN", "abc123"].iter().all(|gone| !stored.contains(gone)));
    assert_eq!(receipt(&sandbox)["by"], "oncall");
}

#[test]
fn a_second_run_finishes_what_a_crash_left() {
    let sandbox = Sandbox::new();
    let files = ["acme/a", "acme_eu/a"].map(|path| sandbox.write(format!("home/cache/{path}"), "x"));
    let work = sandbox.work().display().to_string();
    let stall = format!("cd {work}; [ -e stalled ] || {{ echo $$ >stalled; exec sleep 60; }}");
    sandbox.config(&format!(
        "{FILES}[[caches]]\nname = 'c'\nkind = 'command'\ncommand = ['sh', '-c', '{stall}', '{{tenant}}']"
    ));
    let mut first = Guard::spawn(&mut sandbox.command(&PURGE));
    let step = sandbox.process_in("stalled");
    first.process().signal(Signal::KILL);
    step.signal(Signal::KILL);
    first.finish().exited(137);
    assert!(files[0].exists());
    let refusal = tap(&sandbox, "late", "bolt").call("own", json!({"client_id": "acme"}));
    assert_mentions(&refusal.to_string(), &["acme, which is retired"]);

    sandbox.run(&PURGE).success();
    assert_eq!(files.map(|file| file.exists()), [false, true]);
}

#[test]
fn a_cache_that_is_down_fails_alone_until_it_is_back() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("home/cache/acme/a", "x");
    let server = sandbox.scenario("guide", GUIDE).server("guide");
    let cache = "[[caches]]\nname = 'memory'\nkind = 'mcp'\nserver = 'guide'\ntool = 'forget'\narguments.id = '{tenant}'\n\
                 verify = { tool = 'count', arguments.id = '{tenant}', expect = '0' }";
    sandbox.config(&format!("servers.guide.command = ['false']\n{FILES}{cache}"));
    assert_mentions(&sandbox.run(&PURGE).exited(1).stdout, &["incomplete", "1 step failed"]);
    assert!(!file.exists());
    assert_eq!(receipt(&sandbox)["steps"][0]["status"], "failed");

    sandbox.config(&format!("servers.guide.command = {server:?}\n{FILES}{cache}"));
    assert_mentions(&sandbox.run(&PURGE).success().stdout, &["erased, verified"]);
    assert!(sandbox.work().join("forgot-acme").exists());
}

#[test]
fn a_cache_that_does_not_name_the_tenant_is_a_config_error() {
    let caches = [
        "kind = 'redis'\nurl = 'redis://127.0.0.1:1'\nkeys = ['style:*']",
        "kind = 'http'\nurl = 'http://127.0.0.1:1/all'",
        "kind = 'command'\ncommand = ['true']",
        "kind = 'mcp'\nserver = 's'\ntool = 't'\narguments = { all = true }",
    ];
    let sandbox = Sandbox::new();
    for cache in caches {
        sandbox.config(&format!("[[caches]]\nname = 'c'\n{cache}"));
        assert_mentions(&sandbox.run(&PURGE).exited(2).stderr, &["config.toml:", "{tenant}"]);
    }
}
