//! `fixtures/state/1` is a state directory as the first release wrote it. Every later version must open it whole, so
//! neither it nor what is expected here may change.

pub mod second;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{
    Endpoint, Guard, McpClient, Sandbox, StandIn, assert_mentions, detections, scrape, text_result, tool, wait_for,
};

const FIRST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/state/1");
const KEEP_ALL: &str = "retention = { max_age_days = 'off', max_size_mib = 'off' }\n";

fn released(config: &str) -> Sandbox {
    copy_of(FIRST, config)
}

/// A fixture's processes are known by pid, start time and boot, so none can pass for one that runs now.
fn copy_of(fixture: &str, config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_env("TZ", "UTC");
    sandbox.config(&format!("{KEEP_ALL}{config}"));
    for file in WalkDir::new(fixture).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        sandbox.write(sandbox.state().join(file.path().strip_prefix(fixture).unwrap()), fs::read(file.path()).unwrap());
    }
    sandbox
}

/// These fields of each row that a command prints, in any order of rows. It must have nothing to complain of.
#[track_caller]
fn assert_rows(sandbox: &Sandbox, args: &[&str], fields: &[&str], expected: Value) {
    let printed = sandbox.run(&[args, &["--json"]].concat()).success();
    assert_eq!(printed.stderr, "");
    let pick = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone())).to_string();
    let rows: Vec<Value> = serde_json::from_str(&printed.stdout).unwrap();
    let expected = expected.as_array().unwrap().iter().map(Value::to_string);
    assert_eq!(BTreeSet::from_iter(rows.iter().map(pick)), BTreeSet::from_iter(expected));
}

