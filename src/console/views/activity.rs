//! Spending, calls and errors over time, side by side: of all sessions, of a tenant or of a server.

use ratatui::layout::{Constraint, Layout, Rect};

use super::stack;
use crate::console::paint::chart::{self, Chart, Fill, Unit};
use crate::console::paint::{Canvas, Text, rows, split_left};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::count;
use crate::domain::view::buckets::Buckets;
use crate::domain::view::incident::Incident;
use crate::domain::view::series::{Amounts, Series};
use crate::domain::view::snapshot::Snapshot;

pub const READING: &str = "Reading the history…";
/// One stray error must not fill a chart.
const LEAST_ERRORS: u64 = 4;
const LEAST_STACKED_ROWS: u16 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Spending,
    Calls,
    Errors,
}

impl Figure {
    pub const ALL: [Figure; 3] = [Figure::Spending, Figure::Calls, Figure::Errors];

    fn values(self, sums: &[Amounts]) -> Vec<u64> {
        let value = |amounts: &Amounts| match self {
            Figure::Spending => amounts.spent.0,
            Figure::Calls => amounts.calls.into(),
            Figure::Errors => amounts.errors.into(),
        };
        sums.iter().map(value).collect()
    }

    fn role(self) -> Role {
        match self {
            Figure::Spending => Role::Ok,
            Figure::Calls => Role::Info,
            Figure::Errors => Role::Warning,
        }
    }

    fn least_top(self) -> u64 {
        if self == Figure::Errors { LEAST_ERRORS } else { 0 }
    }

    fn caption(self, total: &Amounts) -> String {
        match self {
            Figure::Spending if total.is_cost_unknown() => "Spending unknown".to_owned(),
            Figure::Spending if total.cost().is_none() => "Spending".to_owned(),
            Figure::Spending => format!("Spending {}", money(total).words()),
            Figure::Calls => format!("Calls {}", total.calls),
            Figure::Errors => format!("Errors {}", total.errors),
        }
    }

    pub fn chart<'a>(self, buckets: &'a Buckets, sums: &[Amounts]) -> Chart<'a> {
        let unknown: Vec<bool> = sums.iter().map(|it| self == Figure::Spending && it.is_cost_unknown()).collect();
        let (unit, when_empty) = match self {
            Figure::Spending if sums.iter().any(|it| it.charges > 0) => (Unit::Money, "Nothing was charged"),
            Figure::Spending => (Unit::Money, "No model usage seen"),
            Figure::Calls => (Unit::Count, "No calls"),
            Figure::Errors => (Unit::Count, "No errors"),
        };
        let layers = vec![(Fill::solid(self.role()), self.values(sums))];
        Chart { unknown, when_empty, least_top: self.least_top(), ..Chart::new(buckets, unit, layers) }
    }

    /// The figure as a table's cell.
    pub fn sparkline(self, buckets: &Buckets, series: Option<&Series>) -> Text {
        let sums = buckets.sums(series.unwrap_or(&Series::default()));
        if self == Figure::Spending
            && sums.iter().all(|it| it.charges == 0)
            && sums.iter().any(Amounts::is_cost_unknown)
        {
            return Text::of(Role::Muted, "unknown");
        }
        chart::sparkline(&self.values(&sums), self.least_top(), self.role())
    }
}

/// A sum's cost. `+` says that some sessions' cost is unknown, and `?` that all of it is.
pub fn money(amounts: &Amounts) -> Text {
    match amounts.cost() {
        Some(cost) => Text::plain(format!("{cost}{}", if amounts.calls_without_cost > 0 { "+" } else { "" })),
        None => Text::of(Role::Muted, if amounts.is_cost_unknown() { "?" } else { "-" }),
    }
}

/// Whether the usage of each tenant, job, project, model and server has come.
pub fn has_groups(snapshot: &Snapshot) -> bool {
    snapshot.usage.as_ref().is_some_and(|usage| usage.has_groups)
}

/// The buckets of the charts' period, for a sparkline or a plot of this many columns.
pub fn buckets(console: &Console, columns: usize) -> Buckets {
    let snapshot = &console.lists.snapshot;
    Buckets::of(console.lists.charts.period, columns, snapshot.now, snapshot.zone())
}

/// For each bucket, the role of the worst of the chosen incidents that began in it.
pub fn marks(snapshot: &Snapshot, buckets: &Buckets, is_chosen: impl Fn(&Incident) -> bool) -> Vec<Option<Role>> {
    let mut worst = vec![None; buckets.count()];
    for incident in snapshot.incidents.iter() {
        if let Some(index) = incident.time.and_then(|time| buckets.index_of(time)).filter(|_| is_chosen(incident)) {
            worst[index] = worst[index].max(Some(incident.level()));
        }
    }
    worst.into_iter().map(|level| level.map(Role::from)).collect()
}

