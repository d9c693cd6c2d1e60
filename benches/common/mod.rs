//! What the benchmarks share: the tests' harness, and ways to time and to report.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod calls;
mod server;
#[path = "../../tests/cli/support/mod.rs"]
#[allow(unused_imports, reason = "each benchmark uses a part")]
pub mod support;

use std::time::{Duration, Instant};

use self::support::{Process, TIMEOUT, Terminal};

/// `cargo test --all-targets` runs a benchmark too, without this flag.
pub fn is_wanted() -> bool {
    std::env::args().any(|word| word == "--bench")
}

/// Whether this part is named after `--`, or none is.
pub fn is_chosen(part: &str) -> bool {
    let named: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    named.is_empty() || named.iter().any(|word| word == part)
}

/// For this process, and all that it starts from now on.
pub fn keep_to_one_core() {
    let pid = std::process::id().to_string();
    assert!(std::process::Command::new("taskset").args(["-apc", "0", &pid]).output().unwrap().status.success());
}

pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort_unstable();
    samples[(samples.len() * percent / 100).min(samples.len() - 1)]
}

pub fn median(samples: &mut [Duration]) -> Duration {
    percentile(samples, 50)
}

/// From `start` until the screen meets the condition.
pub fn time_until(terminal: &Terminal, start: Instant, condition: impl Fn(&str) -> bool) -> Duration {
    while !condition(&terminal.screen()) {
        assert!(start.elapsed() < TIMEOUT, "gave up on this screen:\n{}", terminal.screen());
        std::thread::sleep(Duration::from_micros(500));
    }
    start.elapsed()
}

/// A line of the process's status, such as `VmRSS` or `VmHWM`.
pub fn mebibytes(process: Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// The share of one core that the process uses while `during` runs, in percent.
pub fn core_use(process: Process, during: impl FnOnce()) -> f64 {
    let busy = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.pid)).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
    };
    let (before, start) = (busy(), Instant::now());
    during();
    100.0 * (busy() - before) / start.elapsed().as_secs_f64()
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Prints one figure beside its target, which is an upper bound.
pub fn report(name: &str, measured: f64, target: f64, unit: &str) {
    let verdict = if measured <= target { "met" } else { "MISSED" };
    println!("{name:<58} {measured:>9.2} {unit:<4} target {target} {unit}: {verdict}");
}
