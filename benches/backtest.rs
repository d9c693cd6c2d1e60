//! `backtest` against `report` on 15,000 past sessions, in time and peak memory.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod common;
#[path = "transcripts/history.rs"]
#[allow(dead_code, reason = "only its writer is used")]
mod history;
#[path = "transcripts/peak.rs"]
mod peak;

use std::fs::{self, File};
use std::time::Instant;

use common::support::{Sandbox, output};
use common::{median, report};

const SESSIONS: u64 = 15_000;
const ROUNDS: usize = 5;
/// The default profile lets this run through, so that every record of it is replayed.
const RUN: &str = r#"
model.steps = [{ tool = "site/get", arguments = { page = "p{n}" }, times = 25 }]
servers.site.tools.get.text = "page {page}"
"#;

/// Copies of the journal of one real, metered run.
fn with_journals() -> Sandbox {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("run", RUN);
    let _api = sandbox.model_api(&scenario);
    output(&mut sandbox.around(&["run", "--session", "past"], &scenario.agent())).success();
    let folder = sandbox.state().join("sessions");
    let journal = fs::read(folder.join("past/journal.jsonl")).unwrap();
    for number in 1..SESSIONS {
        sandbox.write(folder.join(format!("past-{number}/journal.jsonl")), &journal);
    }
    sandbox
}

fn with_transcripts() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.config("[profiles.unattended]\nmax_cost_usd = 100");
    history::write(&sandbox.home(), SESSIONS, 60_000).unwrap();
    sandbox
}

fn compare(kind: &str, sandbox: &Sandbox) {
    let backtest = sandbox.json(&["backtest"]);
    assert_eq!((backtest["sessions"].as_u64(), backtest["stopped"][0].is_null()), (Some(SESSIONS), true));
    let mut contenders = ["report", "backtest"].map(|command| (command, Vec::new(), 0));
    for _ in 0..ROUNDS {
        for (command, times, most) in &mut contenders {
            let (start, out) = (Instant::now(), File::create(sandbox.tmp().join("output")).unwrap());
            let pid = sandbox.command(&[command]).stdout(out).spawn().map(|child| child.id()).unwrap();
            *most = peak::wait_for_peak(pid).unwrap().max(*most);
            times.push(start.elapsed());
        }
    }
    let [report_time, backtest_time] = contenders.map(|(command, mut times, most)| {
        let seconds = median(&mut times).as_secs_f64();
        println!("  {command:<8} {seconds:.2} s  {:.0} MiB", most as f64 / f64::from(1 << 20));
        seconds
    });
    report(&format!("Backtest of 15,000 {kind}, against report"), backtest_time / report_time, 2.0, "x");
}

fn main() {
    for (kind, fill) in [("journals", with_journals as fn() -> Sandbox), ("transcripts", with_transcripts)] {
        if common::is_wanted() && common::is_chosen(kind) {
            compare(kind, &fill());
        }
    }
}
