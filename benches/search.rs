//! A search of 15,000 past sessions: its first hit, its cancellation, and its whole time against `grep -r`.
#![allow(clippy::unwrap_used, reason = "a benchmark fails as a test does")]

mod common;
#[path = "transcripts/history.rs"]
#[allow(dead_code, reason = "only its writer is used")]
mod history;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use common::support::{Guard, Sandbox, Terminal, output};
use common::{median, millis, report, time_until};
use serde_json::Value;
use walkdir::WalkDir;

const SESSIONS: u64 = 15_000;
const ROUNDS: usize = 7;
/// One session in this many holds the rare text.
const RARITY: u64 = 1_000;
const RARE: &str = "order-1042";
const RUN: &str = r#"
model.steps = [{ tool = "site/get", arguments = { page = "p{n}" }, times = 25 }]
servers.site.tools.get.text = "Page {page} of the spring catalogue lists a linen shirt and canvas shoes for sale."
"#;

struct Past {
    sandbox: Sandbox,
    folder: PathBuf,
    /// A text that every session holds.
    common: &'static str,
}

fn set_age(path: &Path, minutes: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60 * minutes)).unwrap();
}

/// Copies of one real, metered run, two minutes apart.
fn with_journals() -> Past {
    let sandbox = Sandbox::new();
    let scenario = sandbox.scenario("run", RUN);
    let _api = sandbox.model_api(&scenario);
    output(&mut sandbox.around(&["run", "--session", "past"], &scenario.agent())).success();
    let folder = sandbox.state().join("sessions");
    let read = |name: &str| fs::read_to_string(folder.join("past").join(name)).unwrap();
    let (journal, excerpts) = (read("journal.jsonl"), read("content/no-tenant/excerpts.jsonl"));
    let records: Vec<Value> = journal.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    for number in 1..SESSIONS {
        let earlier = |mut record: Value| {
            record["at"] = (record["at"].as_u64().unwrap() - number * 120_000).into();
            format!("\n{record}\n")
        };
        let journal: String = records.iter().cloned().map(earlier).collect();
        set_age(&sandbox.write(folder.join(format!("past-{number}/journal.jsonl")), journal), number * 2);
        let text = excerpts.replacen("linen", if number % RARITY == RARITY / 2 { RARE } else { "linen" }, 1);
        sandbox.write(folder.join(format!("past-{number}/content/no-tenant/excerpts.jsonl")), text);
    }
    Past { sandbox, folder, common: "canvas shoes" }
}

/// A Claude Code history, each of whose files was last written with its last row.
fn with_transcripts() -> Past {
    let sandbox = Sandbox::new();
    history::write(&sandbox.home(), SESSIONS, 60_000).unwrap();
    let folder = sandbox.home().join(".claude/projects");
    let files = WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    for (file, number) in files.zip(0..) {
        let text = fs::read_to_string(file.path()).unwrap();
        if number % RARITY == RARITY / 2 {
            fs::write(file.path(), text.replacen("src/", RARE, 1)).unwrap();
        }
        let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
        let written = chrono::DateTime::parse_from_rfc3339(last["timestamp"].as_str().unwrap()).unwrap();
        File::options().write(true).open(file.path()).unwrap().set_modified(written.into()).unwrap();
    }
    Past { sandbox, folder, common: "as the user wrote" }
}

fn timed(mut round: impl FnMut() -> Duration) -> f64 {
    millis(median(&mut (0..ROUNDS).map(|_| round()).collect::<Vec<_>>()))
}

fn measure(kind: &str, Past { sandbox, folder, common }: &Past) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let grep = sandbox.program(&["grep", "-r", RARE, folder.to_str().unwrap()]);
        for ((mut command, heading), times) in
            [(sandbox.command(&["search", RARE]), 1), (grep, 0)].into_iter().zip(&mut times)
        {
            let start = Instant::now();
            let printed = command.output().unwrap().stdout;
            times.push(start.elapsed());
            assert_eq!(printed.lines().count() as u64, SESSIONS / RARITY + heading);
        }
    }
    let [ours, greps] = times.map(|mut times| millis(median(&mut times)));
    println!("  search {ours:.0} ms, grep -r {greps:.0} ms");
    report(&format!("Search of 15,000 {kind}, against grep -r"), ours / greps, 3.0, "x");

    for (how_common, text) in [("rare", RARE), ("common", *common)] {
        let first_hit = timed(|| {
            let (start, mut search) = (Instant::now(), Guard::piped(&mut sandbox.command(&["search", text])));
            BufReader::new(search.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
            start.elapsed()
        });
        report(&format!("  First hit of a {how_common} text"), first_hit, 200.0, "ms");
    }

    let mut console = Terminal::sized(&sandbox.command(&[]), 160, 45);
    console.wait_for("quit");
    let mut search = |keys: &str, until: &str| {
        let start = Instant::now();
        console.send(keys);
        time_until(&console, start, |screen| screen.contains(until))
    };
    // No call meets this filter, and only reading each session shows that.
    let mut cancellations = Vec::new();
    let first_hit = timed(|| {
        search("F\tlatency>9d", "searching, ");
        cancellations.push(search("\x1b", "cancelled"));
        search("\x1b", "quit");
        search("F", "Type a text");
        let first_hit = search(&format!("\x1b[200~{RARE}\x1b[201~"), "open the call");
        search("\x15", "Type a text");
        search("\x1b", "quit");
        first_hit
    });
    report("  First hit of a rare text in the console", first_hit, 200.0, "ms");
    report("  Cancelling in the console", millis(median(&mut cancellations)), 100.0, "ms");
}

fn main() {
    for (kind, fill) in [("journals", with_journals as fn() -> Past), ("transcripts", with_transcripts)] {
        if common::is_wanted() && common::is_chosen(kind) {
            measure(kind, &fill());
        }
    }
}
