//! The traffic list and a call's page.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use insta::assert_snapshot;
use proptest::prelude::*;

use super::{Desk, Effect, samples};
use crate::domain::deed::Deed;
use crate::domain::event::Outcome;
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::snapshot::Snapshot;
use crate::domain::traffic::{Entry, Item};

const ORDERS: &str = r#"{"content":[{"type":"text","text":"{\"orders\":[{\"id\":41,\"city\":\"東京\",\"late\":true},{\"id\":42,\"city\":\"Home Bay\",\"late\":false}]}"},{"type":"text","text":"2 orders\nnone at home"}],"isError":false}"#;

fn changed(change: impl FnOnce(&mut Vec<Entry>)) -> Snapshot {
    let mut snapshot = samples::busy();
    change(Arc::make_mut(&mut snapshot.traffic.as_mut().unwrap().1));
    snapshot
}

fn reading(reply: &str) -> Desk {
    let mut desk = Desk::with(changed(|entries| entries[0].response = Some(reply.to_owned())));
    desk.press("\ng\n");
    desk.frame();
    desk
}

/// A feed that holds these calls only.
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
        let mut desk = reading(ORDERS);
        desk.press(keys);
        for size in [(80, 24), (200, 50)] {
            desk.size = size;
            assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), desk.frame());
        }
    }
}

#[test]
fn a_pause_holds_its_rows_and_counts_what_it_misses() {
    let mut desk = Desk::with(calls(0..5));
    desk.press("f");
    desk.show(calls(3..8));
    desk.show(calls(6..11));
    desk.sees("paused, 6 new");
    desk.sees("call 4.");
    desk.show(calls(20..25));
    desk.sees("paused, 11+ new");
    desk.press("f");
    desk.sees("call 24.");
}

/// As the feed shows it once the log has one more purge.
fn after_a_purge(mut snapshot: Snapshot) -> Snapshot {
    let purge = samples::full().audit.iter().find(|deed| deed.action == "purge").unwrap().clone();
    Arc::make_mut(&mut snapshot.audit).push(Deed { number: 99, ..purge });
    snapshot
}

#[test]
fn a_purge_empties_a_paused_row_and_an_open_call_that_the_feed_has_left_behind() {
    for keys in ["f", "\ng\n"] {
        let mut desk = Desk::with(calls(0..2));
        desk.press(keys);
        desk.show(calls(5..9));
        desk.sees("call 0.");
        desk.show(after_a_purge(calls(5..9)));
        assert!(!desk.frame().contains("call 0."), "{keys:?}");
    }
}

#[test]
fn a_purge_spares_excerpts_that_are_still_stored_and_is_heeded_once() {
    let mut desk = Desk::with(calls(0..2));
    desk.press("f");
    desk.show(after_a_purge(calls(1..3)));
    desk.show(after_a_purge(calls(5..9)));
    desk.sees("call 1.");
}

#[test]
fn a_purge_on_any_machine_of_a_fleet_empties_paused_rows() {
    let in_fleet = |numbers, purges| {
        let mut machines = samples::fleet().machines.unwrap();
        Arc::make_mut(&mut machines).values_mut().next().unwrap().purges = purges;
        Snapshot { machines: Some(machines), ..calls(numbers) }
    };
    let mut desk = Desk::with(in_fleet(0..2, Some(Fingerprint(1))));
    desk.press("f");
    desk.show(in_fleet(5..9, Some(Fingerprint(1))));
    desk.sees("call 0.");
    desk.show(in_fleet(5..9, Some(Fingerprint(2))));
    desk.sees("paused");
    assert!(!desk.frame().contains("call 0."));
}

#[test]
fn a_purge_has_the_list_of_writes_read_again() {
    let mut desk = Desk::busy();
    let asked = desk.press("w");
    assert!(matches!(asked[..], [Effect::Survey(_)]));
    assert_eq!(desk.show(after_a_purge(samples::busy())), asked);
}

#[test]
fn a_pending_call_is_timed_and_its_page_fills_in() {
    let mut desk = Desk::busy();
    desk.sees("1 pending for 23 s");
    desk.press("\nf\n");
    desk.sees("None yet.");
    desk.show(changed(|entries| {
        let id = entries.pop().unwrap().id;
        entries.push(Entry { id, ..entries[0].clone() });
    }));
    desk.sees("<main>Welcome</main>");
    desk.press("\x1b");
    assert!(!desk.frame().contains("pending"));
}

#[test]
fn a_search_unfolds_its_match_and_wraps_round_both_sides() {
    let mut desk = reading(ORDERS);
    desk.press("z");
    assert!(!desk.frame().contains("Home Bay"));
    desk.press("/HOME\n");
    desk.sees("Home Bay");
    for (key, place) in [("", "2 of 3"), ("n", "3 of 3"), ("n", "1 of 3"), ("N", "3 of 3")] {
        desk.press(key);
        desk.sees(place);
    }
    assert_eq!(desk.press("/xq"), []);
    desk.sees("no match");
    desk.press("\x1b");
    desk.sees("Request");
}

#[test]
fn a_match_is_reached_in_a_line_taller_than_the_screen() {
    let mut desk = reading(&format!("{}needle", "hay ".repeat(1_000)));
    desk.press("/needl\n");
    desk.sees("needle");
}

#[test]
fn a_copy_takes_the_side_in_use_and_says_so() {
    let mut desk = reading(ORDERS);
    assert_eq!(copied(&desk.press("c")), ORDERS);
    assert_eq!(copied(&desk.press("\tc")), r#"{"screen":"home"}"#);
    desk.sees("Sent the request's excerpt (17 B)");
    assert_eq!(copied(&reading("a\x1b[201~\x03b\nc").press("c")), "ab\nc");
    assert_eq!(copied(&reading(&"é".repeat(20_000)).press("c")).len(), 32_000);
    let mut desk = reading("");
    assert_eq!(desk.press("c"), []);
    desk.sees("nothing to copy");
}

#[test]
fn a_mistaken_filter_keeps_the_rows_and_the_prompt() {
    let mut desk = Desk::busy();
    desk.press("/cost>1 tennat:acme\n");
    desk.sees("did you mean tenant?");
    desk.sees("api-refactor");
    assert!(!desk.frame().contains("週次-refresh"));
}

#[test]
fn traffic_has_its_sessions_tenant() {
    let mut desk = Desk::busy();
    desk.press("\n/tenant:acme status:error\n");
    desk.sees("1 of 1");
}

#[test]
fn a_failed_calls_row_shows_the_errors_own_words() {
    let mut desk = Desk::with(changed(|entries| {
        let Item::Call(_, Some(reply)) = &mut entries[0].item else { panic!("no reply") };
        reply.outcome = Outcome::Refused;
        entries[0].response = Some(r#"{"content":[{"type":"text","text":"Over quota"}],"isError":true}"#.into());
    }));
    desk.sees("Over quota");
}

proptest! {
    #[test]
    fn any_keys_read_any_excerpt(keys in "[jkgGznNcf/é\n\t]{0,14}", cut in 0..ORDERS.len(), width in 60..120u16) {
        let mut desk = reading(crate::domain::text::prefix(ORDERS, cut));
        desk.size = (width, 16);
        desk.press(&keys);
        desk.sees("Reply");
    }
}
