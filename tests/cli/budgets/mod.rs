//! Budgets bound what many sessions spend together.

mod ledger;
mod runs;

use serde_json::json;

use crate::support::{
    ANSWERING, McpClient, Sandbox, Spender, Terminal, assert_mentions, call_line, detections, monthly_budget,
    wait_until,
};

fn with_budget(per: &str, dollars: f64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config(&monthly_budget(per, dollars));
    sandbox
}

fn tap(sandbox: &Sandbox, flags: &[&str]) -> McpClient {
    McpClient::spawn(&mut sandbox.around_script(&[&["wrap", "--name", "shop"], flags].concat(), ANSWERING))
}

/// Whether the tap let a call through. A refusal must name the budget.
#[track_caller]
fn passes(tap: &mut McpClient) -> bool {
    tap.send_bytes(call_line(1, "fetch").as_bytes());
    let result = tap.receive()["result"].take();
    assert!(result["isError"] != true || result.to_string().contains("budget cap"), "{result}");
    result["isError"] != true
}

#[test]
fn a_budget_warns_then_refuses_every_session_until_it_is_extended() {
    let sandbox = with_budget("machine", 1.0);
    let (meter, mut tap) = (Spender::new(&sandbox), tap(&sandbox, &["--session", "tools"]));
    meter.spends(79, &["Mcpops-Session: a"]);
    assert!(sandbox.budget_incidents().is_empty());
    meter.spends(1, &["Mcpops-Session: b"]);
    assert!(passes(&mut tap));
    assert_eq!(sandbox.budget_incidents(), ["warning open"]);
    assert_eq!(sandbox.budget("cap")["state"], "near");

    meter.spends(20, &["Mcpops-Session: a"]);
    for job in ["a", "b", "new"] {
        let refusal = meter.is_refused(&[&format!("Mcpops-Session: {job}")]);
        assert_mentions(&refusal, &["budget cap is spent: $1.00 of $1.00", "not renewed until"]);
    }
    assert!((0..10).all(|_| !passes(&mut tap)));
    let session = sandbox.session("tools");
    assert_eq!((&session["state"], &session["status"]), (&json!("running"), &json!("budget")));
    assert!(detections(&session).iter().all(|kind| *kind == "budget"), "{session:#}");
    assert_mentions(&session.to_string(), &["this session's model spending can go on"]);
    assert_eq!(sandbox.budget_incidents(), ["critical open", "warning resolved"]);

    sandbox.run(&["extend", "--budget", "cap"]).exited(1);
    assert!(!meter.tries(1, &[]));
    let extended = sandbox.json(&["extend", "--budget", "cap", "--yes", "--reason", "launch day"]);
    assert_mentions(&extended.to_string(), &["from $1.00 to $2.00", "\"verified\":true"]);
    meter.spends(1, &["Mcpops-Session: a"]);
    assert!(passes(&mut tap));
    let (row, audited) = (sandbox.budget("cap"), &sandbox.json(&["audit"])[1]);
    assert_eq!([&row["spent_usd"], &row["limit_usd"], &row["max_cost_usd"]], [1.01, 2.0, 1.0]);
    assert!(row["forecast_usd"].as_f64().unwrap() >= 1.01);
    assert_eq!([&audited["action"], &audited["target"], &audited["reason"]], ["extend", "cap", "launch day"]);
    assert_eq!(sandbox.budget_incidents(), ["critical resolved", "warning resolved"]);
}

