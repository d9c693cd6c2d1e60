//! The totals hold through concurrent processes, restarts, retention, purges and damage.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use super::{passes, tap, with_budget};
use crate::support::{Sandbox, Spender, assert_mentions, monthly_budget, priced_api, spend_at};

fn ledger(sandbox: &Sandbox) -> PathBuf {
    sandbox.state().join("budgets/ledger.jsonl")
}

/// Spends a dollar in four responses of tenant `acme`, and ends the meter.
fn spend_a_dollar(sandbox: &Sandbox) {
    let (process, address) = sandbox.meter(&priced_api(), &["--tenant", "acme"]);
    let mut meter = Spender { process, address };
    (0..4).for_each(|_| meter.spends(25, &[]));
    meter.process.process().signal(Signal::TERM);
    meter.process.finish();
}

/// Has retention remove every past session, as it does when the state directory is too large.
fn prune_all(sandbox: &Sandbox) {
    sandbox.config(&(monthly_budget("machine", 1.0) + "[retention]\nmax_size_mib = 1"));
    let noise = (0..256 * 1024_u64).flat_map(|word| xxhash_rust::xxh3::xxh3_64(&word.to_le_bytes()).to_le_bytes());
    sandbox.write(sandbox.state().join("filler"), Vec::from_iter(noise));
    sandbox.run(&["prune"]);
    assert_eq!(sandbox.sessions(), [] as [serde_json::Value; 0]);
}

