//! The audit log, one action a row, and one in full.

use std::cmp::Ordering::Equal;

use ratatui::layout::Rect;

use super::listing::draw_table;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::table::{Fit, column};
use crate::console::paint::{Canvas, Text};
use crate::console::sort::{Order, Sortable};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::snapshot::Snapshot;

impl Sortable for AuditedAction {
    const ORDERS: &'static [Order<AuditedAction>] = &[
        ("time", |_, _| Equal),
        ("who", |a, b| a.who.cmp(&b.who)),
        ("action", |a, b| a.action.cmp(&b.action)),
        ("target", |a, b| a.target.cmp(&b.target)),
    ];
}

pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let (list, snapshot) = (&console.lists.audit, &console.lists.snapshot);
    let words = ("Audit log", "No operator or guard has acted yet.");
    let columns = [
        column("TIME", Fit::Word, 8, 0),
        column("WHO", Fit::Name, 12, 0),
        column("ACTION", Fit::Word, 0, 0),
        column("TARGET", Fit::Name, 16, 0),
        column("RESULT", Fit::Word, 0, 0),
        column("DETAIL", Fit::Rest, 12, 1),
    ];
    draw_table(canvas, area, words, list, &columns, |index| {
        let audited = &snapshot.audit[*index];
        vec![
            Text::of(Role::Muted, figures::clock(audited.time, snapshot)),
            Text::plain(&audited.who),
            Text::plain(&audited.action),
            Text::plain(&audited.target),
            status(audited),
            Text::of(Role::Muted, audited.detail()),
        ]
    });
}

fn status(audited: &AuditedAction) -> Text {
    let role = match audited.outcome {
        Some((true, _)) => Role::Ok,
        Some((false, _)) => Role::Critical,
        None => Role::Warning,
    };
    figures::marked(role, audited.status())
}

pub fn details(audited: &AuditedAction, snapshot: &Snapshot) -> Vec<Text> {
    let outcome = audited.outcome.as_ref().map_or("none yet: it still runs, or its process died", |(_, words)| words);
    let mut lines = vec![
        Text::spaced([status(audited), Text::plain(figures::timestamp(audited.time, snapshot))]),
        fact("By", format!("{} on {}", audited.who, audited.machine)),
    ];
    lines.extend(audited.reason.as_ref().map(|reason| fact("Reason", reason)));
    lines.extend(audited.intent.as_ref().map(|intent| fact("Intent", intent)));
    lines.push(fact("Outcome", outcome));
    lines
}
