//! The console's charts, against the same history as `mcpops report`.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{ANSWERING, McpClient, Sandbox, Terminal, call_line};
use crate::transcripts::{claude, journal, now, turn};

const HOUR: i64 = 3600;

fn console(sandbox: &Sandbox) -> Terminal {
    Terminal::sized(&sandbox.command(&[]), 160, 45)
}

fn metered(id: u64, cents: u64) -> Value {
    let (tokens, cost) = (json!({"output": 10}), cents * 10_000_000);
    json!({"turn": {"id": id, "model": "m", "tokens": tokens, "cost": cost, "source": "meter", "pricing": "bundled", "partial": false}})
}

/// A run of one turn and of calls to `crm`, of which the first few fail.
fn run(sandbox: &Sandbox, (id, tenant): (&str, &str), at: i64, cents: u64, (calls, failures): (u64, u64)) {
    let mut events = vec![json!({"opened": {"tenant": tenant}}), metered(1_000_000, cents)];
    for id in 1..=calls {
        let outcome = if id <= failures { "lost" } else { "ok" };
        events.push(json!({"call": {"id": id, "server": "crm", "name": "get", "arguments": id}}));
        events.push(json!({"reply": {"id": id, "outcome": outcome}}));
    }
    journal(sandbox, id, &events.into_iter().map(|event| (at, event)).collect::<Vec<_>>());
}

/// Waits for a row that has all of these words.
fn wait_for_row(terminal: &Terminal, words: &[&str]) {
    let is_row = |row: &str| words.iter().all(|word| row.split_whitespace().any(|own| own == *word));
    terminal.wait_until(&format!("a row with {words:?}"), |screen| screen.lines().any(is_row));
}

#[test]
fn the_spending_agrees_with_the_report_and_forgets_a_removed_session() {
    let sandbox = Sandbox::new();
    sandbox.set_env("TZ", "Asia/Kolkata");
    run(&sandbox, ("first", "acme"), now() - 100 * HOUR, 125, (7, 2));
    run(&sandbox, ("second", "acme"), now() - 30 * HOUR, 50, (3, 0));
    run(&sandbox, ("third", "globex"), now() - 2 * HOUR, 210, (5, 1));
    claude(&sandbox, "talk", &[turn(now() - 50 * HOUR, "a", 20_000), turn(now() - HOUR, "b", 10_000)]);
    let mut terminal = console(&sandbox);
    terminal.wait_for("Spending ~$2.25");
    terminal.send("8");
    let rows = sandbox.json(&["report", "--by", "tenant"]);
    assert_eq!(rows.as_array().unwrap().len(), 3);
    for row in rows.as_array().unwrap() {
        let mark = if row["cost_is_estimate"] == true { "~" } else { "" };
        let cost = format!("{mark}${:.2}", row["cost_usd"].as_f64().unwrap());
        let name = row["tenant"].as_str().unwrap_or("no");
        wait_for_row(&terminal, &[name, &cost, &row["calls"].to_string(), &row["errors"].to_string()]);
    }
    terminal.wait_for("last 7 days: ~$4.30");
    std::fs::remove_dir_all(sandbox.state().join("sessions/first")).unwrap();
    wait_for_row(&terminal, &["acme", "$0.50", "3"]);
}

#[test]
fn a_live_session_adds_its_new_calls_and_its_corrected_costs() {
    let sandbox = Sandbox::new();
    let mut agent = McpClient::spawn(&mut sandbox.around(&["wrap", "--session", "job"], &["sh", "-c", ANSWERING]));
    let mut call = |tool: &str| {
        agent.send_bytes(call_line(1, tool).as_bytes());
        agent.receive();
    };
    call("first");
    let terminal = console(&sandbox);
    terminal.wait_for("Calls 1 ");
    terminal.wait_for("Spending unknown");
    ["second", "third"].into_iter().for_each(&mut call);
    terminal.wait_for("Calls 3 ");
    let mut file =
        std::fs::File::options().append(true).open(sandbox.state().join("sessions/job/journal.jsonl")).unwrap();
    for (cents, shown) in [(30, "Spending $0.30 "), (12, "Spending $0.12 ")] {
        let record = json!({"v": 1, "at": chrono::Utc::now().timestamp_millis(), "e": metered(7, cents)});
        file.write_all(format!("\n{record}\n").as_bytes()).unwrap();
        terminal.wait_for(shown);
    }
    agent.child.finish();
    terminal.wait_for_all(&["Ended", "Calls 3 "]);
}

#[test]
fn a_journal_that_is_read_in_parts_counts_whole() {
    let sandbox = Sandbox::new();
    run(&sandbox, ("long", "acme"), now() - HOUR, 1, (16_000, 3));
    assert!(sandbox.state().join("sessions/long/journal.jsonl").metadata().unwrap().len() > 2 << 20);
    let terminal = console(&sandbox);
    terminal.wait_for_all(&["Calls 16000 ", "Errors 3 "]);
}

#[test]
fn a_server_that_fails_many_calls_is_degraded() {
    let sandbox = Sandbox::new();
    run(&sandbox, ("job", "acme"), now() - HOUR, 1, (12, 5));
    assert_eq!(sandbox.json(&["servers"])[0]["status"], "degraded");
    let mut terminal = console(&sandbox);
    terminal.wait_for("▶ job");
    terminal.send("4");
    for words in ["▲ degraded", "It fails 41.7% of its calls.", "Calls 12 ", "Errors 5 "] {
        terminal.wait_for(words);
    }
}
