//! The first screen's layout: the charts, the sessions, the selected one's cause and traffic, and the incidents.

use ratatui::layout::Rect;

use super::activity::{self, Figure};
use super::{Draw, LEAST_CHART_ROWS, WIDE, cause, incidents, sessions, stack, traffic};
use crate::console::paint::{Canvas, rows, split_left, split_top};
use crate::console::screen::Panel;
use crate::console::state::Console;

/// From this height on the charts come first. On a lower screen the worst session and its cause do.
const TALL: u16 = 32;
/// Below this height there is no room for charts.
const LOW: u16 = 21;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let is_wide = area.width >= WIDE;
    if area.height < TALL {
        let has_usage = console.lists.snapshot.usage.as_ref().is_some_and(|usage| !usage.total.is_empty());
        // The traffic and the incidents need the charts' rows while they have the keys.
        let with_charts = has_usage && area.height >= LOW && console.screen.panel() == Panel::Sessions;
        return if is_wide {
            draw_wide(canvas, area, console, with_charts)
        } else {
            draw_stacked(canvas, area, console, with_charts)
        };
    }
    if is_wide {
        // The charts take the rows that a short list of sessions leaves.
        let spare = (area.height / 4).saturating_sub(sessions_height(console));
        let (top, rest) = split_top(area, area.height / 4 + 2 + spare);
        draw_charts(canvas, top, console);
        draw_wide(canvas, rest, console, false);
    } else {
        let (top, rest) = stack(area, area.height / 5);
        draw_charts(canvas, top, console);
        draw_stacked(canvas, rest, console, false);
    }
}

fn draw_charts(canvas: &mut Canvas, area: Rect, console: &Console) {
    let total = console.lists.snapshot.usage.as_ref().map(|usage| &*usage.total);
    activity::draw(canvas, area, console, (&Figure::ALL, total), |_| true);
}

/// The height of a panel that shows every session.
fn sessions_height(console: &Console) -> u16 {
    rows(console.lists.snapshot.sessions.len()).saturating_add(3)
}

/// The rows inside each of the stacked panels. A panel with none is left out.
struct Heights {
    sessions: u16,
    cause: u16,
    charts: u16,
    traffic: u16,
    incidents: u16,
}

impl Heights {
    fn of(height: u16, console: &Console, with_charts: bool) -> Heights {
        let (lists, focus) = (&console.lists, console.screen.panel());
        let charts = if with_charts { LEAST_CHART_ROWS } else { 0 };
        let room = height.saturating_sub(5 + charts + u16::from(with_charts));
        let cause = (room / 4).clamp(2 + u16::from(with_charts), 5);
        let most_incidents = if focus == Panel::Incidents { room / 3 } else { room / 7 };
        let incidents = rows(lists.incidents.len()).min(most_incidents).max(1);
        let shared = room.saturating_sub(cause + incidents);
        let most_sessions = if focus == Panel::Sessions { shared * 2 / 3 } else { shared / 3 };
        let sessions = rows(lists.sessions.len() + 1).min(most_sessions).max(2);
        let mut heights = Heights { sessions, cause, charts, traffic: shared.saturating_sub(sessions), incidents };
        if with_charts {
            let live = lists.snapshot.sessions.iter().take_while(|session| session.is_live).enumerate();
            let troubled = live.filter(|(_, it)| it.trouble().is_some() || it.has_pending_review).last();
            heights.make_room_for(troubled.map_or(0, |(index, _)| rows(index + 1).min(rows(lists.sessions.len()))));
        }
        heights
    }

    /// Takes rows from the other panels, so that the charts hide no session in trouble.
    fn make_room_for(&mut self, sessions: u16) {
        for (other, least) in [(&mut self.traffic, 2), (&mut self.charts, LEAST_CHART_ROWS - 1)] {
            let taken = sessions.saturating_sub(self.sessions - 1).min(other.saturating_sub(least));
            (*other, self.sessions) = (*other - taken, self.sessions + taken);
        }
        if sessions >= self.sessions {
            self.sessions += std::mem::take(&mut self.incidents) + 1;
        }
    }
}

fn draw_stacked(canvas: &mut Canvas, area: Rect, console: &Console, with_charts: bool) {
    let heights = Heights::of(area.height, console, with_charts);
    let panels: [(u16, Draw); 5] = [
        (heights.sessions, sessions::draw),
        (heights.cause, |canvas, area, console| cause::draw(canvas, area, console, false)),
        (heights.charts, draw_charts),
        (heights.traffic, traffic::draw),
        (heights.incidents, incidents::draw),
    ];
    let mut rest = area;
    for (height, draw) in panels.into_iter().filter(|(height, _)| *height > 0) {
        let own;
        (own, rest) = stack(rest, height);
        draw(canvas, own, console);
    }
}

fn draw_wide(canvas: &mut Canvas, area: Rect, console: &Console, with_charts: bool) {
    let (top, bottom) = split_top(area, sessions_height(console).min(area.height * 9 / 20));
    let (mut left, right) = split_left(bottom, bottom.width * 3 / 5);
    let most_incidents = right.height / if console.screen.panel() == Panel::Incidents { 2 } else { 4 };
    let incidents = rows(console.lists.incidents.len()).min(most_incidents).max(1);
    let (cause_area, incidents_area) = stack(right, right.height.saturating_sub(3 + incidents));
    sessions::draw(canvas, top, console);
    if with_charts {
        let charts_area;
        (charts_area, left) = stack(left, LEAST_CHART_ROWS);
        draw_charts(canvas, charts_area, console);
    }
    traffic::draw(canvas, left, console);
    cause::draw(canvas, cause_area, console, true);
    incidents::draw(canvas, incidents_area, console);
}
