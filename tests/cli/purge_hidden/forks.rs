//! A tenant's conversation stays hidden in its forks, and after retention has removed its journal.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{assert_shown, purge, reinstate, rows, with_job};
use crate::show::{says, user};
use crate::support::{Sandbox, assert_mentions, output};
use crate::transcripts::{claude, journal, now};

/// The three ways in which Claude Code begins a fork at this second: with a bare copy of the rows, with a copy that
/// follows the queued prompt, and with rows that name their parent.
fn copies(second: i64, parent: &[Value]) -> [Vec<Value>; 3] {
    let queued = json!({"type": "queue-operation", "timestamp": user(second, json!(""))["timestamp"]});
    let mut named = parent.to_vec();
    for row in &mut named {
        row["forkedFrom"] = json!({"sessionId": "talk"});
    }
    [parent.to_vec(), [&[queued], parent].concat(), named]
}

#[test]
fn a_fork_is_hidden_whether_it_was_made_before_the_purge_or_after() {
    for copy in copies(100, &rows(1, "zebra", None)) {
        let sandbox = with_job("acme");
        let early = claude(&sandbox, "early", &[copy.clone(), rows(100, "okapi", None)].concat());
        claude(&sandbox, "unrelated", &rows(300, "gecko", None));
        assert_eq!(sandbox.json(&["show", "early"])["answer"], "okapi done");
        let outcome = sandbox.run(&["purge", "acme", "--confirm", "acme", "--transcripts"]).success().stdout;
        assert_mentions(&outcome, &[early.to_str().unwrap(), "a fork", "Some of its data stays"]);
        assert!(early.exists() && !outcome.contains("unrelated"), "{outcome}");

        claude(&sandbox, "late", &[copy, rows(200, "okapi", None)].concat());
        claude(&sandbox, "late/subagents/agent-1", &rows(210, "okapi", None));
        for fork in ["early", "late"] {
            assert_shown(&sandbox, fork, "okapi", false);
        }
        assert_shown(&sandbox, "late", "zebra", false);
        assert_shown(&sandbox, "unrelated", "gecko", true);
    }
}

#[test]
fn a_fork_that_begins_at_a_compaction_is_hidden_until_the_reinstatement() {
    let sandbox = with_job("acme");
    let stamp = &user(5, json!(""))["timestamp"];
    let boundary = json!({"type": "system", "subtype": "compact_boundary", "uuid": "b1", "timestamp": stamp});
    claude(&sandbox, "talk", &[rows(1, "zebra", None), vec![boundary.clone()]].concat());
    purge(&sandbox);
    reinstate(&sandbox);
    let [_, copy, _] = copies(100, &[boundary]);
    claude(&sandbox, "fork", &[copy, rows(100, "okapi", None), rows(now() + 9, "gecko", None)].concat());
    assert_shown(&sandbox, "fork", "okapi", false);
    assert_eq!(sandbox.json(&["show", "fork"])["answer"], "gecko done");
}

#[test]
fn what_the_tenants_conversation_was_forked_from_and_its_other_forks_are_shown() {
    let sandbox = with_job("acme");
    let base = rows(-100, "gecko", None);
    claude(&sandbox, "base", &base);
    let [_, copy, _] = copies(1, &base);
    claude(&sandbox, "talk", &[copy.clone(), rows(1, "zebra", None)].concat());
    claude(&sandbox, "sibling", &[copy, rows(100, "okapi", None)].concat());
    purge(&sandbox);
    assert_shown(&sandbox, "job", "zebra", false);
    assert_shown(&sandbox, "base", "gecko", true);
    assert_shown(&sandbox, "sibling", "okapi", true);
}

#[test]
fn a_fork_from_before_the_tenants_part_is_neither_hidden_nor_erased() {
    let before = rows(-100, "heron", None);
    for copy in copies(-50, &before) {
        let sandbox = with_job("acme");
        claude(&sandbox, "talk", &[before.clone(), rows(1, "zebra", None)].concat());
        let path = claude(&sandbox, "early", &[copy, rows(-50, "gecko", None), rows(100, "okapi", None)].concat());
        let event =
            json!({"hook_event_name": "Stop", "session_id": "early", "transcript_path": path, "cwd": "/srv/shop"});
        let event = File::open(sandbox.write("event.json", event.to_string())).unwrap();
        output(sandbox.command(&["hook", "claude"]).stdin(event)).success();
        let outcome = sandbox.run(&["purge", "acme", "--confirm", "acme"]).success().stdout;
        assert!(!outcome.contains("early.jsonl"), "{outcome}");
        assert_mentions(&sandbox.stored_text(), &["okapi"]);
        assert_eq!(sandbox.json(&["show", "early"])["answer"], "okapi done");
    }
}

