//! The budgets in the Spending view's charts: as lines over the bars, and as a chart of one window's total so far.

use ratatui::layout::Rect;

use crate::console::paint::chart::{self, Chart, Fill, Unit};
use crate::console::paint::{Canvas, Text, figures, split_top};
use crate::console::row_budgets::{Subject, of_row, subject};
use crate::console::theme::Role;
use crate::domain::budget::Window;
use crate::domain::id::Name;
use crate::domain::time::Time;
use crate::domain::view::buckets::{Buckets, DAY, HOUR};
use crate::domain::view::budget::BudgetView;
use crate::domain::view::series::{self, Series};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::usage::Dimension;

/// The label and the limit of each of a row's budgets whose window is one bar.
pub fn lines(snapshot: &Snapshot, dimension: Dimension, name: Option<&Name>, buckets: &Buckets) -> Vec<(String, u64)> {
    let is_one_bar = |budget: &&BudgetView| {
        matches!((budget.account.window, buckets.step), (Window::Hour, HOUR) | (Window::Day, DAY))
    };
    let line = |budget: &BudgetView| (format!("{} {}", budget.account.name, budget.limit), budget.limit.0);
    of_row(snapshot, dimension, name).filter(is_one_bar).map(line).collect()
}

/// Charts the spending of a budget's window up to now, under its limit.
pub fn draw(canvas: &mut Canvas, area: Rect, snapshot: &Snapshot, budget: &BudgetView) {
    let (usage, nothing) = (snapshot.usage.as_ref(), Series::default());
    let series = usage.and_then(|usage| match subject(budget, snapshot)? {
        Subject::Total => Some(&*usage.total),
        Subject::Group((dimension, name)) => usage.group(dimension, &name),
    });
    let series = series.unwrap_or(&nothing);
    let (start, end) = (budget.bounds.start, budget.bounds.end);
    let least = series::widest_slot(end.since(start).as_secs() as i64);
    let inside = canvas.panel(area, &format!("Budget {}", budget.label()), Text::default(), false);
    let buckets = Buckets::covering(start, Time(end.0 - 1), least, chart::room(inside.width), snapshot.zone());
    let so_far = |bucket: std::ops::Range<Time>| {
        if bucket.start <= snapshot.now { series.sum(&(start..bucket.end)).spent.0 } else { 0 }
    };
    let totals = vec![(Fill::solid(Role::Ok), buckets.each().map(so_far).collect())];

    let window = match budget.account.window {
        Window::Day => "today".to_owned(),
        window => format!("this {}", window.as_str()),
    };
    let spent = Text::of(figures::pressure(budget.spent.0, budget.limit.0), budget.spent_in_words());
    let (heading, rest) = split_top(inside, 1);
    canvas.line(heading, &spent.and(Role::Muted, format!(" counted {window}")));
    let limits = vec![(budget.limit.to_string(), budget.limit.0)];
    Chart { is_continuous: true, limits, ..Chart::new(&buckets, Unit::Money, totals) }.draw(canvas, rest);
}