/// The kinds of event in a fixture's journals.
fn events_in(fixture: &str) -> BTreeSet<String> {
    let sessions = Path::new(fixture).join("sessions").read_dir().unwrap();
    let journals: String =
        sessions.map(|session| fs::read_to_string(session.unwrap().path().join("journal.jsonl")).unwrap()).collect();
    journals.lines().filter_map(|line| line.split_once(r#""e":"#)?.1.split('"').nth(1)).map(str::to_owned).collect()
}

#[test]
fn it_holds_every_event_of_its_format() {
    let events = "agent_started blocked call checkpoint detected ended extended gap held image judged killed linked \
                  model_error note observed opened original_renamed recovery_requested released reply resumed reviewed \
                  server_faults server_started server_stopped tap_joined tap_left tap_moved tap_shared tenant_fault turn \
                  unblocked waiting";
    assert_eq!(events_in(FIRST), events.split(' ').map(str::to_owned).collect());
}

#[test]
fn its_runs_have_jobs_outcomes_and_ids_that_last() {
    let sandbox = released("");
    let facts = |id| {
        let row = sandbox.session(id);
        json!([row["job"], row["outcome"]])
    };
    let expected = json!([["design", "stopped"], ["design", "succeeded"], ["design", "succeeded"], ["crashed", null]]);
    assert_eq!(json!(["design.1", "design-retry1", "design", "crashed"].map(facts)), expected);
    assert_eq!(sandbox.session("crashed")["status"], "lost");
    let run_id = sandbox.session("design")["run_id"].clone();
    sandbox.run(&["run", "--session", "design", "--", "true"]).success();
    assert_eq!((&sandbox.session("design.2")["run_id"], facts("design.2")), (&run_id, json!(["design", "succeeded"])));
}

#[test]
fn its_sessions_have_their_figures_and_their_traffic() {
    let sandbox = released("");
    let fields = ["id", "state", "tenant", "iterations", "turns", "cost_usd", "errors", "dropped_records"];
    // The only dropped records are those that `support` itself reported, when its disk was full.
    assert_rows(
        &sandbox,
        &["sessions", "--all"],
        &fields,
        json!([
            ["catalogue", "killed", "acme", 6, null, null, 0, 0],
            ["crashed", "ended", null, 0, null, null, 0, 0],
            ["design", "ended", null, 0, null, null, 0, 0],
            ["design-retry1", "ended", "acme", 1, 2, 0.00125, 0, 0],
            ["design.1", "killed", "acme", 2, 2, 0.00125, 3, 0],
            ["launch", "ended", "acme", 0, null, null, 0, 0],
            ["lookup", "ended", "acme", 1, null, null, 0, 0],
            ["payments", "ended", null, 0, null, null, 0, 0],
            ["research", "ended", null, 4, 2, 0.00546925, 2, 0],
            ["support", "ended", null, 2, null, null, 0, 2],
            ["sync", "ended", null, 3, null, null, 3, 0],
            ["ticket-7", "ended", null, 1, null, null, 0, 0],
            ["upgrade", "ended", null, 0, null, null, 0, 0],
        ]),
    );
    assert_eq!(detections(&sandbox.session("design.1")), ["image_corruption"]);
    assert_rows(
        &sandbox,
        &["report", "--by", "tenant"],
        &["tenant", "calls", "errors", "turns", "cost_usd"],
        json!([["acme", 10, 3, 4, 0.0025], [null, 10, 5, 2, 0.00546925]]),
    );
    for row in sandbox.sessions() {
        assert_eq!(sandbox.run(&["export", row["id"].as_str().unwrap()]).success().stderr, "");
    }
    let puts = sandbox.traffic_named("catalogue", "put");
    assert_mentions(&json!(puts).to_string(), &["new 1", "new 2"]);
    assert_mentions(&sandbox.run(&["export", "design-retry1"]).stdout, &["design.1"]);
}

#[test]
fn its_incidents_audit_log_and_servers_are_read_without_a_problem() {
    let sandbox = released("");
    assert_rows(
        &sandbox,
        &["incidents"],
        &["category", "status", "session"],
        json!([
            ["bad_image", "open", "support"],
            ["error_storm", "open", "sync"],
            ["image_corruption", "open", "design.1"],
            ["rate_limit", "open", "research"],
            ["schema_drift", "resolved", "upgrade"],
            ["tenant_mismatch", "acknowledged", "catalogue"],
        ]),
    );
    // Which other servers are listed depends on today's date.
    let servers = sandbox.json(&["servers"]);
    let versions =
        servers.as_array().unwrap().iter().filter_map(|row| row["name"].as_str().zip(row["version"].as_str()));
    assert_eq!(BTreeSet::from_iter(versions), [("crm", "1.0.0"), ("shop", "0.1.0"), ("stitch", "0.1.0")].into());
    let audit = sandbox.run(&["audit", "--json"]).success();
    let entries: Vec<Value> = serde_json::from_str(&audit.stdout).unwrap();
    assert_eq!((entries.len(), audit.stderr.as_str()), (31, ""));
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    let metrics = wait_for("its first round", || Some(scrape(&watch)).filter(|text| text.contains("server_failing{")));
    assert_mentions(&metrics, &["mcpops_problems 0"]);
}

#[test]
fn its_stash_rolls_back_and_its_launch_can_be_planned_again() {
    let sandbox = released("");
    let tools = "get = { gets = '{sku}', text = 'new {sku}' }\nput = { puts = '{sku}', text = '{text}' }";
    let shop = sandbox.scenario("shop", &format!("[servers.shop.tools]\n{tools}")).server("shop");
    sandbox.config(&format!("{KEEP_ALL}servers.shop.command = {}", json!(shop)));
    assert_mentions(&sandbox.run(&["rollback", "catalogue", "--yes"]).success().stdout, &["2 writes restored"]);
    let item = McpClient::connect(&mut sandbox.program(&shop)).call("get", json!({"sku": 2}));
    assert_mentions(&item.to_string(), &["old 2"]);
    // It gets this far only with the stored command in hand.
    assert_mentions(&sandbox.run(&["recover", "crashed", "--dry-run"]).exited(1).stderr, &["working directory"]);
}

#[test]
fn its_gate_retirement_and_baseline_still_guard() {
    let sandbox = released("[servers.crm]");
    let shop = StandIn::new(&sandbox, "shop", &[]);
    let mut writer =
        McpClient::connect(&mut sandbox.around(&["wrap", "--name", "shop", "--session", "new"], &shop.command()));
    writer.send_bytes(crate::support::call_line(9, "publish").as_bytes());
    sandbox.session_when("new", "to wait at the gate", |row| row["pending_review"] == true);

    let crm = StandIn::new(&sandbox, "crm", &[tool("find", "id", json!({"type": "integer"}))]);
    let mut client = crm.tapped("later", "interactive");
    let row = sandbox.session_when("later", "to drift", |row| detections(row).contains(&"schema_drift"));
    assert_mentions(&row["detections"].to_string(), &["find", "string", "integer"]);
    for name in ["initech", "initech-eu"] {
        assert_mentions(&client.call("find", json!({"id": 1, "client_id": name})).to_string(), &["retired"]);
    }
    // The table remembers that acme got this very result.
    crm.answer("call", &text_result(&format!("record long-813: {}", "lorem ipsum ".repeat(25)), false));
    client.call("find", json!({"id": 1, "client_id": "hooli"}));
    sandbox.session_when("later", "to notice", |row| row["detections"].to_string().contains("acme"));
    sandbox.run(&["reinstate", "initech-eu", "--yes"]).success();
}

#[test]
fn its_webhook_is_still_compared_and_its_page_is_still_resolved() {
    let (receiver, pager) = (Endpoint::new(), Endpoint::new());
    let sandbox =
        released(&format!("[[paging.routes]]\nkind = 'pagerduty'\nrouting_key = 'dummy'\nurl = '{}'", pager.url));
    let page = Path::new(FIRST).join("pages").read_dir().unwrap().next().unwrap().unwrap().path();
    let id = page.file_stem().unwrap().to_str().unwrap();
    sandbox.run(&["incidents", "resolve", id]).success();
    let event = pager.serve(202, &[], "{}").json();
    assert_eq!([&event["event_action"], &event["dedup_key"]], ["resolve", &format!("worker-1/{id}")]);

    sandbox.config(KEEP_ALL);
    let proxy = sandbox.named_proxy(&receiver.url, &["--name", "payments", "--session", "new", "--webhook"]);
    let _sender = proxy.open("POST /", &["X-Signature: a"], r#"{"type":"paid"}"#);
    receiver.serve(204, &[], "");
    let row = sandbox.session_when("new", "to drift", |row| detections(row) == ["schema_drift"]);
    assert_mentions(&row["detections"].to_string(), &["amount"]);
}
