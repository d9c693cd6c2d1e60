//! A session's writes: the banner for a pending review, a sample of the latest, and the full list.

use ratatui::layout::Rect;

use crate::console::keymap::Action;
use crate::console::paint::{Canvas, Text, figures, split_top};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::event::{Outcome, Role as CallRole};
use crate::domain::text::{count, prefix};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Coverage;
use crate::domain::view::traffic::{Entry, Item};
use crate::domain::view::writes::{Radius, Write};
use crate::wire::json::Json;
use crate::wire::tenancy::{named_in, target_of};

/// A page is laid out for every frame, so its length is bounded.
const MAX_LISTED: usize = 2_000;
const SAMPLE_BYTES: usize = 400;

/// Takes the first row of `area` while a review is pending, and returns the rest.
pub fn review_banner(canvas: &mut Canvas, area: Rect, console: &Console) -> Rect {
    let mut pending = console.lists.snapshot.sessions.iter().filter(|session| session.has_pending_review);
    let Some(first) = pending.next() else { return area };
    let who = match pending.count() {
        0 => format!("{} waits", first.id),
        others => format!("{} sessions wait", others + 1),
    };
    let how = if console.is_read_only { "mcpops review" } else { console.keymap.key(Action::Review) };
    let (banner, rest) = split_top(area, 1);
    canvas.tint(banner, Role::Warning);
    canvas.line(banner, &Text::of(Role::Warning, format!(" ▲ REVIEW ({how}): {who} for a person to approve a write")));
    canvas.tint(banner, Role::Selected);
    rest
}

/// The selected session's latest writes that reached their server, newest first.
pub fn sample(console: &Console) -> impl Iterator<Item = Text> {
    // A transcript does not say which tools only read.
    let is_known = console.lists.session().is_some_and(|session| session.coverage != Coverage::Observed);
    let is_write = |entry: &&Entry| match &entry.item {
        Item::Call(call, Some(reply)) => call.role == CallRole::Tool && !call.read_only && reply.outcome == Outcome::Ok,
        _ => false,
    };
    console.lists.entries().filter(|_| is_known).unwrap_or_default().iter().rev().filter(is_write).filter_map(|entry| {
        let request = entry.request.as_deref()?;
        let arguments = Json::unchecked(request.as_bytes());
        // The longest string is what was written; the ids around it would fill a narrow row.
        let (target, tenants) = (target_of(arguments).unwrap_or_default(), named_in(arguments));
        let is_id = |text: &str| target.contains(&format!("={text}")) || tenants.iter().any(|tenant| tenant == text);
        let texts = arguments.members().filter_map(|(_, value)| value.text());
        let longest = texts.filter(|text| !is_id(text)).max_by_key(|text| text.len());
        let written = Text::plain(prefix(longest.as_deref().unwrap_or(request), SAMPLE_BYTES));
        Some(
            Text::of(Role::Muted, format!("{} {target}", entry.name()).trim_end()).and(Role::Muted, ": ").then(written),
        )
    })
}

pub fn radius(radius: Option<&Result<Radius, String>>, snapshot: &Snapshot) -> Vec<Text> {
    let radius = match radius {
        None => return vec![Text::of(Role::Muted, "Reading the journal…")],
        Some(Err(error)) => return vec![figures::marked(Role::Critical, error)],
        Some(Ok(radius)) => radius,
    };
    let mut lines = vec![Text::of(Role::Strong, radius.in_words())];
    let row = |write: &Write| {
        let target = write.target.as_deref().or(write.arguments.as_deref()).unwrap_or("(purged)");
        let tenant = write.tenant.as_ref().map_or("-", |tenant| tenant.as_str());
        Text::of(Role::Muted, format!("  {}  {tenant}  ", figures::clock(write.at, snapshot)))
            .and(Role::Text, prefix(target, SAMPLE_BYTES))
            .and(Role::Muted, format!("  {}", write.result()))
    };
    let latest = &radius.writes[radius.writes.len().saturating_sub(MAX_LISTED)..];
    if latest.len() < radius.writes.len() {
        lines.push(figures::marked(
            Role::Warning,
            &format!("These are the latest {MAX_LISTED}; `mcpops writes` lists all."),
        ));
    }
    for (tool, total) in radius.by_tool() {
        lines.extend([Text::default(), Text::of(Role::Strong, format!("{tool}: {}", count(total, "write")))]);
        lines.extend(latest.iter().rev().filter(|write| write.tool == *tool).map(row));
    }
    lines
}
