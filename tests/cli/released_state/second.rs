//! `fixtures/state/2` is a state directory as 0.2.0 wrote it. It has what the first release did not store.
//!
//! What holds only for a time, such as a budget's window or a silence, is tested in `real/released_state.rs`.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{FIRST, assert_rows, copy_of, events_in};
use crate::show::user;
use crate::support::{
    Endpoint, Guard, McpClient, Sandbox, StandIn, assert_mentions, detections, monthly_budget, output, scrape, wait_for,
};
use crate::traces::collector::Collector;
use crate::transcripts::{claude, turn};

const SECOND: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state/2");

pub fn released(config: &str) -> Sandbox {
    copy_of(SECOND, config)
}

/// Listings warn of standing orders, so these are released first.
fn without_orders(config: &str) -> Sandbox {
    let sandbox = released(config);
    for selector in [["--tenant", "hooli"], ["--server", "billing"]] {
        sandbox.run(&["release", selector[0], selector[1], "--future", "--yes"]).success();
    }
    sandbox
}

/// The incident about this server's expired key.
#[track_caller]
pub fn incident_of(sandbox: &Sandbox, server: &str) -> Value {
    sandbox.json(&["incidents", "--filter", &format!("category:auth server:{server}")])[0].take()
}

pub fn route_to(pager: &Endpoint) -> String {
    format!("paging.routes = [{{ kind = 'pagerduty', routing_key = 'dummy', url = '{}' }}]\n", pager.url)
}

/// What the pager is next told about this incident. The spool has other pages, which are due on some days only.
#[track_caller]
pub fn next_action(pager: &Endpoint, incident: &Value) -> Value {
    let key = format!("worker-1/{}", incident["id"].as_str().unwrap());
    let mut events = std::iter::repeat_with(|| pager.serve(202, &[], "{}").json());
    events.find(|event| event["dedup_key"] == key).unwrap()["event_action"].take()
}

#[test]
fn it_holds_the_events_that_the_first_lacks() {
    let events = "activity assigned budget_refused budgets compacted excerpts_removed hook_fired host_left job_named \
                  kill_requested progressed recovery_lapsed review_withdrawn server_version task_ended task_started \
                  turn_refused";
    assert_eq!(&events_in(SECOND) - &events_in(FIRST), BTreeSet::from_iter(events.split(' ').map(str::to_owned)));
}

#[test]
fn its_sessions_have_their_outcomes_parents_and_figures() {
    let sandbox = without_orders("");
    let fields = "id state outcome parent tenant iterations builtin_calls turns cost_usd errors dropped_records";
    assert_rows(
        &sandbox,
        &["sessions", "--all"],
        &Vec::from_iter(fields.split(' ')),
        json!([
            ["backup", "ended", "succeeded", null, null, 0, 0, null, null, 0, 0],
            ["backup-retry1", "ended", "failed", null, null, 0, 0, null, null, 0, 0],
            ["backup.1", "ended", "failed", null, null, 0, 0, null, null, 0, 0],
            ["batch", "ended", "succeeded", null, null, 1, 0, null, null, 0, 0],
            ["build", "ended", null, null, null, 3, 0, null, null, 1, 0],
            ["chat", "killed", "stopped", null, null, 0, 0, 1, 0.05, 0, 0],
            ["crawl", "killed", "stopped", null, "hooli", 0, 0, null, null, 0, 0],
            ["design", "killed", "stopped", null, null, 2, 0, 2, 0.00125, 3, 0],
            ["design-retry1", "ended", "succeeded", null, null, 1, 0, 2, 0.00125, 0, 0],
            ["draft", "ended", "succeeded", null, "vandelay", 0, 0, 1, 0.015, 0, 0],
            ["export", "ended", null, null, null, 2, 0, null, null, 0, 0],
            ["index", "ended", null, null, "acme", 2, 0, null, null, 1, 0],
            ["mailing", "ended", null, null, null, 0, 0, null, null, 0, 0],
            ["nightly", "ended", "succeeded", null, null, 2, 0, 3, 1.65, 0, 0],
            ["notes", "ended", null, null, "acme", 1, 0, null, null, 1, 0],
            ["orders-acme", "ended", null, null, "acme", 1, 0, null, null, 1, 0],
            ["orders-globex", "ended", null, null, "globex", 1, 0, null, null, 1, 0],
            ["probe", "ended", "succeeded", null, null, 1, 0, null, null, 1, 0],
            ["refactor", "ended", null, null, null, 0, 12, 3, 0.09, 0, 0],
            ["report-acme", "ended", "succeeded", "nightly", "acme", 1, 0, 2, 1.25, 0, 0],
            ["report-globex", "ended", "failed", "nightly", "globex", 1, 0, 1, 0.4, 0, 0],
            ["routes", "ended", null, null, "globex", 1, 0, null, null, 1, 0],
            ["sync", "killed", "stopped", null, "umbrella", 0, 0, null, null, 0, 0],
            ["typo", "ended", "failed", null, null, 0, 0, null, null, 0, 0],
            ["welcome", "ended", "succeeded", null, "initech", 0, 0, null, null, 0, 0],
            ["worker", "ended", "stopped", null, null, 0, 0, null, null, 0, 0],
            ["worker.1", "killed", "stopped", null, null, 0, 0, null, null, 0, 0],
            ["worker.2", "killed", "stopped", null, null, 0, 0, null, null, 0, 0],
        ]),
    );
    let sessions = sandbox.sessions();
    let row = |id: &str| sessions.iter().find(|row| row["id"] == id).unwrap();
    for (id, kind) in [("chat", "turn_cap"), ("report-acme", "budget"), ("export", "large_result")] {
        assert_eq!(detections(row(id)), [kind]);
    }
    assert_eq!([&row("typo")["not_started"], &row("backup-retry1")["job"]], ["program", "backup"]);
    assert_eq!(row("report-acme")["parent_run_id"], row("nightly")["run_id"]);
    assert!(row("export")["excerpts_removed_through"].is_string());
    // The incident's file has the run's id as that release derived it.
    let incident = incident_of(&sandbox, "maps");
    let page = fs::read_to_string(sandbox.state().join(format!("pages/{}.jsonl", incident["id"].as_str().unwrap())));
    assert_mentions(&page.unwrap(), &[row("routes")["run_id"].as_str().unwrap()]);
}

