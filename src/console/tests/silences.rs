//! Silences: the header, the form and the requests that it makes.

use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;

use super::{TestConsole, samples};
use crate::domain::view::plan::Request;
use crate::domain::view::silence::{Silence, Terms};
use crate::domain::view::snapshot::Snapshot;

const HOUR: Duration = Duration::from_hours(1);

fn silenced() -> Snapshot {
    let mut snapshot = samples::full();
    let (time, until) = (snapshot.now, snapshot.now + HOUR);
    let (id, filter) = ("3f9a1c07".to_owned(), "session:design-mockups".to_owned());
    snapshot.silences.push(Silence { id, filter, by: "ana".into(), reason: None, time, until, machine: None });
    Arc::make_mut(&mut snapshot.incidents)[0].silenced_until = Some(until);
    snapshot
}

#[test]
fn frames() {
    let mut ui = TestConsole::with(silenced());
    ui.press("3");
    assert_snapshot!("incident", ui.frame());
    ui.press("4m");
    assert_snapshot!("form", ui.frame());
}

#[test]
fn the_header_shows_a_silence_in_every_view_whatever_else_it_has_to_say() {
    let mut ui = TestConsole::with(Snapshot { problems: vec![String::new(); 1000], ..silenced() });
    (ui.console.is_read_only, ui.console.is_stale, ui.size) = (true, true, (60, 16));
    for key in ["", "1", "2", "3", "4", "5", "6", "7", "8", "?", ":"] {
        ui.press(key);
        assert!(ui.frame().lines().next().unwrap().contains("1 silence (m)"), "{}", ui.frame());
    }
}

#[test]
fn the_form_sets_a_silence_for_the_selected_row_or_ends_the_one_that_it_has() {
    let request = |keys: &str| TestConsole::with(silenced()).plan(keys).1.request;
    for (keys, filter) in [("4m\n\n", "server:stitch"), ("5jm\n\n", "tenant:client_a"), ("m\n\n", "job:design-mockups")]
    {
        let terms = Some(Terms { filter: filter.to_owned(), duration: HOUR });
        assert_eq!(request(keys), Request::Silence { id: String::new(), terms });
    }
    assert_eq!(request("3m\n\n"), Request::Silence { id: "3f9a1c07".to_owned(), terms: None });
}

#[test]
fn a_bad_answer_or_a_read_only_console_asks_for_no_plan() {
    let mut ui = TestConsole::with(samples::full());
    ui.press("6");
    assert_eq!(ui.press("m\n\n"), []);
    ui.sees("the filter is empty");
    assert_eq!(ui.press("\t*\nx\n"), []);
    ui.sees("with its unit");
    ui.console.is_read_only = true;
    assert_eq!(ui.press("\x1bm*\n\n").iter().filter(|it| matches!(it, super::Effect::Plan(..))).count(), 0);
}
