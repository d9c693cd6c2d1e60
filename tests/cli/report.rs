//! `mcpops report`.

use serde_json::{Value, json};

use crate::support::{Sandbox, Terminal, output};
use crate::transcripts::{claude, journal, linked, outputs, reply, turn, with_fixtures};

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
    for (figure, of_session) in
        [("cost_usd", &["cost_usd"][..]), ("calls", &["iterations", "builtin_calls"]), ("errors", &["errors"])]
    {
        let expected: f64 =
            sandbox.sessions().iter().flat_map(|row| of_session.iter().map(|key| row[*key].as_f64().unwrap())).sum();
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
    assert_eq!(
        column(&sandbox, "server", "calls"),
        json!({"builtin": 1, "design": 2, "search": 2, "my_db": 1, "none": 0})
    );
    assert_eq!(column(&sandbox, "tenant", "calls"), json!({"acme": 1, "none": 5}));
    assert_eq!(column(&sandbox, "day", "cost_is_estimate"), json!({"2026-03-02": true}));
    assert_eq!(sandbox.json(&["report", "--by", "day", "--by", "model"])[1]["model"], "claude-sonnet-4-6");
}

#[test]
fn sessions_jobs_and_hours_have_the_same_total_as_days() {
    let sandbox = with_fixtures();
    let total = |by: &str, figure: &str| -> f64 {
        sandbox.json(&["report", "--by", by]).as_array().unwrap().iter().filter_map(|row| row[figure].as_f64()).sum()
    };
    for by in ["session", "job", "hour", "job,hour,model", "session,tool"] {
        for figure in ["cost_usd", "calls", "errors", "turns"] {
            assert!((total(by, figure) - total("day", figure)).abs() < 1e-9, "{figure} by {by}");
        }
    }
    let session = sandbox.session("mockups");
    assert_eq!(column(&sandbox, "session", "cost_usd")["mockups"], session["cost_usd"]);
    assert_eq!(column(&sandbox, "session", "run_id")["mockups"], session["run_id"]);
    let csv = sandbox.run(&["report", "--by", "hour", "--csv"]).success().stdout;
    let [header, row] = csv.lines().collect::<Vec<_>>()[..] else { panic!("{csv}") };
    assert!(
        header.ends_with(",session,run_id,job,hour") && row.ends_with(r#",,,,"2026-03-02T12:00:00+00:00""#),
        "{csv}"
    );
}

#[test]
fn two_runs_of_one_name_are_two_sessions_and_one_job() {
    let sandbox = Sandbox::new();
    for calls in [1, 2] {
        let steps =
            format!("model.steps = [{{ tool = 'site/get', arguments = {{ page = 'p{{n}}' }}, times = {calls} }}]");
        let scenario = sandbox.scenario("run", &format!("{steps}\nservers.site.tools.get.text = 'page {{page}}'"));
        let _api = sandbox.model_api(&scenario);
        output(&mut sandbox.around(&["run", "--session", "nightly"], &scenario.agent())).success();
    }
    assert_eq!(column(&sandbox, "session", "calls"), json!({"nightly": 2, "nightly.1": 1}));
    assert_eq!(column(&sandbox, "job", "calls"), json!({"nightly": 3}));
}

#[test]
fn a_run_and_a_fork_count_once_however_many_conversations_lie_between_their_parts() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[turn(1, "a", 100), turn(50, "b", 20)]);
    for number in 0..600 {
        claude(&sandbox, &format!("other-{number}"), &[turn(2, &format!("m{number}"), 1)]);
    }
    claude(&sandbox, "fork", &[turn(1, "a", 100), turn(60, "c", 7)]);
    claude(&sandbox, "cleared", &[turn(5, "d", 3_000)]);
    let mut second = linked(&sandbox, 0);
    second["linked"]["conversation"] = json!("cleared");
    let events = [(0, json!({"opened": {}})), (0, linked(&sandbox, 0)), (4, second), (10, json!({"tap_left": 1}))];
    journal(&sandbox, "job", &events);
    let counted = column(&sandbox, "session", "output_tokens");
    assert_eq!([&counted["job"], &counted["talk"], &counted["fork"]], [3_100, 20, 7]);
    assert_eq!(counted, outputs(&sandbox));
}

