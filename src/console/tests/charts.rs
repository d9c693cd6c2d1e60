//! The charts of the overview, the Spending view, servers, tenants and a session.

use std::sync::Arc;

use insta::assert_snapshot;
use proptest::prelude::*;

use super::usage::{self, ACME, spent, without_cost};
use super::{Effect, TestConsole, samples};
use crate::console::paint::figures::gauge;
use crate::console::theme::Role;
use crate::domain::budget::{Account, Per, Scope, Window};
use crate::domain::event::detection::Kind;
use crate::domain::money::Usd;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::detail::Trend;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;

fn week() -> Snapshot {
    let snapshot = usage::with(samples::full(), usage::week());
    let budgets = vec![budget(&snapshot, Per::Tenant, 6.0, 5.42), budget(&snapshot, Per::Machine, 25.0, 11.45)];
    Snapshot { budgets: Arc::new(budgets), ..snapshot }
}

/// A daily budget of the machine, or of the tenant `acme`.
fn budget(snapshot: &Snapshot, per: Per, limit: f64, spent: f64) -> BudgetView {
    let (name, key) = if per == Per::Machine { ("daily", None) } else { ("clients", Some("acme".into())) };
    let [limit, spent] = [limit, spent].map(|dollars| Usd::from_dollars(dollars).unwrap());
    BudgetView {
        account: Account { name: name.into(), per, key, window: Window::Day },
        scope: Scope::Machine,
        bounds: Window::Day.around(snapshot.now, |_| 0),
        limit,
        configured_limit: limit,
        spent,
        uncounted_sessions: 0,
        is_incomplete: false,
        machine: None,
    }
}

fn tall(snapshot: Snapshot) -> TestConsole {
    TestConsole { size: (160, 45), ..TestConsole::with(snapshot) }
}

#[test]
fn views_with_a_week_of_history() {
    let views = [
        ("overview", ""),
        ("session", "\n"),
        ("servers", "4"),
        ("tenants", "5"),
        ("spending", "8"),
        ("job_by_hour", "8B[[j"),
    ];
    for (name, keys) in views {
        for size in [(160, 45), (80, 24)] {
            let mut ui = TestConsole { size, ..TestConsole::with(week()) };
            ui.press(keys);
            assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), ui.frame());
        }
    }
}

#[test]
fn on_a_small_screen_the_worst_session_and_its_cause_come_before_the_charts() {
    let frame = TestConsole::with(week()).frame();
    let places = ["▶ design-mockups", "r restarts it", "Spending $"].map(|words| frame.find(words).unwrap());
    assert!(places.is_sorted(), "{frame}");
}

#[test]
fn the_charts_hide_no_session_in_trouble() {
    let mut snapshot = week();
    let stuck =
        |number| Summary { id: format!("stuck-{number}").parse().unwrap(), ..Summary::clone(&snapshot.sessions[0]) };
    snapshot.sessions = (1..=7).map(stuck).map(Arc::new).collect();
    let mut ui = TestConsole::with(snapshot);
    for words in ["stuck-7", "r restarts it", "Spending $", "Traffic"] {
        ui.sees(words);
    }
}

#[test]
fn one_point_is_a_chart_of_the_last_minute() {
    let mut ui = tall(usage::with(samples::full(), [(20, ACME, spent(0.0058, 2, 0))]));
    for words in ["Spending $0.0058", "last 1 min", "$0.006┤", "No errors", "12:04:00"] {
        ui.sees(words);
    }
}

#[test]
fn without_data_the_charts_say_so() {
    let mut ui = tall(samples::full());
    ui.sees("Reading the history");
    ui.show(usage::with(samples::full(), []));
    ui.sees("No model usage seen");
    ui.press("8");
    ui.sees("No session was active in the last 1 h.");
    assert!(!ui.frame().contains("$0.00"));
}

#[test]
fn unknown_cost_is_never_drawn_as_nothing() {
    let mut ui = tall(usage::with(samples::empty(), [(20, ACME, without_cost(9))]));
    ui.press("8");
    ui.sees("last 1 min: ?");
    ui.sees("? unknown cost");
    assert!(!ui.frame().contains('$'), "{}", ui.frame());
    ui.show(usage::with(samples::empty(), [(20, ACME, without_cost(9)), (5, ACME, spent(0.5, 1, 0))]));
    ui.sees("last 1 min: $0.50+");
    ui.show(usage::with(samples::empty(), [(20, ACME, spent(0.0, 1, 0))]));
    ui.sees("Nothing was charged");
}

#[test]
fn a_spike_is_cut_short_and_labelled() {
    let steady = (1..20).map(|hours| (hours * 3600, ACME, spent(0.2, 1, 0)));
    let mut ui = tall(usage::with(samples::full(), steady.chain([(9 * 3600 + 60, ACME, spent(46.8, 1, 0))])));
    ui.sees("↑$47.00");
    ui.sees("$0.20┤");
}

