//! The search across sessions.

use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;

use super::{TestConsole, samples};
use crate::console::message::{Effect, Message, Ticket};
use crate::console::screen::{Page, Screen};
use crate::console::search::{Stage, Update};
use crate::domain::event::{Call, Outcome, Reply};
use crate::domain::id::{EntryId, Fingerprint, RunId};
use crate::domain::view::search::{self, Hit, Position, Snippet};
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Item, Side};

const TEXT: &str = "The shop said: 429 Rate limit exceeded for this key, so try again in 30 seconds";

fn hit(session: &Summary, hours_ago: u64) -> Arc<Hit> {
    let (id, at) = (EntryId(hours_ago), samples::busy().now - Duration::from_secs(hours_ago * 3_600));
    let call = Call { id, server: "shop".into(), name: "get_sku".into(), ..Call::default() };
    let item = Item::Call(call, Some(Reply::without_result(id, Outcome::Ok, 9_000)));
    Arc::new(Hit {
        position: Position { at, session: Some(session.id.clone()), entry: id },
        session: session.id.clone(),
        run_id: session.run_id.clone(),
        job: session.job.clone(),
        tenant: None,
        entry: Entry { id, at, item, request: Some("{}".to_owned()), response: Some(TEXT.to_owned()) },
        snippet: Snippet::new(Side::Response, TEXT, 19..29),
    })
}

impl TestConsole {
    fn ask(&mut self, keys: &str) -> Ticket {
        let Some(Effect::Search(ticket, _)) = self.press(keys).pop() else { panic!("{keys:?} started no search") };
        ticket
    }

    fn finds(&mut self, ticket: Ticket, stage: Stage, hits: Vec<Arc<Hit>>) {
        let update = Update { page: search::Page { hits, ..Default::default() }, stage, problems: Vec::new() };
        self.console.update(Message::Found(ticket, Box::new(update)));
    }
}

fn hits() -> Vec<Arc<Hit>> {
    samples::busy().sessions.iter().zip([1, 5, 30]).map(|(session, hours)| hit(session, hours)).collect()
}

#[test]
fn frames() {
    let mut ui = TestConsole::busy();
    ui.press("F");
    assert_snapshot!("empty", ui.frame());
    let ticket = ui.ask("rate limit\tage<2d");
    ui.finds(ticket, Stage::Running(Some(40)), hits());
    assert_snapshot!("running_80x24", ui.frame());
    ui.size = (160, 45);
    ui.finds(ticket, Stage::Done, hits());
    assert_snapshot!("done_160x45", ui.frame());
}

#[test]
fn back_cancels_and_keeps_the_hits_and_a_late_update_changes_nothing() {
    let mut ui = TestConsole::busy();
    let (outdated, ticket) = (ui.ask("Fx"), ui.ask("q"));
    ui.finds(outdated, Stage::Done, hits());
    assert!(!ui.frame().contains("Rate limit"));
    ui.finds(ticket, Stage::Running(Some(10)), hits());
    assert_eq!(ui.press("\x1b"), [Effect::CancelSearch]);
    ui.finds(ticket, Stage::Done, Vec::new());
    ui.sees("cancelled");
    ui.sees("1 of 3");
    ui.press("\x1b");
    assert!(ui.console.call_search.is_none());
}

#[test]
fn a_mistake_in_the_filter_is_shown_and_nothing_is_asked() {
    let mut ui = TestConsole::busy();
    assert_eq!(ui.press("F\ttennant:").pop(), Some(Effect::CancelSearch));
    ui.sees("did you mean tenant?");
}

#[test]
fn a_hit_opens_in_its_session_and_back_leads_to_the_same_hit() {
    let mut ui = TestConsole::busy();
    let ticket = ui.ask("Frate");
    ui.finds(ticket, Stage::Done, hits());
    ui.press("↓\n");
    assert_eq!(ui.selected(), hits()[1].session.as_str());
    assert!(matches!(ui.console.screen.page(), Some(Page::Entry(reader)) if reader.matches() == (1, 1)));
    ui.press("\x1b");
    assert!(matches!(ui.console.screen, Screen::Session));
    ui.press("\x1b");
    ui.sees("2 of 3");
}

#[test]
fn no_key_acts_on_another_session_from_the_call_of_one_that_is_not_listed() {
    let mut ui = TestConsole::busy();
    let ticket = ui.ask("Frate");
    let mut gone = samples::session("gone");
    gone.run_id = RunId::new(Fingerprint(404));
    ui.finds(ticket, Stage::Done, vec![hit(&gone, 1)]);
    assert_eq!(ui.press("\nxhr"), []);
    ui.sees("A call of gone, which is not in the list");
    ui.press("\x1b");
    ui.sees("1 of 1");
}
