//! The budgets' panel, their mark in the header, and their extension.

use std::sync::Arc;
use std::time::Duration;

use super::{TestConsole, samples, usage};
use crate::console::message::Effect;
use crate::domain::budget::{Account, Bounds, Per, Scope, Window};
use crate::domain::money::Usd;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::plan::Request;
use crate::domain::view::snapshot::Snapshot;

fn with_budgets(tenants: &[(&str, f64)]) -> Snapshot {
    let snapshot = super::usage::with(samples::busy(), super::usage::week());
    let bounds = Bounds { start: snapshot.now - Duration::from_hours(9), end: snapshot.now + Duration::from_hours(15) };
    let limit = Usd::from_dollars(20.0).unwrap();
    let row = |(tenant, spent): &(&str, f64)| BudgetView {
        account: Account { name: "daily".into(), per: Per::Tenant, key: Some((*tenant).into()), window: Window::Day },
        scope: Scope::Machine,
        bounds,
        limit,
        configured_limit: limit,
        spent: Usd::from_dollars(*spent).unwrap(),
        uncounted_sessions: u64::from(*spent == 0.0),
        is_incomplete: false,
        machine: None,
    };
    Snapshot { budgets: Arc::new(tenants.iter().map(row).collect()), ..snapshot }
}

const TENANTS: [(&str, f64); 4] = [("acme", 20.4), ("globex", 17.0), ("initech", 3.1), ("umbrella", 0.0)];

#[test]
fn the_spending_view_lists_the_most_used_accounts() {
    for size in [(80, 24), (160, 45)] {
        let mut ui = TestConsole { size, ..TestConsole::with(with_budgets(&TENANTS)) };
        ui.press("8");
        insta::assert_snapshot!(format!("{}x{}", size.0, size.1), ui.frame());
    }
}

#[test]
fn the_header_marks_only_a_budget_that_is_near_or_spent() {
    let header = |tenants| TestConsole::with(with_budgets(tenants)).frame().lines().next().unwrap().to_owned();
    assert!(header(&TENANTS).contains("✖ budget spent"));
    assert!(header(&TENANTS[1..]).contains("▲ budget 85%"));
    assert!(!header(&TENANTS[2..]).contains("budget"));
}

#[test]
fn the_form_offers_each_account_in_turn() {
    for (keys, budget, limit) in
        [("8+\n\n", "daily:acme", None), ("8+\t\n$30\n", "daily:globex", Usd::from_dollars(30.0))]
    {
        let expected = Request::ExtendBudget { budget: budget.to_owned(), limit };
        let effects = TestConsole::with(with_budgets(&TENANTS)).press(keys);
        assert!(
            effects.iter().any(|effect| matches!(effect, Effect::Plan(_, request) if *request == expected)),
            "{keys:?}"
        );
    }
    let mut ui = TestConsole::with(samples::busy());
    ui.press("8+");
    assert!(ui.frame().contains("no budget is set"));
}

#[test]
fn the_form_starts_with_the_budget_of_the_selected_row() {
    let mut ui = TestConsole::with(usage::with(with_budgets(&TENANTS), usage::week()));
    ui.press("8/globex\n+");
    let effects = ui.press("\n\n");
    let expected = Request::ExtendBudget { budget: "daily:globex".to_owned(), limit: None };
    assert!(effects.iter().any(|it| matches!(it, Effect::Plan(_, request) if *request == expected)), "{effects:?}");
}
