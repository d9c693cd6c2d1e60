//! What the traffic hides, and the room that it gives an error.

use std::sync::Arc;

use super::{TestConsole, samples};
use crate::domain::event::usage::ErrorClass;
use crate::domain::event::{Call, Note, NoteKind, Outcome, Reply, Role};
use crate::domain::id::EntryId;
use crate::domain::view::traffic::{Entry, Item};

const FAILED: Option<Outcome> = Some(Outcome::Error(ErrorClass::Other));

fn call(role: Role, name: &str, outcome: Option<Outcome>, reply: &str) -> (Item, String) {
    let call = Call { server: "shop".into(), name: name.into(), role, ..Call::default() };
    (Item::Call(call, outcome.map(|outcome| Reply::without_result(EntryId(0), outcome, 1))), reply.to_owned())
}

fn note(kind: NoteKind, text: &str) -> (Item, String) {
    (Item::Note(Note { id: EntryId(0), server: "shop".into(), kind, size: 1 }), text.to_owned())
}

fn traffic_of(items: Vec<(Item, String)>) -> TestConsole {
    let mut snapshot = samples::busy();
    let entry =
        |((item, text), id)| Entry { id: EntryId(id), at: snapshot.now, item, request: None, response: Some(text) };
    let entries = items.into_iter().zip(1..).map(entry).collect();
    snapshot.traffic.as_mut().unwrap().1 = Arc::new(entries);
    let mut ui = TestConsole::with(snapshot);
    ui.press("2");
    ui
}

#[test]
fn a_healthy_start_is_hidden_until_asked_for() {
    let mut ui = traffic_of(vec![
        call(Role::Routine, "server/discover", FAILED, "Method not found"),
        call(Role::Routine, "initialize", Some(Outcome::Ok), ""),
        note(NoteKind::Stderr, "Shop server running on stdio"),
        call(Role::Request, "tools/list", Some(Outcome::Ok), ""),
        call(Role::Routine, "subscriptions/listen", None, ""),
    ]);
    ui.sees("Only routine traffic so far.");
    ui.sees("5 routine hidden (i)");
    ui.press("/running\n");
    ui.sees("Shop server");
    ui.press("\x1bi");
    ui.sees("declined");
    assert!(!ui.frame().contains("Method not found"));
    ui.press("/status:error\n");
    ui.sees("Nothing matches the filter.");
}

#[test]
fn trouble_is_never_hidden() {
    let items = vec![
        call(Role::Routine, "server/discover", Some(Outcome::Error(ErrorClass::Auth)), "bad key"),
        call(Role::Routine, "initialize", FAILED, "unsupported"),
        call(Role::Routine, "initialize", None, ""),
        call(Role::Request, "tools/list", FAILED, "broken"),
        call(Role::Tool, "ping", Some(Outcome::Ok), ""),
        note(NoteKind::Stderr, "KeyError: 'shop'"),
        note(NoteKind::Notification, r#"notifications/message {"level":"warning"}"#),
        note(NoteKind::Stderr, "set SHOP_KEY first"),
        note(NoteKind::ServerExit, "exited with status 1"),
    ];
    let count = items.len();
    assert_eq!(traffic_of(items).console.lists.traffic.len(), count);
}

#[test]
fn the_selected_error_is_read_whole_at_80_columns() {
    let text = |number| format!("{}and the cause is last: {number}.", "the upstream said many things, ".repeat(4));
    let mut ui =
        traffic_of((0..40).map(|number| call(Role::Tool, &format!("t{number}"), FAILED, &text(number))).collect());
    ui.sees("last: 39.");
    for number in (0..39).rev() {
        ui.press("k");
        ui.sees(&format!("last: {number}."));
    }
}
