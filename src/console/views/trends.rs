//! A session's charts, and a forecast of when it reaches a limit.

use std::time::Duration;

use ratatui::layout::Rect;

use super::activity;
use crate::console::paint::chart::{self, Chart, Fill, Unit};
use crate::console::paint::{Canvas, Text, split_top};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::duration;
use crate::domain::time::Time;
use crate::domain::view::buckets::Buckets;
use crate::domain::view::detail::{Curve, Trend};
use crate::domain::view::summary::{State, Summary};

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (lists, snapshot) = (&console.lists, &console.lists.snapshot);
    let (Some(session), Some(detail)) = (lists.session(), lists.detail()) else {
        canvas.panel(area, "Trends", Text::default(), false);
        return;
    };
    let (trend, policy) = (&detail.trend, &session.policy);
    let end = if session.is_live { snapshot.now } else { session.active_at };
    let buckets = Buckets::covering(session.started_at, end, 1, activity::room(area, 3), snapshot.zone());
    let marks = activity::marks(snapshot, &buckets, |incident| incident.session_id().as_ref() == Some(&session.id));

    let ceiling = policy.max_cost.map(|ceiling| ("ceiling", ceiling.0));
    let mut cost = running_total(&buckets, Unit::Money, (&trend.cost, Role::Ok), ceiling);
    cost.when_empty = if session.cost.is_some() { "Nothing was charged" } else { "No model usage seen" };
    let cap = policy.max_iterations.map(|cap| ("cap", cap));
    let calls =
        Chart { when_empty: "No calls", ..running_total(&buckets, Unit::Count, (&trend.calls, Role::Info), cap) };
    let peak =
        |bucket: std::ops::Range<Time>| trend.errors.peak_growth(policy.error_window(), bucket.start, bucket.end);
    let peaks: Vec<u64> = buckets.each().map(peak).collect();
    let worst = peaks.iter().copied().max().unwrap_or(0);
    let errors = Chart::new(&buckets, Unit::Count, vec![(Fill::solid(Role::Warning), peaks)]);
    let errors = Chart { is_continuous: true, least_top: policy.storm_errors, when_empty: "No errors", ..errors };

    let of = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let builtin = if session.builtin_calls > 0 { format!(" +{}", session.builtin_calls) } else { String::new() };
    let captions = [
        session.cost.map_or("Cost unknown".to_owned(), |spent| {
            format!("Cost {spent}{}", of(policy.max_cost.map(|ceiling| ceiling.to_string())))
        }),
        format!("Calls {}{}{builtin}", session.iterations, of(policy.max_iterations.map(|cap| cap.to_string()))),
        format!("Errors/{}s {}, peak {worst}", policy.error_window_seconds, session.errors_in_window.len()),
    ];
    let legend = marks.iter().flatten().next().map(|role| Text::of(*role, "▲").and(Role::Muted, " incident"));
    let places = activity::panel_of(canvas, area, &captions, legend.as_slice());
    let inside = places.iter().copied().reduce(Rect::union).unwrap_or_default();
    // In a low panel the outlook gets a row only if it warns.
    let outlook = outlook(session, trend, snapshot.now);
    let has_outlook = inside.height > 4 || outlook.spans().iter().any(|(role, _)| *role != Role::Muted);
    let (plots, last) = split_top(inside, inside.height.saturating_sub(has_outlook.into()));
    canvas.line(last, &outlook);
    for (index, (chart, place)) in [cost, calls, errors].into_iter().zip(places).enumerate() {
        let has_marks = index == 2 || chart::has_row_for_times(plots.height);
        Chart { marks: if has_marks { &marks } else { &[] }, ..chart }.draw(canvas, place.intersection(plots));
    }
}

/// A chart of a total as it grew. Its limit is drawn only when near, since a far one would flatten the curve.
fn running_total<'a>(
    buckets: &'a Buckets,
    unit: Unit,
    (curve, role): (&Curve, Role),
    limit: Option<(&str, u64)>,
) -> Chart<'a> {
    let values: Vec<u64> = buckets.each().map(|bucket| curve.at(Time(bucket.end.0 - 1))).collect();
    let highest = values.iter().copied().max().unwrap_or(0);
    let limit = limit.filter(|(_, limit)| chart::is_near(highest, *limit));
    let limits = limit.map(|(name, limit)| (format!("{name} {}", unit.exact(limit)), limit)).into_iter().collect();
    Chart { is_continuous: true, limits, ..Chart::new(buckets, unit, vec![(Fill::solid(role), values)]) }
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
