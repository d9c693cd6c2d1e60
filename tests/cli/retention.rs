//! Retention bounds the state directory, and keeps what must be kept.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::incidents::{start_storm, the_incident};
use crate::support::{
    ANSWERING, Endpoint, Guard, McpClient, Sandbox, Terminal, assert_mentions, output, scrape, wait_until,
};
use crate::transcripts::{claude, journal, linked, outputs, turn};

const DAY: Duration = Duration::from_hours(24);

/// Makes every file at or below the path this old.
pub fn backdate(path: impl AsRef<Path>, days: u32) {
    for entry in WalkDir::new(path).into_iter().flatten().filter(|entry| !entry.path_is_symlink()) {
        _ = File::open(entry.path()).map(|file| file.set_modified(SystemTime::now() - DAY * days).unwrap());
    }
}

impl Sandbox {
    fn past(&self, id: &str, days: u32) {
        journal(self, id, &[(0, json!({"opened": {}})), (1, json!({"ended": {}}))]);
        backdate(self.state().join("sessions").join(id), days);
    }

    /// Content that no filesystem can compress.
    fn fill(&self, id: &str, file: &str, kib: u64, days: u32) {
        let noise = (0..kib * 128).flat_map(|word| xxhash_rust::xxh3::xxh3_64(&word.to_le_bytes()).to_le_bytes());
        let path = self.state().join("sessions").join(id).join("content/tenant-acme").join(file);
        backdate(self.write(path, Vec::from_iter(noise)), days);
    }

