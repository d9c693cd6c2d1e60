//! The command palette.

use insta::assert_snapshot;
use strum::VariantArray;

use super::{TestConsole, samples};
use crate::console::screen::Panel;

#[test]
fn frames() {
    let mut ui = TestConsole::busy();
    ui.press(":");
    assert_snapshot!("all", ui.frame());
    ui.press("acc");
    assert_snapshot!("unavailable", ui.frame());
}

#[test]
fn every_view_is_found_by_its_name() {
    for view in Panel::VARIANTS {
        let mut ui = TestConsole::with(samples::full());
        ui.press(&format!("3:{}\n", <&str>::from(view)));
        assert_eq!(ui.console.screen.tab(), *view);
    }
}

#[test]
fn a_command_shows_the_plan_that_its_key_would() {
    for (typed, key) in [("kl", "x"), ("RECOV", "r"), ("release", "h"), ("ack", "a")] {
        let by_key = TestConsole::busy().plan(key).1.request;
        assert_eq!(TestConsole::busy().plan(&format!(":{typed}\n")).1.request, by_key, "{typed}");
    }
}

#[test]
fn typing_acts_on_nothing_and_read_only_holds() {
    let mut ui = TestConsole::busy();
    assert_eq!(ui.press(":xqxq\n"), []);
    ui.sees("No command matches.");
    ui.console.is_read_only = true;
    assert_eq!(ui.press("\x1b:kill\n"), []);
    ui.sees("this console is read-only");
}