#[test]
fn concurrent_processes_overshoot_by_no_more_than_their_requests_in_flight() {
    const METERS: u64 = 4;
    let sandbox = with_budget("machine", 1.0);
    let meters: Vec<Spender> = (0..METERS).map(|_| Spender::new(&sandbox)).collect();
    let cents: u64 = std::thread::scope(|scope| {
        let spend = |(number, meter): (usize, &Spender)| {
            let (address, job) = (meter.address.clone(), format!("Mcpops-Session: job-{number}"));
            let is_served = move |_: &u64| spend_at(&address, 1, &[&job]).status() == 200;
            scope.spawn(move || (0..200).take_while(is_served).count() as u64)
        };
        let clients: Vec<_> = meters.iter().enumerate().map(spend).collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    assert!((100..100 + METERS).contains(&cents), "{cents}");
    assert_eq!(sandbox.budget("cap")["spent_usd"], cents as f64 / 100.0);
    assert_eq!(sandbox.budget_incidents().iter().filter(|found| found.starts_with("critical")).count(), 1);
}

#[test]
fn a_damaged_ledger_is_rebuilt_before_the_next_request() {
    type Damage = fn(String) -> Option<String>;
    let damages: [(&str, Damage); 7] = [
        ("deleted", |_| None),
        ("emptied", |_| Some(String::new())),
        ("cut within a line", |text| Some(text[..text.len() / 2].to_owned())),
        ("without its last line", |text| Some(text.trim_end().rsplit_once('\n')?.0.to_owned())),
        ("overwritten", |text| Some("\u{7f}".repeat(text.len()))),
        ("with other amounts", |text| Some(text.replace(":250000000", ":100000000"))),
        ("with a torn line added", |text| Some(text + "\n{\"sum\":1")),
    ];
    for ((name, damage), keeps_totals) in damages.into_iter().flat_map(|damage| [(damage, true), (damage, false)]) {
        let sandbox = with_budget("machine", 1.0);
        spend_a_dollar(&sandbox);
        match damage(fs::read_to_string(ledger(&sandbox)).unwrap()) {
            Some(text) => fs::write(ledger(&sandbox), text).unwrap(),
            None => fs::remove_file(ledger(&sandbox)).unwrap(),
        }
        if !keeps_totals {
            fs::remove_dir_all(sandbox.state().join("budgets/totals")).unwrap();
        }
        assert!(!passes(&mut tap(&sandbox, &["--session", "next"])), "{name}");
        assert_eq!(sandbox.budget("cap")["spent_usd"], 1.0, "{name}");
    }
}

#[test]
fn a_running_meter_notices_a_lost_ledger_and_one_that_cannot_be_written() {
    let sandbox = with_budget("machine", 1.0);
    let meter = Spender::new(&sandbox);
    meter.spends(40, &[]);
    fs::remove_dir_all(sandbox.state().join("budgets")).unwrap();
    meter.spends(30, &[]);
    assert_eq!(sandbox.budget("cap")["spent_usd"], 0.7);

    fs::remove_file(ledger(&sandbox)).unwrap();
    fs::create_dir(ledger(&sandbox)).unwrap();
    meter.spends(30, &[]);
    meter.is_refused(&[]);
    let listed = sandbox.run(&["budgets"]).exited(1);
    assert_mentions(&(listed.stdout + &listed.stderr), &["$1.00+", "cannot use the ledger"]);
    assert!(sandbox.budget_incidents().contains(&"warning open".to_owned()));

    fs::remove_dir(ledger(&sandbox)).unwrap();
    meter.is_refused(&[]);
    assert_eq!(sandbox.budget("cap")["spent_usd"], 1.0);
}

#[test]
fn a_response_that_only_one_of_the_ledger_and_the_journal_has_still_counts() {
    let sandbox = with_budget("machine", 5.0);
    spend_a_dollar(&sandbox);
    let journal = sandbox.state().join("sessions/own/journal.jsonl");
    let text = fs::read_to_string(&journal).unwrap();
    fs::write(&journal, &text[..text.rfind("{\"turn\"").unwrap()]).unwrap();
    assert_eq!(sandbox.budget("cap")["spent_usd"], 1.0);

    let older = Sandbox::new();
    older.config(&monthly_budget("tenant", 0.5));
    older.write(older.state().join("sessions/own/journal.jsonl"), text);
    assert!(!passes(&mut tap(&older, &["--session", "next", "--tenant", "acme"])));
}

#[test]
fn retention_and_a_purge_leave_the_totals_even_of_a_budget_that_is_added_later() {
    let sandbox = Sandbox::new();
    spend_a_dollar(&sandbox);
    sandbox.run(&["purge", "acme", "--confirm", "acme"]).success();
    prune_all(&sandbox);
    let row = sandbox.budget("cap");
    assert_eq!((&row["spent_usd"], &row["is_lower_bound"]), (&json!(1.0), &json!(false)));
    assert!(!passes(&mut tap(&sandbox, &["--session", "next"])));
}

#[test]
fn a_ledger_that_the_journals_cannot_rebuild_is_reported() {
    let sandbox = Sandbox::new();
    spend_a_dollar(&sandbox);
    prune_all(&sandbox);
    fs::write(ledger(&sandbox), "").unwrap();
    for _ in 0..2 {
        let listed = sandbox.run(&["budgets", "--json"]).exited(1);
        assert_mentions(&listed.stdout, &["\"spent_usd\": null"]);
        assert_mentions(&listed.stderr, &["retention had removed sessions"]);
    }
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["retention had removed sessions"]);
    Spender::new(&sandbox).spends(1, &[]);
    assert_eq!(sandbox.budget_incidents(), ["warning open"]);
}

#[test]
fn retention_drops_only_the_charges_that_no_window_needs() {
    let sandbox = with_budget("machine", 1.0);
    let old =
        r#"{"charge":{"at":1000,"id":1,"response":null,"is_metered":true,"basis":"exact","cost":77777,"payer":{}}}"#;
    let sum = xxhash_rust::xxh3::xxh3_64(old.as_bytes());
    sandbox.write(ledger(&sandbox), format!("{{\"sum\":{sum},\"e\":{old}}}\n"));
    let meter = Spender::new(&sandbox);
    meter.spends(60, &[]);
    sandbox.run(&["extend", "--budget", "cap", "--max-cost", "1.2", "--yes"]).success();
    sandbox.run(&["prune"]).success();
    assert!(!fs::read_to_string(ledger(&sandbox)).unwrap().contains("\"cost\":77777"));
    meter.spends(60, &[]);
    assert_mentions(&meter.is_refused(&[]), &["$1.20 of $1.20"]);
}

#[test]
fn a_ledger_that_is_lost_together_with_its_journals_is_reported() {
    let sandbox = with_budget("machine", 5.0);
    spend_a_dollar(&sandbox);
    fs::remove_dir_all(sandbox.state().join("sessions")).unwrap();
    fs::remove_file(ledger(&sandbox)).unwrap();
    for _ in 0..2 {
        let listed = sandbox.run(&["budgets", "--json"]).exited(1);
        assert_mentions(&listed.stdout, &["\"spent_usd\": null"]);
        assert_mentions(&listed.stderr, &["journals are lost"]);
    }
}

#[test]
fn deleting_both_the_budgets_and_the_sessions_does_not_read_as_nothing_spent() {
    // With no budget set, the first process after the loss appends a charge without reading the ledger.
    for (had_budget, spends_first) in [(true, false), (false, false), (false, true)] {
        let sandbox = if had_budget { with_budget("machine", 5.0) } else { Sandbox::new() };
        spend_a_dollar(&sandbox);
        ["budgets", "sessions"].iter().for_each(|name| fs::remove_dir_all(sandbox.state().join(name)).unwrap());
        if spends_first {
            spend_a_dollar(&sandbox);
        }
        sandbox.config(&monthly_budget("machine", 5.0));
        for _ in 0..2 {
            let listed = sandbox.run(&["budgets", "--json"]).exited(1);
            assert_mentions(&listed.stdout, &["\"is_lower_bound\": true"]);
            assert_mentions(&listed.stderr, &["journals are lost"]);
        }
    }
}

#[test]
fn lines_that_are_cut_after_the_saved_totals_are_missed_at_once() {
    for spends_after_the_cut in [false, true] {
        let sandbox = with_budget("machine", 2.0);
        spend_a_dollar(&sandbox);
        let shorter = fs::read(ledger(&sandbox)).unwrap();
        // A meter with no budget saves no totals.
        sandbox.config("");
        spend_a_dollar(&sandbox);
        fs::write(ledger(&sandbox), shorter).unwrap();
        if spends_after_the_cut {
            Spender::new(&sandbox).spends(1, &[]);
        }
        sandbox.config(&monthly_budget("machine", 2.0));
        assert!(!passes(&mut tap(&sandbox, &["--session", "next"])));
        assert_eq!(sandbox.budget("cap")["is_lower_bound"], false);
    }
}