#[test]
fn each_tenant_has_one_total_under_all_its_names_and_a_session_without_one_has_none() {
    let sandbox = Sandbox::new();
    sandbox.config(&format!("{}[tenants.aliases]\nacme = ['0b9c']", monthly_budget("tenant", 1.0)));
    let meter = Spender::new(&sandbox);
    meter.spends(50, &["Mcpops-Session: a", "Mcpops-Tenant: acme"]);
    meter.spends(50, &["Mcpops-Session: b", "Mcpops-Tenant: 0b9c"]);
    assert_mentions(&meter.is_refused(&["Mcpops-Tenant: acme"]), &["budget cap of tenant acme is spent"]);
    assert!(!passes(&mut tap(&sandbox, &["--session", "tools", "--tenant", "0b9c"])));
    meter.spends(10, &["Mcpops-Tenant: other"]);
    (0..2).for_each(|_| meter.spends(200, &[]));
    let listed = sandbox.json(&["budgets", "--filter", "state:ok"]);
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["spent_usd"]), (1, &json!(0.1)));

    for (typed, cause) in [("cap", "cap:TENANT; it has cap:acme and cap:other"), ("cop", "no budget `cop`")] {
        assert_mentions(&sandbox.run(&["extend", "--budget", typed, "--yes"]).exited(1).stderr, &[cause]);
    }
    sandbox.run(&["extend", "--budget", "cap:acme", "--max-cost", "0.5", "--yes"]).exited(1);
    sandbox.run(&["extend", "--budget", "cap:0b9c", "--max-cost", "5", "--yes"]).success();
    meter.spends(1, &["Mcpops-Tenant: acme"]);
    assert_eq!([&sandbox.budget("cap:acme")["limit_usd"], &sandbox.budget("cap:other")["limit_usd"]], [5.0, 1.0]);
}

#[test]
fn a_budget_may_be_for_some_jobs_only() {
    let sandbox = Sandbox::new();
    sandbox.config(&(monthly_budget("job", 1.0) + "only = ['nightly']"));
    let meter = Spender::new(&sandbox);
    for job in ["Mcpops-Session: nightly", "Mcpops-Session: weekly"] {
        meter.spends(100, &[job]);
        assert_eq!(meter.tries(1, &[job]), job.ends_with("weekly"));
    }
}

#[test]
fn running_meters_and_taps_follow_an_edited_config() {
    let sandbox = Sandbox::new();
    let (meter, mut tap) = (Spender::new(&sandbox), tap(&sandbox, &["--session", "tools"]));
    meter.spends(150, &[]);
    assert!(passes(&mut tap));
    sandbox.config(&monthly_budget("machine", 1.0));
    assert_mentions(&meter.is_refused(&[]), &["$1.50 of $1.00"]);
    wait_until("the tap to refuse", || !passes(&mut tap));
    sandbox.config("[[budgets]]\nname = 'half written");
    meter.is_refused(&[]);
    sandbox.config("");
    meter.spends(1, &[]);
    wait_until("the tap to admit", || passes(&mut tap));
}

#[test]
fn an_unknown_cost_is_not_shown_as_zero() {
    let sandbox = with_budget("machine", 1.0);
    assert_eq!(sandbox.budget("cap")["spent_usd"], 0.0);
    assert!(passes(&mut tap(&sandbox, &["--session", "tools"])));
    let row = sandbox.budget("cap");
    assert_eq!(
        [&row["spent_usd"], &row["forecast_usd"], &row["uncounted_sessions"]],
        [&json!(null), &json!(null), &json!(1)]
    );
    assert!(!sandbox.run(&["budgets"]).success().stdout.contains("$0.00"));
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["without 1 session whose cost is unknown"]);
}

#[test]
fn a_fleets_budget_without_a_fleet_is_reported_and_holds_on_the_machine() {
    let sandbox = Sandbox::new();
    sandbox.config(&(monthly_budget("machine", 1.0) + "scope = 'fleet'"));
    let meter = Spender::new(&sandbox);
    meter.spends(100, &[]);
    meter.is_refused(&[]);
    assert_mentions(&sandbox.run(&["budgets"]).success().stderr, &["counts this machine alone"]);
    assert_mentions(&sandbox.run(&["doctor"]).exited(1).stdout, &["the config has no [fleet]"]);
}

#[test]
fn the_console_marks_a_spent_budget_and_extends_it() {
    let sandbox = with_budget("machine", 1.0);
    let meter = Spender::new(&sandbox);
    meter.spends(100, &[]);
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    console.wait_for("budget spent");
    console.send("8");
    console.wait_for("refusing for");
    console.send("+\r3\r");
    console.wait_for("Extend budget cap to $3.00?");
    console.send("y");
    console.wait_for("33%");
    meter.spends(1, &[]);
}
