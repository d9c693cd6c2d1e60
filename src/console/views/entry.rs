//! One item of traffic in full: a request beside its reply.

use ratatui::layout::Rect;

use super::hints::Hint;
use super::traffic::{elapsed, role, tenancy};
use crate::console::keymap::Action;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::{Canvas, Text, rows, split_left, split_top, wrap_all};
use crate::console::reader::Reader;
use crate::console::theme::Role;
use crate::domain::event::Images;
use crate::domain::event::usage::{Pricing, Source, Turn};
use crate::domain::text::{bytes, count};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::traffic::{Entry, Item, Side};

/// The narrowest that a side gets, which leaves room for its heading.
const LEAST_WIDTH: u16 = 20;
/// The width between the sides: the dividing line, and the margin for the reply's cursor.
const GAP: u16 = 3;

pub fn draw(canvas: &mut Canvas, area: Rect, reader: &Reader, snapshot: &Snapshot) {
    let entry = &reader.entry;
    let inside = canvas.panel(area, &format!("{} {}", entry.server(), entry.name()), search_note(reader), true);
    let facts = wrap_all(&facts(entry, snapshot), inside.width);
    canvas.lines(inside, &facts);
    let body = split_top(inside, rows(facts.len() + 1)).1;
    match &entry.item {
        Item::Call(call, _) => {
            let room = body.width.saturating_sub(GAP);
            let [request, reply] = [Side::Request, Side::Response].map(|side| rows(reader.pane(side).widest()));
            // The request takes more than half only where the reply has no use for it.
            let most = room.saturating_sub(reply.max(LEAST_WIDTH)).max(room / 2);
            let (left, rest) = split_left(body, request.max(LEAST_WIDTH).max(room / 4).min(most));
            let (rule, right) = split_left(rest, GAP);
            canvas.lines(rule, &vec![Text::of(Role::Border, " │"); rule.height.into()]);
            draw_side(canvas, left, reader, Side::Request, "Request", Some(call.size));
            draw_side(canvas, right, reader, Side::Response, "Reply", entry.size());
        }
        Item::ModelError(_) => draw_side(canvas, body, reader, Side::Response, "The API's words", None),
        Item::Note(_) => draw_side(canvas, body, reader, Side::Response, "Text", entry.size()),
        Item::Turn(_) => {}
    }
}

pub fn hints(reader: &Reader) -> Vec<Hint> {
    let mut hints = match reader.entry.item {
        Item::Turn(_) => return vec![(Action::Back, "back")],
        _ if reader.query.is_empty() => vec![(Action::Back, "back"), (Action::Filter, "search")],
        _ => vec![(Action::Back, "clear"), (Action::NextMatch, "next"), (Action::PreviousMatch, "previous")],
    };
    if matches!(reader.entry.item, Item::Call(..)) {
        hints.extend([(Action::Next, "side"), (Action::Open, "fold"), (Action::FoldAll, "all")]);
    }
    hints.push((Action::Copy, "copy"));
    hints
}

fn search_note(reader: &Reader) -> Text {
    let place = match reader.matches() {
        _ if reader.query.is_empty() => return Text::default(),
        (_, 0) => "no match".to_owned(),
        (current, total) => format!("{current} of {total}"),
    };
    Text::spaced([Text::of(Role::Warning, format!("/{}", reader.query)).clipped(24), Text::plain(place)])
}

/// Draws the request or the reply. The cursor's mark goes in the margin to the left of `area`.
fn draw_side(canvas: &mut Canvas, area: Rect, reader: &Reader, side: Side, heading: &str, size: Option<u64>) {
    let (top, body) = split_top(area, 1);
    let has_focus = reader.side == side;
    let (lines, window, total) = reader.pane(side).visible(body.width.into(), body.height.into());
    let size = size.filter(|size| *size > 0).map(bytes);
    let extent = (window.len() < total).then(|| figures::extent(&window, total));
    let heading = Text::of(if has_focus { Role::Focus } else { Role::Strong }, heading);
    let notes = size.into_iter().chain(extent).map(|note| Text::of(Role::Muted, note));
    canvas.line(top, &Text::spaced([heading].into_iter().chain(notes)));
    let mut cursor = body;
    for (place, line) in body.rows().zip(&lines) {
        canvas.line(place, &line.text);
        cursor = if line.has_cursor { place } else { cursor };
    }
    if total == 0 {
        let is_awaited = side == Side::Response && reader.entry.is_pending();
        let words = Text::of(Role::Muted, if is_awaited { "None yet." } else { "No excerpt is stored." });
        canvas.lines(body, &words.wrap(body.width.into()));
    }
    if has_focus {
        canvas.line(Rect { x: cursor.x - 1, width: 1, ..cursor }, &Text::of(Role::Focus, "▶"));
    }
}

fn facts(entry: &Entry, snapshot: &Snapshot) -> Vec<Text> {
    let outcome = entry.status().map(|outcome| Text::of(role(entry), outcome));
    let measures = [Some(figures::timestamp(entry.at, snapshot)), elapsed(entry, snapshot)];
    let mut lines = vec![Text::spaced(
        outcome.into_iter().chain(tenancy(entry)).chain(measures.into_iter().flatten().map(Text::plain)),
    )];
    lines.extend(entry.images().map(images));
    match &entry.item {
        Item::Call(call, _) => {
            lines.extend(call.tenant.as_ref().map(|tenant| fact("Tenant", tenant.as_str())));
        }
        Item::Turn(turn) => lines.extend(usage(turn)),
        Item::ModelError(error) => {
            lines.extend(error.status.map(|status| fact("Status", status.to_string())));
            lines.push(fact("Class", error.class.as_str()));
        }
        Item::Note(_) => {}
    }
    lines
}

fn images(images: &Images) -> Text {
    let replaced = if images.replaced > 0 { format!("; {} replaced by text", images.replaced) } else { String::new() };
    let (all, size) = (count(images.count, "image"), bytes(images.bytes));
    fact("Images", format!("{all}, the largest {} of {size}{replaced}", images.media_type))
}

fn usage(turn: &Turn) -> Vec<Text> {
    let source = match turn.source {
        Source::Meter if turn.partial => "at least: the final usage never came",
        Source::Meter => "from the meter",
        Source::Judge => "spent by the quality gate",
        Source::Transcript => "estimated from the host's transcript",
    };
    let pricing = if turn.pricing == Pricing::Fallback { "; at estimated rates" } else { "" };
    vec![
        fact("Cost", format!("{}, {source}{pricing}", turn.cost)),
        fact("Input", count(turn.tokens.input, "token")),
        fact("Output", count(turn.tokens.output, "token")),
        fact("Cache", format!("{} read, {} written", turn.tokens.cache_read, turn.tokens.cache_write)),
    ]
}
