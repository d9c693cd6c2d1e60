//! Texts that fill the screen and scroll.

use ratatui::layout::Rect;

use super::{cause, entry, incidents, writes};
use crate::console::keymap::Keymap;
use crate::console::list::Scroll;
use crate::console::paint::{Canvas, Text, figures, wrap_all};
use crate::console::state::{Console, Page};
use crate::console::theme::Role;
use crate::domain::snapshot::Snapshot;
use crate::domain::text::count;

const LEGEND: [(&str, &str); 6] = [
    ("CALLS", "tool calls admitted, against the cap"),
    ("COST", "? is unknown, and ~ marks an estimate"),
    ("$/MIN", "spent in the last minute"),
    ("ERR", "errors in the window, oldest on the left, and their count"),
    ("VIA run", "supervised: can refuse calls, kill and recover"),
    ("VIA tap", "tapped: can refuse calls and stop servers, not the agent"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console, page: &Page, scroll: &Scroll) {
    let snapshot = &console.lists.snapshot;
    let width = area.width.saturating_sub(4);
    let (title, lines) = match page {
        Page::Help => ("Help".to_owned(), help(&console.keymap)),
        Page::Writes { subject, radius, .. } => {
            (format!("Writes: {subject}"), writes::radius(radius.as_ref(), snapshot))
        }
        Page::Problems => ("Problems".to_owned(), problems(snapshot)),
        Page::Outcome(outcome) => ("Last outcome".to_owned(), figures::outcome(outcome)),
        Page::Details => match console.lists.session() {
            Some(session) => (format!("{}: {}", session.id, session.status()), cause::details(session, snapshot)),
            None => ("No session selected".to_owned(), Vec::new()),
        },
        Page::Entry(reader) => return entry::draw(canvas, area, reader, snapshot),
        Page::Incident(incident) => (format!("Incident {}", incident.id), incidents::details(incident, snapshot)),
    };
    let lines = wrap_all(&lines, width);
    let window = scroll.window(lines.len(), area.height.saturating_sub(2).into());
    let note = (window.len() < lines.len()).then(|| Text::of(Role::Muted, figures::extent(&window, lines.len())));
    let inside = canvas.panel(area, &title, note.unwrap_or_default(), true);
    canvas.lines(inside, &lines[window]);
}

fn help(keymap: &Keymap) -> Vec<Text> {
    let line = |role, term: &str, meaning: &str| Text::of(role, format!("{term:<18}")).and(Role::Text, meaning);
    let keys = keymap.help().map(|(keys, meaning)| line(Role::Key, &keys, meaning));
    let legend = LEGEND.map(|(term, meaning)| line(Role::Strong, term, meaning));
    keys.chain([Text::default()]).chain(legend).collect()
}

fn problems(snapshot: &Snapshot) -> Vec<Text> {
    let gaps = snapshot.sessions.iter().filter(|session| session.dropped_records > 0).map(|session| {
        format!("{} lost {}, so its figures may be too low.", session.id, count(session.dropped_records, "record"))
    });
    let all = snapshot.problems.iter().cloned().chain(gaps);
    let lines: Vec<Text> = all.map(|problem| figures::marked(Role::Warning, &problem)).collect();
    if lines.is_empty() { vec![Text::plain("Everything could be read, and no record was dropped.")] } else { lines }
}
