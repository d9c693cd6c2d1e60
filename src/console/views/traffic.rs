//! The selected session's latest traffic, one exchange a row.

use ratatui::layout::Rect;

use super::hints::{self, Hint, KILL, MORE_ON_SESSION, RECOVER};
use super::listing::{empty_list, list_note};
use crate::console::keymap::Action;
use crate::console::lists::Lists;
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, figures, wrap_within};
use crate::console::screen::{Panel, Screen};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::Outcome;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::text::{self, bytes, duration};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::timeline::row::reply_text;
use crate::domain::view::traffic::{Entry, Item};

/// How much of an entry's text goes into its row, which is more than the widest row can show.
const GIST_BYTES: usize = 1024;
/// About the width of the columns other than an entry's text.
const OTHER_COLUMNS: usize = 80;
/// The most lines under the selected row for its error's text. Other rows get one.
const MAX_ERROR_LINES: usize = 4;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let lists = &console.lists;
    let list = &lists.traffic;
    let has_focus = console.screen.panel() == Panel::Traffic;
    let position = (has_focus || list.filter.is_set()).then(|| list_note(list));
    let note = Text::spaced(
        [pending(lists), routine_note(console, area), Some(follow_note(console)), position].into_iter().flatten(),
    );
    let inside = canvas.panel(area, "Traffic", note, has_focus);
    let Some(entries) = lists.listed_entries() else {
        let is_silent = lists.session().is_some_and(|session| session.silent_since.is_some());
        return canvas.line(inside, &Text::of(Role::Muted, if is_silent { "Only its machine has it." } else { "" }));
    };
    if list.len() == 0 {
        let words =
            if lists.hidden_routine > 0 { "Only routine traffic so far." } else { "No traffic has been recorded." };
        return canvas.line(inside, &empty_list(list, words));
    }
    // Without tenants every call is unverified, so a narrow screen drops that column first.
    let names_tenant = |entry: &Entry| matches!(&entry.item, Item::Call(call, _) if call.tenant.is_some());
    let has_tenant = entries.iter().any(names_tenant)
        || lists.session().is_some_and(|session| {
            session.tenant.is_some() || session.tenancy.verified + session.tenancy.mismatched > 0
        });
    let columns = [
        column("", Fit::Word, 8, 0),
        column("", Fit::Name, 6, 1),
        column("", Fit::Name, if has_tenant { 16 } else { 12 }, 0),
        column("", Fit::Rest, if has_tenant { 15 } else { 18 }, 0),
        column("", Fit::Word, 2, 0),
        column("", Fit::Word, 0, if has_tenant { 0 } else { 4 }),
        column("", Fit::Figure, 6, 2),
        column("", Fit::Figure, 5, 3),
    ];
    let (width, height) = (usize::from(inside.width), usize::from(inside.height));
    let (mut body, mut selected) = (Vec::new(), 0..0);
    for (run, is_selected) in list.visible(height) {
        let entry = &entries[run.latest];
        let (start, error) = (body.len(), error_of(entry));
        let fits = error.as_ref().is_none_or(|error| error.width() + OTHER_COLUMNS <= width) || height < 2;
        let gist = error.clone().filter(|_| fits).unwrap_or_else(|| gist(entry));
        body.push(Row { cells: cells(entry, gist, run.count, &lists.snapshot), is_selected: is_selected && has_focus });
        let most = if is_selected { (height / 3).clamp(1, MAX_ERROR_LINES) } else { 1 };
        let lines = error
            .filter(|_| !fits)
            .map(|error| wrap_within(&[error], inside.width.saturating_sub(11), most, &Text::default()));
        body.extend(
            lines.into_iter().flatten().map(|line| Row { cells: vec![Text::default(), line], is_selected: false }),
        );
        if is_selected {
            selected = start..body.len();
        }
    }
    // The errors' lines push rows out, but never the selected one.
    body.drain(..selected.end.saturating_sub(height).min(selected.start));
    table::draw(canvas, inside, &columns, body, has_focus);
}

pub fn hints(console: &Console) -> Vec<Hint> {
    let mut hints = Vec::from_iter((!console.lists.traffic.filter.is_set()).then_some((Action::Back, "back")));
    hints.extend(hints::of_list(console, &[KILL, RECOVER, hints::hold(console), (Action::Details, "details")]));
    hints.push((Action::Follow, if console.lists.pause.is_some() { "follow" } else { "pause" }));
    hints.extend(routine_hint(&console.lists));
    hints.push((Action::Copy, "copy"));
    hints.extend(matches!(console.screen, Screen::Overview(_)).then_some((Action::Next, "panel")));
    hints.extend(MORE_ON_SESSION);
    hints
}

