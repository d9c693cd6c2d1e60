//! Our incident files are a record: what happened, who did what, and how long it took.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Guard, Sandbox, assert_mentions, call_line, wait_for};

const FAILING: &str =
    r#"while read -r line; do echo '{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"PAYLOAD broke"}}'; done"#;

/// Starts a session in which `shop/fetch` fails this many times, and which then stays alive.
pub fn start_storm(sandbox: &Sandbox, session: &str, profile: &str, calls: u32) -> Guard {
    sandbox.write("work/server", FAILING);
    sandbox.write("work/call", call_line(1, "fetch"));
    let agent = format!(
        r#"for n in $(seq {calls}); do "$0" wrap --name shop -- sh server <call; done; echo >stormed; [ "$MCPOPS_BRIEF" ] || exec sleep 60; cp "$MCPOPS_BRIEF" brief"#
    );
    Guard::spawn(
        &mut sandbox.around_script(&["run", "--session", session, "--tenant", "acme", "--profile", profile], &agent),
    )
}

pub fn the_incident(sandbox: &Sandbox) -> Value {
    wait_for("an incident", || sandbox.json(&["incidents"]).get(0).cloned())
}

pub fn record(incident: &Value) -> String {
    fs::read_to_string(incident["path"].as_str().unwrap()).unwrap()
}

#[test]
fn one_fault_is_one_record_from_detection_to_resolution() {
    let sandbox = Sandbox::new();
    sandbox.config("[incidents]\ndir = '~/records'\ninbox = '~/pending'\nlearnings = '~/learned'\n[profiles.interactive]\non_loop = 'off'");
    let _run = start_storm(&sandbox, "job", "interactive", 8);
    sandbox.written("stormed");
    assert_eq!(sandbox.json(&["incidents"]).as_array().unwrap().len(), 1);
    let incident = the_incident(&sandbox);
    let id = incident["id"].as_str().unwrap();
    let notice = sandbox.home().join(format!("pending/{id}.txt"));
    assert_mentions(&fs::read_to_string(&notice).unwrap(), &["job", id]);
    sandbox.write(
        incident["path"].as_str().unwrap(),
        record(&incident).replace('\n', "\r\n") + "\r\n## Ours\r\n\r\nKept.\r\n",
    );

    sandbox.set_env("SUDO_USER", "oncall");
    sandbox.run(&["incidents", "ack", id]).success();
    assert!(!notice.exists());
    assert_eq!(the_incident(&sandbox)["status"], "acknowledged");
    assert_mentions(&sandbox.run(&["incidents", "ack", id]).exited(1).stderr, &["acknowledged by oncall"]);
    sandbox.run(&["incidents", "note", id, "looking\n## Root cause\ntoken=abc"]).success();
    sandbox.run(&["kill", "job", "--yes", "--reason", "no use"]).success();
    sandbox
        .run(&["incidents", "resolve", id, "--root-cause", "an expired index", "--remediation", "rebuilt it"])
        .success();

    let resolved = the_incident(&sandbox);
    assert_eq!(
        [&resolved["status"], &resolved["category"], &resolved["server"], &resolved["tenant"]],
        ["resolved", "error_storm", "shop", "acme"]
    );
    let text = record(&resolved);
    let parts = [
        "recovery_seconds: ",
        "called shop/fetch",
        "## Root cause\n\nan expired index\n",
        "## Remediation\n\nrebuilt it\n",
        "oncall: acknowledged",
        "oncall: kill: Killed job",
        "Reason: no use",
        "## Ours\n\nKept.",
    ];
    assert_mentions(&text, &parts);
    assert!(
        !text.contains("PAYLOAD") && !text.contains("abc") && text.matches("\n## Root cause").count() == 1,
        "{text}"
    );
    assert_mentions(
        &fs::read_to_string(sandbox.home().join("learned/shop/fetch.md")).unwrap(),
        &["error_storm", "an expired index"],
    );

    let categories = sandbox.json(&["report", "--incidents"]);
    assert_eq!(
        (&categories[0]["category"], &categories[0]["share"], &categories[0]["open"]),
        (&json!("error_storm"), &json!(1.0), &json!(0))
    );
    assert_eq!(categories[0]["median_recovery_seconds"], resolved["recovery_seconds"]);
    assert_mentions(&sandbox.run(&["report"]).success().stdout, &["error_storm", "100%"]);
}

#[test]
fn a_later_brief_draws_on_the_learnings() {
    let sandbox = Sandbox::new();
    sandbox.write(
        sandbox.state().join("learnings/shop/fetch.md"),
        "# shop/fetch\r\n\r\n- Ask for one page at a time.\r\n",
    );
    let mut run = start_storm(&sandbox, "job", "interactive", 1);
    sandbox.written("stormed");
    sandbox.run(&["recover", "job", "--yes"]).success();
    run.finish().success();
    assert_mentions(&sandbox.written("brief"), &["shop/fetch, Ask for one page at a time."]);
}

#[test]
fn another_systems_incident_is_never_changed() {
    let sandbox = Sandbox::new();
    sandbox.config("incident_dirs = ['~/theirs']");
    let text = "---\nid: INC-1\ntitle: Disk\n---\n";
    let path = sandbox.write("home/theirs/INC-1.md", text);
    for id in ["INC-1", "../../../theirs/INC-1"] {
        assert_mentions(&sandbox.run(&["incidents", "resolve", id]).exited(1).stderr, &["filed no incident"]);
    }
    assert_eq!(fs::read_to_string(path).unwrap(), text);
}

#[test]
fn an_export_holds_the_evidence_and_no_secret() {
    let sandbox = Sandbox::new();
    start_storm(&sandbox, "job", "unattended", 12).finish().exited(124);
    sandbox.write("work/call", call_line(1, "login").replace("{}", r#"{"password":"hunter2"}"#));
    crate::support::output(&mut sandbox.script(r#""$0" wrap --session other -- sh server <call"#)).success();
    let evidence = sandbox.json(&["export", "job"]);
    assert_eq!(
        [&evidence["session"]["state"], &evidence["incidents"][0]["category"], &evidence["audit"][0]["action"]],
        ["killed", "error_storm", "kill"]
    );
    assert_eq!(evidence["traffic"].as_array().unwrap().iter().filter(|entry| entry["outcome"] == "error").count(), 5);
    sandbox.run(&["export", "other", "--output", "evidence.json"]).success();
    let other = sandbox.written("evidence.json");
    assert!(other.contains("[redacted]") && !other.contains("hunter2") && !other.contains("error_storm"), "{other}");
}

#[test]
fn a_filter_beside_an_action_is_refused() {
    let refusal = Sandbox::new().run(&["incidents", "--filter", "status:open", "ack", "some-id"]).exited(2);
    assert!(refusal.stderr.contains("--filter only narrows"), "{}", refusal.stderr);
}
