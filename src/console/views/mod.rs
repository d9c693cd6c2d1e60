//! The screen's layout. Each panel and page has its own file, and drawing reads no file and no clock.

mod activity;
mod audit;
mod budgets;
mod cause;
mod commands;
mod comparison;
mod details;
mod entry;
mod footer;
mod header;
mod hints;
mod incidents;
mod jobs;
mod lineage;
mod listing;
mod overview;
mod pages;
mod search;
mod servers;
mod session;
mod sessions;
mod spending;
mod story;
mod tabs;
mod tenants;
mod timeline;
mod tools;
mod traffic;
mod trends;
mod welcome;
mod writes;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::dialogs;
use super::keymap::Action;
use super::message::Ticket;
use super::paint::{Canvas, Text, figures, rows, split_left, split_top, wrap_all};
use super::screen::{Panel, Screen};
use super::state::Console;
use super::theme::Theme;

const LEAST_SIZE: (u16, u16) = (60, 16);
/// From this width on, panels stand side by side.
const WIDE: u16 = 150;
const LEAST_CHART_ROWS: u16 = 4;

/// Draws one panel.
type Draw = fn(&mut Canvas, Rect, &Console);

/// Returns the plan that this frame asks the operator about, if any.
pub fn draw(console: &Console, theme: &Theme, buffer: &mut Buffer) -> Option<Ticket> {
    let screen = buffer.area;
    let mut canvas = Canvas::new(buffer, theme);
    let (width, height) = LEAST_SIZE;
    let fits = screen.width >= width && screen.height >= height;
    if fits {
        draw_screen(&mut canvas, screen, console);
    } else {
        let words = format!("Terminal too small: {}x{}, needs {width}x{height}.", screen.width, screen.height);
        canvas.lines(screen, &Text::plain(words).wrap(screen.width.into()));
    }
    canvas.finish();
    console.dialog.as_ref().filter(|_| fits)?.question()
}

fn draw_screen(canvas: &mut Canvas, screen: Rect, console: &Console) {
    let (top, rest) = split_top(screen, 1);
    header::draw(canvas, top, console);
    let rest = writes::review_banner(canvas, rest, console);
    if let Some(shown) = console.shown_search() {
        return search::draw(canvas, rest, console, shown);
    }
    let body = footer::draw(canvas, rest, console);
    match &console.screen {
        Screen::Page { page, scroll, .. } => pages::draw(canvas, body, console, page, scroll),
        Screen::List(Panel::Incidents) => draw_with_details(canvas, body, console, incidents::draw),
        Screen::List(Panel::Servers) => draw_with_details(canvas, body, console, servers::draw),
        Screen::List(Panel::Tenants) => draw_with_details(canvas, body, console, tenants::draw),
        Screen::List(Panel::Jobs) => draw_with_details(canvas, body, console, jobs::draw),
        Screen::List(Panel::Audit) => draw_with_details(canvas, body, console, audit::draw),
        Screen::List(Panel::Spending) => spending::draw(canvas, body, console),
        _ if console.lists.snapshot.sessions.is_empty() => draw_without_sessions(canvas, body, console),
        Screen::List(Panel::Sessions | Panel::Traffic) => draw_traffic(canvas, body, console),
        Screen::Session => session::draw(canvas, body, console),
        Screen::Overview(_) => overview::draw(canvas, body, console),
    }
    tabs::draw(canvas, body, console);
    if let Some(dialog) = &console.dialog {
        dialogs::draw(canvas, rest, dialog, &console.keymap, &console.lists.snapshot);
    } else if let Some(palette) = &console.palette {
        commands::draw(canvas, rest, console, palette);
    }
}

/// A panel with `inside` rows of content, and the area of the next, which shares its lower border.
fn stack(area: Rect, inside: u16) -> (Rect, Rect) {
    (split_top(area, inside + 2).0, split_top(area, inside + 1).1)
}

fn draw_traffic(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (cause_area, traffic_area) = stack(area, 2);
    cause::draw(canvas, cause_area, console, false);
    traffic::draw(canvas, traffic_area, console);
}

/// A list, and as much of its selected row as there is room for.
fn draw_with_details(canvas: &mut Canvas, area: Rect, console: &Console, list: Draw) {
    let Some((title, mut lines)) = pages::row(console) else { return list(canvas, area, console) };
    let lists = &console.lists;
    let wanted = match console.screen.tab() {
        Panel::Servers => lists.servers.len() + 1,
        Panel::Tenants => lists.tenants.len() + 1,
        Panel::Jobs => lists.jobs.len() + 1,
        Panel::Audit => usize::MAX,
        _ => lists.incidents.len(),
    };
    let most = if console.screen.tab() == Panel::Audit { area.height.saturating_sub(8) } else { area.height / 2 };
    let (list_area, mut details_area) = stack(area, rows(wanted).max(3).min(most));
    list(canvas, list_area, console);
    let trends: Option<Draw> = match console.screen.tab() {
        Panel::Servers => Some(servers::draw_trends),
        Panel::Tenants => Some(tenants::draw_trends),
        Panel::Jobs if area.width >= WIDE => Some(jobs::draw_trends),
        _ => None,
    };
    if let Some(draw_trends) = trends.filter(|_| details_area.height >= 2 * LEAST_CHART_ROWS + 3) {
        let trends_area;
        if area.width >= WIDE {
            (trends_area, details_area) = split_left(split_top(details_area, 1).1, area.width * 11 / 20);
        } else {
            // The charts take what the details leave, and at least a third.
            let room = details_area.height - 3;
            let height = room.saturating_sub(rows(lines.len())).max(room / 3).max(LEAST_CHART_ROWS);
            (trends_area, details_area) = stack(details_area, height);
        }
        draw_trends(canvas, trends_area, console);
    }
    let height = usize::from(details_area.height.saturating_sub(2));
    if lines.len() > height {
        lines.retain(|line| line.width() > 0);
    }
    let lines = wrap_all(&lines[..lines.len().min(height + 1)], details_area.width.saturating_sub(4));
    let more = (lines.len() > height).then(|| figures::hint(&console.keymap, Action::Open, "more"));
    let inside = canvas.panel(details_area, &title, more.unwrap_or_default(), false);
    canvas.lines(inside, &lines);
}

fn draw_without_sessions(canvas: &mut Canvas, area: Rect, console: &Console) {
    let incidents = rows(console.lists.snapshot.incidents.len());
    if incidents == 0 && console.screen.panel() != Panel::Incidents {
        return welcome::draw(canvas, area, console);
    }
    let share = if console.screen.panel() == Panel::Incidents { area.height / 2 } else { area.height / 5 };
    let (top, bottom) = stack(area, area.height.saturating_sub(3 + incidents.min(share).max(1)));
    welcome::draw(canvas, top, console);
    incidents::draw(canvas, bottom, console);
}
