//! How long `hold` and `kill` take to reach the journal of a very long session, which is when taps obey them.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Bench;
use crate::common::calls::Client;
use crate::common::support::{Guard, TIMEOUT};
use crate::common::{millis, report};

const LENGTH: u64 = 500_000;
/// Enough real calls for the tap to save its folds.
const CALLS_TO_SAVE: u64 = 2_000;

struct Long<'a> {
    bench: &'a Bench,
    id: &'static str,
    folder: PathBuf,
    client: Client,
}

impl Long<'_> {
    /// The tenant and the server have the session's name, since two tenants' equal results on one server are a fault.
    fn start<'a>(bench: &'a Bench, id: &'static str, result: &Path) -> Long<'a> {
        let wrap = ["wrap", "--name", id, "--profile", "unattended", "--session", id, "--tenant", id];
        let mut client = Client::spawn(&mut bench.sandbox.around(&wrap, &[&bench.server, result]));
        client.call();
        Long { bench, id, folder: bench.sandbox.state().join("sessions").join(id), client }
    }

    fn call(&mut self, calls: u64) {
        (0..calls).for_each(|_| _ = self.client.call());
    }

    fn add_turns(&self) {
        let mut journal = BufWriter::new(File::options().append(true).open(self.folder.join("journal.jsonl")).unwrap());
        let at = chrono::Utc::now().timestamp_millis();
        for id in 0..LENGTH {
            let turn = serde_json::json!({"id": id, "response": id, "model": "m", "tokens": {"output": 1}, "cost": 1,
                "source": "transcript", "pricing": "bundled", "partial": false});
            writeln!(journal, "\n{}", serde_json::json!({"v": 1, "at": at, "e": {"turn": turn}})).unwrap();
        }
    }

    /// From the start of the command until its record is in the journal.
    fn delay(&self, args: &[&str], record: &str) -> f64 {
        let journal = File::open(self.folder.join("journal.jsonl")).unwrap();
        let (end, mut new) = (journal.metadata().unwrap().len(), [0; 4096]);
        let start = Instant::now();
        let mut command = Guard::spawn(self.bench.sandbox.command(args).arg("--yes"));
        loop {
            let read = journal.read_at(&mut new, end).unwrap();
            if String::from_utf8_lossy(&new[..read]).contains(&format!("{{\"{record}\"")) {
                break;
            }
            assert!(start.elapsed() < TIMEOUT, "{}", command.stderr());
            std::thread::sleep(Duration::from_micros(500));
        }
        let delay = millis(start.elapsed());
        command.finish().success();
        delay
    }

    fn hold(&self, args: &[&str]) -> f64 {
        let delay = self.delay(args, "held");
        self.bench.sandbox.run(&["release", self.id, "--yes"]).success();
        delay
    }

    fn report(&self, what: &str) {
        let id = self.id;
        report(&format!("`hold`, after {what}"), self.hold(&["hold", id]), 100.0, "ms");
        report(&format!("`hold --tenant`, after {what}"), self.hold(&["hold", "--tenant", id]), 100.0, "ms");
        fs::remove_dir_all(self.folder.join("cache")).unwrap();
        println!("  `hold` with no saved fold: {:.0} ms", self.hold(&["hold", id]));
        report(&format!("`kill`, after {what}"), self.delay(&["kill", id], "killed"), 100.0, "ms");
    }
}

pub fn measure(bench: &Bench, result: &Path) {
    let mut calls = Long::start(bench, "calls", result);
    calls.call(LENGTH);
    bench.ensure_all_counted(calls.client.calls);
    calls.report("500,000 calls");

    let mut turns = Long::start(bench, "turns", result);
    turns.add_turns();
    turns.call(CALLS_TO_SAVE);
    bench.ensure_all_counted(turns.client.calls);
    turns.report("500,000 model turns");
}
