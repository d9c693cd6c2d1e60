//! One item of traffic in full: a request beside its reply.

use super::traffic::{elapsed, role, tenancy};
use crate::console::paint::figures::{self, fact};
use crate::console::paint::{Text, json, wrap_all};
use crate::console::theme::Role;
use crate::domain::event::Images;
use crate::domain::snapshot::Snapshot;
use crate::domain::text::{bytes, count};
use crate::domain::traffic::{Entry, Item};
use crate::domain::usage::{Pricing, Source, Turn};

/// Already wrapped to `width`.
pub fn lines(entry: &Entry, snapshot: &Snapshot, width: u16) -> Vec<Text> {
    let outcome = entry.outcome().map(|outcome| Text::of(role(entry), outcome));
    let measures = [Some(figures::timestamp(entry.at, snapshot)), elapsed(entry, snapshot)];
    let mut lines = vec![Text::spaced(
        outcome.into_iter().chain(tenancy(entry)).chain(measures.into_iter().flatten().map(Text::plain)),
    )];
    lines.extend(entry.images().map(images));
    match &entry.item {
        Item::Call(call, _) => {
            lines.extend(call.tenant.as_ref().map(|tenant| fact("Tenant", tenant.as_str())));
            lines.push(Text::default());
            let request = section("Request", Some(call.size), entry.request.as_deref());
            let reply = match entry.is_pending() {
                true => vec![Text::of(Role::Strong, "Reply"), Text::of(Role::Muted, "None yet.")],
                false => section("Reply", entry.size(), entry.response.as_deref()),
            };
            return [wrap_all(&lines, width), side_by_side(&request, &reply, width)].concat();
        }
        Item::Turn(turn) => lines.extend(usage(turn)),
        Item::ModelError(error) => {
            lines.extend(error.status.map(|status| fact("Status", status.to_string())));
            lines.extend([fact("Class", error.class.as_str()), Text::default()]);
            lines.extend(section("The API's words", None, entry.response.as_deref()));
        }
        Item::Note(_) => {
            lines.push(Text::default());
            lines.extend(section("Text", entry.size(), entry.response.as_deref()));
        }
    }
    wrap_all(&lines, width)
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
    let pricing =
        if turn.pricing == Pricing::Fallback { "; at estimated rates" } else { "" };
    vec![
        fact("Cost", format!("{}, {source}{pricing}", turn.cost)),
        fact("Input", count(turn.tokens.input, "token")),
        fact("Output", count(turn.tokens.output, "token")),
        fact("Cache", format!("{} read, {} written", turn.tokens.cache_read, turn.tokens.cache_write)),
    ]
}

fn section(heading: &str, size: Option<u64>, excerpt: Option<&str>) -> Vec<Text> {
    let size = size.filter(|size| *size > 0).map(|size| format!("  {}", bytes(size))).unwrap_or_default();
    let body = excerpt.map_or_else(|| vec![Text::of(Role::Muted, "No excerpt is stored.")], json::pretty);
    [vec![Text::of(Role::Strong, heading).and(Role::Muted, size)], body].concat()
}

fn side_by_side(left: &[Text], right: &[Text], width: u16) -> Vec<Text> {
    let room = width.saturating_sub(3);
    let widest = left.iter().map(Text::width).max().unwrap_or(0);
    let left_width = widest.clamp(usize::from(room / 4), usize::from(room / 2));
    let (left, right) = (wrap_all(left, left_width as u16), wrap_all(right, room - left_width as u16));
    let line = |index: usize| {
        let [left, right] = [&left, &right].map(|side| side.get(index).cloned().unwrap_or_default());
        let padding = " ".repeat(left_width.saturating_sub(left.width()));
        left.and(Role::Text, padding).and(Role::Border, " │ ").then(right)
    };
    (0..left.len().max(right.len())).map(line).collect()
}
