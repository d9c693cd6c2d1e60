//! Incidents, ours and other systems': the list, and one in full.

use std::cmp::Ordering::Equal;

use ratatui::layout::Rect;

use super::hints::{self, Hint, KILL, MARKING};
use super::listing::{empty_list, list_note, mark};
use crate::console::keymap::Action;
use crate::console::lists::incident_id;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, markdown};
use crate::console::screen::Panel;
use crate::console::sort::{Order, Sortable};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::{bytes, prefix};
use crate::domain::view::incident::Incident;
use crate::domain::view::snapshot::Snapshot;

/// A page is laid out for every frame, so its length is bounded.
const MAX_BODY_BYTES: usize = 64_000;
const MAX_SESSIONS_NAMED: usize = 10;

impl Sortable for Incident {
    const ORDERS: &'static [Order<Incident>] = &[
        ("status", |_, _| Equal),
        ("severity", |a, b| b.level().cmp(&a.level())),
        ("time", |a, b| b.time.cmp(&a.time)),
        ("title", |a, b| a.title.cmp(&b.title)),
    ];
}

pub const ACTIONS: [Hint; 4] =
    [(Action::Acknowledge, "ack"), (Action::Annotate, "note"), (Action::Resolve, "resolve"), KILL];

pub fn hints(console: &Console) -> Vec<Hint> {
    if console.lists.has_marks(Panel::Incidents) {
        return [&MARKING[..], &ACTIONS].concat();
    }
    let more = vec![
        (Action::Silence, "silence"),
        (Action::Evidence, "evidence"),
        (Action::Writes, "writes"),
        (Action::Mark, "mark"),
    ];
    [hints::of_table(console, &ACTIONS), more].concat()
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (list, snapshot) = (&console.lists.incidents, &console.lists.snapshot);
    let has_focus = console.screen.panel() == Panel::Incidents;
    let inside = canvas.panel(area, "Incidents", list_note(list), has_focus);
    if list.len() == 0 {
        return canvas.line(inside, &empty_list(list, "None."));
    }
    let columns = [
        column("", Fit::Word, 8, 0),
        column("", Fit::Name, 8, 0),
        column("", Fit::Rest, if has_focus { 36 } else { 52 }, 0),
        column("", Fit::Word, 0, 1),
    ];
    let row = |(index, is_selected): (&usize, bool)| {
        let incident = &snapshot.incidents[*index];
        let mut cells = cells(incident, snapshot);
        cells[0] = mark(list, &incident_id(incident)).then(cells[0].clone());
        Row { cells, is_selected: is_selected && has_focus }
    };
    table::draw(canvas, inside, &columns, list.visible(inside.height.into()).map(row).collect(), has_focus);
}

fn cells(incident: &Incident, snapshot: &Snapshot) -> Vec<Text> {
    let status = Some(incident.status_in_words()).filter(|status| *status != "open");
    let status = status.map(|status| Text::of(Role::Muted, status).clipped(12));
    let origin = (!incident.ours).then(|| Text::of(Role::Muted, "external"));
    let cells = [
        Text::of(Role::Muted, incident.time.map_or("no time".to_owned(), |time| figures::clock(time, snapshot))),
        Text::of(incident.level().into(), &incident.severity),
        Text::of(Role::Muted, incident.machine.as_ref().map(|it| it.name_of("")).unwrap_or_default())
            .and(Role::Text, incident.title_with_count()),
        Text::spaced(status.into_iter().chain(origin)),
    ];
    cells.into_iter().map(|cell| if incident.is_open() { cell } else { cell.in_role(Role::Muted) }).collect()
}

pub fn details(incident: &Incident, snapshot: &Snapshot) -> Vec<Text> {
    let mut lines = vec![
        Text::of(Role::Strong, &incident.title),
        Text::spaced([
            figures::marked(incident.level().into(), &incident.severity),
            Text::plain(&incident.status),
            Text::plain(incident.time.map_or("time unknown".to_owned(), |time| figures::timestamp(time, snapshot))),
        ]),
    ];
    let (Incident { category, server, tenant, .. }, session) =
        (incident, &incident.sessions_in_words(MAX_SESSIONS_NAMED));
    let known = [("Category", category), ("Session", session), ("Server", server), ("Tenant", tenant)];
    lines.extend(known.into_iter().filter_map(|(label, value)| Some(fact(label, value.as_ref()?))));
    lines.extend(
        incident.silenced_until.map(|until| fact("Silenced", format!("until {}", figures::timestamp(until, snapshot)))),
    );
    lines.push(Text::default());
    let body = prefix(&incident.body, MAX_BODY_BYTES);
    let is_markdown =
        incident.path.extension().is_some_and(|it| ["md", "markdown"].iter().any(|md| it.eq_ignore_ascii_case(md)));
    let text = if is_markdown { markdown::render(body) } else { body.trim().lines().map(Text::plain).collect() };
    lines.extend(text.into_iter().skip_while(|line| line.width() == 0 || line.words() == incident.title));
    if body.len() < incident.body.len() {
        let rest = bytes((incident.body.len() - body.len()) as u64);
        lines.push(figures::marked(Role::Warning, &format!("The file holds {rest} more.")));
    }
    lines.extend([Text::default(), fact("File", incident.path.to_string_lossy())]);
    lines
}
