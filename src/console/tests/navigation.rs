//! Moving, filtering and following.

use std::sync::Arc;

use super::{Effect, TestConsole, samples, wants};
use crate::domain::id::{Fingerprint, RunId};
use crate::domain::view::snapshot::Snapshot;

#[test]
fn the_cursor_follows_its_session_through_a_new_order() {
    let mut ui = TestConsole::busy();
    assert_eq!(ui.press("j"), [wants("intel-scrape", false)]);
    let mut snapshot = samples::busy();
    snapshot.sessions.reverse();
    assert_eq!(ui.show(snapshot), []);
    assert_eq!(ui.selected(), "intel-scrape");
}

#[test]
fn the_cursor_follows_the_worst_session_until_the_first_key() {
    let mut swapped = samples::busy();
    swapped.sessions.swap(0, 1);
    let mut ui = TestConsole::busy();
    ui.show(swapped.clone());
    assert_eq!(ui.selected(), "intel-scrape");
    ui.show(samples::busy());
    ui.press("?\x1b");
    ui.show(swapped);
    assert_eq!(ui.selected(), "design-mockups");
}

#[test]
fn the_cursor_and_the_marks_do_not_pass_to_a_new_run_of_the_same_name() {
    let (mut ui, mut snapshot) = (TestConsole::busy(), samples::busy());
    ui.press(" k");
    let mut old = (*snapshot.sessions[0]).clone();
    old.id = "design-mockups.1".parse().unwrap();
    snapshot.sessions.push(Arc::new(old));
    Arc::make_mut(&mut snapshot.sessions[0]).run_id = RunId::new(Fingerprint(2));
    ui.show(snapshot);
    assert_eq!((ui.selected(), ui.console.lists.marked_sessions().count()), ("design-mockups.1", 0));
}

#[test]
fn the_footer_offers_only_keys_that_work() {
    let mut ui = TestConsole::busy();
    ui.size = (200, 50);
    let mut footer_after = |keys| {
        ui.press(keys);
        ui.frame().lines().last().unwrap().to_owned()
    };
    let [troubled, healthy, killed] = ["", "jj", "G"].map(&mut footer_after);
    assert!(troubled.contains("x kill") && troubled.contains("e evidence") && troubled.contains("a ack"), "{troubled}");
    assert!(healthy.contains("x kill") && !healthy.contains("evidence") && !healthy.contains("ack"), "{healthy}");
    assert!(!killed.contains("hold") && !killed.contains("extend"), "{killed}");
    assert!(!footer_after("/nothing-matches\n").contains("open"));
}

#[test]
fn one_sessions_traffic_never_shows_under_another() {
    let mut ui = TestConsole::busy();
    ui.sees("get_screen_code");
    ui.press("j");
    assert!(!ui.frame().contains("get_screen_code"));
}

#[test]
fn a_filter_narrows_as_it_is_typed_and_its_letters_do_not_act() {
    let mut ui = TestConsole::busy();
    let effects = ui.press("/REFR xq");
    assert!(effects.iter().all(|effect| matches!(effect, Effect::Want(_))));
    ui.sees("Nothing matches the filter.");
    ui.press("\x1b/ok !tapped\n");
    assert_eq!((ui.console.lists.sessions.len(), ui.selected()), (1, "api-refactor"));
    ui.press("\x1b");
    assert_eq!((ui.console.lists.sessions.len(), ui.selected()), (5, "api-refactor"));
}

#[test]
fn traffic_follows_the_newest_entry_until_the_cursor_moves() {
    let mut earlier = samples::busy();
    Arc::make_mut(&mut earlier.traffic.as_mut().unwrap().1).truncate(2);
    for (keys, expected) in [("\t", "list_screens"), ("\tk", "get_screen_code"), ("\tkG", "list_screens")] {
        let mut ui = TestConsole::with(earlier.clone());
        ui.press(keys);
        ui.show(samples::busy());
        assert_eq!(ui.console.lists.entry().unwrap().name(), expected);
    }
}

#[test]
fn new_incidents_come_into_sight() {
    let (mut ui, mut snapshot) = (TestConsole::busy(), samples::busy());
    ui.frame();
    let incidents = Arc::make_mut(&mut snapshot.incidents);
    incidents.insert(0, incidents[0].clone());
    (incidents[0].id, incidents[0].title) = ("new".into(), "Just filed".into());
    ui.show(snapshot);
    ui.sees("Just filed");
}

#[test]
fn the_evidence_is_one_key_away_and_outlasts_the_feed() {
    let mut ui = TestConsole::busy();
    ui.press("e");
    ui.show(samples::empty());
    ui.sees("Could not process image");
}

#[test]
fn the_last_of_thousands_of_sessions_can_be_reached() {
    let mut snapshot = samples::empty();
    snapshot.sessions = (1..=15_000).map(|number| Arc::new(samples::session(&format!("job-{number}")))).collect();
    let mut ui = TestConsole::with(snapshot);
    ui.press("G");
    ui.sees("▶ job-15000");
    ui.sees("15000 of 15000");
}

#[test]
fn a_snapshot_is_worth_a_frame_only_if_it_differs_or_the_second_has_turned() {
    let shown = samples::full();
    let is_news = |change: fn(&mut Snapshot)| {
        let mut next = shown.clone();
        change(&mut next);
        !next.looks_like(&shown)
    };
    assert!(!is_news(|next| next.now.0 += 500));
    assert!(is_news(|next| next.now.0 += 1_000));
    assert!(is_news(|next| Arc::make_mut(&mut next.sessions[3]).iterations += 1));
    assert!(is_news(|next| next.problems.push("unreadable".into())));
}
