//! The console in a pseudo-terminal, on real taps.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod common;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use common::calls::{self, Client};
use common::support::{Sandbox, Terminal};
use common::{core_use, mebibytes, median, millis, percentile, report, time_until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const SAMPLES: usize = 100;

struct Machine {
    sandbox: Sandbox,
    server: [PathBuf; 2],
}

impl Machine {
    fn new() -> Machine {
        let sandbox = Sandbox::new();
        sandbox.config(calls::CONFIG);
        let result = calls::result_file(&sandbox, "result.json", &calls::prose(200));
        Machine { server: [calls::compile(&sandbox, "common/server.rs"), result], sandbox }
    }

    fn tap(&self, session: &str, server: usize) -> Client {
        let flags = ["wrap", "--name", &format!("server-{server}"), "--session", session, "--profile", "unattended"];
        let mut client = Client::spawn(&mut self.sandbox.around(&flags, &self.server));
        client.call();
        client
    }

    fn taps(&self, sessions: usize, servers: usize) -> Vec<Client> {
        (0..sessions * servers).map(|tap| self.tap(&format!("job-{}", tap / servers), tap % servers)).collect()
    }

    /// Copies of one real session of 25 calls.
    fn add_history(&self, sessions: usize) {
        let mut tap = self.tap("past", 0);
        (1..25).for_each(|_| _ = tap.call());
        tap.child.finish();
        let folder = self.sandbox.state().join("sessions");
        for copy in (1..sessions).map(|number| folder.join(format!("past-{number}"))) {
            for file in ["journal.jsonl", "content/no-tenant/excerpts.jsonl"] {
                self.sandbox.write(copy.join(file), std::fs::read(folder.join("past").join(file)).unwrap());
            }
        }
    }

    /// With the time until it shows every live session.
    fn console(&self, live: usize) -> (Terminal, Duration) {
        let (start, console) = (Instant::now(), Terminal::sized(&self.sandbox.command(&[]), 200, 50));
        let took = time_until(&console, start, |screen| screen.contains(&format!(" {live} live")));
        (console, took)
    }

    fn first_frame(&self, live: usize) -> f64 {
        millis(median(&mut (0..9).map(|_| self.console(live).1).collect::<Vec<_>>()))
    }
}

/// Spreads calls over the taps while `during` runs. Returns the rate that it reached, and each call's time.
fn under_load(taps: &mut [Client], per_second: u32, during: impl FnOnce()) -> (f64, Vec<Duration>) {
    /// Each waits for its replies, so one alone could not keep up the rate.
    const CALLERS: usize = 4;
    let (is_over, start) = (AtomicBool::new(false), Instant::now());
    let call = |taps: &mut [Client]| {
        let mut times = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let due = start + Duration::from_secs(CALLERS as u64) / per_second * times.len() as u32;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            times.push(taps[times.len() % taps.len()].call());
        }
        times
    };
    let times: Vec<Duration> = std::thread::scope(|scope| {
        let callers: Vec<_> = taps.chunks_mut(taps.len() / CALLERS).map(|taps| scope.spawn(|| call(taps))).collect();
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(during));
        is_over.store(true, Ordering::Relaxed);
        ended.unwrap();
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    });
    (times.len() as f64 / start.elapsed().as_secs_f64(), times)
}

fn crowded() {
    let machine = Machine::new();
    machine.add_history(15_000);
    let _taps = machine.taps(500, 1);
    report("First frame, with 500 live and 15,000 past sessions", machine.first_frame(500), 100.0, "ms");
    let (start, (mut console, _)) = (Instant::now(), machine.console(500));
    let history = time_until(&console, start, |screen| screen.contains("of 15500"));
    println!("  all of the past is listed after {:.0} ms", millis(history));
    let charted = time_until(&console, start, |screen| screen.contains("Calls 375500 "));
    println!("  and charted after {:.0} ms", millis(charted));
    // A session is quiet once its last call has left the minute that its rates cover.
    std::thread::sleep(Duration::from_secs(70));
    let busy = core_use(console.process(), || std::thread::sleep(Duration::from_secs(30)));
    report("The same sessions, quiet: share of a core", busy, 1.0, "%");
    report("The same sessions, quiet: peak memory", mebibytes(console.process(), "VmHWM"), 60.0, "MiB");

    console.send("8");
    time_until(&console, Instant::now(), |screen| screen.contains("By tenant"));
    let press = |grouping: &str| {
        let start = Instant::now();
        console.send("B");
        time_until(&console, start, |screen| screen.contains(grouping))
    };
    let groupings = ["By job", "By project", "By model", "By tenant"].into_iter().cycle();
    let mut keys: Vec<Duration> = groupings.take(SAMPLES).map(press).collect();
    report(
        "The same sessions: key to screen in Spending, 95th percentile",
        millis(percentile(&mut keys, 95)),
        16.0,
        "ms",
    );
}