#[test]
fn days_and_hours_are_local() {
    // It is 12:04 in UTC, and 01:04 of the next day here.
    let snapshot = Snapshot { utc_offset: 13 * 3600, ..samples::empty() };
    let mut ui = tall(usage::with(snapshot, [(60, ACME, spent(1.0, 1, 0)), (2 * 3600, ACME, spent(2.0, 1, 0))]));
    ui.press("8");
    let frame = ui.frame();
    let all: Vec<&str> = frame.lines().find(|line| line.contains("▶ All")).unwrap().split_whitespace().collect();
    assert_eq!(all[2..5], ["$3.00", "$1.00", "$2.00"], "{frame}");
    ui.sees("Tue 2");
}

#[test]
fn keys_choose_the_grouping_and_the_period() {
    let mut ui = TestConsole::with(week());
    assert!(matches!(&ui.press("8")[..], [Effect::Want(request)] if request.wants_groups));
    for (keys, words) in [
        ("", "Spending per day"),
        ("B", "By job"),
        ("B", "By project"),
        ("B", "claude-opus-4-1"),
        ("B[[", "Spending per hour"),
        ("]]]]]]", "last 30 days"),
        ("/glob\n", "1 of 1"),
        ("1B", "only the spending is grouped"),
    ] {
        ui.press(keys);
        ui.sees(words);
    }
}

#[test]
fn a_budget_is_a_line_only_over_the_spending_that_it_limits() {
    let mut ui = tall(week());
    for (keys, drawn) in [("8", [true, false]), ("j", [false, true]), ("j", [false, false])] {
        ui.press(keys);
        let frame = ui.frame();
        assert_eq!(["daily $25.00 ╌", "clients $6.00 "].map(|line| frame.contains(line)), drawn, "{frame}");
    }
    assert!(!ui.frame().contains("Budget clients:acme"));
    ui.press("g");
    ui.sees("$5.42 counted today");

    // One machine has only its part of a fleet's spending.
    let mut snapshot = week();
    Arc::make_mut(&mut snapshot.budgets).iter_mut().for_each(|budget| budget.scope = Scope::Fleet);
    ui.show(snapshot);
    assert!(!ui.frame().contains('╌'));
}

#[test]
fn what_the_charts_lack_is_said() {
    let mut snapshot = week();
    Arc::make_mut(snapshot.usage.as_mut().unwrap()).missing_machines = 2;
    tall(snapshot).sees("2 machines missing");
}

#[test]
fn a_sessions_limit_is_drawn_only_when_it_is_near() {
    let frame_at = |dollars: f64| {
        let (mut snapshot, mut trend) = (samples::full(), Trend::default());
        trend.cost.note(snapshot.sessions[0].active_at, Usd::from_dollars(dollars).unwrap().0);
        Arc::make_mut(&mut snapshot.sessions[0]).policy.max_cost = Usd::from_dollars(5.0);
        Arc::make_mut(snapshot.detail.as_mut().unwrap()).trend = Arc::new(trend);
        let mut ui = tall(snapshot);
        ui.press("\n");
        ui.frame()
    };
    let (far, near) = (frame_at(0.0058), frame_at(4.2));
    assert!(far.contains("┤") && far.contains("$0.00") && !far.contains('╌'), "{far}");
    assert!(near.contains("├ceiling $5.00 ╌╌"), "{near}");
}

#[test]
fn a_gauge_is_in_proportion_and_full_only_at_its_limit() {
    let gauges = [2, 200, 1000, 1999, 2000, 9000].map(|part| gauge(part, 2000, 5, Role::Ok).words());
    assert_eq!(gauges, ["·····", "╸····", "━━╸··", "━━━━╸", "━━━━━", "━━━━━"]);
}

#[test]
fn the_gauges_stay_beside_the_longest_figures_at_80_columns() {
    let mut snapshot = week();
    let session = Arc::make_mut(&mut snapshot.sessions[0]);
    (session.iterations, session.policy.max_iterations) = (2, Some(2000));
    session.findings[0].detection.kind = Kind::SchemaDrift;
    let mut ui = TestConsole::with(snapshot);
    ui.sees("2/2000 ····");
    ui.sees("25/25 ━━━━");
}

#[test]
fn in_ascii_every_series_keeps_a_pattern_of_its_own() {
    let mut ui = TestConsole::with(week());
    ui.theme.is_ascii = true;
    ui.press("8");
    assert_snapshot!("spending_ascii", ui.frame());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn any_usage_draws_at_any_size(
        parts in prop::collection::vec((-100..3_000_000_i64, 0..u64::MAX, 0..64_u32, any::<u32>()), 0..12),
        keys in "[1458Bj\\[\\]\n\t]{0,6}",
        size in (60..220_u16, 16..60_u16),
    ) {
        let part = |(age, nanos, shift, calls): (i64, u64, u32, u32)| {
            (age, ACME, crate::domain::view::series::Amounts { spent: Usd(nanos >> shift), ..spent(0.0, calls, calls / 3) })
        };
        let mut ui = TestConsole { size, ..TestConsole::with(usage::with(week(), parts.into_iter().map(part))) };
        for key in keys.chars() {
            ui.press(&key.to_string());
            let frame = ui.frame();
            let rows: Vec<&str> = frame.lines().skip(1).take_while(|line| !line.starts_with("╰[") && !line.starts_with("╰ 1")).collect();
            prop_assert!(rows.iter().all(|row| row.ends_with(['│', '╮', '╯', '┤'])), "a border is broken in\n{frame}");
        }
    }
}
