//! The bottom lines: the last result, then the filter being typed or the keys that work here.

use ratatui::layout::{Margin, Rect};

use crate::console::keymap::Action;
use crate::console::lists::Panel;
use crate::console::paint::{Canvas, Text, figures, rows, split_left, split_top};
use crate::console::state::{Console, Page};
use crate::console::theme::Role;

const MAX_NOTICE_ROWS: usize = 4;

/// Returns the part of `area` that it left free.
pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) -> Rect {
    let mut notice = match &console.notice {
        Some(notice) if console.dialog.is_none() => {
            figures::marked(notice.role, &notice.text).wrap(usize::from(area.width - 2))
        }
        _ => Vec::new(),
    };
    if let Some(mistake) = console.prompt.as_ref().and(console.lists.filter(console.panel).mistake()) {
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
    } else if console.dialog.is_none() {
        canvas.line(last, &hints(console, last.width.into()));
    }
    free
}

fn hints(console: &Console, width: usize) -> Text {
    let hold = if console.releases() { "release" } else { "hold" };
    let acting = [(Action::Kill, "kill"), (Action::Recover, "recover"), (Action::Hold, hold)];
    let own: &[(Action, &str)] = match console.panel {
        Panel::Incidents => {
            &[(Action::Acknowledge, "ack"), (Action::Annotate, "note"), (Action::Resolve, "resolve"), acting[0]]
        }
        Panel::Servers => &[(Action::Preflight, "pre-flight"), (Action::AcceptDrift, "accept"), acting[2]],
        Panel::Tenants => &[(Action::Purge, "purge"), acting[2], acting[0]],
        Panel::Sessions | Panel::Traffic | Panel::Audit => &[],
    };
    let mut hints = Vec::new();
    match &console.page {
        Some((Page::Entry(reader), _)) => hints.extend(super::entry::hints(reader).into_iter().chain(acting)),
        Some((page, _)) => {
            hints.extend([(Action::Back, "back"), (Action::Down, "scroll")]);
            match page {
                Page::Writes { .. } => {
                    hints.extend([(Action::Rollback, "roll back"), (Action::Writes, "refresh"), (Action::Kill, "kill")])
                }
                Page::Incident(_) => {
                    hints.extend(own.iter().chain(&[(Action::Writes, "writes"), (Action::Evidence, "evidence")]))
                }
                Page::Row => hints.extend(own),
                Page::Details => hints.extend([(Action::Next, "detection")].iter().chain(&acting)),
                _ => {}
            }
        }
        None if console.lists.snapshot.sessions.is_empty() && console.panel == Panel::Sessions => {
            hints.extend([(Action::Purge, "purge"), (Action::Next, "incidents")]);
        }
        None if console.lists.has_marks(console.panel) => {
            hints.extend([(Action::Back, "unmark"), (Action::Mark, "mark")]);
            let bulk = [acting[0], acting[2], (Action::Extend, "extend"), (Action::Block, "block"), acting[1]];
            hints.extend(if own.is_empty() { &bulk } else { own });
        }
        None if !matches!(console.panel, Panel::Sessions | Panel::Traffic) => {
            hints.extend(console.lists.filter(console.panel).is_set().then_some((Action::Back, "clear")));
            hints.push((Action::Open, "open"));
            hints.extend(own);
            hints.extend([(Action::Filter, "filter"), (Action::Sort, "sort")]);
            if console.panel == Panel::Incidents {
                hints.extend([(Action::Evidence, "evidence"), (Action::Writes, "writes"), (Action::Mark, "mark")]);
            }
        }
        None => {
            if console.lists.filter(console.panel).is_set() {
                hints.push((Action::Back, "clear"));
            } else if console.panel != Panel::Sessions {
                hints.push((Action::Back, "back"));
            }
            hints.push((Action::Open, "open"));
            hints.extend(acting);
            hints.push(if console.panel == Panel::Sessions {
                (Action::Purge, "purge")
            } else {
                (Action::Details, "details")
            });
            hints.push((Action::Filter, "filter"));
            hints.extend(super::traffic::hints(console));
            hints.extend((!console.is_zoomed && console.view == Panel::Sessions).then_some((Action::Next, "panel")));
            hints.extend([
                (Action::Evidence, "evidence"),
                (Action::Extend, "extend"),
                (Action::Block, "block"),
                (Action::Acknowledge, "ack"),
                (Action::Writes, "writes"),
            ]);
            if console.panel == Panel::Sessions {
                hints.extend([(Action::Details, "details"), (Action::Sort, "sort"), (Action::Mark, "mark")]);
            }
            hints.push((Action::Rollback, "roll back"));
        }
    }
    let hint = |(action, words): &(Action, &str)| {
        let hint = figures::hint(&console.keymap, *action, words);
        if console.obstacle(*action).is_some() { hint.in_role(Role::Muted) } else { hint }
    };
    loop {
        let line = Text::spaced(hints.iter().chain(&[(Action::Help, "help"), (Action::Quit, "quit")]).map(hint));
        if line.width() <= width || hints.pop().is_none() {
            return line;
        }
    }
}
