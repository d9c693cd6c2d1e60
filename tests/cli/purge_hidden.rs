//! No reader shows again from a host's transcript what a purge erased.

mod forks;
mod stored;

use std::fs;

use serde_json::{Value, json};

use crate::show::{says, user, uses};
use crate::support::{Sandbox, Terminal, assert_mentions, wait_until};
use crate::transcripts::{claude, journal, linked, now};

const ALIAS: &str = "0b9c6f1e";

/// A prompt, a call and an answer from this second on, each of which has the word.
fn rows(second: i64, word: &str, tenant: Option<&str>) -> Vec<Value> {
    let mut arguments = json!({"text": word});
    tenant.into_iter().for_each(|tenant| arguments["tenant_id"] = tenant.into());
    let [asked, answered] = uses(second + 1, second + 1, &format!("call-{second}"), "mcp__shop__put", arguments);
    let answer = says(second + 2, &format!("end-{second}"), &format!("{word} done"));
    vec![user(second, json!(format!("{word} task"))), asked, answered, answer]
}

/// The conversation `talk`, which begins in the session `job` of this tenant, and goes on after that.
fn with_job(tenant: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("[tenants]\naliases = {{ acme = ['{ALIAS}'] }}"));
    claude(&sandbox, "talk", &[rows(1, "zebra", None), rows(60, "zebra", None)].concat());
    let opened = json!({"opened": {"tenant": tenant}});
    journal(&sandbox, "job", &[(0, opened), (0, linked(&sandbox, 0)), (9, json!({"ended": {}}))]);
    sandbox
}

fn purge(sandbox: &Sandbox) {
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    sandbox.config("");
}

fn reinstate(sandbox: &Sandbox) {
    sandbox.run(&["reinstate", "acme", "--yes"]).success();
}

/// The commands that read a session's transcript, but for `search`.
fn readers(id: &str) -> [Vec<&str>; 6] {
    [
        vec!["sessions", "--all", "--json"],
        vec!["show", id, "--all", "--json"],
        vec!["compare", id, id, "--json"],
        vec!["tail", id, "--no-follow", "--json"],
        vec!["export", id],
        vec!["writes", id, "--json"],
    ]
}

#[track_caller]
fn assert_shown(sandbox: &Sandbox, id: &str, word: &str, is_shown: bool) {
    for args in readers(id).into_iter().chain([vec!["search", word, "--json"]]) {
        let text = sandbox.run(&args).success().stdout;
        assert_eq!(text.contains(word), is_shown, "{args:?}: {text}");
    }
}

#[test]
fn it_stays_hidden_under_an_alias_after_reinstatement_without_the_audit_log_and_without_the_journal() {
    for tenant in ["acme", ALIAS] {
        let sandbox = with_job(tenant);
        let check = |is_shown| ["job", "talk"].into_iter().for_each(|id| assert_shown(&sandbox, id, "zebra", is_shown));
        check(true);
        purge(&sandbox);
        check(false);
        reinstate(&sandbox);
        check(false);
        // To a reader, this is a purge that lies before the actions that it keeps.
        fs::remove_file(sandbox.state().join("audit.jsonl")).unwrap();
        check(false);
        fs::remove_dir_all(sandbox.state().join("sessions/job")).unwrap();
        assert_shown(&sandbox, "talk", "zebra", false);
    }
}

#[test]
fn a_conversation_with_no_journal_is_hidden_by_its_calls_and_others_are_not() {
    let sandbox = with_job("bolt");
    claude(&sandbox, "direct", &rows(100, "okapi", Some(ALIAS)));
    purge(&sandbox);
    reinstate(&sandbox);
    assert_shown(&sandbox, "direct", "okapi", false);
    assert_shown(&sandbox, "job", "zebra", true);
}

#[test]
fn text_from_after_a_reinstatement_is_shown() {
    let sandbox = with_job("acme");
    purge(&sandbox);
    claude(&sandbox, "later", &rows(now() + 2, "okapi", Some("acme")));
    assert_shown(&sandbox, "later", "okapi", false);
    reinstate(&sandbox);
    assert_shown(&sandbox, "later", "okapi", true);

    claude(
        &sandbox,
        "talk",
        &[rows(1, "zebra", None), rows(60, "zebra", None), rows(now() + 9, "gecko", None)].concat(),
    );
    assert_shown(&sandbox, "talk", "zebra", false);
    assert_eq!(sandbox.json(&["show", "talk"])["answer"], "gecko done");
    assert_mentions(&sandbox.run(&["export", "talk"]).success().stdout, &["gecko"]);
}

#[test]
fn a_session_that_resumes_the_conversation_does_not_store_it_again() {
    let sandbox = with_job("acme");
    purge(&sandbox);
    reinstate(&sandbox);
    let path = claude(&sandbox, "talk", &[rows(1, "zebra", None), rows(now() + 2, "gecko", None)].concat());
    let event = json!({"hook_event_name": "Stop", "session_id": "talk", "transcript_path": path, "cwd": "/srv/shop"});
    let event = sandbox.write("event.json", event.to_string());
    let mut hook = sandbox.command(&["hook", "claude"]);
    assert!(hook.stdin(fs::File::open(event).unwrap()).output().unwrap().status.success());
    let stored = sandbox.stored_text();
    assert!(stored.contains("gecko") && !stored.contains("zebra"), "{stored}");
}

#[test]
fn an_open_console_hides_it_and_a_reinstatement_brings_nothing_back() {
    let sandbox = with_job(ALIAS);
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("zebra task");
    console.send("/session:job\r\r");
    console.wait_for("zebra done");
    console.send("\t");
    console.wait_until("the call's arguments", |it| it.contains("Traffic ─") && it.contains(r#""text":"zebra""#));
    purge(&sandbox);
    console.wait_until("the text to go", |screen| !screen.contains("zebra"));
    reinstate(&sandbox);

    let mut console = Terminal::spawn(&sandbox.command(&[]));
    assert!(!console.wait_for("▶ talk").contains("zebra"));
    console.send("/session:job\r\r");
    assert!(!console.wait_for("purged tenant").contains("zebra"));
    console.send("\t");
    let traffic = console.wait_until("the call", |screen| screen.contains("Traffic ─") && screen.contains("put"));
    assert!(!traffic.contains("zebra"), "{traffic}");
}

#[test]
fn an_unreadable_receipt_hides_all_text_is_reported_and_stops_nothing() {
    let sandbox = with_job("bolt");
    let console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("zebra task");
    let receipt = sandbox.write(sandbox.state().join("receipts/tenant-acme-1.json"), "{");
    console.wait_until("a report", |screen| screen.contains("1 problem") && !screen.contains("zebra"));
    for args in readers("job") {
        let output = sandbox.run(&args).success();
        assert!(!output.stdout.contains("zebra"), "{args:?}: {}", output.stdout);
        assert_mentions(&output.stderr, &["tenant-acme-1.json", "restore"]);
    }
    assert_mentions(&sandbox.run(&["show", "job"]).stdout, &["receipt of a purge cannot be read"]);

    let mut run = sandbox.supervise("live", "echo $$ >pid; exec sleep 600");
    let agent = sandbox.process_in("pid");
    sandbox.run(&["kill", "live", "--yes"]).success();
    wait_until("the agent to end", || !agent.is_alive());
    run.finish();

    let repaired = json!({"tenant": "acme", "aliases": [], "retired": true, "time": "2026-03-03T00:00:00Z"});
    fs::write(receipt, repaired.to_string()).unwrap();
    console.wait_until("the title", |screen| screen.contains("zebra task") && !screen.contains("problem"));
}
