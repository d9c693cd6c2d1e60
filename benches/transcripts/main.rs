//! A first read of 200 MB of Claude Code transcripts, in time and peak memory.
//!
//! `cargo bench --bench transcripts -- [CCUSAGE]`. Given the path of ccusage's native binary, it takes turns with
//! that, and fails unless mcpops needs at most half of each. `report` only counts, as ccusage does, and
//! `sessions` also runs the guards.

mod history;
mod peak;

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use history::Totals;
use serde_json::Value;

const ROUNDS: usize = 7;

struct Contender {
    name: &'static str,
    command: Command,
    totals: fn(&Value) -> Totals,
    times: Vec<Duration>,
    peaks: Vec<u64>,
}

impl Contender {
    fn new(name: &'static str, program: &str, arguments: &[&str], totals: fn(&Value) -> Totals) -> Contender {
        let mut command = Command::new(program);
        command.args(arguments).env_clear();
        Contender { name, command, totals, times: Vec::new(), peaks: Vec::new() }
    }

    fn run(&mut self, home: &Path, expected: Totals) -> Result<()> {
        let output = home.join("output.json");
        self.command.env("HOME", home).stdout(File::create(&output)?);
        let start = Instant::now();
        self.peaks.push(peak::wait_for_peak(self.command.spawn()?.id())?);
        self.times.push(start.elapsed());
        let totals = (self.totals)(&serde_json::from_slice(&std::fs::read(output)?)?);
        ensure!(totals == expected, "{} counted {totals:?}, not {expected:?}", self.name);
        Ok(())
    }

    /// Seconds and MiB.
    fn medians(&mut self) -> (f64, f64) {
        self.times.sort();
        self.peaks.sort();
        (self.times[ROUNDS / 2].as_secs_f64(), self.peaks[ROUNDS / 2] as f64 / f64::from(1 << 20))
    }
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs it too, without this flag.
    if std::env::args().all(|word| word != "--bench") {
        return Ok(());
    }
    let home = tempfile::tempdir()?;
    let expected = history::write(home.path(), 200, 1_000_000)?;
    let mcpops = env!("CARGO_BIN_EXE_mcpops");
    let mut contenders = vec![
        Contender::new("report", mcpops, &["report", "--by", "session", "--json"], history::totals_of_report),
        Contender::new("sessions", mcpops, &["sessions", "--all", "--json"], history::totals_of_mcpops),
    ];
    let peer = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    contenders.extend(
        peer.map(|path| Contender::new("ccusage", &path, &history::CCUSAGE_ARGUMENTS, history::totals_of_ccusage)),
    );
    for _ in 0..ROUNDS {
        contenders.iter_mut().try_for_each(|contender| contender.run(home.path(), expected))?;
    }
    let medians: Vec<(f64, f64)> = contenders.iter_mut().map(Contender::medians).collect();
    for (contender, (seconds, memory)) in contenders.iter().zip(&medians) {
        println!("{:<8} {seconds:.3} s  {memory:.1} MiB", contender.name);
    }
    if let [report, sessions, theirs] = medians[..] {
        let ratios = [report, sessions].map(|ours| (ours.0 / theirs.0, ours.1 / theirs.1));
        for (contender, (time, memory)) in contenders.iter().zip(ratios) {
            println!("{:<8} {time:.2} of the time, {memory:.2} of the memory", contender.name);
        }
        ensure!(ratios.iter().all(|(time, memory)| *time <= 0.5 && *memory <= 0.5), "the target is half of each");
    }
    Ok(())
}
