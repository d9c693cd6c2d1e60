//! A session's charts, and a forecast of when it reaches a limit.

use std::time::Duration;

use ratatui::layout::{Constraint, Layout, Rect};

use crate::console::paint::{Canvas, Text, chart, figures, split_top};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::detail::{Curve, Trend};
use crate::domain::view::summary::{State, Summary};

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (lists, snapshot) = (&console.lists, &console.lists.snapshot);
    let (Some(session), Some(detail)) = (lists.session(), lists.detail()) else {
        canvas.panel(area, "Trends", Text::default(), false);
        return;
    };
    let (trend, policy) = (&detail.trend, &session.policy);
    let (start, end) = (session.started_at, if session.is_live { snapshot.now } else { session.active_at });
    let span = format!("{} to {}", figures::clock(start, snapshot), figures::clock(end, snapshot));
    let inside = canvas.panel(area, "Trends", Text::of(Role::Muted, span), false);
    let (charts, last) = split_top(inside, inside.height.saturating_sub(1));
    canvas.line(last, &outlook(session, trend, snapshot.now));

    let [cost, calls, errors] = Layout::horizontal([Constraint::Fill(1); 3]).spacing(2).areas(charts);
    let edge = |area: Rect, column: u16| start + end.since(start) * u32::from(column) / u32::from(area.width.max(1));
    let totals = |area: Rect, curve: &Curve, limit: Option<u64>| {
        let values: Vec<u64> = (1..=area.width).map(|column| curve.at(edge(area, column))).collect();
        let role = |value| limit.map_or(Role::Info, |limit| figures::pressure(value, limit));
        chart::area(&values, limit, 0, area.height.saturating_sub(1).into(), role)
    };
    let mut show = |area, name: &str, figure: String, rows: Vec<Text>| {
        let title = Text::of(Role::Muted, format!("{name} ")).and(Role::Strong, figure);
        canvas.lines(area, &[vec![title], rows].concat());
    };
    let of = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();

    let ceiling = of(policy.max_cost.map(|ceiling| ceiling.to_string()));
    match session.cost {
        Some(spent) => {
            let rows = totals(cost, &trend.cost, policy.max_cost.map(|ceiling| ceiling.0));
            show(cost, "Cost", format!("{spent}{ceiling}"), rows);
        }
        None => show(cost, "Cost", "unknown".to_owned(), vec![Text::of(Role::Muted, "No model usage is seen.")]),
    }
    let cap = of(policy.max_iterations.map(|cap| cap.to_string()));
    let builtin =
        if session.builtin_calls > 0 { format!(" +{} built-in", session.builtin_calls) } else { String::new() };
    show(
        calls,
        "Calls",
        format!("{}{cap}{builtin}", session.iterations),
        totals(calls, &trend.calls, policy.max_iterations),
    );

    let peak = |column| trend.errors.peak_growth(policy.error_window(), edge(errors, column), edge(errors, column + 1));
    let peaks: Vec<u64> = (0..errors.width).map(peak).collect();
    let figure = format!("{}, peak {}", session.errors_in_window.len(), peaks.iter().max().unwrap_or(&0));
    // One stray error must not fill the chart.
    let rows =
        chart::area(&peaks, None, policy.storm_errors, errors.height.saturating_sub(1).into(), |_| Role::Warning);
    show(errors, &format!("Errors/{}s", policy.error_window_seconds), figure, rows);
}

fn outlook(session: &Summary, trend: &Trend, now: Time) -> Text {
    let policy = &session.policy;
    let limits = [
        ("cap", &trend.calls, policy.max_iterations),
        ("ceiling", &trend.cost, policy.max_cost.map(|ceiling| ceiling.0)),
    ];
    let limits: Vec<_> = limits.into_iter().filter_map(|(name, curve, limit)| Some((name, curve, limit?))).collect();
    let reached: Vec<&str> =
        limits.iter().filter(|(_, curve, limit)| curve.at(now) >= *limit).map(|(name, ..)| *name).collect();
    let forecasts =
        limits.iter().filter_map(|(name, curve, limit)| Some((curve.time_to(*limit, session.started_at, now)?, name)));
    let forecast = forecasts.min().filter(|_| session.state == State::Running).map(|(left, name)| {
        let left = duration(Duration::from_secs(left.as_secs().max(1)));
        Text::of(Role::Warning, format!("At this rate it hits its {name} in about {left}."))
    });
    match forecast {
        _ if !reached.is_empty() => {
            let words = format!("It has reached its {}.", reached.join(" and its "));
            Text::spaced([Text::of(Role::Critical, words)].into_iter().chain(forecast))
        }
        Some(forecast) => forecast,
        None if limits.is_empty() => Text::of(Role::Muted, "It has no cap and no ceiling."),
        None if session.state != State::Running => Text::of(Role::Muted, "It has stayed within its limits."),
        None => Text::of(Role::Muted, "No steady rate, so no time to a limit can be given."),
    }
}
