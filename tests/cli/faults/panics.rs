//! Panics, which `MCPOPS_PANIC_ON` causes in a debug build.

use super::{CAP, Caller, capped, configured};
use crate::support::{Terminal, assert_mentions};

#[test]
fn a_message_whose_inspection_panics_passes_and_still_counts() {
    let sandbox = capped();
    sandbox.set_env("MCPOPS_PANIC_ON", "plain");
    let mut caller = Caller::tapped(&sandbox);
    caller.passes(CAP);
    caller.meets_the_cap();
    let session = sandbox.session("s");
    assert_eq!([&session["iterations"], &session["dropped_records"]], [CAP, 2 * CAP + 1]);
    assert_mentions(&caller.finish(), &["an inspector failed, and traffic goes on"]);
}

#[test]
fn a_panic_opens_no_gate_and_passes_no_unsigned_reply() {
    for (setting, words) in [("review", "could not be inspected"), ("require_signed", "isError")] {
        let sandbox = configured(&format!("[servers.files]\n{setting} = ['*']"));
        sandbox.set_env("MCPOPS_PANIC_ON", "unseen");
        let mut caller = Caller::tapped(&sandbox);
        caller.send("unseen");
        let answer = caller.receive();
        assert!(answer.contains(words) && !answer.contains("é unseen"), "{answer}");
    }
}

#[test]
fn a_console_that_panics_gives_the_terminal_back_and_costs_no_call() {
    let sandbox = capped();
    let mut caller = Caller::tapped(&sandbox);
    caller.passes(1);
    sandbox.set_env("MCPOPS_PANIC_ON", "a frame of the console");
    let mut console = Terminal::spawn(&sandbox.command(&[]));
    assert_eq!(console.wait_exit(), 101);
    assert!(console.is_restored());
    assert_mentions(&console.screen(), &["panicked"]);
    caller.passes(CAP - 1);
    caller.meets_the_cap();
}