#[test]
fn a_codex_fork_of_a_fork_is_hidden_unless_the_first_came_before_the_tenants_part() {
    let sandbox = Sandbox::new();
    let rollout = |second, id: &str, parent: Option<&str>| {
        let row = |kind, payload| json!({"type": kind, "timestamp": user(second, json!(""))["timestamp"], "payload": payload});
        let rows = [
            row("session_meta", json!({"id": id, "forked_from_id": parent})),
            row("event_msg", json!({"type": "user_message", "message": format!("okapi in {id}")})),
            row(
                "event_msg",
                json!({"type": "token_count", "info": {"total_token_usage": {"output_tokens": second + 100}}}),
            ),
        ];
        let text: String = rows.iter().map(|row| format!("{row}\n")).collect();
        sandbox.write(format!("home/.codex/sessions/2026/03/02/rollout-{second}-{id}.jsonl"), text);
    };
    rollout(1, "first", None);
    let link = json!({"host": "codex", "conversation": "first", "home": sandbox.home().join(".codex"), "since": 0});
    let events = [json!({"opened": {"tenant": "acme"}}), json!({"linked": link}), json!({"ended": {}})];
    journal(&sandbox, "job", &events.map(|event| (0, event)));
    purge(&sandbox);
    rollout(10, "second", Some("first"));
    rollout(20, "third", Some("second"));
    rollout(30, "other", None);
    rollout(-20, "early", Some("first"));
    rollout(40, "later", Some("early"));
    let prompts =
        ["second", "third", "other", "early", "later"].map(|id| sandbox.json(&["show", id])["prompt"].clone());
    assert_eq!(json!(prompts), json!([null, null, "okapi in other", "okapi in early", "okapi in later"]));
}

#[test]
fn a_conversation_that_only_called_for_the_tenant_is_listed_and_its_forks_text_is_hidden() {
    let sandbox = Sandbox::new();
    let parent = rows(1, "zebra", Some("acme"));
    let path = claude(&sandbox, "direct", &parent);
    let outcome = sandbox.run(&["purge", "acme", "--confirm", "acme"]).success().stdout;
    assert_mentions(&outcome, &[path.to_str().unwrap(), "a call for the tenant", "Some of its data stays"]);
    let [_, copy, _] = copies(100, &parent);
    claude(&sandbox, "fork", &[copy, vec![user(100, json!("Sum up")), says(101, "sum", "okapi")]].concat());
    assert_shown(&sandbox, "fork", "okapi", false);
}

fn prune(sandbox: &Sandbox, id: &str) {
    let journal = sandbox.state().join(format!("sessions/{id}/journal.jsonl"));
    File::open(&journal).unwrap().set_modified(SystemTime::now() - Duration::from_hours(40 * 24)).unwrap();
    sandbox.run(&["prune"]).success();
    assert!(!journal.exists());
}

#[test]
fn a_conversation_whose_journal_retention_removed_is_listed_and_hidden() {
    for (tenant, is_shown) in [("acme", false), (super::ALIAS, false), ("bolt", true)] {
        let sandbox = with_job(tenant);
        let [_, copy, _] = copies(100, &rows(1, "zebra", None));
        claude(&sandbox, "fork", &[copy, rows(100, "okapi", None)].concat());
        prune(&sandbox, "job");
        let plan = sandbox.run(&["purge", "acme", "--dry-run"]).success().stdout;
        assert_eq!(plan.contains("talk.jsonl"), !is_shown, "{plan}");
        purge(&sandbox);
        assert_shown(&sandbox, "talk", "zebra", is_shown);
        assert_shown(&sandbox, "fork", "okapi", is_shown);
    }
}

#[test]
fn retention_forgets_a_conversation_once_its_host_has() {
    let sandbox = with_job("acme");
    let listed = || fs::read_to_string(sandbox.state().join("conversations.jsonl")).unwrap();
    prune(&sandbox, "job");
    assert_mentions(&listed(), &["talk", "acme"]);
    fs::remove_dir_all(sandbox.home().join(".claude")).unwrap();
    journal(&sandbox, "next", &[(0, json!({"opened": {}})), (1, json!({"ended": {}}))]);
    prune(&sandbox, "next");
    assert_eq!(listed(), "");
}
