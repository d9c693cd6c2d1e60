//! Reviews, samples, the blast radius and rollback.

use std::sync::Arc;

use insta::assert_snapshot;

use super::{Effect, Message, TestConsole, samples};
use crate::domain::event::tenancy::Tenancy;
use crate::domain::event::{Outcome, ToolRef};
use crate::domain::view::plan::{Progress, Request};
use crate::domain::view::summary::State;
use crate::domain::view::traffic::Item;
use crate::domain::view::writes::{Radius, Write};

#[test]
fn a_pending_review_shows_everywhere_and_one_key_opens_it() {
    let mut snapshot = samples::busy();
    Arc::make_mut(&mut snapshot.sessions[3]).has_pending_review = true;
    let first = Arc::make_mut(&mut snapshot.sessions[0]);
    (first.state, first.can_be_released, first.findings) = (State::Held, true, Vec::new());
    let entry = &mut Arc::make_mut(&mut snapshot.traffic.as_mut().unwrap().1)[0];
    entry.request = Some(r#"{"sku":"B-7","text":"Ready, set, splash!"}"#.into());
    if let Item::Call(call, Some(reply)) = &mut entry.item {
        (call.name, call.read_only, reply.tenancy) = ("update_text".into(), false, Tenancy::Verified);
    }
    let mut ui = TestConsole::with(snapshot);
    assert_snapshot!("pending_review", ui.frame());
    ui.press("?");
    ui.sees("REVIEW (v): api-refactor waits");
    let review = |approve| Request::Review { session: "api-refactor".parse().unwrap(), approve };
    assert_eq!(ui.plan("v").1.request, review(true));
    ui.sees("m reject instead");
    assert_eq!(ui.plan("m").1.request, review(false));
}

#[test]
fn an_incident_leads_to_its_writes_and_their_rollback() {
    let mut snapshot = samples::busy();
    Arc::make_mut(&mut snapshot.sessions[0]).state = State::Held;
    let (at, session) = (snapshot.now, snapshot.sessions[0].id.clone());
    let mut ui = TestConsole::with(snapshot);
    assert_eq!(ui.press("\t\tw"), [Effect::Survey("design-mockups-1".into())]);
    let write = |sku| Write {
        at,
        tool: ToolRef { server: "catalog".into(), tool: "update_text".into() },
        tenant: "acme".parse().ok(),
        target: Some(format!("sku=B-{sku}")),
        arguments: None,
        outcome: Some(Outcome::Ok),
    };
    let radius = Radius { session, since: Some(at), writes: (1..=3).map(write).collect() };
    ui.console.update(Message::Surveyed("design-mockups-1".into(), Ok(radius)));
    ui.console.update(Message::Surveyed("another".into(), Err("too late".into())));
    assert_snapshot!("blast_radius", ui.frame());
    let (ticket, _) = ui.plan("u");
    ui.console.update(Message::Progress(ticket, Progress { step: "restoring".into(), done: 1, total: 3 }));
    ui.sees("░ 1 of 3");
    ui.console.update(Message::Finished(ticket, samples::outcome(true, "1 skipped.")));
    ui.sees("one detail");
}
