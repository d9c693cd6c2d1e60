//! The faults that need more than Rust: a filesystem of a test's own, and a clock that only its processes see.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;

use crate::faults::{CAP, Caller, MIRROR, WRAP, assert_everything_opens, capped, configured};
use crate::support::{Guard, MCPOPS, Sandbox, Terminal, assert_mentions, detections, wait_until};

/// A tmpfs of 1 MiB in a mount namespace, which lasts as long as the process that holds it.
struct Disk {
    root: PathBuf,
    _holder: Guard,
}

impl Disk {
    /// It holds the state directory of the commands made from now on.
    fn mount(sandbox: &Sandbox, options: &str) -> Disk {
        let mount =
            format!("mkdir disk && mount -t tmpfs -o size=1m,{options} tmpfs disk && echo >mounted && exec cat");
        let holder = Guard::piped(&mut sandbox.program(&["unshare", "--mount", "sh", "-c", &mount]));
        sandbox.written("mounted");
        let root = PathBuf::from(format!("/proc/{}/cwd/disk", holder.id()));
        sandbox.set_env("MCPOPS_STATE_DIR", root.join("state"));
        Disk { root, _holder: holder }
    }

    fn fill(&self) {
        let filled = File::create(self.root.join("filler")).unwrap().write_all(&vec![1; 2 << 20]);
        assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_tap_goes_on_while_its_disk_is_full_and_then_records_the_gap() {
    let sandbox = configured("max_iterations = 100");
    let disk = Disk::mount(&sandbox, "rw");
    let mut caller = Caller::tapped(&sandbox);
    caller.passes(1);
    disk.fill();
    caller.passes(99);
    caller.send("one too many");
    assert_mentions(&caller.receive(), &["limit is 100"]);
    assert_everything_opens(&sandbox);
    assert_mentions(&sandbox.run(&["sessions"]).stderr, &["is full"]);

    fs::remove_file(disk.root.join("filler")).unwrap();
    assert_mentions(&caller.finish(), &["cannot record in"]);
    let session = sandbox.session("s");
    let [counted, dropped] = ["iterations", "dropped_records"].map(|field| session[field].as_u64().unwrap());
    assert!(counted < 100 && dropped >= 2 * (100 - counted), "{session}");
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_run_that_starts_on_a_full_or_read_only_disk_holds_its_cap() {
    for options in ["rw", "ro"] {
        let sandbox = capped();
        let disk = Disk::mount(&sandbox, options);
        if options == "rw" {
            disk.fill();
        }
        sandbox.write("work/mirror", MIRROR);
        let agent = r#"env -i "$0" wrap -- /bin/sh mirror"#;
        let mut caller = Caller::spawn(&mut sandbox.around_script(&["run", "--profile", "capped"], agent));
        caller.passes(CAP);
        caller.meets_the_cap();
        assert_mentions(&caller.client.child.finish().stderr, &["cannot record in"]);
        assert_everything_opens(&sandbox);
    }
}

/// `mcpops ARGS`, on a wall clock that [`set_clock`] moves.
fn on_a_false_clock(sandbox: &Sandbox, args: &[&str]) -> Command {
    // The library follows the file only while its own variable is unset.
    let faketime = ["faketime", "-m", "--exclude-monotonic", "-f", "+0", "env", "-u", "FAKETIME", MCPOPS];
    let mut command = sandbox.program(&[&faketime, args].concat());
    command.env("FAKETIME_TIMESTAMP_FILE", sandbox.root().join("clock")).env("FAKETIME_NO_CACHE", "1");
    command
}

fn set_clock(sandbox: &Sandbox, offset: &str) {
    fs::rename(sandbox.write("clock.new", offset), sandbox.root().join("clock")).unwrap();
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_that_jumps_brings_no_new_budget_and_no_false_alarm() {
    let sandbox = capped();
    set_clock(&sandbox, "+0");
    sandbox.write("work/mirror", MIRROR);
    let run = ["run", "--session", "s", "--profile", "capped", "--", MCPOPS, "wrap", "--", "sh", "mirror"];
    for args in [&[&WRAP[..], &["--", "sh", "mirror"]].concat()[..], &run] {
        let mut caller = Caller::spawn(&mut on_a_false_clock(&sandbox, args));
        let console = Terminal::spawn(&on_a_false_clock(&sandbox, &[]));
        for offset in ["+0", "+2d", "-400d"] {
            set_clock(&sandbox, offset);
            caller.passes(CAP / 3);
        }
        console.wait_for(&format!("{CAP}/{CAP}"));
        assert!(detections(&sandbox.session("s")).is_empty());
        set_clock(&sandbox, "+0");
        caller.meets_the_cap();

        let traffic = sandbox.traffic("s");
        let calls: Vec<_> = traffic.iter().filter(|entry| entry["outcome"] == "ok").collect();
        let days: std::collections::BTreeSet<_> =
            calls.iter().map(|call| &call["time"].as_str().unwrap()[..10]).collect();
        assert!(days.len() >= 3, "the clock did not jump: {days:?}");
        assert!(calls.iter().all(|call| call["latency_ms"].as_f64().unwrap() < 60_000.0));
        sandbox.run(&["kill", "s", "--yes"]).success();
        caller.client.child.finish();
        wait_until("the session to end", || sandbox.json(&["sessions"]) == serde_json::json!([]));
        assert_everything_opens(&sandbox);
    }
}

#[test]
#[ignore = "needs a pid namespace"]
fn as_pid_1_a_kill_leaves_the_orphans_of_other_programs() {
    let sandbox = Sandbox::new();
    let server = "(setsid sh -c 'echo $$ >daemon; exec sleep 60' &); exec sleep 60";
    let namespace = ["unshare", "--pid", "--mount-proc", "--kill-child"];
    let tap = [MCPOPS, "wrap", "--session", "job", "--", "sh", "-c", server];
    let mut container = Guard::piped(&mut sandbox.program(&[&namespace[..], &tap].concat()));
    sandbox.written("daemon");
    let first = container.process().tree()[1].pid.to_string();
    let visit =
        r#"(sleep 60 & echo $! >orphan); "$0" kill job --yes && kill -0 $(cat orphan) && [ ! -e /proc/$(cat daemon) ]"#;
    let enter = ["nsenter", "--target", &first, "--pid", "--mount", "--wd=.", "sh", "-c", visit, MCPOPS];
    assert_mentions(&Guard::spawn(&mut sandbox.program(&enter)).finish().success().stdout, &["ends 2 processes"]);
    container.finish().success();
}