    fn kept(&self) -> Vec<String> {
        let folders = fs::read_dir(self.state().join("sessions")).unwrap().flatten();
        let mut names: Vec<_> = folders.map(|folder| folder.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// As if the last pass had been a day ago.
    fn make_due(&self) {
        backdate(self.write(self.state().join("retention.json"), "{}"), 1);
    }
}

fn ids(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect()
}

#[test]
fn old_sessions_go_unless_they_are_live_or_hold_a_young_stash() {
    let sandbox = Sandbox::new();
    [("old", 31), ("young", 29), ("stashed", 40), ("stale", 40)].iter().for_each(|(id, days)| sandbox.past(id, *days));
    sandbox.fill("stashed", "stash.jsonl", 1, 29);
    sandbox.fill("stale", "stash.jsonl", 1, 32);
    let _live = sandbox.supervise("live", "echo > started; exec sleep 600");
    sandbox.written("started");
    let lasting = ["audit.jsonl", "receipts/a.md", "retired/a", "gates/a.json", "servers/a.tools.json", "backups/a"];
    let lasting = lasting.map(|file| sandbox.write(sandbox.state().join(file), "{}"));
    lasting.iter().for_each(|file| backdate(file, 400));
    backdate(sandbox.state().join("sessions/live"), 400);

    let before = sandbox.kept();
    assert_eq!(ids(&sandbox.json(&["prune", "--dry-run"])["sessions"]), ["stale", "old"]);
    assert_eq!(sandbox.kept(), before);
    assert_mentions(&sandbox.run(&["prune"]).success().stdout, &["Removed 2 sessions", "old"]);
    assert_eq!(sandbox.kept(), ["live", "stashed", "young"]);
    assert_mentions(&sandbox.run(&["audit"]).stdout, &["prune", "Removed 2 sessions"]);

    sandbox.config("[retention]\nmax_age_days = 1");
    assert_eq!(ids(&sandbox.json(&["prune"])["sessions"]), ["young"]);
    assert!(lasting.iter().all(|file| file.exists()));
}

#[test]
fn the_oldest_go_until_it_fits_and_doctor_says_when_it_cannot() {
    let sandbox = Sandbox::new();
    for (id, days) in [("a", 2), ("b", 4), ("c", 3), ("d", 5)] {
        sandbox.past(id, days);
        sandbox.fill(id, if id == "d" { "stash.jsonl" } else { "excerpts.jsonl" }, 1_200, days);
    }
    sandbox.config("[retention]\nmax_age_days = 'off'\nmax_size_mib = 3");
    assert!(!sandbox.run(&["doctor"]).stdout.contains("over the bound"));
    let pass = sandbox.json(&["prune"]);
    assert_eq!((ids(&pass["sessions"]), &pass["spared"][0]["reason"]), (vec!["b", "c"], &json!("stash")));
    sandbox.config("[retention]\nmax_size_mib = 1");
    assert_mentions(&sandbox.run(&["doctor"]).stdout, &["over the bound of 1 MiB", "session is d", "stash"]);

    sandbox.past("ancient", 4_000);
    sandbox.config("[retention]\nmax_age_days = 'off'\nmax_size_mib = 'off'");
    sandbox.run(&["prune"]).success();
    for (mistake, error) in [("max_age_days = 0", "above 0"), ("max_age = 'off'", "max_age_days")] {
        sandbox.config(&format!("[retention]\n{mistake}"));
        assert_mentions(&sandbox.run(&["prune"]).exited(2).stderr, &[error]);
    }
    assert_eq!(sandbox.kept(), ["a", "ancient", "d"]);
}

#[test]
fn an_open_incident_outlasts_its_session_and_never_passes_for_a_new_run_of_that_id() {
    let sandbox = Sandbox::new();
    start_storm(&sandbox, "job", "unattended", 12).finish().exited(124);
    sandbox.fill("job", "large", 1_200, 0);
    sandbox.config("[retention]\nmax_size_mib = 1");
    backdate(sandbox.state().join("sessions"), 1);
    assert_eq!(sandbox.json(&["prune"])["spared"][0]["reason"], "open_incident");

    backdate(sandbox.state(), 31);
    assert_eq!(ids(&sandbox.json(&["prune"])["sessions"]), ["job"]);
    let incident = the_incident(&sandbox);
    assert_eq!([&incident["session"], &incident["status"]], ["job.pruned", "open"]);
    let id = incident["id"].as_str().unwrap();
    sandbox.run(&["incidents", "resolve", id]).success();
    assert_eq!(sandbox.json(&["prune"])["incidents"], json!([]));
    backdate(sandbox.state(), 31);
    assert_eq!(ids(&sandbox.json(&["prune"])["incidents"]), [id]);
}

#[test]
fn nothing_goes_that_is_behind_a_link_or_is_not_ours() {
    let sandbox = Sandbox::new();
    let sessions = sandbox.state().join("sessions");
    let resolved = "---\nid: a\nstatus: resolved\n---\n";
    let outside = sandbox.write("outside/a.md", resolved).parent().unwrap().to_owned();
    sandbox.past("old", 0);
    for link in [sessions.join("old/content"), sessions.join("linked"), sandbox.state().join("incidents")] {
        symlink(&outside, link).unwrap();
    }
    let when = "touch -h -t 200001010000 ~/.local/state/mcpops/sessions/old/content";
    output(&mut sandbox.script(when)).success();
    sandbox.write(sessions.join("2026/rollout.jsonl"), "");
    backdate(sandbox.root(), 400);
    sandbox.run(&["prune"]).success();
    assert_eq!(sandbox.kept(), ["2026", "linked"]);

    sandbox.config(&format!("incidents.dir = {outside:?}"));
    sandbox.past("moved", 400);
    fs::rename(&sessions, sandbox.root().join("elsewhere")).unwrap();
    symlink(sandbox.root().join("elsewhere"), &sessions).unwrap();
    sandbox.run(&["prune"]).success();
    assert!(outside.join("a.md").exists() && sessions.join("moved").exists());
}

#[test]
fn a_clock_that_jumped_forward_ages_nothing() {
    let sandbox = Sandbox::new();
    sandbox.past("older", 0);
    sandbox.past("recent", 0);
    sandbox.run(&["prune"]).success();
    // Everything that was stamped before the jump, the last pass included, now seems a year old.
    let path = sandbox.state().join("retention.json");
    let mut ledger: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    ledger["now"] = json!(ledger["now"].as_u64().unwrap() - 365 * 86_400_000);
    fs::write(&path, ledger.to_string()).unwrap();
    backdate(sandbox.state(), 365);
    backdate(sandbox.state().join("sessions/older"), 365 + 31);
    for _ in 0..2 {
        sandbox.run(&["prune"]).success();
        assert_eq!(sandbox.kept(), ["recent"]);
    }
}

#[test]
fn whatever_runs_starts_a_pass_that_is_due_but_a_read_only_console_does_not() {
    let (sandbox, upstream) = (Sandbox::new(), Endpoint::new());
    let is_free = || File::open(sandbox.state()).is_ok_and(|lock| lock.try_lock().is_ok() && lock.unlock().is_ok());
    let expect_pass = |start: &dyn Fn() -> Box<dyn std::any::Any>| {
        sandbox.past("old", 31);
        sandbox.make_due();
        let _running = start();
        wait_until("the pass", || !sandbox.state().join("sessions/old").exists() && is_free());
    };
    expect_pass(&|| Box::new(sandbox.run(&["run", "--", "true"]).success()));
    expect_pass(&|| Box::new(output(&mut sandbox.around_script(&["wrap"], ANSWERING)).success()));
    expect_pass(&|| Box::new(sandbox.proxy(&upstream.url, &[])));
    expect_pass(&|| Box::new(Guard::spawn(&mut sandbox.command(&["watch"]))));
    expect_pass(&|| Box::new(Terminal::spawn(&sandbox.command(&[]))));
    assert_mentions(&sandbox.run(&["audit"]).stdout, &["retention guard"]);

    // A pass is claimed by stamping the ledger, before it starts.
    let stamp = || sandbox.state().join("retention.json").metadata().unwrap().modified().unwrap();
    let before = stamp();
    sandbox.run(&["run", "--", "true"]).success();
    assert_eq!(stamp(), before);
    sandbox.make_due();
    sandbox.config("[[paging.routes]]\nkind = 'command'\ncommand = ['true']");
    let before = stamp();
    // The warning comes from the same round of routine work.
    Terminal::sized(&sandbox.command(&["--read-only"]), 200, 50).wait_for("1 problem");
    assert_eq!(stamp(), before);
}

#[test]
fn a_pass_leaves_alone_what_another_process_has_in_hand() {
    let sandbox = Sandbox::new();
    let lock = |path: &str| File::open(sandbox.state().join(path)).inspect(|file| file.lock().unwrap()).unwrap();
    ["joined", "rolled-back"].iter().for_each(|id| sandbox.past(id, 31));
    sandbox.fill("rolled-back", "stash.jsonl", 1, 31);
    let other_pass = lock("");
    assert_mentions(&sandbox.run(&["prune"]).exited(1).stderr, &["another `mcpops prune`"]);
    other_pass.unlock().unwrap();
    let _locks = [lock("sessions/joined/journal.jsonl"), lock("sessions/rolled-back/content")];
    assert_eq!(sandbox.json(&["prune"])["sessions"], json!([]));
}

#[test]
fn a_killed_pass_leaves_whole_sessions_and_a_reused_id_is_safe() {
    let sandbox = Sandbox::new();
    for number in 0..200 {
        sandbox.past(&format!("s{number}"), 31);
        sandbox.fill(&format!("s{number}"), "excerpts.jsonl", 1, 31);
    }
    for left in [190, 150, 110] {
        let pass = Guard::spawn(&mut sandbox.command(&["prune"]));
        wait_until("some to go", || sandbox.kept().len() <= left);
        pass.process().signal(Signal::KILL);
        pass.process().wait_gone();
        for id in sandbox.kept().iter().filter(|id| !id.starts_with('.')) {
            let folder = sandbox.state().join("sessions").join(id);
            assert!(
                folder.join("journal.jsonl").exists() && folder.join("content/tenant-acme/excerpts.jsonl").exists()
            );
        }
    }
    let reused = ["s190", "s193", "s196", "s199"];
    let _runs = reused.map(|id| sandbox.supervise(id, "exec sleep 600"));
    sandbox.run(&["prune"]);
    reused.iter().for_each(|id| _ = sandbox.session_when(id, "to run", |row| row["state"] == "running"));
    sandbox.run(&["prune"]).success();
    assert_eq!(sandbox.kept(), reused);
}

#[test]
fn a_half_removed_session_is_finished_by_the_next_pass_or_purge() {
    let sandbox = Sandbox::new();
    for command in [&["prune"][..], &["purge", "acme", "--confirm", "acme"]] {
        sandbox.past("other", 0);
        sandbox.fill("other", "excerpts.jsonl", 1, 0);
        sandbox.fill(".pruned-job", "excerpts.jsonl", 1, 0);
        sandbox.run(command).success();
        assert_eq!(sandbox.kept(), ["other"]);
    }
}

#[test]
fn a_transcript_counts_once_after_its_journal_has_gone_and_totals_own_up() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "talk", &[turn(0, "a", 1), turn(15, "b", 2)]);
    journal(
        &sandbox,
        "nightly",
        &[(10, json!({"opened": {}})), (11, linked(&sandbox, 10)), (20, json!({"ended": {}}))],
    );
    assert_eq!(outputs(&sandbox), json!({"nightly": 2, "talk": 1}));
    backdate(sandbox.state(), 31);
    sandbox.run(&["prune"]).success();
    assert_eq!(outputs(&sandbox), json!({"talk": 3}));
    assert_mentions(&sandbox.run(&["report"]).success().stderr, &["retention has removed", "incomplete"]);
    assert!(!sandbox.run(&["report", "--since", "7d"]).success().stderr.contains("retention"));
}