fn routine_hint(lists: &Lists) -> Option<Hint> {
    let words = if lists.shows_routine { "hide routine" } else { "show routine" };
    (lists.shows_routine || lists.hidden_routine > 0).then_some((Action::Routine, words))
}

/// How many routine entries are hidden. On a narrow border the timer of a pending call takes its place.
fn routine_note(console: &Console, area: Rect) -> Option<Text> {
    let (hidden, key) = (console.lists.hidden_routine, console.keymap.key(Action::Routine));
    let has_room = area.width >= 100 || pending(&console.lists).is_none();
    (hidden > 0 && has_room).then(|| Text::of(Role::Muted, format!("{hidden} routine hidden ({key})")))
}

fn follow_note(console: &Console) -> Text {
    let key = console.keymap.key(Action::Follow);
    // The key's hint is left out while a filter is shown, to make room.
    let hint = |verb| if console.lists.traffic.filter.is_set() { String::new() } else { format!(" ({key} {verb})") };
    let Some(pause) = &console.lists.pause else {
        return Text::of(Role::Muted, "following".to_owned() + &hint("pauses"));
    };
    let more = if pause.is_lower_bound { "+" } else { "" };
    Text::of(Role::Warning, format!("paused, {}{more} new{}", pause.missed, hint("follows")))
}

/// The count and timer of pending calls. They go on the border, since a call that hangs scrolls out of sight.
fn pending(lists: &Lists) -> Option<Text> {
    let mut calls = lists.entries()?.iter().filter(|entry| entry.is_pending() && !entry.may_stay_open());
    let longest = elapsed(calls.next()?, &lists.snapshot)?;
    let words = match calls.count() {
        0 => format!("1 pending for {longest}"),
        others => format!("{} pending, up to {longest}", others + 1),
    };
    Some(Text::of(Role::Info, words))
}

/// The text of a failure. For a call, it says more than the arguments do.
fn error_of(entry: &Entry) -> Option<Text> {
    let role = Some(role(entry)).filter(|role| matches!(role, Role::Critical | Role::Warning))?;
    let words = if matches!(entry.item, Item::Call(..)) { reply_text(entry.response.as_ref()?) } else { entry.gist() };
    let words = text::prefix(&words, GIST_BYTES).split_whitespace().collect::<Vec<_>>().join(" ");
    (!words.is_empty()).then(|| Text::of(role, words))
}

fn gist(entry: &Entry) -> Text {
    let words = if matches!(entry.item, Item::ModelError(_)) { String::new() } else { entry.gist() };
    Text::of(Role::Muted, text::prefix(&words, GIST_BYTES))
}

fn cells(entry: &Entry, gist: Text, repeats: usize, snapshot: &Snapshot) -> Vec<Text> {
    let role = role(entry);
    let is_background = matches!(entry.item, Item::Note(_) | Item::Turn(_));
    let plain = if is_background { Role::Muted } else { Role::Text };
    let image = if entry.images().is_some() { "[image] " } else { "" };
    let repeats = if repeats > 1 { format!(" ×{repeats}") } else { String::new() };
    vec![
        Text::of(Role::Muted, figures::clock(entry.at, snapshot)),
        Text::of(plain, entry.server()),
        Text::of(plain, entry.name()),
        Text::of(Role::Info, image).then(gist),
        Text::of(role, format!("{}{repeats}", entry.status().unwrap_or_default()).trim_start()),
        tenancy(entry).unwrap_or_default(),
        Text::of(if entry.is_pending() { role } else { plain }, elapsed(entry, snapshot).unwrap_or_default()),
        Text::of(plain, entry.size().map(bytes).unwrap_or_default()),
    ]
}

pub fn tenancy(entry: &Entry) -> Option<Text> {
    let tenancy = entry.tenancy()?;
    let role = match tenancy {
        Tenancy::Verified => Role::Ok,
        Tenancy::Mismatched => Role::Critical,
        Tenancy::Unverified => Role::Muted,
    };
    Some(Text::of(role, tenancy.as_str()))
}

/// Its latency, or how long it has been pending.
pub fn elapsed(entry: &Entry, snapshot: &Snapshot) -> Option<String> {
    entry.elapsed(snapshot.now).map(duration)
}

pub fn role(entry: &Entry) -> Role {
    match &entry.item {
        _ if entry.is_declined_probe() => Role::Muted,
        Item::Call(_, None) => Role::Info,
        Item::Call(_, Some(reply)) => match reply.outcome {
            Outcome::Ok => Role::Ok,
            Outcome::Withheld | Outcome::Error(_) | Outcome::Lost => Role::Critical,
            Outcome::Refused | Outcome::Cancelled | Outcome::Uninspected => Role::Warning,
        },
        Item::ModelError(_) => Role::Critical,
        Item::Note(_) | Item::Turn(_) => Role::Muted,
    }
}
