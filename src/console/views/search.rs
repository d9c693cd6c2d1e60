//! The search across sessions: its fields, its hits, and what may be missing from them.

use ratatui::layout::{Margin, Rect};

use super::hints::Hint;
use super::{entry, traffic};
use crate::console::keymap::Action;
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, figures, rows, split_top, wrap_all};
use crate::console::search::{CallSearch, Stage};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::count;
use crate::domain::view::search::{Hit, ONLY_EXCERPTS};
use crate::domain::view::snapshot::Snapshot;

const INTRODUCTION: [&str; 2] = [
    "Type a text to find it in the arguments, results and errors of every session's calls.",
    "The filter takes terms about a call or its session: status:error tool:get_* job:nightly age<2d",
];
const MAX_NOTE_ROWS: usize = 4;

/// Draws the search and its keys.
pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console, search: &CallSearch) {
    let snapshot = &console.lists.snapshot;
    let (body, last) = split_top(area, area.height.saturating_sub(1));
    let last = last.inner(Margin::new(1, 0));
    match search.reader.as_ref().and_then(|reader| reader.prompt.as_ref()) {
        Some(prompt) => canvas.field(last, "/", prompt, true),
        None => canvas.line(last, &figures::hints(&console.keymap, &hints(search))),
    }
    if let Some((reader, hit)) = search.reader.as_ref().zip(search.hits.selected()) {
        let (page, below) = split_top(body, body.height.saturating_sub(1));
        let words = format!("A call of {}, which is not in the list of sessions.", hit.session);
        canvas.line(below.inner(Margin::new(1, 0)), &figures::marked(Role::Info, &words));
        return entry::draw(canvas, page, reader, snapshot);
    }
    let (fields_area, hits_area) = super::stack(body, 2);
    let (text_area, filter_area) = split_top(canvas.panel(fields_area, "Search", Text::default(), true), 1);
    canvas.field(text_area, "Text    ", &search.text, !search.is_in_filter);
    canvas.field(filter_area, "Filter  ", &search.filter, search.is_in_filter);

    let inside = canvas.panel(hits_area, "Calls, newest first", progress(search), false);
    let mut notes = wrap_all(&notes(search, snapshot), inside.width);
    if search.hits.len() == 0 {
        return canvas.lines(inside, &notes);
    }
    notes.truncate(MAX_NOTE_ROWS);
    let (list_area, notes_area) = split_top(inside, inside.height.saturating_sub(rows(notes.len())));
    canvas.lines(notes_area, &notes);
    let columns = [
        column("TIME", Fit::Word, 0, 0),
        column("SESSION", Fit::Name, 8, 0),
        column("TOOL", Fit::Name, 8, 0),
        column("OUTCOME", Fit::Word, 0, 0),
        column("TEXT", Fit::Rest, usize::from(inside.width) / 3, 0),
    ];
    let visible = search.hits.visible(list_area.height.saturating_sub(1).into());
    let body = visible.map(|(hit, is_selected)| Row { cells: cells(hit, inside.width, snapshot), is_selected });
    table::draw(canvas, list_area, &columns, body.collect(), true);
}

fn hints(search: &CallSearch) -> Vec<Hint> {
    if search.reader.is_some() {
        return vec![
            (Action::Back, "back"),
            (Action::Next, "side"),
            (Action::Open, "fold"),
            (Action::Filter, "search"),
        ];
    }
    let mut hints = vec![(Action::Back, if search.ticket.is_some() { "cancel" } else { "back" })];
    if search.hits.len() > 0 {
        hints.extend([(Action::Open, "open the call"), (Action::Down, "move")]);
    }
    hints.push((Action::Next, if search.is_in_filter { "text" } else { "filter" }));
    hints
}

fn progress(search: &CallSearch) -> Text {
    let stage = match search.stage {
        Stage::Running(Some(percent)) => Some(Text::of(Role::Info, format!("searching, {percent}%"))),
        Stage::Running(None) => Some(Text::of(Role::Info, "searching")),
        Stage::Cancelled => Some(Text::of(Role::Warning, "cancelled")),
        Stage::Empty | Stage::Done | Stage::Failed(_) => None,
    };
    let (hits, more) = (&search.hits, if search.has_more { "+" } else { "" });
    let position =
        (hits.len() > 0).then(|| Text::of(Role::Muted, format!("{} of {}{more}", hits.position(), hits.len())));
    Text::spaced(stage.into_iter().chain(position))
}

fn notes(search: &CallSearch, snapshot: &Snapshot) -> Vec<Text> {
    let muted = |words: &str| Text::of(Role::Muted, words);
    let mut notes = match &search.stage {
        Stage::Empty => INTRODUCTION.map(muted).into(),
        Stage::Failed(cause) => vec![figures::marked(Role::Warning, cause)],
        Stage::Cancelled => vec![muted("The search was cancelled, so hits may be missing.")],
        Stage::Done if search.hits.len() == 0 && search.text.text().is_empty() => vec![muted("No call matches.")],
        Stage::Done if search.hits.len() == 0 => vec![muted(&format!("No call matches; {ONLY_EXCERPTS}."))],
        Stage::Done if search.has_more => {
            let newest = count(search.hits.len() as u64, "hit");
            vec![muted(&format!("Only the newest {newest} are listed; `mcpops search` lists all."))]
        }
        Stage::Running(_) | Stage::Done => Vec::new(),
    };
    let removed = search.removed.in_words(|at| figures::timestamp(at, snapshot));
    notes.extend(search.problems.iter().map(|problem| figures::marked(Role::Warning, problem)));
    notes.extend(removed.iter().map(|words| muted(&format!("{}.", figures::capitalised(words)))));
    notes
}

fn cells(hit: &Hit, width: u16, snapshot: &Snapshot) -> Vec<Text> {
    let is_wide = width >= 110;
    let stamp = figures::timestamp(hit.entry.at, snapshot);
    // A narrow screen leaves out the year and the seconds, and both leave out the offset.
    let time = stamp.get(if is_wide { 0..19 } else { 5..16 }).unwrap_or(&stamp);
    let snippet = &hit.snippet;
    vec![
        Text::of(Role::Muted, time),
        Text::plain(hit.session.as_str()),
        Text::plain(if is_wide { hit.tool() } else { hit.entry.name().to_owned() }),
        Text::of(traffic::role(&hit.entry), hit.entry.status().unwrap_or_default()),
        Text::of(Role::Muted, snippet.lead(usize::from(width) / 8))
            .and(Role::Key, &snippet.matched)
            .and(Role::Muted, &snippet.after),
    ]
}
