//! An action runs only the plan that was shown, and only on consent given after it was shown.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::{Effect, Message, TestConsole, samples, wants};
use crate::domain::event::Without;
use crate::domain::view::plan::{Instructions, Outcome, Reach, Request};

#[test]
fn a_dialog_runs_the_plan_that_it_showed() {
    let mut ui = TestConsole::busy();
    let (ticket, plan) = ui.plan("x");
    ui.frame();
    let mut snapshot = samples::busy();
    snapshot.sessions.remove(0);
    ui.show(snapshot);
    assert_eq!(plan.request.target(), "design-mockups");
    assert_eq!(ui.press("yy"), [Effect::Execute { ticket, plan, reason: None }]);
    ui.console.update(Message::Finished(ticket, samples::outcome(true, "Killed it.")));
    assert!(ui.console.dialog.is_none());
    ui.sees("✔ Killed it.");
}

#[test]
fn a_dialog_starts_on_cancel() {
    for (keys, runs) in [("\n", false), ("n", false), ("\x1b", false), ("\t\n", true)] {
        let mut ui = TestConsole::busy();
        ui.plan("x");
        ui.frame();
        assert_eq!(ui.press(keys).len(), usize::from(runs), "{keys:?}");
        ui.sees(if runs { "Working" } else { "Cancelled: did not kill design-mockups." });
    }
}

#[test]
fn keys_from_before_the_plan_was_on_screen_confirm_nothing() {
    let mut ui = TestConsole::busy();
    ui.plan("x");
    ui.frame();
    ui.plan("\x1bjx");
    assert_eq!(ui.press("y\t\n"), [], "the screen still shows the first plan");
    ui.size = (30, 5);
    ui.frame();
    assert_eq!(ui.press("y"), [], "the plan does not fit the screen");

    let mut ui = TestConsole::busy();
    ui.plan("pclient_a\n");
    assert_eq!(ui.press("client_a\n"), []);
    ui.frame();
    assert_eq!(ui.press("\n"), []);
}

#[test]
fn esc_that_arrives_with_the_next_key_still_cancels() {
    let mut ui = TestConsole::busy();
    ui.plan("x");
    ui.frame();
    assert_eq!(ui.input(Event::Key(KeyEvent::new(KeyCode::Char('y'), KeyModifiers::ALT))), []);
    ui.sees("Cancelled");
}

#[test]
fn a_paste_never_confirms() {
    for (keys, pasted) in [("x", "y"), ("pclient_a\n", "client_a\n")] {
        let mut ui = TestConsole::busy();
        ui.plan(keys);
        ui.frame();
        assert_eq!(ui.input(Event::Paste(pasted.into())), []);
    }
}

#[test]
fn a_cancelled_plan_cannot_take_the_place_of_a_later_one() {
    let mut ui = TestConsole::busy();
    let (early, plan) = ui.plan("x");
    ui.plan("\x1bjx");
    ui.console.update(Message::Planned(early, Ok(plan)));
    ui.sees("Really kill intel-scrape?");
}

#[test]
fn an_unavailable_action_says_why() {
    for (keys, reason) in [("Gx", "nothing to kill"), ("/zzz\nx", "no session is")] {
        let mut ui = TestConsole::busy();
        assert!(ui.press(keys).iter().all(|effect| matches!(effect, Effect::Want(_))));
        ui.sees(reason);
    }
    for key in ["x", "r", "p"] {
        let mut ui = TestConsole::busy();
        ui.console.is_read_only = true;
        assert_eq!(ui.press(key), []);
        ui.sees("this console is read-only");
    }
}

#[test]
fn on_an_incident_actions_go_to_its_session() {
    assert_eq!(TestConsole::busy().plan("\t\tjx").1.request.target(), "intel-scrape");
}

#[test]
fn a_recovery_asks_for_a_missing_task_and_then_selects_the_retry() {
    let mut ui = TestConsole::busy();
    ui.plan("r");
    ui.frame();
    assert_eq!(ui.press("\n"), []);
    ui.input(Event::Paste("Draw the\r\nhome screen".into()));
    let (ticket, plan) = ui.plan("\n");
    assert!(matches!(&plan.request, Request::Recover { task: Some(task), .. } if task == "Draw the\nhome screen\n"));
    ui.frame();
    assert_eq!(ui.press("y"), [Effect::Execute { ticket, plan, reason: None }]);

    let outcome = Outcome { started: "retry".parse().ok(), ..samples::outcome(true, "Started retry.") };
    ui.console.update(Message::Finished(ticket, outcome));
    let mut snapshot = samples::busy();
    snapshot.sessions.push(samples::session("retry").into());
    assert_eq!(ui.show(snapshot), [wants("retry", false)]);
}

#[test]
fn a_recovery_can_change_its_mode_and_its_brief() {
    let mut ui = TestConsole::busy();
    for keys in ["r", "task\n", "bOnly text.\x1bbUse the logs.\n"] {
        ui.plan(keys);
        ui.sees("cancel");
    }
    ui.sees("m no MCP");
    let Request::Recover { without, instructions, .. } = ui.plan("m").1.request else { panic!() };
    assert_eq!((without, instructions), (Some(Without::Mcp), Instructions::Edited("Use the logs.".into())));
}

#[test]
fn ending_a_host_is_a_plan_of_its_own() {
    let mut ui = TestConsole::busy();
    let (ticket, plan) = ui.plan("x");
    ui.frame();
    assert_eq!(ui.press("m"), []);
    let offer = Request::Kill { session: plan.request.target().parse().unwrap(), reach: Reach::ShortOfHost };
    ui.console.update(Message::Planned(ticket, Ok(samples::plan(offer))));
    ui.sees("m end the host too");
    assert!(matches!(ui.plan("m").1.request, Request::Kill { reach: Reach::Host, .. }));
    assert_eq!(ui.press("y"), []);
}

#[test]
fn the_wizard_picks_no_tenant_by_itself() {
    let mut ui = TestConsole::busy();
    assert_eq!(ui.press("p\n\n../x\n"), []);
    ui.sees("not a valid tenant id");
    for (keys, tenant) in
        [("pclient_a\n", "client_a"), ("pcli↓↓\n", "client_ab"), ("p_ab\t\n", "client_ab"), ("pcl\n", "cl")]
    {
        assert_eq!(TestConsole::busy().plan(keys).1.request.target(), tenant);
    }
}

#[test]
fn a_purge_needs_the_exact_name_and_takes_a_reason() {
    let mut ui = TestConsole::busy();
    let (ticket, plan) = ui.plan("pclient_ab\n");
    ui.frame();
    assert_eq!(ui.press("client_a\tcontract ended\n"), []);
    ui.sees("That does not match");
    assert_eq!(ui.press("b\n"), [Effect::Execute { ticket, plan, reason: Some("contract ended".into()) }]);
}

#[test]
fn failures_are_shown_wherever_the_operator_is() {
    let mut ui = TestConsole::busy();
    let (ticket, _) = ui.plan("x");
    ui.console.update(Message::Planned(ticket, Err("it has ended".into())));
    ui.sees("✖ Cannot kill design-mockups: it has ended");

    for (keys, expected) in [("y", "✖ Not verified"), ("y\x1b", "✖ 1 process survived.")] {
        let mut ui = TestConsole::busy();
        let (ticket, _) = ui.plan("x");
        ui.frame();
        ui.press(keys);
        ui.console.update(Message::Finished(ticket, samples::outcome(false, "1 process survived.")));
        ui.sees(expected);
    }
}
