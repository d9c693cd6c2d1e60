//! The traffic list and a call's page.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use insta::assert_snapshot;
use proptest::prelude::*;

use super::{Effect, TestConsole, samples};
use crate::domain::event::Outcome;
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::traffic::{Entry, Item};

const ORDERS: &str = r#"{"content":[{"type":"text","text":"{\"orders\":[{\"id\":41,\"city\":\"東京\",\"late\":true},{\"id\":42,\"city\":\"Home Bay\",\"late\":false}]}"},{"type":"text","text":"2 orders\nnone at home"}],"isError":false}"#;

fn changed(change: impl FnOnce(&mut Vec<Entry>)) -> Snapshot {
    let mut snapshot = samples::busy();
    change(Arc::make_mut(&mut snapshot.traffic.as_mut().unwrap().1));
    snapshot
}

fn reading(reply: &str) -> TestConsole {
    let mut ui = TestConsole::with(changed(|entries| entries[0].response = Some(reply.to_owned())));
    ui.press("\ng\n");
    ui.frame();
    ui
}

/// A snapshot that holds these calls only.
fn calls(ids: std::ops::Range<u64>) -> Snapshot {
    let call = |first: &Entry, id| Entry { id: EntryId(id), request: Some(format!("call {id}.")), ..first.clone() };
    changed(|entries| *entries = ids.map(|id| call(&entries[0], id)).collect())
}

fn copied(effects: &[Effect]) -> String {
    let [Effect::Copy(clip)] = effects else { panic!("{effects:?}") };
    let sequence = clip.sequence();
    let encoded = sequence.strip_prefix("\x1b]52;c;").unwrap().strip_suffix('\x07').unwrap();
    String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap()
}

#[test]
fn frames() {
    let pages = [("opened", ""), ("folded", "jjjjjj\n"), ("searched", "/home\nn")];
    let lists = [("paused", "\x1b"), ("mistyped", "\x1bG/status:error tol:get_*")];
    for (name, keys) in pages.into_iter().chain(lists) {
        let mut ui = reading(ORDERS);
        ui.press(keys);
        for size in [(80, 24), (200, 50)] {
            ui.size = size;
            assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), ui.frame());
        }
    }
}

#[test]
fn a_pause_holds_its_rows_and_counts_what_it_misses() {
    let mut ui = TestConsole::with(calls(0..5));
    ui.press("f");
    ui.show(calls(3..8));
    ui.show(calls(6..11));
    ui.sees("paused, 6 new");
    ui.sees("call 4.");
    ui.show(calls(20..25));
    ui.sees("paused, 11+ new");
    ui.press("f");
    ui.sees("call 24.");
}

/// The snapshot with one more purge in its audit log.
fn after_a_purge(mut snapshot: Snapshot) -> Snapshot {
    let purge = samples::full().audit.iter().find(|audited| audited.action == "purge").unwrap().clone();
    Arc::make_mut(&mut snapshot.audit).push(AuditedAction { number: 99, ..purge });
    snapshot
}

#[test]
fn a_purge_empties_a_paused_row_and_an_open_call_that_the_feed_has_left_behind() {
    for keys in ["f", "\ng\n"] {
        let mut ui = TestConsole::with(calls(0..2));
        ui.press(keys);
        ui.show(calls(5..9));
        ui.sees("call 0.");
        ui.show(after_a_purge(calls(5..9)));
        assert!(!ui.frame().contains("call 0."), "{keys:?}");
    }
}

#[test]
fn a_purge_spares_excerpts_that_are_still_stored_and_is_heeded_once() {
    let mut ui = TestConsole::with(calls(0..2));
    ui.press("f");
    ui.show(after_a_purge(calls(1..3)));
    ui.show(after_a_purge(calls(5..9)));
    ui.sees("call 1.");
}

