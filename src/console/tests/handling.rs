//! Views, orders, marks, and the actions that need more than a yes.

use std::sync::Arc;

use super::{Effect, TestConsole, samples, wants};
use crate::domain::money::Usd;
use crate::domain::view::incident::Incident;
use crate::domain::view::plan::{Containment, Handling, Limit, NewLimits, Request};

fn request(keys: &str) -> Request {
    TestConsole::with(samples::full()).plan(keys).1.request
}

/// Such as "kill a, kill b".
fn in_words(request: &Request) -> String {
    match request {
        Request::Several(parts) => parts.iter().map(in_words).collect::<Vec<_>>().join(", "),
        _ => format!("{} {}", request.verb(), request.target()),
    }
}

#[test]
fn a_key_acts_on_what_is_marked_or_selected() {
    let cases = [
        (" j x", "kill design-mockups, kill 週次-refresh"),
        ("  kk x", "kill intel-scrape"),
        (" \x1bx", "kill intel-scrape"),
        ("/tenant:acme\n*h", "hold design-mockups"),
        ("a", "acknowledge design-mockups-1"),
        (" a", "acknowledge design-mockups-1"),
        ("3*a", "acknowledge design-mockups-1"),
        ("3*x", "kill design-mockups, kill intel-scrape"),
        ("4P", "preflight stitch"),
        ("4A", "accept stitch"),
        ("4h", "hold design-mockups"),
        ("5jp", "purge client_a"),
        ("5x", "kill design-mockups"),
    ];
    for (keys, expected) in cases {
        assert_eq!(in_words(&request(keys)), expected, "{keys:?}");
    }
}

#[test]
fn a_row_that_the_filter_hides_loses_its_mark() {
    assert_eq!(in_words(&request("*/intel\x1bx")), "kill intel-scrape");
}

#[test]
fn a_new_order_moves_neither_the_cursor_nor_the_marks() {
    let mut ui = TestConsole::busy();
    ui.press(" s");
    ui.sees("1 marked  by cost  3 of 5");
    assert_eq!(ui.selected(), "intel-scrape");
    ui.press("g");
    assert_eq!(ui.selected(), "api-refactor");
    ui.press("Sg");
    assert_eq!(ui.selected(), "週次-refresh");
    assert_eq!(in_words(&ui.plan("x").1.request), "kill design-mockups");
}

#[test]
fn a_form_becomes_its_request() {
    let contain = |session: &str, how| Request::Contain { session: session.parse().unwrap(), how };
    let handle = |how| Request::Incident { id: "design-mockups-1".into(), how };
    let extend = |max_iterations, max_cost| {
        contain("intel-scrape", Containment::Extend(NewLimits { max_iterations, max_cost, ..NewLimits::default() }))
    };
    let cases = [
        ("j+\n\n", extend(None, None)),
        ("j+off\n$2\n", extend(Some(Limit(None)), Some(Limit(Usd::from_dollars(2.0))))),
        ("\tb\n", contain("design-mockups", Containment::Block("stitch/list_screens".into()))),
        ("bsite/publish\n", contain("design-mockups", Containment::Unblock("site/publish".into()))),
        ("3tx marks it\n", handle(Handling::Note("x marks it".into()))),
        ("3\nRA bad PNG\n\n", handle(Handling::Resolve { root_cause: Some("A bad PNG".into()), remediation: None })),
    ];
    for (keys, expected) in cases {
        assert_eq!(request(keys), expected, "{keys:?}");
        let sent = serde_json::to_string(&expected).unwrap();
        assert_eq!(serde_json::from_str::<Request>(&sent).unwrap(), expected, "another machine reads the same");
    }
}

#[test]
fn one_enter_too_many_loses_no_typing() {
    let mut ui = TestConsole::busy();
    ui.plan("3RA bad PNG\n\n");
    ui.frame();
    ui.press("\n");
    ui.sees("Cancelled");
    ui.press("R");
    ui.sees("> A bad PNG");
}

