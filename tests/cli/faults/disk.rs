//! A state directory that is full, cannot be written, or has gone. `real::faults` fills a real filesystem.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::{CAP, Caller, MIRROR, assert_everything_opens, capped};
use crate::support::{Sandbox, assert_mentions, output, wait_until};

/// Mode bits do not bind root, and this does.
fn limit_file_size(caller: &Caller, bytes: Option<u64>) {
    let (pid, usual) = (Pid::from_child(&caller.client.child), getrlimit(Resource::Fsize));
    prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes.or(usual.current), ..usual }).unwrap();
}

fn journal_size(sandbox: &Sandbox) -> u64 {
    sandbox.state().join("sessions/s/journal.jsonl").metadata().unwrap().len()
}

fn without_a_state_directory() -> Sandbox {
    let sandbox = capped();
    sandbox.write("home/.local", "a file, in which no folder can be made");
    sandbox
}

/// A run whose agent starts a tap with no environment, after `first`.
fn run_with_a_stripped_tap(sandbox: &Sandbox, first: &str) -> Caller {
    sandbox.write("work/mirror", MIRROR);
    let agent = format!(r#"{first}; env -i "$0" wrap -- /bin/sh mirror"#);
    Caller::spawn(&mut sandbox.around_script(&["run", "--session", "s", "--profile", "capped"], &agent))
}

#[test]
fn a_disk_that_fills_costs_records_and_the_journal_says_so_once_it_has_room() {
    // With a little room, the first record that fails is torn.
    for room in [0, 20] {
        let sandbox = capped();
        let mut caller = Caller::tapped(&sandbox);
        caller.passes(2);
        limit_file_size(&caller, Some(journal_size(&sandbox) + room));
        caller.passes(CAP - 2);
        caller.meets_the_cap();
        wait_until("the warning", || caller.client.child.stderr().contains("cannot record in"));
        assert_everything_opens(&sandbox);

        limit_file_size(&caller, None);
        caller.meets_the_cap();
        assert_eq!(caller.finish().matches("cannot record in").count(), 1);
        let dropped = sandbox.session("s")["dropped_records"].as_u64().unwrap();
        assert!(dropped >= 2 * (CAP as u64 - 2), "{dropped}");
    }
}

#[test]
fn a_file_size_limit_still_ends_the_server_as_it_would_without_a_tap() {
    let server = "ulimit -f 0; echo x >file";
    let sandbox = capped();
    let direct = output(&mut sandbox.script(server)).status;
    assert_eq!(output(&mut sandbox.around_script(&["wrap"], server)).status, direct);
}

#[test]
fn a_state_directory_that_cannot_be_made_costs_only_the_record() {
    let sandbox = without_a_state_directory();
    let mut caller = Caller::tapped(&sandbox);
    caller.passes(CAP);
    caller.meets_the_cap();
    assert_mentions(&caller.finish(), &["cannot record in", ".local", "counts on its own"]);
}

#[test]
fn a_state_directory_that_is_deleted_under_its_taps_leaves_them_one_cap() {
    let sandbox = capped();
    let mut callers = [Caller::tapped(&sandbox), Caller::tapped(&sandbox)];
    callers.iter_mut().for_each(|caller| caller.passes(1));
    wait_until("the deletion", || fs::remove_dir_all(sandbox.state()).is_ok());
    callers.iter_mut().for_each(|caller| caller.passes(CAP / 2 - 1));
    for mut caller in callers {
        caller.meets_the_cap();
        assert_mentions(&caller.finish(), &["cannot record in"]);
    }
    assert_everything_opens(&sandbox);
}

#[test]
fn a_tap_with_no_environment_keeps_its_runs_limits_with_no_state_directory() {
    let sandbox = without_a_state_directory();
    let mut caller = run_with_a_stripped_tap(&sandbox, "true");
    caller.passes(CAP);
    caller.meets_the_cap();
    assert_mentions(&caller.client.child.finish().stderr, &["cannot record in"]);
}

#[test]
fn a_tap_that_starts_after_the_state_directory_was_deleted_keeps_its_runs_limits() {
    let sandbox = capped();
    let mut caller = run_with_a_stripped_tap(&sandbox, "until rm -rf ~/.local; do :; done");
    caller.passes(CAP);
    caller.meets_the_cap();
    assert_eq!(sandbox.session("s")["iterations"], CAP);
    wait_until("the run's warning", || caller.client.child.stderr().contains("its journal was deleted"));
}