#[test]
fn its_traffic_is_reported_exported_and_found() {
    let sandbox = without_orders("");
    assert_rows(
        &sandbox,
        &["report", "--by", "tenant", "--since", "2026-12-30"],
        &["tenant", "calls", "errors", "turns", "cost_usd"],
        json!([
            ["acme", 5, 3, 2, 1.25],
            ["globex", 3, 2, 1, 0.4],
            ["vandelay", 0, 0, 1, 0.015],
            [null, 21, 5, 8, 0.1425]
        ]),
    );
    for row in sandbox.sessions() {
        assert_eq!(sandbox.run(&["export", row["id"].as_str().unwrap()]).success().stderr, "");
    }
    assert_rows(
        &sandbox,
        &["search", "cargo test", "--since", "2026-12-30"],
        &["session", "tool"],
        json!([["refactor", "Bash"]]),
    );
    assert_mentions(&sandbox.run(&["writes", "refactor"]).success().stdout, &["builtin/Write", "src/lib.rs"]);
}

#[test]
fn its_incidents_audit_log_and_ledger_are_read_without_a_problem() {
    let sandbox = released(&monthly_budget("tenant", 1.0));
    assert_rows(
        &sandbox,
        &["incidents"],
        &["category", "status", "session", "session_count"],
        json!([
            ["auth", "open", "notes", 1],
            ["auth", "open", "orders-acme", 2],
            ["auth", "open", "routes", 1],
            ["auth", "resolved", "index", 1],
            ["budget", "resolved", "report-acme", 1],
            ["image_corruption", "open", "design", 1],
            ["job_failed", "open", "report-globex", 1],
            ["job_failed", "open", "typo", 1],
            ["job_failed", "resolved", "backup.1", 1],
            ["job_missed", "open", null, 0],
            ["large_result", "open", "export", 1],
            ["restart_loop", "open", "worker", 1],
            ["retired_tenant", "open", "mailing", 1],
            ["time_limit", "open", "sync", 1],
            ["time_limit", "open", "worker.1", 1],
            ["time_limit", "open", "worker.2", 1],
            ["turn_cap", "open", "chat", 1],
        ]),
    );
    let audit = sandbox.json(&["audit"]);
    let actions = audit.as_array().unwrap().iter().map(|entry| entry["action"].as_str().unwrap());
    let expected = ["extend", "hold", "install", "kill", "prune", "purge", "recover", "release", "rerun", "silence"];
    assert_eq!(BTreeSet::from_iter(actions), expected.into());
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    let metrics = wait_for("its first round", || Some(scrape(&watch)).filter(|text| text.contains("server_failing{")));
    assert_mentions(&metrics, &["mcpops_problems 0"]);
}

