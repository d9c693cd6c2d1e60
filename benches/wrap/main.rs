//! What `wrap` costs, against a relay that parses nothing and against the peers that are on the PATH.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod budgets;
#[path = "../common/mod.rs"]
mod common;
mod fence;
mod jobs;
#[allow(dead_code, reason = "it is listed here for the linters")]
mod relay;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use common::calls::{self, Client};
use common::support::{MCPOPS, Sandbox};
use common::{mebibytes, median, millis, percentile, report};

const ROUNDS: usize = 30;
const PEERS: [&[&str]; 4] =
    [&["mcp-snoop", "--"], &["mcphawk", "wrap", "--"], &["reticle", "run", "--"], &["mcpsnoop", "--"]];

struct Bench {
    sandbox: Sandbox,
    server: PathBuf,
    /// The floor, `wrap`, then the peers, each with the words before its server's.
    paths: Vec<(&'static str, Vec<OsString>)>,
    sessions: std::cell::Cell<u64>,
}

impl Bench {
    fn new() -> Bench {
        let sandbox = Sandbox::new();
        sandbox.config(calls::CONFIG);
        let wrap = [MCPOPS, "wrap", "--name", "shop", "--profile", "unattended", "--"].map(OsString::from);
        let mut paths = vec![("floor", vec![calls::compile(&sandbox, "wrap/relay.rs").into()]), ("wrap", wrap.into())];
        let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
        for peer in PEERS {
            let program = folders.iter().map(|folder| folder.join(peer[0])).find(|program| program.exists());
            let words = |program: PathBuf| [program.into()].into_iter().chain(peer[1..].iter().map(Into::into));
            paths.extend(program.map(|program| (peer[0], words(program).collect())));
        }
        Bench { server: calls::compile(&sandbox, "common/server.rs"), sandbox, paths, sessions: 0.into() }
    }

    /// Each is a new session.
    fn command(&self, path: usize, result: &Path) -> Command {
        let mut command = self.sandbox.program(&self.paths[path].1);
        command.arg(&self.server).arg(result);
        command.env("MCPOPS_SESSION", format!("job-{}", self.sessions.replace(self.sessions.get() + 1)));
        command
    }

    /// Prints each path's figure, and its multiple of the floor's.
    fn compare(&self, name: &str, figures: &[f64], unit: &str) -> f64 {
        let each = self
            .paths
            .iter()
            .zip(figures)
            .map(|((path, _), figure)| format!("{path} {figure:.1} {unit} ({:.1}x)", figure / figures[0]));
        println!("  {name}: {}", each.collect::<Vec<_>>().join(", "));
        figures[1] / figures[0]
    }

    fn round_trip(&self, name: &str, text: &str, calls_per_round: usize) -> f64 {
        let result = calls::result_file(&self.sandbox, "result.json", text);
        let start = |path| (Client::spawn(&mut self.command(path, &result)), Vec::new());
        let mut clients: Vec<(Client, Vec<Duration>)> = (0..self.paths.len()).map(start).collect();
        clients.iter_mut().for_each(|(client, _)| _ = client.call());
        for _ in 0..ROUNDS {
            for (client, times) in &mut clients {
                times.extend((0..calls_per_round).map(|_| client.call()));
            }
        }
        self.ensure_all_counted(clients[1].0.calls);
        self.compare(name, &clients.iter_mut().map(|(_, times)| millis(median(times)) * 1e3).collect::<Vec<_>>(), "µs")
    }

    /// A tap that refused its calls, or failed to record them, would look fast.
    fn ensure_all_counted(&self, calls: u64) {
        let live = self.sandbox.json(&["sessions"]);
        let is_healthy = |row: &serde_json::Value| row["status"] == "ok" || row["status"] == "large";
        assert!(live.as_array().unwrap().iter().any(|row| row["iterations"] == calls && is_healthy(row)), "{live:#}");
    }

