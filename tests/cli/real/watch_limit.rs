//! The inotify limit, reached after the start. A user namespace has a limit of its own, so the machine's is untouched.

use std::fs;

use crate::faults::{CAP, Caller, capped};
use crate::support::{Guard, MCPOPS, Sandbox, Terminal, wait_until};
use crate::transcripts::{claude, now, turn};

const LIMIT: usize = 12;

fn with_few_watches(sandbox: &Sandbox, args: &[&str]) -> std::process::Command {
    let script = format!(r#"echo {LIMIT} >/proc/sys/user/max_inotify_watches && exec "$@""#);
    let namespace = ["unshare", "--user", "--map-root-user", "sh", "-c", &script, "sh", MCPOPS];
    sandbox.program(&[&namespace, args].concat())
}

/// Returns the last folder, which cannot have got a watch.
fn use_up_watches(below: &std::path::Path) -> std::path::PathBuf {
    (0..=LIMIT).for_each(|number| fs::create_dir(below.join(number.to_string())).unwrap());
    below.join(LIMIT.to_string())
}

#[test]
#[ignore = "needs a user namespace"]
fn the_console_says_so_and_still_sees_new_transcripts_and_journals() {
    let sandbox = capped();
    let projects = claude(&sandbox, "first", &[turn(now(), "m1", 1)]).ancestors().nth(2).unwrap().to_owned();
    let mut console = Terminal::sized(&with_few_watches(&sandbox, &[]), 200, 40);
    console.wait_for("first");

    let unwatched = use_up_watches(&projects);
    console.wait_for("1 problem");
    console.send("!");
    console.wait_for("inotify limit");
    console.send("\x1b");
    sandbox.write(unwatched.join("second.jsonl"), format!("{}\n", turn(now(), "m2", 1)));
    console.wait_for("second");
    let mut caller = Caller::tapped(&sandbox);
    for calls in 1..=2 {
        caller.passes(1);
        console.wait_for(&format!("{calls}/{CAP}"));
    }
}

#[test]
#[ignore = "needs a user namespace"]
fn watch_says_so_and_still_sees_new_incidents() {
    let sandbox = Sandbox::new();
    let incident = |title: &str| format!(r#"{{"title": "{title}", "status": "open"}}"#);
    let folder = sandbox.state().join("incidents");
    sandbox.write(folder.join("a.json"), incident("first trouble"));
    let watch = Guard::spawn(&mut with_few_watches(&sandbox, &["watch"]));
    let says = |words: &str| wait_until(words, || watch.stderr().contains(words));
    says("first trouble");

    let unwatched = use_up_watches(&folder);
    says("fs.inotify.max_user_watches");
    sandbox.write(unwatched.join("b.json"), incident("second trouble"));
    says("second trouble");
}