/// Why the figures of these buckets may be too low, if they may.
pub fn caveat(snapshot: &Snapshot, buckets: &Buckets) -> Option<String> {
    let usage = snapshot.usage.as_ref()?;
    match usage.missing_machines {
        0 if usage.is_partial => Some("still reading".to_owned()),
        0 => usage.removed_through.filter(|at| *at >= buckets.range().start).map(|_| "partly removed".to_owned()),
        missing => Some(format!("{} missing", count(missing, "machine"))),
    }
}

/// Draws a panel with an area for each caption, side by side. The first of the notes that fits goes after the last.
pub fn panel_of(canvas: &mut Canvas, area: Rect, captions: &[String], notes: &[Text]) -> Vec<Rect> {
    let inside = canvas.panel(area, captions.first().map_or("", String::as_str), Text::default(), false);
    let areas = columns_of(inside, captions.len());
    let mut free = area.x;
    for (caption, place) in captions.iter().zip(&areas).filter(|_| !inside.is_empty()) {
        let caption = Text::of(Role::Strong, format!(" {caption} "));
        let edge = Rect::new(place.x - 1, area.y, rows(caption.width()).min(place.width + 2), 1);
        canvas.label(edge, &caption);
        free = edge.right();
    }
    let edge = Rect::new(free, area.y, area.right().saturating_sub(free + 1), 1);
    if let Some(note) = notes.iter().find(|note| !inside.is_empty() && rows(note.width() + 2) <= edge.width) {
        let note = Text::plain(" ").then(note.clone()).and(Role::Text, " ");
        canvas.label(split_left(edge, edge.width - rows(note.width())).1, &note);
    }
    areas
}

fn columns_of(inside: Rect, count: usize) -> Vec<Rect> {
    let gap = if inside.width > 100 { 4 } else { 2 };
    Layout::horizontal(vec![Constraint::Fill(1); count]).spacing(gap).split(inside).to_vec()
}

/// How many buckets fit into each of the charts of a panel.
pub fn room(area: Rect, charts: usize) -> usize {
    chart::room(area.width.saturating_sub(2 + 2 * rows(charts)) / rows(charts).max(1))
}

/// Draws the figures of a series, which is `None` while it is being read. In a tall area they stand one above another.
pub fn draw(
    canvas: &mut Canvas,
    area: Rect,
    console: &Console,
    (figures, series): (&[Figure], Option<&Series>),
    is_marked: impl Fn(&Incident) -> bool,
) {
    if series.is_none() || area.height <= rows(figures.len()) * LEAST_STACKED_ROWS {
        return draw_row(canvas, area, console, (figures, series), is_marked);
    }
    let mut rest = area;
    for (drawn, figure) in figures.iter().enumerate() {
        let own;
        (own, rest) = stack(rest, (rest.height - 1) / rows(figures.len() - drawn) - 1);
        draw_row(canvas, own, console, (&[*figure], series), &is_marked);
    }
}

fn draw_row(
    canvas: &mut Canvas,
    area: Rect,
    console: &Console,
    (figures, series): (&[Figure], Option<&Series>),
    is_marked: impl Fn(&Incident) -> bool,
) {
    let (snapshot, period) = (&console.lists.snapshot, console.lists.charts.period);
    let Some(series) = series else {
        let inside = canvas.panel(area, "Trends", Text::default(), false);
        return canvas.line(inside, &Text::of(Role::Muted, READING));
    };
    let buckets = buckets(console, room(area, figures.len()));
    let (sums, total) = (buckets.sums(series), series.sum(&buckets.range()));
    let marks = marks(snapshot, &buckets, is_marked);
    let span = |words: String| Text::of(Role::Muted, words);
    let (long, short) = (span(format!("last {period}, per {}", buckets.step_in_words())), span(period.to_string()));
    let notes = match caveat(snapshot, &buckets).map(|words| Text::of(Role::Warning, words)) {
        Some(caveat) => {
            let brief = Text::of(Role::Warning, format!("part of {period}"));
            vec![
                Text::spaced([caveat.clone(), long]),
                Text::spaced([caveat, short]),
                brief,
                Text::of(Role::Warning, "partial"),
            ]
        }
        None => {
            let legend = marks.iter().flatten().next().map(|role| Text::of(*role, "▲").and(Role::Muted, " incident"));
            vec![Text::spaced(legend.into_iter().chain([long.clone()])), long, span(format!("last {period}")), short]
        }
    };
    let captions: Vec<String> = figures.iter().map(|figure| figure.caption(&total)).collect();
    for (figure, place) in figures.iter().zip(panel_of(canvas, area, &captions, &notes)) {
        // In a low chart the marks take the place of the times, so only one chart has them.
        let has_marks = *figure == Figure::Errors || chart::has_row_for_times(place.height);
        Chart { marks: if has_marks { &marks } else { &[] }, ..figure.chart(&buckets, &sums) }.draw(canvas, place);
    }
}