#[test]
fn what_cannot_be_done_says_why() {
    let cases = [
        ("+ten\n\n", "ten is not a whole number of calls"),
        ("3t\n", "The note is empty."),
        ("3ja", "another system filed OPS-41"),
        ("ja", "OPS-41"),
        ("jja", "choose an incident first; 3 lists them"),
        ("P", "choose a server first; 4 lists them"),
        ("4jA", "site has no drift to accept"),
        ("4jP", "give it a command or a url"),
        ("5jx", "no live session belongs"),
        ("6x", "choose a session first"),
        ("2s", "stays in the order"),
        ("5 ", "only sessions and incidents"),
        ("G+", "was killed"),
    ];
    for (keys, reason) in cases {
        let mut ui = TestConsole::with(samples::full());
        assert!(ui.press(keys).iter().all(|effect| matches!(effect, Effect::Want(_))), "{keys:?}");
        ui.sees(reason);
    }
}

#[test]
fn a_read_only_console_opens_no_dialog_in_any_view() {
    for view in '1'..='6' {
        for key in "xrh+bpvuatRPA".chars() {
            let mut ui = TestConsole::with(samples::full());
            ui.console.is_read_only = true;
            ui.press(&view.to_string());
            assert_eq!(ui.press(&key.to_string()), []);
            ui.sees("this console is read-only");
        }
    }
}

#[test]
fn the_bell_rings_once_and_only_for_a_new_critical_incident() {
    let (mut ui, mut snapshot) = (TestConsole::with(samples::full()), samples::full());
    assert_eq!(TestConsole::unfed().show(samples::full()).iter().filter(|effect| **effect == Effect::Bell).count(), 0);
    for (id, severity, status, rings) in [
        ("a", "warning", "open", false),
        ("b", "critical", "resolved", false),
        ("c", "sev1", "open", true),
        ("c", "sev1", "open", false),
        ("a", "critical", "open", true),
    ] {
        let incident = &mut Arc::make_mut(&mut snapshot.incidents)[1];
        (incident.id, incident.severity, incident.status) = (id.into(), severity.into(), status.into());
        assert_eq!(ui.show(snapshot.clone()).contains(&Effect::Bell), rings, "{id} {severity}");
    }
}

#[test]
fn until_the_first_key_the_cursor_goes_to_the_trouble() {
    let mut calm = samples::busy();
    calm.sessions.drain(..2);
    for (keys, expected) in [("", "design-mockups"), ("k", "週次-refresh")] {
        let mut ui = TestConsole::with(calm.clone());
        ui.press(keys);
        ui.show(samples::busy());
        assert_eq!(ui.selected(), expected);
    }
}

#[test]
fn an_incidents_evidence_opens_once_the_feed_brings_it() {
    let (mut ui, mut elsewhere) = (TestConsole::busy(), samples::busy());
    elsewhere.traffic = None;
    ui.press("j3");
    ui.show(elsewhere);
    assert_eq!(ui.press("e"), [wants("design-mockups", false)]);
    ui.show(samples::busy());
    ui.sees("Could not process image");
}

#[test]
fn the_evidence_of_a_limit_is_the_sessions_page() {
    let mut ui = TestConsole::with(samples::full());
    assert!(ui.press("je").contains(&wants("intel-scrape", true)));
    ui.sees("Trends");
    assert!(!ui.frame().contains("Calls 9"), "another session's charts must not show");
    assert_eq!(ui.press("\x1b"), [wants("intel-scrape", false)]);
}

#[test]
fn a_ceiling_that_nothing_enforces_is_loud() {
    let mut snapshot = samples::busy();
    Arc::make_mut(&mut snapshot.sessions[2]).has_cost_source = false;
    let mut ui = TestConsole::with(snapshot);
    ui.sees("1 ceiling unenforced");
    ui.sees("▲ ?");
    ui.press("jj");
    ui.sees("Its $0.50 ceiling is NOT enforced");
}

#[test]
fn a_cancelled_note_returns_only_for_the_incidents_that_it_was_written_for() {
    let mut snapshot = samples::busy();
    let first = snapshot.incidents.iter().find(|incident| incident.ours).unwrap().clone();
    snapshot.incidents = ["a", "b", "c"].map(|id| Incident { id: id.into(), ..first.clone() }).to_vec().into();
    let mut ui = TestConsole::with(snapshot);
    ui.press("3  tabout a and b\x1bt");
    ui.sees("about a and b");
    ui.press("\x1b\x1bgj  t");
    ui.sees("Annotate 2 incidents");
    assert!(!ui.frame().contains("about a and b"));
}
