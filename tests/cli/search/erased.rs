//! Neither a masked secret nor what a purge erased is ever found.

use std::fs;

use serde_json::json;

use super::{exchange, found, sessions, shell, tap};
use crate::support::{Sandbox, StandIn, assert_mentions};
use crate::transcripts::{claude, journal, linked, now};

const PURGE: [&str; 4] = ["purge", "acme", "--confirm", "acme"];

#[test]
fn a_secret_gives_the_same_answer_as_a_wrong_guess() {
    let sandbox = Sandbox::new();
    let server = StandIn::new(&sandbox, "shop", &[]);
    tap(&sandbox, &server, &["--session", "job"]).call("login", json!({"password": "hunter2hunter2"}));
    let path = claude(&sandbox, "talk", &shell(1, "API_KEY=hunter2hunter2 deploy", "password: hunter2hunter2"));
    // An unreadable row is reported only where that gives nothing away.
    sandbox.write(&path, fs::read_to_string(&path).unwrap() + "torn\n");
    let answer = |args: &[&str]| {
        let output = sandbox.run(&[&["search"], args].concat()).success();
        (output.stdout, output.stderr)
    };
    for (right, wrong) in
        [("hunter2hunter2", "hunter3"), ("API_KEY=h", "API_KEY=x"), (r#""password":"h"#, r#""password":"x"#)]
    {
        assert_eq!(answer(&[right]), answer(&[wrong]), "{right}");
    }
    assert_eq!(sessions(&sandbox, &["--filter", "hunter2"]), [""; 0]);
    assert_eq!(found(&sandbox, &["deploy"], "match"), [r#"{"command":"API_KEY=[redacted] deploy"}"#]);
    assert_mentions(&answer(&["deploy"]).1, &["1 unreadable row"]);
}

#[test]
fn a_purged_tenant_stays_gone_under_its_alias_after_reinstatement_and_without_its_journals() {
    let sandbox = Sandbox::new();
    sandbox.config("[tenants]\naliases = { acme = ['0b9c6f1e'] }");
    let server = StandIn::new(&sandbox, "shop", &[]);
    let mut client = tap(&sandbox, &server, &["--session", "shared"]);
    for tenant in ["acme", "0b9c6f1e", "bolt"] {
        client.call("get", json!({"tenant": tenant, "q": "needle"}));
    }
    let prompt = json!({"type": "user", "timestamp": "2026-03-02T12:00:00Z", "message": {"content": "Secret plans"}});
    claude(&sandbox, "talk", &[&[prompt][..], &shell(2, "ls", "needle"), &shell(60, "pwd", "needle")].concat());
    let opened = json!({"opened": {"tenant": "0b9c6f1e"}});
    journal(&sandbox, "job", &[(0, opened), (0, linked(&sandbox, 0)), (10, json!({"tap_left": 1}))]);
    let mixed = [
        exchange(101, "mcp__shop__get", json!({"tenant_id": "0b9c6f1e"}), "needle"),
        shell(102, "cat /srv/acme/notes", "needle"),
        shell(103, "cat list", "needle of 0b9c6f1e"),
        exchange(104, "mcp__shop__get", json!({"tenant": "bolt"}), "needle"),
        shell(105, "ls", "needle"),
    ];
    claude(&sandbox, "mixed", &mixed.concat());
    assert_eq!(sessions(&sandbox, &["needle"]).len(), 10);

    let check = |when: &str| {
        assert_eq!(sessions(&sandbox, &["needle"]), ["shared", "mixed", "mixed"], "{when}");
        assert_eq!(sessions(&sandbox, &["--filter", "reply:needle"]), ["mixed", "mixed"], "{when}");
        assert_eq!(sessions(&sandbox, &["--filter", "title:secret"]), [""; 0], "{when}");
        assert_eq!(sandbox.json(&["search", "cat list"])[0]["response"], json!(null), "{when}");
    };
    sandbox.run(&PURGE).success();
    check("purged");
    sandbox.config("");
    sandbox.run(&["reinstate", "acme", "--yes"]).success();
    check("reinstated");
    fs::remove_dir_all(sandbox.state().join("sessions/job")).unwrap();
    check("without the journal");

    claude(&sandbox, "later", &exchange(now() + 2, "mcp__shop__get", json!({"tenant": "acme"}), "new work"));
    assert_eq!(sessions(&sandbox, &["new work"]), ["later"]);
}

#[test]
fn a_flush_hides_nothing_and_a_damaged_receipt_stops_the_search() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &exchange(1, "mcp__shop__get", json!({"tenant": "acme"}), "needle"));
    let cache = sandbox.write("cache/acme.json", "{}").with_file_name("");
    sandbox.config(&format!("[[caches]]\nname = 'c'\nkind = 'files'\nroot = {cache:?}\npaths = ['{{tenant}}.json']"));
    sandbox.run(&[&PURGE[..], &["--flush"]].concat()).success();
    assert_eq!(sessions(&sandbox, &["needle"]), ["talk"]);
    sandbox.write(sandbox.state().join("receipts/tenant-bolt-1.json"), "{");
    assert_mentions(&sandbox.run(&["search", "needle"]).exited(1).stderr, &["tenant-bolt-1.json", "restore"]);
}
