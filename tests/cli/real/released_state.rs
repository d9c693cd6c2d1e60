//! What `fixtures/state/2` stores for a time only, read on a clock that is set back to when it was written.

use std::fs;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::released_state::second::{incident_of, next_action, released, route_to};
use crate::support::{Endpoint, Guard, MCPOPS, Sandbox, output};

const BUDGETS: &str = "budgets = [
    { name = 'monthly', per = 'tenant', window = 'month', max_cost_usd = 1.0 },
    { name = 'fleet', per = 'machine', window = 'month', max_cost_usd = 50.0, scope = 'fleet' },
]
fleet = { url = '127.0.0.1:1', machine = 'worker-1' }";

/// `mcpops ARGS`, two minutes after the incident about `maps` was filed.
fn at_that_time(sandbox: &Sandbox, args: &[&str]) -> std::process::Command {
    let filed: DateTime<Utc> = incident_of(sandbox, "maps")["time"].as_str().unwrap().parse().unwrap();
    let offset = format!("{:+}", (filed - Utc::now()).num_seconds() + 120);
    sandbox.program(&[&["faketime", "-m", "--exclude-monotonic", "-f", &offset, MCPOPS], args].concat())
}

/// These fields of each row, sorted.
fn rows(sandbox: &Sandbox, args: &[&str], fields: [&str; 3]) -> Value {
    let printed = output(at_that_time(sandbox, args).arg("--json")).success().stdout;
    let rows: Vec<Value> = serde_json::from_str(&printed).unwrap();
    let mut rows: Vec<Value> = rows.iter().map(|row| json!(fields.map(|field| &row[field]))).collect();
    rows.sort_by_key(Value::to_string);
    rows.into()
}

#[test]
#[ignore = "needs faketime"]
fn its_ledger_alone_has_the_totals_the_extension_and_the_other_machines_share() {
    let sandbox = released(BUDGETS);
    for id in ["chat", "design", "design-retry1", "refactor", "report-acme", "report-globex"] {
        fs::remove_dir_all(sandbox.state().join("sessions").join(id)).unwrap();
    }
    let expected = json!([
        ["fleet", 3.8075, 50.0],
        ["monthly:acme", 1.25, 3.0],
        ["monthly:globex", 0.4, 1.0],
        ["monthly:vandelay", 0.015, 1.0]
    ]);
    assert_eq!(rows(&sandbox, &["budgets"], ["target", "spent_usd", "limit_usd"]), expected);
    fs::remove_dir_all(sandbox.state().join("budgets/totals")).unwrap();
    assert_eq!(rows(&sandbox, &["budgets"], ["target", "spent_usd", "limit_usd"]), expected);
}

#[test]
#[ignore = "needs faketime"]
fn its_failed_page_is_sent_and_its_silenced_one_waits_for_the_silence_to_end() {
    let pager = Endpoint::new();
    let sandbox = released(&route_to(&pager));
    let silences = rows(&sandbox, &["silence", "--list"], ["filter", "reason", "id"]);
    assert_eq!([&silences[0][0], &silences[0][1]], ["server:wiki", "key rotation"]);
    let silenced = rows(&sandbox, &["incidents", "--filter", "status:silenced"], ["server", "status", "silenced"]);
    assert_eq!(silenced, json!([["wiki", "open", true]]));

    let _watch = Guard::spawn(&mut at_that_time(&sandbox, &["watch"]));
    assert_eq!(next_action(&pager, &incident_of(&sandbox, "maps")), "trigger");
    let mut undo = Guard::spawn(&mut at_that_time(&sandbox, &["silence", "--undo", silences[0][2].as_str().unwrap()]));
    assert_eq!(next_action(&pager, &incident_of(&sandbox, "wiki")), "trigger");
    undo.finish().success();
}