    fn start_and_idle(&self, result: &Path) {
        let mut starts = vec![Vec::new(); self.paths.len()];
        for _ in 0..ROUNDS {
            for (path, times) in starts.iter_mut().enumerate() {
                let (mut command, start) = (self.command(path, result), Instant::now());
                let mut client = Client::spawn(&mut command);
                client.call();
                times.push(start.elapsed());
                client.child.finish();
            }
        }
        let starts: Vec<f64> = starts.iter_mut().map(|times| millis(median(times))).collect();
        report("Start to first reply", self.compare("start", &starts, "ms"), 2.0, "x");

        let mut clients: Vec<Client> =
            (0..self.paths.len()).map(|it| Client::spawn(&mut self.command(it, result))).collect();
        clients.iter_mut().for_each(|client| (0..10).for_each(|_| _ = client.call()));
        std::thread::sleep(Duration::from_secs(3));
        let memory = |field| clients.iter().map(|client| mebibytes(client.child.process(), field)).collect::<Vec<_>>();
        self.compare("resident", &memory("VmRSS"), "MiB");
        self.compare("of which its own", &memory("RssAnon"), "MiB");
        report("Idle memory of its own", memory("RssAnon")[1], 1.5, "MiB");
    }

    /// The old session and the young ones take turns, so that both see the same machine.
    fn long_session(&self, result: &Path) {
        let aged = |calls: u64| {
            let mut client = Client::spawn(&mut self.command(1, result));
            (0..calls).for_each(|_| _ = client.call());
            client
        };
        // The one whose memory is compared is as old in time, since timers allocate a little when they first run.
        let (little_used, mut old, mut late, mut early) = (aged(100), aged(100_000), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let mut young = aged(75);
            late.extend((0..50).map(|_| old.call()));
            early.extend((0..50).map(|_| young.call()));
            young.child.finish();
        }
        self.ensure_all_counted(old.calls);
        let (late, early) = (millis(median(&mut late)), millis(median(&mut early)));
        let [young_memory, old_memory] = [&little_used, &old].map(|it| mebibytes(it.child.process(), "RssAnon"));
        println!(
            "  100th call: {:.1} µs in {young_memory:.2} MiB; 100,000th: {:.1} µs in {old_memory:.2} MiB",
            early * 1e3,
            late * 1e3
        );
        report("The 100,000th call against the 100th, within 5%: time", late / early, 1.05, "x");
        report("The 100,000th call against the 100th, within 5%: memory", old_memory / young_memory, 1.05, "x");
    }

    /// From the call that makes a guard decide until the agent's own clock says that it got TERM.
    fn kill(&self) {
        const AGENT: &str = r#"trap 'echo $EPOCHREALTIME >termed; exit' TERM; sleep 60 &
            call() { echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}'; }
            mkfifo calls; "$0" wrap --name shop -- cat <calls >/dev/null & exec 3>calls; rm calls
            call >&3; call >&3; sleep 0.1; echo $EPOCHREALTIME >decided; call >&3; wait"#;
        let seconds = |name| self.sandbox.written(name).trim().parse::<f64>().unwrap();
        let once = |_| {
            let mut run = self.sandbox.around(&["run", "--max-iterations", "0"], &["bash", "-c", AGENT, MCPOPS]);
            common::support::output(&mut run).exited(124);
            Duration::from_secs_f64(seconds("termed") - seconds("decided"))
        };
        let mut times: Vec<Duration> = (0..ROUNDS).map(once).collect();
        println!("  median: {:.1} ms", millis(median(&mut times)));
        report("Kill decision to TERM received, slowest of 30", millis(percentile(&mut times, 100)), 100.0, "ms");
    }
}

fn main() {
    if !common::is_wanted() {
        return;
    }
    let bench = Bench::new();
    common::keep_to_one_core();
    let small = calls::result_file(&bench.sandbox, "small.json", &calls::prose(200));
    if common::is_chosen("small") {
        report("Round trip, 200 B", bench.round_trip("200 B", &calls::prose(200), 200), 2.0, "x");
    }
    if common::is_chosen("large") {
        report("Round trip, 1 MB", bench.round_trip("1 MB", &calls::prose(1_000_000), 4), 2.0, "x");
    }
    if common::is_chosen("start") {
        bench.start_and_idle(&small);
    }
    if common::is_chosen("long") {
        bench.long_session(&small);
    }
    if common::is_chosen("jobs") {
        jobs::in_turn(&bench, &small);
    }
    if common::is_chosen("budgets") {
        budgets::measure(&bench, &small);
    }
    if common::is_chosen("kill") {
        bench.kill();
    }
    if common::is_chosen("fence") {
        fence::measure(&bench, &small);
    }
}
