//! The audit log, one action a row, and one in full.

use ratatui::layout::Rect;

use super::listing::draw_table;
use crate::console::paint::figures::{self, fact};
use crate::console::paint::table::{Fit, column};
use crate::console::paint::{Canvas, Text};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::deed::Deed;
use crate::domain::snapshot::Snapshot;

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
        let deed = &snapshot.audit[*index];
        vec![
            Text::of(Role::Muted, figures::clock(deed.time, snapshot)),
            Text::plain(&deed.who),
            Text::plain(&deed.action),
            Text::plain(&deed.target),
            status(deed),
            Text::of(Role::Muted, deed.detail()),
        ]
    });
}

fn status(deed: &Deed) -> Text {
    let role = match deed.outcome {
        Some((true, _)) => Role::Ok,
        Some((false, _)) => Role::Critical,
        None => Role::Warning,
    };
    figures::marked(role, deed.status())
}

pub fn details(deed: &Deed, snapshot: &Snapshot) -> Vec<Text> {
    let outcome = deed.outcome.as_ref().map_or("none yet: it still runs, or its process died", |(_, words)| words);
    let mut lines = vec![
        Text::spaced([status(deed), Text::plain(figures::timestamp(deed.time, snapshot))]),
        fact("By", format!("{} on {}", deed.who, deed.machine)),
    ];
    lines.extend(deed.reason.as_ref().map(|reason| fact("Reason", reason)));
    lines.extend(deed.intent.as_ref().map(|intent| fact("Intent", intent)));
    lines.push(fact("Outcome", outcome));
    lines
}