#[test]
fn a_purge_on_any_machine_of_a_fleet_empties_paused_rows() {
    let in_fleet = |numbers, purges| {
        let mut machines = samples::fleet().machines.unwrap();
        Arc::make_mut(&mut machines).values_mut().next().unwrap().purges = purges;
        Snapshot { machines: Some(machines), ..calls(numbers) }
    };
    let mut ui = TestConsole::with(in_fleet(0..2, Some(Fingerprint(1))));
    ui.press("f");
    ui.show(in_fleet(5..9, Some(Fingerprint(1))));
    ui.sees("call 0.");
    ui.show(in_fleet(5..9, Some(Fingerprint(2))));
    ui.sees("paused");
    assert!(!ui.frame().contains("call 0."));
}

#[test]
fn a_purge_has_the_list_of_writes_read_again() {
    let mut ui = TestConsole::busy();
    let asked = ui.press("w");
    assert!(matches!(asked[..], [Effect::Survey(_)]));
    assert_eq!(ui.show(after_a_purge(samples::busy())), asked);
}

#[test]
fn a_pending_call_is_timed_and_its_page_fills_in() {
    let mut ui = TestConsole::busy();
    ui.sees("1 pending for 23 s");
    ui.press("\nf\n");
    ui.sees("None yet.");
    ui.show(changed(|entries| {
        let id = entries.pop().unwrap().id;
        entries.push(Entry { id, ..entries[0].clone() });
    }));
    ui.sees("<main>Welcome</main>");
    ui.press("\x1b");
    assert!(!ui.frame().contains(" pending"));
}

#[test]
fn a_search_unfolds_its_match_and_wraps_round_both_sides() {
    let mut ui = reading(ORDERS);
    ui.press("z");
    assert!(!ui.frame().contains("Home Bay"));
    ui.press("/HOME\n");
    ui.sees("Home Bay");
    for (key, place) in [("", "2 of 3"), ("n", "3 of 3"), ("n", "1 of 3"), ("N", "3 of 3")] {
        ui.press(key);
        ui.sees(place);
    }
    assert_eq!(ui.press("/xq"), []);
    ui.sees("no match");
    ui.press("\x1b");
    ui.sees("Request");
}

#[test]
fn a_match_is_reached_in_a_line_taller_than_the_screen() {
    let mut ui = reading(&format!("{}needle", "hay ".repeat(1_000)));
    ui.press("/needl\n");
    ui.sees("needle");
}

#[test]
fn a_copy_takes_the_side_in_use_and_says_so() {
    let mut ui = reading(ORDERS);
    assert_eq!(copied(&ui.press("c")), ORDERS);
    assert_eq!(copied(&ui.press("\tc")), r#"{"screen":"home"}"#);
    ui.sees("Sent the request's excerpt (17 B)");
    assert_eq!(copied(&reading("a\x1b[201~\x03b\nc").press("c")), "ab\nc");
    assert_eq!(copied(&reading(&"é".repeat(20_000)).press("c")).len(), 32_000);
    let mut ui = reading("");
    assert_eq!(ui.press("c"), []);
    ui.sees("nothing to copy");
}

#[test]
fn a_mistaken_filter_keeps_the_rows_and_the_prompt() {
    let mut ui = TestConsole::busy();
    ui.press("/cost>1 tennat:acme\n");
    ui.sees("did you mean tenant?");
    ui.sees("api-refactor");
    assert!(!ui.frame().contains("週次-refresh"));
}

#[test]
fn traffic_has_its_sessions_tenant() {
    let mut ui = TestConsole::busy();
    ui.press("\n/tenant:acme status:error\n");
    ui.sees("1 of 1");
}

#[test]
fn a_failed_calls_row_shows_the_errors_own_words() {
    let mut ui = TestConsole::with(changed(|entries| {
        let Item::Call(_, Some(reply)) = &mut entries[0].item else { panic!("no reply") };
        reply.outcome = Outcome::Refused;
        entries[0].response = Some(r#"{"content":[{"type":"text","text":"Over quota"}],"isError":true}"#.into());
    }));
    ui.sees("Over quota");
}

proptest! {
    #[test]
    fn any_keys_read_any_excerpt(keys in "[jkgGznNcf/é\n\t]{0,14}", cut in 0..ORDERS.len(), width in 60..120u16) {
        let mut ui = reading(crate::domain::text::prefix(ORDERS, cut));
        ui.size = (width, 16);
        ui.press(&keys);
        ui.sees("Reply");
    }
}