#[test]
fn todays_spending_is_unknown_once_a_session_of_today_has_gone() {
    let sandbox = Sandbox::new();
    let mut row = turn(0, "a", 1_000);
    row["timestamp"] = json!((chrono::Utc::now() + Duration::from_hours(1)).to_rfc3339());
    claude(&sandbox, "talk", &[row]);
    sandbox.past("large", 0);
    sandbox.fill("large", "excerpts.jsonl", 1_200, 0);
    // Ahead of the clock, so that it is today's on either side of midnight.
    let journal = File::open(sandbox.state().join("sessions/large/journal.jsonl")).unwrap();
    journal.set_modified(SystemTime::now() + Duration::from_hours(1)).unwrap();
    let watch = Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
    let is_known = || scrape(&watch).contains("\nmcpops_spent_today_dollars");
    wait_until("today's spending", is_known);
    sandbox.config("[retention]\nmax_size_mib = 1");
    assert_eq!(ids(&sandbox.json(&["prune"])["sessions"]), ["large"]);
    wait_until("it to be unknown", || !is_known());
}

#[test]
fn a_saved_fold_neither_keeps_a_session_nor_makes_it_young() {
    let sandbox = Sandbox::new();
    sandbox.past("old", 31);
    sandbox.write(sandbox.state().join("sessions/old/cache/0123456789abcdef.whole"), "");
    assert_eq!(ids(&sandbox.json(&["prune"])["sessions"]), ["old"]);
}

