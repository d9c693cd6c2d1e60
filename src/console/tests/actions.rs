//! An action runs only the plan that was shown, and only on consent given after it was shown.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::{Desk, Effect, Message, samples, wants};
use crate::domain::event::Without;
use crate::domain::plan::{Instructions, Outcome, Reach, Request};

#[test]
fn a_dialog_runs_the_plan_that_it_showed() {
    let mut desk = Desk::busy();
    let (ticket, plan) = desk.plan("x");
    desk.frame();
    let mut snapshot = samples::busy();
    snapshot.sessions.remove(0);
    desk.show(snapshot);
    assert_eq!(plan.request.target(), "design-mockups");
    assert_eq!(desk.press("yy"), [Effect::Execute { ticket, plan, reason: None }]);
    desk.console.update(Message::Finished(ticket, samples::outcome(true, "Killed it.")));
    assert!(desk.console.dialog.is_none());
    desk.sees("✔ Killed it.");
}

#[test]
fn a_dialog_starts_on_cancel() {
    for (keys, runs) in [("\n", false), ("n", false), ("\x1b", false), ("\t\n", true)] {
        let mut desk = Desk::busy();
        desk.plan("x");
        desk.frame();
        assert_eq!(desk.press(keys).len(), usize::from(runs), "{keys:?}");
        desk.sees(if runs { "Working" } else { "Cancelled: did not kill design-mockups." });
    }
}

#[test]
fn keys_from_before_the_plan_was_on_screen_confirm_nothing() {
    let mut desk = Desk::busy();
    desk.plan("x");
    desk.frame();
    desk.plan("\x1bjx");
    assert_eq!(desk.press("y\t\n"), [], "the screen still shows the first plan");
    desk.size = (30, 5);
    desk.frame();
    assert_eq!(desk.press("y"), [], "the plan does not fit the screen");

    let mut desk = Desk::busy();
    desk.plan("pclient_a\n");
    assert_eq!(desk.press("client_a\n"), []);
    desk.frame();
    assert_eq!(desk.press("\n"), []);
}

#[test]
fn esc_that_arrives_with_the_next_key_still_cancels() {
    let mut desk = Desk::busy();
    desk.plan("x");
    desk.frame();
    assert_eq!(desk.input(Event::Key(KeyEvent::new(KeyCode::Char('y'), KeyModifiers::ALT))), []);
    desk.sees("Cancelled");
}

#[test]
fn a_paste_never_confirms() {
    for (keys, pasted) in [("x", "y"), ("pclient_a\n", "client_a\n")] {
        let mut desk = Desk::busy();
        desk.plan(keys);
        desk.frame();
        assert_eq!(desk.input(Event::Paste(pasted.into())), []);
    }
}

#[test]
fn a_cancelled_plan_cannot_take_the_place_of_a_later_one() {
    let mut desk = Desk::busy();
    let (early, plan) = desk.plan("x");
    desk.plan("\x1bjx");
    desk.console.update(Message::Planned(early, Ok(plan)));
    desk.sees("Really kill intel-scrape?");
}

#[test]
fn an_unavailable_action_says_why() {
    for (keys, reason) in [("Gx", "nothing to kill"), ("/zzz\nx", "no session is")] {
        let mut desk = Desk::busy();
        assert!(desk.press(keys).iter().all(|effect| matches!(effect, Effect::Want(_))));
        desk.sees(reason);
    }
    for key in ["x", "r", "p"] {
        let mut desk = Desk::busy();
        desk.console.is_read_only = true;
        assert_eq!(desk.press(key), []);
        desk.sees("this console is read-only");
    }
}

#[test]
fn on_an_incident_actions_go_to_its_session() {
    assert_eq!(Desk::busy().plan("\t\tjx").1.request.target(), "intel-scrape");
}

#[test]
fn a_recovery_asks_for_a_missing_task_and_then_selects_the_retry() {
    let mut desk = Desk::busy();
    desk.plan("r");
    desk.frame();
    assert_eq!(desk.press("\n"), []);
    desk.input(Event::Paste("Draw the\r\nhome screen".into()));
    let (ticket, plan) = desk.plan("\n");
    assert!(matches!(&plan.request, Request::Recover { task: Some(task), .. } if task == "Draw the\nhome screen\n"));
    desk.frame();
    assert_eq!(desk.press("y"), [Effect::Execute { ticket, plan, reason: None }]);

    let outcome = Outcome { started: "retry".parse().ok(), ..samples::outcome(true, "Started retry.") };
    desk.console.update(Message::Finished(ticket, outcome));
    let mut snapshot = samples::busy();
    snapshot.sessions.push(samples::session("retry").into());
    assert_eq!(desk.show(snapshot), [wants("retry", false)]);
}

#[test]
fn a_recovery_can_change_its_mode_and_its_brief() {
    let mut desk = Desk::busy();
    for keys in ["r", "task\n", "bOnly text.\x1bbUse the logs.\n"] {
        desk.plan(keys);
        desk.sees("cancel");
    }
    desk.sees("m no MCP");
    let Request::Recover { without, instructions, .. } = desk.plan("m").1.request else { panic!() };
    assert_eq!((without, instructions), (Without::Mcp, Instructions::Edited("Use the logs.".into())));
}

#[test]
fn ending_a_host_is_a_plan_of_its_own() {
    let mut desk = Desk::busy();
    let (ticket, plan) = desk.plan("x");
    desk.frame();
    assert_eq!(desk.press("m"), []);
    let offer = Request::Kill { session: plan.request.target().parse().unwrap(), reach: Reach::ShortOfHost };
    desk.console.update(Message::Planned(ticket, Ok(samples::plan(offer))));
    desk.sees("m end the host too");
    assert!(matches!(desk.plan("m").1.request, Request::Kill { reach: Reach::Host, .. }));
    assert_eq!(desk.press("y"), []);
}

#[test]
fn the_wizard_picks_no_tenant_by_itself() {
    let mut desk = Desk::busy();
    assert_eq!(desk.press("p\n\n../x\n"), []);
    desk.sees("not a valid tenant id");
    for (keys, tenant) in
        [("pclient_a\n", "client_a"), ("pcli↓↓\n", "client_ab"), ("p_ab\t\n", "client_ab"), ("pcl\n", "cl")]
    {
        assert_eq!(Desk::busy().plan(keys).1.request.target(), tenant);
    }
}

#[test]
fn a_purge_needs_the_exact_name_and_takes_a_reason() {
    let mut desk = Desk::busy();
    let (ticket, plan) = desk.plan("pclient_ab\n");
    desk.frame();
    assert_eq!(desk.press("client_a\tcontract ended\n"), []);
    desk.sees("That does not match");
    assert_eq!(desk.press("b\n"), [Effect::Execute { ticket, plan, reason: Some("contract ended".into()) }]);
}

#[test]
fn failures_are_shown_wherever_the_operator_is() {
    let mut desk = Desk::busy();
    let (ticket, _) = desk.plan("x");
    desk.console.update(Message::Planned(ticket, Err("it has ended".into())));
    desk.sees("✖ Cannot kill design-mockups: it has ended");

    for (keys, expected) in [("y", "✖ Not verified"), ("y\x1b", "✖ 1 process survived.")] {
        let mut desk = Desk::busy();
        let (ticket, _) = desk.plan("x");
        desk.frame();
        desk.press(keys);
        desk.console.update(Message::Finished(ticket, samples::outcome(false, "1 process survived.")));
        desk.sees(expected);
    }
}
