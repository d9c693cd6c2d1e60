//! The Spending view: cost over time, by tenant, job, project or model.

mod limits;

use ratatui::layout::Rect;

use super::activity::{self, Figure, READING, money};
use super::hints::{self, Hint};
use super::listing::draw_table;
use super::{budgets, stack};
use crate::console::charts::{Charts, Share};
use crate::console::keymap::Action;
use crate::console::paint::chart::{self, Chart, Fill};
use crate::console::paint::table::{Fit, column};
use crate::console::paint::{Canvas, Text, figures, rows, split_left, split_top};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::id::Name;
use crate::domain::view::buckets::{Buckets, Period};
use crate::domain::view::series::Series;
use crate::domain::view::usage::Dimension;

/// With this many rows for charts, the view shows both hours and days.
const ROOM_FOR_TWO: u16 = 22;
const LEGEND_NAME_WIDTH: usize = 20;

pub fn hints(console: &Console) -> Vec<Hint> {
    let own = [(Action::GroupBy, "group by"), hints::SHORTER, hints::LONGER];
    let mut hints = hints::of_table(console, &own);
    hints.retain(|(action, _)| *action != Action::Open);
    hints.extend((!console.lists.snapshot.budgets.is_empty()).then_some((Action::Extend, "extend a budget")));
    hints
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (charts, snapshot) = (&console.lists.charts, &console.lists.snapshot);
    let area = match budgets::height(snapshot, area.height) {
        0 => area,
        height => {
            let (top, rest) = stack(area, height - 2);
            budgets::draw(canvas, top, console);
            rest
        }
    };
    if !activity::has_groups(snapshot) {
        let inside = canvas.panel(area, "Spending", Text::default(), true);
        return canvas.line(inside, &Text::of(Role::Muted, READING));
    }
    let listed = rows(charts.shares.len() + 1).min(area.height / 3).max(2);
    let (top, list_area) = stack(area, area.height.saturating_sub(listed + 3));
    let selected = charts.shares.selected().and_then(|share| share.name.as_ref());
    let (mut lowest, mut period) = (top, charts.period);
    if top.height >= ROOM_FOR_TWO {
        let upper;
        (upper, lowest) = stack(top, top.height / 2 - 1);
        draw_chart(canvas, upper, console, period, selected);
        period = if period > Period::DAY { Period::DAY } else { Period::WEEK };
    }
    match charts.budget(snapshot) {
        Some(budget) => {
            // The two panels share a border.
            let (left, right) = split_left(lowest, lowest.width * 5 / 8);
            draw_chart(canvas, Rect { width: left.width + 1, ..left }, console, period, selected);
            limits::draw(canvas, right, snapshot, budget);
            canvas.symbol(right.x, right.y, "┬", Role::Border);
            canvas.symbol(right.right() - 1, right.y, if lowest == top { "╮" } else { "┤" }, Role::Border);
        }
        None => draw_chart(canvas, lowest, console, period, selected),
    }
    draw_list(canvas, list_area, console);
}

/// Charts the selected group alone, or else all of them stacked.
fn draw_chart(canvas: &mut Canvas, area: Rect, console: &Console, period: Period, selected: Option<&Name>) {
    let (charts, snapshot, nothing) = (&console.lists.charts, &console.lists.snapshot, Series::default());
    let buckets = Buckets::in_days(period, chart::room(area.width.saturating_sub(4)), snapshot.now, snapshot.zone());
    let series = |name| charts.series(snapshot, name).unwrap_or(&nothing);
    let (sums, total) = (buckets.sums(series(selected)), series(selected).sum(&buckets.range()));
    let mut rest: Vec<u64> = sums.iter().map(|amounts| amounts.spent.0).collect();
    let (mut layers, mut legend) = (Vec::new(), Vec::new());
    for name in selected.map_or(&charts.leaders[..], std::slice::from_ref) {
        let values: Vec<u64> = buckets.sums(series(Some(name))).iter().map(|amounts| amounts.spent.0).collect();
        rest.iter_mut().zip(&values).for_each(|(rest, value)| *rest = rest.saturating_sub(*value));
        let fill = if selected.is_some() { Fill::solid(fill_of(charts, name).0) } else { fill_of(charts, name) };
        legend
            .push(fill.sample().and(Role::Text, " ").then(name_of(charts.dimension, name).clipped(LEGEND_NAME_WIDTH)));
        layers.push((fill, values));
    }
    if rest.iter().any(|value| *value > 0) {
        legend.push(Fill::OTHERS.sample().and(Role::Text, " others"));
        layers.push((Fill::OTHERS, rest));
    }
    let tenant = selected.filter(|_| charts.dimension == Dimension::Tenant).map(Name::as_str);
    let marks =
        activity::marks(snapshot, &buckets, |it| tenant.is_none() || it.tenant.as_deref().or(Some("")) == tenant);
    let highest = sums.iter().map(|amounts| amounts.spent.0).max().unwrap_or(0);
    let mut limits = limits::lines(snapshot, charts.dimension, selected, &buckets);
    limits.retain(|(_, limit)| chart::is_near(highest, *limit));
    let chart = Chart { layers, limits, marks: &marks, ..Figure::Spending.chart(&buckets, &sums) };
    legend.extend(chart.unknown.contains(&true).then(|| Text::of(Role::Muted, "? unknown cost")));
    legend.extend(marks.iter().flatten().next().map(|role| Text::of(*role, "▲").and(Role::Muted, " incident")));

    let sum = Text::of(Role::Muted, format!("last {period}: ")).then(money(&total));
    let caveat = activity::caveat(snapshot, &buckets).map(|words| Text::of(Role::Warning, words));
    let title = format!("Spending per {}", buckets.step_in_words());
    let inside = canvas.panel(area, &title, Text::spaced(caveat.into_iter().chain([sum])), false);
    // The list below names every series too, so a narrow legend may drop the last.
    while Text::spaced(legend.clone()).width() > inside.width.into() {
        legend.pop();
    }
    let (legend_area, chart_area) = split_top(inside, u16::from(!legend.is_empty()));
    canvas.right(legend_area, &Text::spaced(legend));
    chart.draw(canvas, chart_area);
}