/// Makes calls whose excerpts take about 3 KB each, and which no filesystem can compress much.
fn call_with_noise(client: &mut McpClient, numbers: std::ops::Range<u64>) {
    for number in numbers {
        let word = |index: u64| xxhash_rust::xxh3::xxh3_64(&(number << 16 | index).to_le_bytes()) % 1_000_000;
        let words = |part: u64| (0..40).map(|index| word(part * 40 + index).to_string()).collect::<Vec<_>>().join(" ");
        let parts = (0..10).map(|part| (format!("part{part}"), json!(words(part))));
        client.call("get", Value::Object(parts.chain([("n".to_owned(), json!(format!("call-{number}")))]).collect()));
    }
}

#[test]
fn a_live_session_loses_its_oldest_excerpts_before_any_past_session_goes() {
    let sandbox = Sandbox::new();
    sandbox.past("past", 2);
    sandbox.fill("past", "excerpts.jsonl", 400, 2);
    let mut client = crate::long_sessions::tap(&sandbox, "long");
    call_with_noise(&mut client, 0..700);
    sandbox.fill("long", "stash.jsonl", 100, 0);
    let follower = Guard::spawn(&mut sandbox.command(&["tail", "long", "--json"]));
    wait_until("the follower", || follower.stdout().contains("call-699"));
    sandbox.config("[retention]\nmax_size_mib = 2");

    assert_eq!(ids(&sandbox.json(&["prune", "--dry-run"])["excerpts"]), ["long"]);
    assert!(sandbox.session("long")["excerpts_removed_through"].is_null());
    assert_mentions(&sandbox.run(&["prune"]).success().stdout, &["oldest excerpts of 1 live session"]);
    assert_eq!(sandbox.kept(), ["long", "past"]);
    assert!(sandbox.json(&["prune", "--dry-run"])["bytes_before"].as_u64().unwrap() < (2 << 20) + 50_000);
    assert!(sandbox.session("long")["excerpts_removed_through"].is_string());
    assert_mentions(&sandbox.run(&["sessions"]).success().stderr, &["removed the excerpts of long"]);
    let stash = sandbox.state().join("sessions/long/content/tenant-acme/stash.jsonl");
    assert_eq!(fs::read(stash).unwrap().len(), 100 * 1024);

    call_with_noise(&mut client, 700..701);
    wait_until("the follower to go on", || follower.stdout().contains("call-700"));
    let traffic = sandbox.traffic_named("long", "get");
    let removed = traffic.iter().take_while(|entry| entry["request"].is_null() && entry["response"].is_null()).count();
    assert!((1..600).contains(&removed) && traffic.len() == 701, "{removed} of {}", traffic.len());
    assert!(traffic[removed..].iter().all(|entry| entry["request"].is_string() && entry["response"].is_string()));
    assert!(!sandbox.stored_text().contains("call-0"));
}

