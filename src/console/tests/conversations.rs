//! Conversations are shown by their project and title.

use std::sync::Arc;

use insta::assert_snapshot;

use super::{TestConsole, samples};
use crate::domain::event::Identity;
use crate::domain::event::hook::Activity;
use crate::domain::event::policy::Policy;
use crate::domain::view::summary::{Coverage, Summary};

const FIRST: &str = "3cd00b0e-0782-4ed4-8020-675c5d032282";

fn console() -> TestConsole {
    let conversation = |id, project: &str, title: Option<&str>, activity| Summary {
        identity: Identity::Host,
        coverage: Coverage::Tapped,
        policy: Policy::interactive(),
        project: Some(project.into()),
        title: title.map(str::to_owned),
        activity: Some(activity),
        builtin_calls: 40,
        ..samples::session(id)
    };
    let run =
        Summary { project: Some("catalog".into()), title: Some("Refresh it".into()), ..samples::session("nightly") };
    let sessions = [
        conversation(FIRST, "shop", Some("Fix the checkout page on small screens"), Activity::Waiting),
        conversation("01a2ab6a-5905-71b1-ba89-392aeabb2eba", "billing", Some("請求書を直して"), Activity::Working),
        conversation("55f7b2ff-290b-457a-9cc1-73b9172d4766", "docs", None, Activity::Idle),
        run,
    ];
    let mut snapshot = samples::empty();
    snapshot.sessions = sessions.map(Arc::new).into();
    TestConsole::with(snapshot)
}

#[test]
fn rows_show_the_project_the_title_and_the_activity() {
    let mut ui = console();
    for size in [(200, 16), (80, 24)] {
        ui.size = size;
        assert_snapshot!(format!("rows_{}x{}", size.0, size.1), ui.frame());
    }
}

#[test]
fn a_dialog_names_the_whole_id_and_the_title() {
    let mut ui = console();
    ui.plan("x");
    ui.sees(FIRST);
    ui.sees("shop: Fix the checkout page on small screens");
}

#[test]
fn the_filter_finds_a_project_a_title_and_an_activity() {
    for (terms, start) in [("project:billing", "01a2"), ("refresh", "nightly"), ("activity:idle", "55f7")] {
        let mut ui = console();
        ui.press(&format!("/{terms}\n"));
        assert!(ui.selected().starts_with(start), "{terms}");
    }
}
