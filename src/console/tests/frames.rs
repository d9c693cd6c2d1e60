//! What each screen looks like.

use std::sync::Arc;

use crossterm::event::Event;
use insta::assert_snapshot;
use proptest::prelude::*;

use super::{TestConsole, samples};
use crate::console::message::Message;
use crate::domain::view::plan::{Progress, PurgeScope, Request, Uncertain};

fn at_both_sizes(name: &str, ui: &mut TestConsole) {
    for size in [(200, 50), (80, 24)] {
        ui.size = size;
        assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), ui.frame());
    }
}

#[test]
fn views() {
    let views = [
        ("overview", ""),
        ("session", "\n"),
        ("call", "\ng\n"),
        ("details", "d"),
        ("incident", "\t\t\n"),
        ("help", "?"),
        ("traffic_view", "2"),
        ("incidents_view", "3"),
        ("servers_view", "4"),
        ("tenants_view", "5"),
        ("audit_view", "6"),
        ("marked", "  "),
        ("resolve", "3RA bad PNG"),
        ("extend", "j+"),
    ];
    for (name, keys) in views {
        let mut ui = TestConsole::with(samples::full());
        ui.press(keys);
        at_both_sizes(name, &mut ui);
    }
    at_both_sizes("welcome", &mut TestConsole::with(samples::empty()));
}

#[test]
fn a_fleet_with_a_stale_machine() {
    let mut ui = TestConsole::with(samples::fleet());
    ui.press("Gx");
    at_both_sizes("fleet", &mut ui);
}

#[test]
fn kill_and_recover_dialogs() {
    for (name, key) in [("kill", "x"), ("recover_task", "r")] {
        let mut ui = TestConsole::busy();
        ui.plan(key);
        assert_snapshot!(name, ui.frame());
    }
}

#[test]
fn the_purge_wizard() {
    let mut ui = TestConsole::busy();
    ui.press("p");
    assert_snapshot!("purge_tenant", ui.frame());
    let (ticket, _) = ui.plan("client_a\n");
    at_both_sizes("purge_plan", &mut ui);
    ui.press("client_a\n");
    ui.console.update(Message::Progress(ticket, Progress { step: "style guides".into(), done: 10, total: 30 }));
    ui.sees("░ 10 of 30");
    ui.console.update(Message::Finished(ticket, samples::outcome(true, "Purged client_a.")));
    assert_snapshot!("purge_done", ui.frame());
}

#[test]
fn the_purge_wizard_asks_about_what_is_uncertain() {
    let mut ui = TestConsole::busy();
    let (ticket, _) = ui.plan("pacme\n");
    let uncertain = ["globex/competitors/acme.json", "acme corp.json"].map(|entry| Uncertain {
        cache: "style guides".into(),
        entry: entry.into(),
        reason: "the id may be the start of a longer one".into(),
        ..Uncertain::default()
    });
    let scope = PurgeScope { uncertain: uncertain.into(), erasable_transcripts: 3, ..PurgeScope::default() };
    let plan = samples::plan(Request::Purge { tenant: "acme".parse().unwrap(), scope });
    ui.console.update(Message::Planned(ticket, Ok(plan)));
    ui.frame();
    ui.press("jm");
    assert_snapshot!("purge_uncertain", ui.frame());
}

#[test]
fn ascii_terminals_get_only_ascii() {
    let mut ui = TestConsole::busy();
    ui.theme.is_ascii = true;
    let frame = ui.frame();
    assert!(frame.is_ascii());
    assert_snapshot!("ascii", frame);
}

#[test]
fn charts_and_trees_have_an_ascii_form() {
    for keys in ["\n", "dG"] {
        let mut ui = TestConsole::with(samples::full());
        ui.theme.is_ascii = true;
        ui.press(keys);
        assert_eq!(ui.frame().replace("? help", "").matches('?').count(), 0, "{}", ui.frame());
    }
}

#[test]
fn the_details_show_the_recovery_chain() {
    let mut snapshot = samples::full();
    Arc::make_mut(&mut snapshot.sessions[0]).recovery_of = "nightly-report".parse().ok();
    let mut ui = TestConsole::with(snapshot);
    ui.press("dG");
    ui.sees("nightly-report  ■ killed  17 calls, $0.52");
    ui.sees("╰ design-mockups  ✖ stuck  9 calls");
}

#[test]
fn the_header_says_why_the_picture_is_incomplete() {
    let mut snapshot = samples::busy();
    snapshot.problems.push("cannot read /srv/ops/incidents: permission denied".into());
    Arc::make_mut(&mut snapshot.sessions[1]).dropped_records = 3;
    let mut ui = TestConsole::with(snapshot);
    ui.console.update(Message::FeedSilent);
    ui.sees("✖ stale  ▲ 1 problem, 3 dropped (!)");
    ui.press("!");
    ui.sees("permission denied");
    ui.sees("intel-scrape lost 3 records");
}

#[test]
fn outside_text_stays_text() {
    let hostile = "be\x1b[2J\x1b]0;title\x07fore\u{9b}\u{202e}";
    let mut snapshot = samples::busy();
    let incident = &mut Arc::make_mut(&mut snapshot.incidents)[0];
    (incident.title, incident.body) = (hostile.into(), hostile.into());
    for entry in Arc::make_mut(&mut snapshot.traffic.as_mut().unwrap().1) {
        (entry.request, entry.response) = (Some(hostile.into()), Some(format!("{{\"a\":\"{hostile}\"}}")));
    }
    for keys in ["", "\ng\n", "\t\t\n", "/", "p"] {
        let mut ui = TestConsole::with(snapshot.clone());
        ui.press(keys);
        ui.input(Event::Paste(hostile.into()));
        let frame = ui.frame();
        assert!(frame.contains("before") && !frame.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{frame}");
        assert!(!frame.contains("[2J"), "{frame}");
    }
}

#[test]
fn a_small_terminal_gets_one_line() {
    let mut ui = TestConsole::busy();
    ui.size = (50, 10);
    assert_eq!(ui.frame().trim(), "Terminal too small: 50x10, needs 60x16.");
}

proptest! {
    #[test]
    fn any_keys_draw_at_any_size(keys in "[vwujkgGxrpdeoy?!/a1-6sS *+btRPA\n\t\x1b]{0,12}", width in 0..220u16, height in 0..60u16) {
        let mut ui = TestConsole::with(samples::full());
        ui.size = (width, height);
        for key in keys.chars() {
            if let Some(super::Effect::Plan(ticket, request)) = ui.press(&key.to_string()).pop() {
                ui.console.update(Message::Planned(ticket, Ok(samples::plan(request))));
            }
            let is_blank = ui.frame().trim().is_empty();
            prop_assert_eq!(is_blank, width == 0 || height == 0);
        }
    }
}
