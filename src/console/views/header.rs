//! The top line: the totals, and warnings when they may be stale or incomplete.

use std::collections::BTreeSet;

use ratatui::layout::Rect;

use crate::console::keymap::Action;
use crate::console::paint::{Canvas, Text, figures, rows, split_left};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::text::count;
use crate::domain::view::silence;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::State;

/// A standing order whose words are longer than this is only counted.
const MAX_ORDER_BYTES: usize = 28;

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let snapshot = &console.lists.snapshot;
    let mut left = vec![Text::of(Role::Focus, " mcpops")];
    left.extend(console.is_read_only.then(|| Text::of(Role::Warning, "read-only")));
    left.extend(console.is_stale.then(|| figures::marked(Role::Critical, "stale")));
    if !console.has_snapshot {
        return canvas.line(area, &Text::spaced(left));
    }
    // It comes first, so that nothing can push it off a narrow screen.
    left.extend(silences(console));
    left.extend(warnings(console));
    left.extend(standing_orders(snapshot));
    left.extend(super::budgets::mark(snapshot));
    left.extend(machines(snapshot));
    let burn = snapshot.burn().map(|burn| Text::plain(format!("{burn}/min")));
    // A fleet's header is longer, so the spending rate goes before the counts, which the lists below also show.
    let is_fleet = snapshot.machines.is_some();
    left.extend(burn.clone().filter(|_| is_fleet));
    left.extend(counts(snapshot));
    let left = Text::spaced(left);
    canvas.line(area, &left);

    // From the most needed to the least.
    let mut right = Vec::new();
    right.extend(burn.filter(|_| !is_fleet));
    right.extend(snapshot.spent_today.map(|cost| Text::plain(format!("{cost} today"))));
    right.push(Text::of(Role::Muted, figures::clock(snapshot.now, snapshot)));
    let room = split_left(Rect { width: area.width - 1, ..area }, rows(left.width() + 2)).1;
    while Text::spaced(right.clone()).width() > room.width.into() {
        right.pop();
    }
    canvas.right(room, &Text::spaced(right));
}

fn silences(console: &Console) -> Option<Text> {
    let total = silence::distinct(&console.lists.snapshot.silences).len() as u64;
    let key = console.keymap.key(Action::Silence);
    (total > 0).then(|| figures::marked(Role::Warning, &format!("{} ({key})", count(total, "silence"))))
}

fn warnings(console: &Console) -> Option<Text> {
    let snapshot = &console.lists.snapshot;
    let problems = snapshot.problems.len() as u64;
    let dropped = snapshot.sessions.iter().map(|session| session.dropped_records).fold(0, u64::saturating_add);
    let mut warnings = Vec::new();
    warnings.extend((problems > 0).then(|| count(problems, "problem")));
    warnings.extend((dropped > 0).then(|| format!("{dropped} dropped")));
    let key = console.keymap.key(Action::Problems);
    (!warnings.is_empty()).then(|| figures::marked(Role::Warning, &format!("{} ({key})", warnings.join(", "))))
}

/// In a fleet, an order that several machines have counts once.
fn standing_orders(snapshot: &Snapshot) -> Option<Text> {
    let all: BTreeSet<String> =
        snapshot.orders.iter().map(|it| format!("{} {}", it.selector, it.stop.state())).collect();
    let only = all.first().filter(|words| all.len() == 1 && words.len() <= MAX_ORDER_BYTES).cloned();
    let words = only.unwrap_or_else(|| count(all.len() as u64, "standing order"));
    (!all.is_empty()).then(|| Text::of(Role::Warning, format!("■ {words}")))
}

fn machines(snapshot: &Snapshot) -> Option<Text> {
    let all = snapshot.machines.as_ref()?;
    let total = Text::plain(count(all.len() as u64, "machine"));
    Some(["stale", "missing"].into_iter().fold(total, |text, status| {
        match all.values().filter(|machine| machine.status() == status).count() {
            0 => text,
            silent => text.and(Role::Warning, format!(", {silent} {status}")),
        }
    }))
}

fn counts(snapshot: &Snapshot) -> Vec<Text> {
    let live = || snapshot.sessions.iter().filter(|session| session.is_live && !session.is_stale());
    let mut counts = vec![Text::plain(format!("{} live", live().count()))];
    let running = live().filter(|session| session.state == State::Running);
    let troubles: Vec<_> =
        running.filter_map(|session| session.trouble()).filter(|fault| fault.is_incident()).collect();
    if let Some(worst) = troubles.first() {
        let status = worst.status();
        let is_one_kind = troubles.iter().all(|trouble| trouble.status() == status);
        let words = format!("{} {}", troubles.len(), if is_one_kind { status } else { "in trouble" });
        counts.push(Text::of(worst.severity.into(), words));
    }
    let unguarded = live().filter(|session| !session.is_ceiling_enforced()).count() as u64;
    let open = snapshot.incidents.iter().filter(|incident| incident.is_open()).count() as u64;
    counts.extend((open > 0).then(|| Text::of(Role::Warning, count(open, "open incident"))));
    counts.extend(
        (unguarded > 0).then(|| Text::of(Role::Critical, format!("{} unenforced", count(unguarded, "ceiling")))),
    );
    counts
}
