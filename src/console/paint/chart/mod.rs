//! The one chart: bars over time, with both axes, limits as dashed lines, and marks for incidents.
//!
//! ```text
//!   $4┤daily $3.00 ╌╌╌╌██╌╌╌╌
//!   $2┤ ▂▂    ▅▅ ▓▓    ██ ??
//!    0└┬───────▲─────┬───────
//!      06:00         12:00
//! ```

mod scale;
mod ticks;

use ratatui::layout::Rect;

use self::scale::Scale;
pub use self::scale::Unit;
use self::ticks::{column_of, ticks};
use super::{Canvas, Text, figures, rows};
use crate::console::theme::Role;
use crate::domain::view::buckets::Buckets;

const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// The room that callers leave for the labels of the scale, when they choose how many buckets to show.
const SCALE_WIDTH: u16 = 6;
/// A bar that is this many times the next highest is cut short, so that the others can still be read.
const SPIKE: u64 = 10;
const LEAST_BARS_BESIDE_A_SPIKE: usize = 5;

/// How a series is drawn. Each has a pattern of its own as well as a colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fill(pub Role, pub &'static str);

impl Fill {
    /// The fills of the series that have a name in a legend.
    pub const NAMED: [Fill; 4] =
        [Fill(Role::Series1, "█"), Fill(Role::Series2, "▓"), Fill(Role::Series3, "▒"), Fill(Role::Series4, "▊")];
    pub const OTHERS: Fill = Fill(Role::Text, "░");

    pub fn solid(role: Role) -> Fill {
        Fill(role, "█")
    }

    pub fn sample(self) -> Text {
        Text::of(self.0, self.1.repeat(2))
    }
}

pub struct Chart<'a> {
    pub buckets: &'a Buckets,
    pub unit: Unit,
    /// The series from the bottom up, each with a value for every bucket.
    pub layers: Vec<(Fill, Vec<u64>)>,
    /// Whether a value is a level, such as the total so far. Such bars touch, and are coloured by their first limit.
    pub is_continuous: bool,
    /// For each bucket, whether its value is unknown.
    pub unknown: Vec<bool>,
    /// Each limit's label and value. The scale reaches all of them.
    pub limits: Vec<(String, u64)>,
    /// For each bucket, the role of its worst incident.
    pub marks: &'a [Option<Role>],
    /// The scale reaches at least this, so that one stray error does not fill the chart.
    pub least_top: u64,
    /// Shown in place of bars, if there are none.
    pub when_empty: &'a str,
}

/// How many buckets fit into a chart of this width.
pub fn room(width: u16) -> usize {
    width.saturating_sub(SCALE_WIDTH).into()
}

/// Whether a chart of this height has its times under the axis. A lower one writes them into the axis.
pub fn has_row_for_times(height: u16) -> bool {
    height >= 6
}

/// Whether a value is near enough to its limit that a chart can show both.
pub fn is_near(value: u64, limit: u64) -> bool {
    value > 0 && value >= limit / 2
}

/// One line of bars without axes. They stop short of the row above, so that those of a table do not touch.
pub fn sparkline(values: &[u64], least_top: u64, role: Role) -> Text {
    let top = values.iter().copied().fold(least_top.max(1), u64::max);
    values.iter().fold(Text::default(), |line, value| match (u128::from(*value) * 6).div_ceil(top.into()) {
        0 => line.and(Role::Muted, "·"),
        eighths => line.and(role, EIGHTHS[eighths as usize]),
    })
}