fn busy() {
    let machine = Machine::new();
    let (mut marker, mut taps) = (machine.tap("marker", 0), machine.taps(40, 5));
    let (mut console, _) = machine.console(41);
    let (mut events, mut keys, mut share) = (Vec::new(), Vec::new(), 0.0);
    let (rate, _) = under_load(&mut taps, 5_000, || {
        share = core_use(console.process(), || {
            for sample in 0..SAMPLES as u64 {
                // Unevenly, so that the samples fall on every phase of the console's pace.
                std::thread::sleep(Duration::from_millis(50 + sample * 37 % 50));
                let (start, shown) = (Instant::now(), format!(" {}/", marker.calls + 1));
                marker.call();
                let is_shown = |row: &str| row.contains("marker") && row.contains(&shown);
                events.push(time_until(&console, start, |screen| screen.lines().any(is_shown)));
                std::thread::sleep(Duration::from_millis(sample * 13 % 30));
                for (key, place) in [("j", " 2 of 41 "), ("k", " 1 of 41 ")] {
                    let start = Instant::now();
                    console.send(key);
                    keys.push(time_until(&console, start, |screen| screen.contains(place)));
                }
            }
        });
    });
    println!("  load: {rate:.0} calls a second, for {share:.0}% of a core in the console");
    for (name, samples, target) in [("Event to screen", &mut events, 100.0), ("Key to screen", &mut keys, 16.0)] {
        report(&format!("{name}, median"), millis(median(samples)), target, "ms");
        report(&format!("{name}, 95th percentile"), millis(percentile(samples, 95)), target, "ms");
    }
}

/// Each session makes one call a second.
fn at_size(sessions: usize) -> [f64; 6] {
    let machine = Machine::new();
    let mut taps = machine.taps(sessions, 5);
    let list = |_| {
        let start = Instant::now();
        assert!(machine.sandbox.command(&["sessions", "--json"]).output().unwrap().status.success());
        start.elapsed()
    };
    let (first_frame, listing) = (machine.first_frame(sessions), median(&mut (0..9).map(list).collect::<Vec<_>>()));
    let ((console, _), mut share) = (machine.console(sessions), 0.0);
    let (_, mut times) = under_load(&mut taps, sessions as u32, || {
        share = core_use(console.process(), || std::thread::sleep(Duration::from_secs(20)));
    });
    let of_taps = taps.iter().map(|tap| mebibytes(tap.child.process(), "RssAnon")).sum();
    [millis(median(&mut times)), of_taps, first_frame, share, mebibytes(console.process(), "VmHWM"), millis(listing)]
}

fn growth() {
    let figures = [
        ("one call, ms", 1.0),
        ("all taps' own memory, MiB", 10.0),
        ("first frame, ms", 10.0),
        ("console, % of a core", 10.0),
        ("console, MiB", 10.0),
        ("sessions --json, ms", 10.0),
    ];
    let (usual, tenfold) = (at_size(40), at_size(400));
    for (((name, work), usual), tenfold) in figures.into_iter().zip(usual).zip(tenfold) {
        report(&format!("40 to 400 sessions: {name}: {usual:.2} to {tenfold:.2}"), tenfold / usual, work * 1.05, "x");
    }
}

/// One session of 100,000 calls through a real tap, no two of them alike.
fn long_session() {
    let machine = Machine::new();
    let mut tap = machine.tap("long", 0);
    (1..100_000).for_each(|_| _ = tap.call());
    let show = |_| {
        let start = Instant::now();
        assert!(machine.sandbox.command(&["show", "long", "--json"]).output().unwrap().status.success());
        start.elapsed()
    };
    report("A session of 100,000 calls: show", millis(median(&mut (0..9).map(show).collect::<Vec<_>>())), 300.0, "ms");
    let open = |name: &str| {
        let (mut console, _) = machine.console(1);
        console.wait_for(&format!("▶ {name}"));
        let start = Instant::now();
        console.send("\r");
        let took = time_until(&console, start, |screen| screen.contains("Timeline"));
        (console, took)
    };
    let took = median(&mut (0..9).map(|_| open("long").1).collect::<Vec<_>>());
    report("A session of 100,000 calls: its page", millis(took), 300.0, "ms");

    // The short session is long enough for its timeline to be shortened too, so only what went before differs.
    let follow = |name: &str, tap: &mut Client| {
        let (console, _) = open(name);
        core_use(console.process(), || {
            for _ in 0..200 {
                tap.call();
                std::thread::sleep(Duration::from_millis(100));
            }
        })
    };
    let long = follow("long", &mut tap);
    tap.child.finish();
    let mut tap = machine.tap("short", 0);
    (1..2_000).for_each(|_| _ = tap.call());
    let short = follow("short", &mut tap);
    println!("  its page at 10 calls a second: {long:.1}% of a core; after 2,000 calls: {short:.1}%");
    report("Following it, against a session of 2,000 calls", long / short, 1.5, "x");
}

fn main() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let parts: [(&str, fn()); 4] = [("crowded", crowded), ("busy", busy), ("growth", growth), ("long", long_session)];
    parts.into_iter().filter(|(name, _)| common::is_wanted() && common::is_chosen(name)).for_each(|(_, run)| run());
}
