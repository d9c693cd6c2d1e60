//! A session's timeline, and the comparison of two runs.

use std::sync::Arc;

use insta::assert_snapshot;

use super::{TestConsole, samples};
use crate::console::message::{Compared, Effect, Message};
use crate::domain::event::detection::Severity;
use crate::domain::event::{RunOutcome, ToolRef};
use crate::domain::id::Fingerprint;
use crate::domain::money::Usd;
use crate::domain::view::comparison::run::{ModelUse, Run, RunCall};
use crate::domain::view::comparison::whole::Comparison;
use crate::domain::view::cost::Cost;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::story::{Quote, Story};
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::row::{Content, Notice, NoticeKind, Row, Totals};
use crate::domain::view::traffic::Entry;

const PROMPT: &str = "Draw the home screen for the spring catalogue.\nKeep to the style guide, and check each image.";

fn with_story() -> Snapshot {
    let mut snapshot = samples::full();
    let entries = snapshot.traffic.clone().unwrap().1;
    let of = |entry: &Entry| Row::single(Fingerprint(entry.id.0), entry.at, Content::Entry(Box::new(entry.clone())));
    let totals = Totals { cost: Usd(40_000_000), calls: 1, turns: 2, ..Totals::default() };
    let subtotal = Some(Cost { amount: totals.cost, is_estimate: false });
    let subagent = Content::Subagent { task: Some("Fetch the image".to_owned()), totals, subtotal };
    let detection = Notice::new(NoticeKind::Guard, "image_corruption", "image corruption: the API rejects an image");
    let rows = vec![
        Row::of_notice(entries[0].at, Notice::new(NoticeKind::Prompt, "prompt", PROMPT)),
        Row { count: 8, ..of(&entries[0]) },
        Row::single(Fingerprint(99), entries[1].at, subagent),
        Row { depth: 1, ..of(&entries[1]) },
        Row { count: 4, is_first_trouble: true, ..of(&entries[2]) },
        Row::of_notice(entries[5].at, Notice { severity: Severity::Critical, ..detection }),
    ];
    let story = Story {
        prompt: Quote::Text(PROMPT.to_owned()),
        answer: Quote::Missing("none yet".to_owned()),
        last_words: Some("Let me look at the image.".to_owned()),
        rows,
        totals: Totals { calls: 9, errors: 4, ..totals },
    };
    Arc::make_mut(snapshot.detail.as_mut().unwrap()).story = Some(Arc::new(story));
    snapshot
}

fn at_both_sizes(name: &str, ui: &mut TestConsole) {
    for size in [(160, 45), (80, 24)] {
        ui.size = size;
        assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), ui.frame());
    }
}

#[test]
fn the_page_opens_on_the_first_sign_of_trouble() {
    let mut ui = TestConsole::with(with_story());
    ui.press("\n");
    at_both_sizes("story", &mut ui);
    ui.press("\n");
    ui.sees("Could not process image");
    ui.press("\x1bg\n");
    ui.sees("│ Keep to the style guide");
    ui.press("\x1b\t");
    ui.sees("list_screens");
    ui.press("T");
    ui.sees("Timeline of design-mockups");
    ui.press("\x1b\x1b");
    ui.sees("intel-scrape");
}

fn run(session: Summary, version: &str, tools: &[&str]) -> Run {
    let call = |tool: &&str| RunCall {
        at: session.started_at,
        tool: ToolRef { server: "shop".into(), tool: (*tool).into() },
        turn: 0,
        exact: Fingerprint(1),
        shape: Some(Fingerprint(1)),
        outcome: if *tool == "get_price" { "error" } else { "ok" }.into(),
        has_failed: *tool == "get_price",
        result: Fingerprint(1),
        arguments: Some(r#"{"sku":"A-100"}"#.to_owned()),
        error: (*tool == "get_price").then(|| "no such field".to_owned()),
    };
    let used = ModelUse { turns: tools.len() as u64, cost: session.cost.unwrap().amount };
    Run {
        prompt: None,
        prompt_shape: None,
        calls: tools.iter().map(call).collect(),
        models: [("claude-sonnet".into(), used)].into(),
        servers: [("shop".into(), Some(version.into()))].into(),
        session,
    }
}

#[test]
fn one_key_compares_a_run_with_its_jobs_last_success() {
    let mut snapshot = samples::busy();
    let mut ui = TestConsole::with(snapshot.clone());
    assert_eq!(ui.press("C"), []);
    ui.sees("no other run of design-mockups has succeeded");

    let (today, id) = (Summary::clone(&snapshot.sessions[0]), "design-mockups.1".parse().unwrap());
    let (outcome, cost) = (Some(RunOutcome::Succeeded), snapshot.sessions[1].cost);
    let yesterday = Summary { id, outcome, cost, is_live: false, errors: 0, ..today.clone() };
    snapshot.sessions.push(Arc::new(yesterday.clone()));
    ui.show(snapshot);
    let runs = Compared { baseline: Some(yesterday.id.clone()), run: today.id.clone() };
    assert_eq!(ui.press("C"), [Effect::Compare(runs.clone())]);
    let a = run(yesterday, "1.4.0", &["list", "get", "put"]);
    let b = run(today, "2.0.0", &["list", "get_price", "get_price", "get_price", "put"]);
    ui.console.update(Message::Compared(runs, Ok(Box::new(Comparison::new([a, b], None)))));
    at_both_sizes("comparison", &mut ui);
}

#[test]
fn two_marked_sessions_are_compared_with_each_other() {
    let mut ui = TestConsole::busy();
    let effects = ui.press("  C");
    assert!(effects.iter().any(|it| matches!(it, Effect::Compare(Compared { baseline: Some(_), .. }))), "{effects:?}");
}

#[test]
fn the_keys_of_a_comparison_act_on_its_second_run() {
    let mut ui = TestConsole::busy();
    let Some(Effect::Compare(runs)) = ui.press("  C").into_iter().find(|it| matches!(it, Effect::Compare(_))) else {
        panic!("nothing was compared")
    };
    assert_eq!(ui.plan("x").1.request.target(), runs.run.as_str());
}
