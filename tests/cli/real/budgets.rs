//! Budgets on a clock that only the test's processes see.

use std::fs;
use std::process::Command;

use crate::support::{Guard, MCPOPS, Sandbox, Spender, output, priced_api, wait_for};

const DAILY: &str = "[[budgets]]\nname = 'cap'\nper = 'machine'\nwindow = 'day'\nmax_cost_usd = 1.0\n";

/// `mcpops ARGS` in Berlin's time zone, on a wall clock that stands where [`set_clock`] puts it.
fn on_a_false_clock(sandbox: &Sandbox, args: &[&str]) -> Command {
    let faketime = ["faketime", "-m", "--exclude-monotonic", "-f", "+0", "env", "-u", "FAKETIME", MCPOPS];
    let mut command = sandbox.program(&[&faketime, args].concat());
    command.env("FAKETIME_TIMESTAMP_FILE", sandbox.root().join("clock")).env("FAKETIME_NO_CACHE", "1");
    command.env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3").env("NO_FAKE_STAT", "1");
    command
}

fn set_clock(sandbox: &Sandbox, local_time: &str) {
    fs::rename(sandbox.write("clock.new", local_time), sandbox.root().join("clock")).unwrap();
}

fn meter(sandbox: &Sandbox) -> Spender {
    let args = ["meter", "--listen", "0", "--session", "own", "--upstream", &priced_api()];
    let process = Guard::spawn(&mut on_a_false_clock(sandbox, &args));
    let address = wait_for("the meter's address", || {
        Some(process.stderr().split_once("listening on http://")?.1.split_once([' ', '/'])?.0.to_owned())
    });
    Spender { process, address }
}

#[test]
#[ignore = "needs faketime"]
fn a_day_ends_at_local_midnight_and_a_clock_set_back_renews_nothing() {
    let sandbox = Sandbox::new();
    sandbox.config(DAILY);
    // This day has 25 hours.
    set_clock(&sandbox, "2020-10-25 00:10:00");
    let meter = meter(&sandbox);
    meter.spends(100, &[]);
    set_clock(&sandbox, "2020-10-25 23:59:00");
    assert!(meter.is_refused(&[]).contains("until 2020-10-26 00:00 +01:00"));
    set_clock(&sandbox, "2020-10-24 22:00:00");
    meter.is_refused(&[]);

    set_clock(&sandbox, "2020-10-25 12:00:00");
    output(&mut on_a_false_clock(&sandbox, &["extend", "--budget", "cap", "--max-cost", "9", "--yes"])).success();
    meter.spends(1, &[]);
    set_clock(&sandbox, "2020-10-26 00:00:01");
    meter.spends(100, &[]);
    assert!(meter.is_refused(&[]).contains("$1.00 of $1.00"));
    set_clock(&sandbox, "2020-10-27 00:00:01");
    meter.spends(1, &[]);
    assert!(sandbox.budget_incidents().iter().all(|found| found.ends_with("resolved")));
}