/// The rows of a plot from the bottom up, with a symbol and a role in each cell that is drawn.
type Cells = Vec<Vec<Option<(&'static str, Role)>>>;

impl<'a> Chart<'a> {
    pub fn new(buckets: &'a Buckets, unit: Unit, layers: Vec<(Fill, Vec<u64>)>) -> Chart<'a> {
        let (unknown, limits, marks, when_empty) = Default::default();
        Chart { buckets, unit, layers, is_continuous: false, unknown, limits, marks, least_top: 0, when_empty }
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let height = usize::from(area.height.saturating_sub(1 + u16::from(has_row_for_times(area.height))));
        let total = |bucket: usize| self.layers.iter().map(|(_, values)| values[bucket]).fold(0, u64::saturating_add);
        let totals: Vec<u64> = (0..self.buckets.count()).map(total).collect();
        let highest = self.highest(&totals, height);
        let top = self.limits.iter().map(|(_, limit)| *limit).fold(highest, u64::max);
        let scale = Scale::fitting(top.max(self.least_top), height, self.unit);
        let row_of = |value: u64| scale.eighths(value).saturating_sub(1) / 8;
        let label = |row| scale.label_at(row).filter(|_| top > 0).map(|value| self.unit.short(value));
        let labels: Vec<Option<String>> = (0..height).map(label).collect();
        // Where there is room the margin is fixed, so that neighbouring charts line up.
        let least = if area.width > 40 { SCALE_WIDTH - 1 } else { 1 };
        let margin = labels.iter().flatten().map(|label| rows(label.len())).fold(least, u16::max);
        if height == 0 || area.width < margin + 4 {
            return;
        }
        let plot = Rect { x: area.x + margin + 1, width: area.width - margin - 1, height: rows(height), ..area };
        let line = |row: usize| Rect { y: plot.bottom() - 1 - rows(row), height: 1, ..plot };
        let from = |row: usize, column: usize| super::split_left(line(row), rows(column)).1;

        let cells = self.bars(&totals, scale, plot.width.into(), height);
        for (row, (cells, label)) in cells.iter().zip(&labels).enumerate() {
            let (y, limit) = (line(row).y, self.limits.iter().find(|(_, limit)| row_of(*limit) == row));
            let label_area = Rect { x: area.x, width: margin, ..line(row) };
            canvas.right(label_area, &Text::of(Role::Muted, label.as_deref().unwrap_or_default()));
            match (limit, label) {
                (Some(_), _) => canvas.symbol(plot.x - 1, y, "├", Role::Warning),
                (None, Some(_)) => canvas.symbol(plot.x - 1, y, "┤", Role::Border),
                (None, None) => canvas.symbol(plot.x - 1, y, "│", Role::Border),
            }
            for (x, cell) in (plot.x..).zip(cells) {
                if let Some((symbol, role)) = cell.or(limit.map(|_| ("╌", Role::Warning))) {
                    canvas.symbol(x, y, symbol, role);
                }
            }
            if let Some((name, _)) = limit {
                let name = Text::of(Role::Warning, format!("{name} "));
                let free = cells.windows(name.width()).position(|cells| cells.iter().all(Option::is_none));
                free.into_iter().for_each(|column| canvas.line(from(row, column), &name));
            }
        }
        if let Some(spike) = totals.iter().position(|total| row_of(*total) >= height) {
            let [start, end] = [spike, spike + 1].map(|edge| column_of(edge, totals.len(), plot.width.into()));
            let value = Text::of(Role::Strong, format!("↑{}", self.unit.exact(totals[spike])));
            canvas.line(from(height - 1, start.checked_sub(value.width()).unwrap_or(end)), &value);
        }
        if highest == 0 && self.limits.is_empty() {
            let words = Text::of(Role::Muted, self.when_empty);
            canvas.line(from(height / 2, usize::from(plot.width).saturating_sub(words.width()) / 2), &words);
        }
        if top > 0 {
            canvas.symbol(plot.x - 2, plot.bottom(), "0", Role::Muted);
        }
        self.draw_time_axis(canvas, Rect { y: plot.bottom(), height: area.height - plot.height, ..plot });
    }

    /// The highest value that the scale must hold.
    fn highest(&self, totals: &[u64], height: usize) -> u64 {
        let mut sorted: Vec<u64> = totals.iter().copied().filter(|total| *total > 0).collect();
        sorted.sort_unstable();
        let may_cut = !self.is_continuous && height >= 3 && sorted.len() > LEAST_BARS_BESIDE_A_SPIKE;
        match sorted[..] {
            // The top row stays free for the spike's value.
            [.., next, spike] if may_cut && spike / SPIKE > next.max(self.least_top) => next + next.div_ceil(2),
            _ => sorted.last().copied().unwrap_or(0),
        }
    }

    fn bars(&self, totals: &[u64], scale: Scale, columns: usize, height: usize) -> Cells {
        let (mut cells, count) = (vec![vec![None; columns]; height], totals.len());
        let pitch = columns / count;
        for column in 0..columns {
            // With more buckets than columns, the highest stands for its neighbours.
            let first = column * count / columns;
            let bucket = (first..((column + 1) * count / columns)).max_by_key(|it| totals[*it]).unwrap_or(first);
            let within = column.saturating_sub(column_of(bucket, count, columns));
            if !self.is_continuous && pitch >= 3 && within >= pitch - 1 - pitch / 8 {
                continue;
            }
            if self.unknown.get(bucket) == Some(&true) && totals[bucket] == 0 && within == pitch.saturating_sub(2) / 2 {
                cells[0][column] = Some(("?", Role::Muted));
            }
            let eighths = scale.eighths(totals[bucket]).min(8 * height);
            for (row, cells) in cells.iter_mut().enumerate().take(eighths.div_ceil(8)) {
                let filled = (eighths - 8 * row).min(8);
                let part = |eighth: usize| eighth as f64 / eighths as f64 * totals[bucket] as f64;
                let Fill(role, pattern) = self.fill_between(bucket, part(8 * row), part(8 * row + filled));
                let limit = self.limits.first().filter(|_| self.is_continuous);
                let role = limit.map_or(role, |(_, limit)| figures::pressure(totals[bucket], *limit));
                // A pattern has no parts of a row, so a patterned bar is rounded up from three quarters.
                let is_whole = filled == 8 || filled >= 6 && pattern != EIGHTHS[8];
                let cap = (EIGHTHS[filled], if pattern == Fill::OTHERS.1 { Role::Border } else { role });
                cells[column] = Some(if is_whole { (pattern, role) } else { cap });
            }
        }
        cells
    }

    /// The fill of the layer that has the most of a bar between two of its values.
    fn fill_between(&self, bucket: usize, low: f64, high: f64) -> Fill {
        let mut top = 0.0_f64;
        let shares = self.layers.iter().map(|(fill, values)| {
            let bottom = top;
            top += values[bucket] as f64;
            (*fill, top.min(high) - bottom.max(low))
        });
        shares.max_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(Fill::OTHERS, |(fill, _)| fill)
    }

    /// Draws the axis in the first row of `area`. The times go in its second row, or else into the axis.
    fn draw_time_axis(&self, canvas: &mut Canvas, area: Rect) {
        let (columns, count) = (usize::from(area.width), self.buckets.count());
        canvas.symbol(area.x - 1, area.y, "└", Role::Border);
        (area.x..area.right()).for_each(|x| canvas.symbol(x, area.y, "─", Role::Border));
        let middle =
            |bucket| (column_of(bucket, count, columns) + (columns / count).saturating_sub(2) / 2).min(columns - 1);
        let marks: Vec<(usize, Role)> =
            self.marks.iter().enumerate().filter_map(|(bucket, role)| Some((middle(bucket), (*role)?))).collect();
        for tick in ticks(self.buckets, columns) {
            let covers_a_mark = marks.iter().any(|(at, _)| (tick.from..tick.from + tick.label.len()).contains(at));
            if area.height > 1 || !covers_a_mark {
                let place = Rect { y: area.bottom() - 1, height: 1, ..super::split_left(area, rows(tick.from)).1 };
                canvas.label(
                    Rect { width: place.width.min(rows(tick.label.len())), ..place },
                    &Text::of(Role::Muted, &tick.label),
                );
            }
            if area.height > 1 && tick.from <= tick.column && tick.column < columns {
                canvas.symbol(area.x + rows(tick.column), area.y, "┬", Role::Border);
            }
        }
        for (column, role) in marks {
            canvas.symbol(area.x + rows(column), area.y, "▲", role);
        }
    }
}