#[test]
fn its_jobs_keep_their_records_and_its_restart_loop_still_refuses() {
    let sandbox = without_orders("jobs.audit.expect_every = '1s'");
    assert_rows(
        &sandbox,
        &["jobs"],
        &["job", "status", "outcomes"],
        json!([
            ["audit", "missed", []],
            ["backup", "ok", ["failed", "failed", "succeeded"]],
            ["batch", "ok", ["succeeded"]],
            ["chat", "stopped", ["stopped"]],
            ["crawl", "stopped", ["stopped"]],
            ["design", "ok", ["stopped", "succeeded"]],
            ["draft", "ok", ["succeeded"]],
            ["nightly", "ok", ["succeeded"]],
            ["probe", "ok", ["succeeded"]],
            ["report-acme", "ok", ["succeeded"]],
            ["report-globex", "failed", ["failed"]],
            ["sync", "stopped", ["stopped"]],
            ["typo", "failed", ["failed"]],
            ["welcome", "ok", ["succeeded"]],
            ["worker", "restart_loop", ["stopped", "stopped", "stopped"]],
        ]),
    );
    let run = |job| sandbox.run(&["run", "--session", job, "--", "true"]);
    assert_mentions(&run("worker").exited(124).stderr, &["restart_loop"]);
    assert_mentions(&sandbox.run(&["release", "worker", "--yes"]).success().stdout, &["2 starts"]);
    fs::remove_dir_all(sandbox.state().join("sessions/backup.1")).unwrap();
    for job in ["worker", "typo", "audit", "backup"] {
        run(job).success();
    }
    assert_eq!(sandbox.session("backup.2")["job"], "backup");
    let open = ["incidents", "--filter", "status:open category:job_*"];
    assert_rows(&sandbox, &open, &["session"], json!([["report-globex"]]));
    for (job, tenant) in [("report-globex", "globex"), ("sync", "umbrella")] {
        let of_job = ["incidents", "--filter", &format!("job:{job}")];
        assert_eq!(sandbox.json(&of_job)[0]["status"], "open");
        sandbox.run(&["run", "--session", job, "--tenant", tenant, "--", "true"]).success();
        assert_eq!(sandbox.json(&of_job)[0]["status"], "resolved");
    }
    // It gets this far only with the stored launch in hand.
    assert_mentions(&sandbox.run(&["rerun", "crawl", "--dry-run"]).exited(1).stderr, &["working directory"]);
}

#[test]
fn its_standing_orders_still_stop_new_sessions() {
    let sandbox = released("");
    let run = output(&mut sandbox.around(&["run", "--tenant", "hooli"], &["true"])).exited(124);
    assert_mentions(&run.stderr, &["standing order", "tenant hooli"]);
    let _tap = McpClient::spawn(&mut sandbox.around(&["wrap", "--name", "billing", "--session", "new"], &["cat"]));
    sandbox.session_when("new", "to be held", |row| row["state"] == "held");
}

#[test]
fn its_receipt_still_hides_a_conversation_whose_journal_is_gone() {
    let sandbox = released("");
    sandbox.run(&["reinstate", "initech", "--yes"]).success();
    fs::remove_dir_all(sandbox.state().join("sessions/welcome")).unwrap();
    for name in ["onboarding", "unrelated"] {
        claude(&sandbox, name, &[user(1, json!("Draft the letter")), turn(2, name, 1)]);
    }
    let prompts = ["onboarding", "unrelated"].map(|name| sandbox.json(&["show", name])["prompt"].take());
    assert_eq!(prompts, [Value::Null, json!("Draft the letter")]);
}

#[test]
fn its_receipt_hides_a_later_fork_and_a_later_purge_finds_a_pruned_conversation() {
    let sandbox = released("");
    let mut copied = turn(0, "msg_1", 1000);
    (copied["timestamp"], copied["message"]["id"]) = ("2026-12-30T12:01:31Z".into(), "msg_1".into());
    for (name, last) in [("fork", copied), ("letters", turn(2, "letters", 1)), ("unrelated", turn(2, "other", 1))] {
        claude(&sandbox, name, &[user(1, json!("Draft the letter")), last]);
    }
    let is_shown = || ["fork", "letters", "unrelated"].map(|name| sandbox.json(&["show", name])["prompt"].is_string());
    assert_eq!(is_shown(), [false, true, true]);
    sandbox.run(&["purge", "umbrella", "--confirm", "umbrella"]).success();
    assert_eq!(is_shown(), [false, false, true]);
}

#[test]
fn its_shared_incident_is_cured_for_each_tenant_and_its_page_is_resolved() {
    let pager = Endpoint::new();
    let sandbox = released(&route_to(&pager));
    let shop = StandIn::new(&sandbox, "shop", &[]);
    for (tenant, status) in [("acme", "open"), ("globex", "resolved")] {
        let wrap = ["wrap", "--name", "shop", "--session", tenant, "--tenant", tenant];
        let mut client = McpClient::connect(&mut sandbox.around(&wrap, &shop.command()));
        client.call("find", json!({}));
        client.child.finish().success();
        assert_eq!(incident_of(&sandbox, "shop")["status"], status);
    }
    assert_eq!(next_action(&pager, &incident_of(&sandbox, "shop")), "resolve");
}

#[test]
fn only_the_spans_that_it_had_not_sent_are_sent() {
    let (sandbox, mut collector) = (released(""), Collector::new());
    let mut watch = collector.watch(&sandbox, "[retention]\nmax_age_days = 'off'");
    // These sessions began after the last export.
    let unsent = ["batch", "draft", "probe", "routes", "sync"];
    unsent.iter().for_each(|id| _ = collector.until(id, "invoke_agent"));
    sandbox.run(&["run", "--session", "new", "--", "true"]).success();
    collector.until("new", "invoke_agent");
    watch.process().signal(Signal::TERM);
    watch.finish().success();
    let sessions = collector.spans.iter().map(|span| span["mcpops.session.id"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(sessions), unsent.into_iter().chain(["new"]).collect());
}