fn fill_of(charts: &Charts, name: &Name) -> Fill {
    let named = charts.leaders.iter().zip(Fill::NAMED).find(|(leader, _)| *leader == name);
    named.map_or(Fill::OTHERS, |(_, fill)| fill)
}

fn name_of(dimension: Dimension, name: &Name) -> Text {
    match dimension {
        _ if !name.is_empty() => Text::plain(name),
        Dimension::Model => Text::of(Role::Muted, "unknown model"),
        _ => Text::of(Role::Muted, format!("no {}", <&str>::from(dimension))),
    }
}

fn draw_list(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (charts, snapshot) = (&console.lists.charts, &console.lists.snapshot);
    let dimension = <&str>::from(charts.dimension);
    let is_wide = area.width >= super::WIDE;
    let (now, zone) = (snapshot.now, snapshot.zone());
    let trend = activity::buckets(console, if is_wide { 56 } else { 14 });
    let days: Vec<_> = Buckets::in_days(Period::WEEK, usize::MAX, now, zone).each().collect();
    let columns = [
        column(&dimension.to_uppercase(), Fit::Name, 19, 0),
        column(&charts.period.to_string().to_uppercase(), Fit::Figure, 8, 0),
        column("SHARE", Fit::Word, 0, 2),
        column("TODAY", Fit::Figure, 7, 0),
        column("YESTERDAY", Fit::Figure, 0, 3),
        column("CALLS", Fit::Figure, 0, 4),
        column("ERRORS", Fit::Figure, 0, 5),
        column("TREND", Fit::Word, 0, 1),
    ];
    let words = (&*format!("By {dimension}"), &*format!("No session was active in the last {}.", charts.period));
    draw_table(canvas, area, words, &charts.shares, &columns, |Share { name, amounts }| {
        let series = charts.series(snapshot, name.as_ref());
        let day = |back: usize| money(&series.map(|it| it.sum(&days[days.len() - 1 - back])).unwrap_or_default());
        let (part, whole) = (amounts.spent.0, charts.total.spent.0);
        let share = name.as_ref().filter(|_| amounts.cost().is_some() && whole > 0).map(|name| {
            let percent = match part as f64 / whole as f64 * 100.0 {
                ..1.0 if part > 0 => "  <1%".to_owned(),
                percent => format!(" {percent:>3.0}%"),
            };
            figures::gauge(part, whole, if is_wide { 20 } else { 6 }, fill_of(charts, name).0).and(Role::Text, percent)
        });
        // A call has no model.
        let has_calls = name.is_none() || charts.dimension != Dimension::Model;
        let counted = |count: u32| if has_calls { Text::plain(count.to_string()) } else { Text::of(Role::Muted, "-") };
        let label = name.as_ref().map_or(Text::of(Role::Strong, "All"), |name| {
            let sample = if part > 0 { fill_of(charts, name).sample() } else { Text::plain("  ") };
            sample.and(Role::Text, " ").then(name_of(charts.dimension, name))
        });
        vec![
            label,
            money(amounts),
            share.unwrap_or_default(),
            day(0),
            day(1),
            counted(amounts.calls),
            counted(amounts.errors),
            Figure::Spending.sparkline(&trend, series),
        ]
    });
}