#[test]
fn hours_are_local_and_survive_summer_time() {
    let cases = [
        (
            "CET-1CEST,M3.5.0,M10.5.0/3",
            "2026-10-25T00:30:00Z",
            ["2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"],
        ),
        (
            "CET-1CEST,M3.5.0,M10.5.0/3",
            "2026-03-29T00:59:59Z",
            ["2026-03-29T01:00:00+01:00", "2026-03-29T03:00:00+02:00"],
        ),
        ("NPT-5:45", "2026-03-02T18:14:00Z", ["2026-03-02T23:00:00+05:45", "2026-03-03T00:00:00+05:45"]),
    ];
    for (zone, first, hours) in cases {
        let sandbox = Sandbox::new();
        sandbox.set_env("TZ", zone);
        let seconds = |time: &str| chrono::DateTime::parse_from_rfc3339(time).unwrap().timestamp();
        let second = seconds(first) - seconds("2026-03-02T12:00:00Z");
        claude(&sandbox, "talk", &[turn(second, "a", 1), turn(second + 3_600, "b", 2)]);
        let rows = sandbox.json(&["report", "--by", "hour"]);
        let found: Vec<_> =
            rows.as_array().unwrap().iter().map(|row| json!([row["hour"], row["output_tokens"]])).collect();
        assert_eq!(found, [json!([hours[0], 1]), json!([hours[1], 2])]);
    }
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

/// A conversation in which a result of 50,000 tokens is written to the cache and then read twice, beside a small one.
fn with_a_costly_result() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.set_env("TZ", "UTC");
    let turn = |second: i64, read: u64, write: u64, tool: Option<&str>| {
        let usage = json!({"cache_read_input_tokens": read, "cache_creation_input_tokens": write, "output_tokens": 10});
        let mut row = reply(second, &format!("m{second}"), "claude-sonnet-4-5", usage);
        let call = |tool| json!({"type": "tool_use", "id": tool, "name": format!("mcp__db__{tool}"), "input": {}});
        row["message"]["content"] = tool.map(call).into_iter().collect();
        row
    };
    let result = |second: i64, tool: &str, bytes: usize| {
        let block = json!({"type": "tool_result", "tool_use_id": tool, "content": "x".repeat(bytes)});
        json!({"type": "user", "timestamp": format!("2026-03-02T12:00:0{second}Z"), "message": {"content": [block]}})
    };
    let rows = [
        turn(0, 0, 9_000, Some("dump")),
        result(1, "dump", 199_900),
        turn(2, 9_000, 50_000, Some("count")),
        result(3, "count", 3_900),
        turn(4, 59_000, 1_000, None),
        turn(6, 60_000, 0, None),
    ];
    claude(&sandbox, "talk", &rows);
    sandbox
}

#[test]
fn it_says_where_the_money_went() {
    let sandbox = with_a_costly_result();
    let day = &sandbox.json(&["report", "--by", "day"])[0];
    assert_eq!(day["cache_hit_rate"], 128.0 / 188.0);
    assert_eq!([&day["peak_context_tokens"], &day["peak_context_share"]], [&json!(60_000), &json!(0.3)]);
    assert_eq!(day["result_cost_is_estimate"], true);
    // At $3.75 a million to write and $0.30 to read.
    let costs = column(&sandbox, "tool", "result_cost_usd");
    for (tool, dollars) in [("db/dump", 0.1875 + 2.0 * 0.015), ("db/count", 0.00375 + 0.0003)] {
        assert!((costs[tool].as_f64().unwrap() / dollars - 1.0).abs() < 0.03, "{costs}");
    }
    let last_turn = &sandbox.json(&["report", "--by", "day", "--since", "2026-03-02T12:00:05Z"])[0];
    assert!((last_turn["result_cost_usd"].as_f64().unwrap() - 0.0153).abs() < 0.0005, "{last_turn}");
    let table = sandbox.run(&["report"]).success().stdout;
    let ranking = table.split_once("COST IN LATER TURNS (ESTIMATE)").unwrap().1;
    assert!(table.contains("68%") && ranking.find("db/dump") < ranking.find("db/count"), "{table}");
}

#[test]
fn a_sessions_row_and_page_say_where_its_money_went() {
    let sandbox = with_a_costly_result();
    let session = sandbox.session("talk");
    let context = ["cache_hit_rate", "context_tokens", "context_window", "context_share"].map(|name| &session[name]);
    assert_eq!(json!(context), json!([128.0 / 188.0, 60_000, 200_000, 0.3]));
    let first = &session["costliest_results"][0];
    assert_eq!([&first["tool"], &first["cost_is_estimate"]], [&json!("dump"), &json!(true)]);
    assert_eq!(first["cost_usd"], column(&sandbox, "tool", "result_cost_usd")["db/dump"]);

    let console = Terminal::sized(&sandbox.command(&[]), 200, 50);
    console.wait_for("Costliest results in later turns (estimate)");
    console.wait_for_all(&["68% hit rate", "30% full: 60000 of 200000 tokens", "~$0.22", "db/dump: 1 result"]);
}
