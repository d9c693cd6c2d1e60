//! The selected session's latest traffic, one exchange a row.

use ratatui::layout::Rect;

use super::hints::{self, Hint, KILL, MORE_ON_SESSION, RECOVER};
use super::listing::{empty_list, list_note};
use crate::console::keymap::Action;
use crate::console::lists::{Lists, Run};
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, figures};
use crate::console::screen::{Panel, Screen};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::Outcome;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::text::{self, bytes, duration};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::traffic::{Entry, Item};

/// How much of an entry's text goes into its row, which is more than the widest row can show.
const GIST_BYTES: usize = 1024;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let lists = &console.lists;
    let list = &lists.traffic;
    let has_focus = console.screen.panel() == Panel::Traffic;
    let position = (has_focus || list.filter.is_set()).then(|| list_note(list));
    let note = Text::spaced([pending(lists), Some(follow_note(console)), position].into_iter().flatten());
    let inside = canvas.panel(area, "Traffic", note, has_focus);
    let Some(entries) = lists.listed_entries() else {
        let is_silent = lists.session().is_some_and(|session| session.silent_since.is_some());
        return canvas.line(inside, &Text::of(Role::Muted, if is_silent { "Only its machine has it." } else { "" }));
    };
    if list.len() == 0 {
        return canvas.line(inside, &empty_list(list, "No traffic has been recorded."));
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
    let row = |(run, is_selected): (&Run, bool)| Row {
        cells: cells(&entries[run.latest], run.count, &lists.snapshot),
        is_selected: is_selected && has_focus,
    };
    table::draw(canvas, inside, &columns, list.visible(inside.height.into()).map(row).collect(), has_focus);
}

pub fn hints(console: &Console) -> Vec<Hint> {
    let mut hints = Vec::from_iter((!console.lists.traffic.filter.is_set()).then_some((Action::Back, "back")));
    hints.extend(hints::of_list(console, &[KILL, RECOVER, hints::hold(console), (Action::Details, "details")]));
    hints.push((Action::Follow, if console.lists.pause.is_some() { "follow" } else { "pause" }));
    hints.push((Action::Copy, "copy"));
    hints.extend(matches!(console.screen, Screen::Overview(_)).then_some((Action::Next, "panel")));
    hints.extend(MORE_ON_SESSION);
    hints.push((Action::Rollback, "roll back"));
    hints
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
    let mut calls = lists.entries()?.iter().filter(|entry| entry.is_pending());
    let longest = elapsed(calls.next()?, &lists.snapshot)?;
    let words = match calls.count() {
        0 => format!("1 pending for {longest}"),
        others => format!("{} pending, up to {longest}", others + 1),
    };
    Some(Text::of(Role::Info, words))
}

fn cells(entry: &Entry, repeats: usize, snapshot: &Snapshot) -> Vec<Text> {
    let role = role(entry);
    let is_background = matches!(entry.item, Item::Note(_) | Item::Turn(_));
    let plain = if is_background { Role::Muted } else { Role::Text };
    // For a failed call, the error says more than the arguments.
    let gist = match (&entry.item, &entry.response) {
        (Item::Call(..), Some(words)) if matches!(role, Role::Critical | Role::Warning) => error_text(words),
        _ => entry.gist(),
    };
    let image = if entry.images().is_some() { "[image] " } else { "" };
    let repeats = if repeats > 1 { format!(" ×{repeats}") } else { String::new() };
    vec![
        Text::of(Role::Muted, figures::clock(entry.at, snapshot)),
        Text::of(plain, entry.server()),
        Text::of(plain, entry.name()),
        Text::of(Role::Info, image)
            .and(if role == Role::Critical { role } else { Role::Muted }, text::prefix(&gist, GIST_BYTES)),
        Text::of(role, format!("{}{repeats}", entry.outcome().unwrap_or_default()).trim_start()),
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

/// An error's own words, without the JSON around them.
fn error_text(excerpt: &str) -> String {
    let reply: serde_json::Value = serde_json::from_str(excerpt).unwrap_or_default();
    ["/content/0/text", "/message"].iter().find_map(|path| reply.pointer(path)?.as_str()).unwrap_or(excerpt).to_owned()
}

/// Its latency, or how long it has been pending.
pub fn elapsed(entry: &Entry, snapshot: &Snapshot) -> Option<String> {
    entry.elapsed(snapshot.now).map(duration)
}

pub fn role(entry: &Entry) -> Role {
    match &entry.item {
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