#[test]
fn a_live_session_loses_excerpts_that_are_too_old_whatever_their_tenant() {
    let sandbox = Sandbox::new();
    let millis = |days: u32| chrono::Utc::now().timestamp_millis() - (DAY * days).as_millis() as i64;
    let opened =
        json!({"v": 1, "at": millis(90), "e": {"opened": {"identity": "job", "policy": {"idle_seconds": 3_600}}}});
    let call = json!({"v": 1, "at": millis(0), "e": {"call": {"id": 1, "server": "s", "name": "t"}}});
    sandbox.write(sandbox.state().join("sessions/job/journal.jsonl"), format!("{opened}\n{call}\n"));
    for (tenant, ages) in [("a", [60, 40]), ("b", [45, 10]), ("c", [20, 5])] {
        let line = |days: u32| {
            let text = format!("{days} days {}", "x".repeat(1_000));
            format!("\n{}\n", json!({"id": 1, "side": "response", "text": text, "at": millis(days)}))
        };
        let path = sandbox.state().join(format!("sessions/job/content/tenant-{tenant}/excerpts.jsonl"));
        sandbox.write(path, ages.map(|days| line(days).repeat(100)).concat());
    }
    assert_eq!(sandbox.json(&["prune"])["excerpts"][0]["cause"], "age");
    let stored = sandbox.stored_text();
    let left = |days: u32| stored.matches(&format!("\"{days} days")).count();
    assert_eq!([60, 40, 20, 10, 5].map(left), [0, 0, 100, 100, 100]);
    assert!(left(45) < 20, "excerpts go in pieces of 16 KiB, so at most one piece stays");
    assert_eq!(sandbox.json(&["prune"])["excerpts"], json!([]));
}

#[test]
fn a_live_session_loses_saved_results_that_are_too_old() {
    let sandbox = Sandbox::new();
    let now = chrono::Utc::now().timestamp_millis();
    let opening = json!({"opened": {"identity": "job", "policy": {"idle_seconds": 3_600}}});
    let opened = json!({"v": 1, "at": now - (DAY * 90).as_millis() as i64, "e": opening});
    let call = json!({"v": 1, "at": now, "e": {"call": {"id": 1, "server": "s", "name": "t"}}});
    sandbox.write(sandbox.state().join("sessions/job/journal.jsonl"), format!("{opened}\n{call}\n"));
    sandbox.fill("job", "result-1.txt", 8, 40);
    sandbox.fill("job", "result-2.json", 8, 5);
    assert_eq!(sandbox.json(&["prune"])["excerpts"][0]["cause"], "age");
    let folder = sandbox.state().join("sessions/job/content/tenant-acme");
    assert_eq!(["result-1.txt", "result-2.json"].map(|name| folder.join(name).exists()), [false, true]);
}

#[test]
fn what_a_live_session_cannot_give_up_pushes_out_no_other() {
    let sandbox = Sandbox::new();
    for (id, days) in [("older", 3), ("newer", 2)] {
        sandbox.past(id, days);
        sandbox.fill(id, "excerpts.jsonl", 600, days);
    }
    let _live = sandbox.supervise("live", "echo > started; exec sleep 600");
    sandbox.written("started");
    sandbox.fill("live", "stash.jsonl", 3_000, 0);
    sandbox.config("[retention]\nmax_size_mib = 2");
    assert_mentions(&sandbox.run(&["prune"]).success().stderr, &["over the bound of 2 MiB", "session is live"]);
    assert_eq!(sandbox.kept(), ["live", "newer"]);
}
