//! `mcpops report`.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::transcripts::{claude, journal, reply, with_fixtures};

/// Each row's value of the grouping, and one of its figures.
fn column(sandbox: &Sandbox, by: &str, figure: &str) -> Value {
    let rows = sandbox.json(&["report", "--by", by]);
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| (row[by].as_str().unwrap_or("none").to_owned(), row[figure].clone()))
        .collect()
}

#[test]
fn every_grouping_adds_up_to_the_sessions() {
    let sandbox = with_fixtures();
    let rows = sandbox.json(&["report"]);
    for (figure, of_session) in [("cost_usd", "cost_usd"), ("calls", "iterations"), ("errors", "errors")] {
        let expected: f64 = sandbox.sessions().iter().map(|row| row[of_session].as_f64().unwrap()).sum();
        for by in ["day", "tenant", "model", "server", "tool"] {
            let sum: f64 = rows
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["by"] == by)
                .filter_map(|row| row[figure].as_f64())
                .sum();
            assert!((sum - expected).abs() < 1e-9, "{figure} by {by}: {sum}, not {expected}");
        }
    }
    assert_eq!(column(&sandbox, "server", "calls"), json!({"design": 2, "search": 2, "my_db": 1, "none": 0}));
    assert_eq!(column(&sandbox, "tenant", "calls"), json!({"acme": 1, "none": 4}));
    assert_eq!(column(&sandbox, "day", "cost_is_estimate"), json!({"2026-03-02": true}));
    assert_eq!(sandbox.json(&["report", "--by", "day", "--by", "model"])[1]["model"], "claude-sonnet-4-6");
}

#[test]
fn unknown_cost_is_never_nothing() {
    let sandbox = with_fixtures();
    let call = json!({"call": {"id": 1, "server": "crm", "name": "get"}});
    journal(&sandbox, "blind", &[(0, json!({"opened": {"tenant": "globex"}})), (1, call)]);
    assert_eq!(column(&sandbox, "tenant", "cost_usd")["globex"], Value::Null);
    assert_eq!(column(&sandbox, "day", "calls_without_cost"), json!({"2026-03-02": 1}));
    let table = sandbox.run(&["report"]).success().stdout;
    assert!(table.contains("~$0.0") && !table.contains("$0.00 "), "{table}");
}

#[test]
fn a_day_is_included_at_both_ends_of_the_period() {
    let sandbox = with_fixtures();
    let days = |period: &[&str]| sandbox.json(&[&["report", "--by", "day"], period].concat()).as_array().unwrap().len();
    assert_eq!(days(&["--since", "2026-03-02", "--until", "2026-03-02"]), 1);
    assert_eq!(
        days(&["--until", "2026-03-01"]) + days(&["--since", "2026-03-02T13:00:00Z"]) + days(&["--since", "1h"]),
        0
    );
    assert!(sandbox.run(&["report", "--since", "soon"]).exited(2).stderr.contains("2026-12-25"));
}

#[test]
fn a_cell_stays_text_in_a_spreadsheet() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[reply(0, "a", "=SUM(1,\"2\")\n", json!({"input_tokens": 5}))]);
    let csv = sandbox.run(&["report", "--by", "model", "--csv"]).success().stdout;
    let [header, row] = csv.lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert!(header.starts_with("by,day,tenant,model,server,tool,cost_usd,"));
    assert!(row.starts_with(r#""model",,,"'=SUM(1,""2"") ",,,0.0"#), "{row}");
}
