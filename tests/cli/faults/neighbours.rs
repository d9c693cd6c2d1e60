//! A console, a `watch` or another tap of the session that is stopped or killed.

use rustix::process::Signal;

use super::{CAP, Caller, assert_everything_opens, capped};
use crate::support::{Guard, Terminal, scrape, wait_until};

const FATES: [Signal; 2] = [Signal::STOP, Signal::KILL];

#[test]
fn a_tap_never_waits_for_a_console_and_the_console_catches_up() {
    for fate in FATES {
        let sandbox = capped();
        let mut caller = Caller::tapped(&sandbox);
        caller.passes(1);
        let mut console = Terminal::spawn(&sandbox.command(&[]));
        console.wait_for(&format!("1/{CAP}"));
        console.process().signal(fate);
        caller.passes(CAP - 1);
        caller.meets_the_cap();

        match fate {
            Signal::STOP => console.process().signal(Signal::CONT),
            _ => console = Terminal::spawn(&sandbox.command(&[])),
        }
        console.wait_for(&format!("{CAP}/{CAP}"));
        assert_eq!(caller.finish(), "");
    }
}

#[test]
fn a_tap_never_waits_for_watch_and_files_its_own_incident() {
    for fate in FATES {
        let sandbox = capped();
        let start = || Guard::spawn(&mut sandbox.command(&["watch", "--metrics", "127.0.0.1:0"]));
        let (mut watch, mut caller) = (start(), Caller::tapped(&sandbox));
        caller.passes(1);
        scrape(&watch);
        watch.process().signal(fate);
        caller.passes(CAP - 1);
        caller.meets_the_cap();
        assert_eq!(sandbox.incident_categories(), ["iteration_cap"]);

        if fate == Signal::STOP {
            watch.process().signal(Signal::CONT);
        } else {
            watch.finish().exited(137);
            watch = start();
        }
        let counts_it = |line: &str| line.starts_with("mcpops_incidents_open") && line.ends_with(" 1.0");
        wait_until("the incident to be counted", || scrape(&watch).lines().any(counts_it));
    }
}

#[test]
fn a_tap_never_waits_for_its_sibling_whose_calls_still_count() {
    for fate in FATES {
        let sandbox = capped();
        let [mut caller, mut sibling] = [Caller::tapped(&sandbox), Caller::tapped(&sandbox)];
        caller.passes(1);
        sibling.passes(2);
        sibling.client.child.process().signal(fate);
        Caller::tapped(&sandbox).passes(1);
        caller.passes(CAP - 4);
        caller.meets_the_cap();

        if fate == Signal::STOP {
            sibling.client.child.process().signal(Signal::CONT);
            sibling.meets_the_cap();
        }
        assert_eq!(sandbox.session("s")["iterations"], CAP);
        assert_everything_opens(&sandbox);
    }
}
