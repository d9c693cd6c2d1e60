//! Texts that fill the screen and scroll.

use ratatui::layout::Rect;

use super::hints::{self, Hint, KILL};
use super::{audit, comparison, details, entry, incidents, jobs, servers, tenants, timeline, writes};
use crate::console::keymap::{Action, Keymap};
use crate::console::list::Scroll;
use crate::console::paint::{Canvas, Text, figures, wrap_all};
use crate::console::screen::{Page, Panel};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::count;
use crate::domain::view::snapshot::Snapshot;

const LEGEND: [(&str, &str); 9] = [
    ("CALLS", "tool calls admitted, against the cap"),
    ("COST", "? is unknown, ~ an estimate, and ▲ a ceiling not enforced"),
    ("$/MIN", "spent in the last minute"),
    ("ERR", "errors in the window, oldest on the left, and their count"),
    ("CAN STOP agent", "mcpops started it, and can kill and recover it"),
    ("  spending", "its model requests can be refused, or its turn ended"),
    ("  calls", "its calls can be refused, but it may go on spending"),
    ("  nothing", "it is only watched"),
    ("[console.keys]", "rebinds a key; a wide terminal shows each action's name"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console, page: &Page, scroll: &Scroll) {
    let snapshot = &console.lists.snapshot;
    let width = area.width.saturating_sub(4);
    let (title, lines) = match page {
        Page::Help => ("Help".to_owned(), help(&console.keymap, width)),
        Page::Row => row(console).unwrap_or_else(|| ("Nothing is selected".to_owned(), Vec::new())),
        Page::Writes { subject, radius, .. } => {
            (format!("Writes: {subject}"), writes::radius(radius.as_ref(), snapshot))
        }
        Page::Step(key) => timeline::page(console, *key),
        Page::Comparison { runs, found } => comparison::page(runs, found.as_ref(), width, snapshot),
        Page::Problems => ("Problems".to_owned(), problems(snapshot, console.is_stale)),
        Page::Outcome(outcome) => ("Last outcome".to_owned(), figures::outcome(outcome)),
        Page::Details => match console.lists.session() {
            Some(session) => {
                (format!("{}: {}", session.id, session.status_in_words()), details::page(session, console))
            }
            None => ("No session selected".to_owned(), Vec::new()),
        },
        Page::Entry(reader) => return entry::draw(canvas, area, reader, snapshot),
        Page::Incident(incident) => (format!("Incident {}", incident.name()), incidents::details(incident, snapshot)),
    };
    let lines = wrap_all(&lines, width);
    let window = scroll.window(lines.len(), area.height.saturating_sub(2).into());
    let note = (window.len() < lines.len()).then(|| Text::of(Role::Muted, figures::extent(&window, lines.len())));
    let inside = canvas.panel(area, &title, note.unwrap_or_default(), true);
    canvas.lines(inside, &lines[window]);
}

pub fn hints(console: &Console, page: &Page) -> Vec<Hint> {
    let own = match (page, console.screen.panel()) {
        (Page::Entry(reader), _) => return [&entry::hints(reader)[..], &hints::on_session(console)].concat(),
        (Page::Writes { .. }, _) => vec![(Action::Rollback, "roll back"), (Action::Writes, "refresh"), KILL],
        (Page::Incident(_), _) => {
            [&incidents::ACTIONS[..], &[(Action::Writes, "writes"), (Action::Evidence, "evidence")]].concat()
        }
        (Page::Row, Panel::Servers) => servers::actions(console).into(),
        (Page::Row, Panel::Jobs) => jobs::actions(console).into(),
        (Page::Row, Panel::Tenants) => tenants::actions(console).into(),
        (Page::Details, _) => [&[(Action::Next, "detection")][..], &hints::on_session(console)].concat(),
        _ => Vec::new(),
    };
    [vec![(Action::Back, "back"), (Action::Down, "scroll")], own].concat()
}

/// The title and the details of the selected row, in a view that has one list.
pub fn row(console: &Console) -> Option<(String, Vec<Text>)> {
    let (lists, snapshot) = (&console.lists, &console.lists.snapshot);
    match console.screen.tab() {
        Panel::Incidents => lists.incident().map(|it| (it.name(), incidents::details(it, snapshot))),
        Panel::Servers => lists.server().map(|it| (it.name.to_string(), servers::details(it, console))),
        Panel::Tenants => lists.tenants.selected().map(|it| (it.id.to_string(), tenants::details(it, snapshot))),
        Panel::Jobs => lists.job().map(|it| (it.name.to_string(), jobs::details(it, console))),
        Panel::Audit => {
            lists.audited().map(|it| (format!("{} {}", it.action, it.target), audit::details(it, snapshot)))
        }
        Panel::Sessions | Panel::Traffic | Panel::Spending => None,
    }
}

fn help(keymap: &Keymap, width: u16) -> Vec<Text> {
    let line = |role, term: &str, meaning: &str| Text::of(role, format!("{term:<18}")).and(Role::Text, meaning);
    let keys = keymap.help().map(|(action, keys, meaning)| match width {
        ..100 => line(Role::Key, &keys, meaning),
        _ => line(Role::Key, &keys, &format!("{meaning:<62}")).and(Role::Muted, action.name()),
    });
    let legend = LEGEND.map(|(term, meaning)| line(Role::Strong, term, meaning));
    keys.chain([Text::default()]).chain(legend).collect()
}

fn problems(snapshot: &Snapshot, is_stale: bool) -> Vec<Text> {
    let gaps = snapshot.sessions.iter().filter(|session| session.dropped_records > 0).map(|session| {
        format!("{} lost {}, so its figures may be too low.", session.id, count(session.dropped_records, "record"))
    });
    let since = figures::clock(snapshot.now, snapshot);
    let stale =
        is_stale.then(|| format!("No update has come since {since}, so every figure is that old. Is the disk stuck?"));
    let all = stale.into_iter().chain(snapshot.problems.iter().cloned()).chain(gaps);
    let lines: Vec<Text> = all.map(|problem| figures::marked(Role::Warning, &problem)).collect();
    if lines.is_empty() { vec![Text::plain("Everything could be read, and no record was dropped.")] } else { lines }
}
