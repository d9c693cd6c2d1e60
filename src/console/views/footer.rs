//! The bottom lines: the last result, then the filter being typed or the keys that work here.

use ratatui::layout::{Margin, Rect};

use super::{hints, incidents, jobs, pages, servers, session, sessions, spending, tenants, traffic};
use crate::console::keymap::Action;
use crate::console::paint::{Canvas, Text, figures, rows, split_left, split_top};
use crate::console::screen::{Panel, Screen};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::view::summary::Coverage;

const MAX_NOTICE_ROWS: usize = 4;

/// Draws the footer, and returns the part of `area` above it.
pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) -> Rect {
    let mut notice = match &console.notice {
        Some(notice) if console.dialog.is_none() => {
            figures::marked(notice.role, &notice.text).wrap(usize::from(area.width - 2))
        }
        _ => Vec::new(),
    };
    if let Some(mistake) = console.prompt.as_ref().and(console.lists.filter(console.screen.panel()).mistake()) {
        notice = figures::marked(Role::Warning, &mistake.to_string()).wrap(usize::from(area.width - 2));
    }
    notice.truncate(MAX_NOTICE_ROWS);
    let (free, bottom) = split_top(area, area.height - 1 - rows(notice.len()));
    let (notice_area, last) = split_top(bottom.inner(Margin::new(1, 0)), rows(notice.len()));
    canvas.lines(notice_area, &notice);
    if let Some(prompt) = console.prompt.as_ref().or(console.search()) {
        let hints = figures::hints(&console.keymap, &[(Action::Open, "keep"), (Action::Back, "clear")]);
        let (field, rest) = split_left(last, last.width.saturating_sub(rows(hints.width() + 1)));
        canvas.field(field, "/", prompt, true);
        canvas.right(rest, &hints);
    } else if console.dialog.is_none() && console.palette.is_none() {
        canvas.line(last, &hints(console, last.width.into()));
    }
    free
}

fn hints(console: &Console, width: usize) -> Text {
    let mut hints = match (console.screen.page(), console.screen.panel()) {
        (Some(page), _) => pages::hints(console, page),
        (None, Panel::Sessions) => sessions::hints(console),
        (None, Panel::Traffic) if matches!(console.screen, Screen::Session) => session::hints(console),
        (None, Panel::Traffic) => traffic::hints(console),
        (None, Panel::Incidents) => incidents::hints(console),
        (None, Panel::Servers) => hints::of_trends(console, &servers::actions(console)),
        (None, Panel::Tenants) => hints::of_trends(console, &tenants::actions(console)),
        (None, Panel::Spending) => spending::hints(console),
        (None, Panel::Jobs) => hints::of_table(console, &jobs::actions(console)),
        (None, Panel::Audit) => hints::of_table(console, &[]),
    };
    let is_empty = console.screen.page().is_none() && console.lists.is_empty(console.screen.panel());
    // The key still works, since the host of a quiet conversation may be running.
    let is_past_transcript = !console.lists.has_marks(console.screen.panel())
        && console.target().is_ok_and(|session| !session.is_live && session.coverage == Coverage::Observed);
    hints.retain(|(action, _)| {
        let needs_a_row = matches!(action, Action::Open | Action::Mark | Action::Sort);
        let is_pointless = is_empty && needs_a_row || *action == Action::Kill && is_past_transcript;
        console.obstacle(*action).is_none() && !is_pointless && !console.keymap.key(*action).is_empty()
    });
    let hint = |(action, words): &(Action, &str)| figures::hint(&console.keymap, *action, words);
    let always = [(Action::Commands, "more"), (Action::Help, "help"), (Action::Quit, "quit")];
    loop {
        let line = Text::spaced(hints.iter().chain(&always).map(hint));
        if line.width() <= width || hints.pop().is_none() {
            return line;
        }
    }
}
