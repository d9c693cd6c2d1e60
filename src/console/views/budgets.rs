//! The budgets: their panel in the Spending view, and their mark in the header.

use ratatui::layout::Rect;

use crate::console::keymap::Action;
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, figures, rows};
use crate::console::state::Console;
use crate::console::theme::Role;
use crate::domain::budget::BudgetState;
use crate::domain::text::count;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::snapshot::Snapshot;

/// The panel's border and its heading.
const FRAME_ROWS: u16 = 3;

fn role(state: BudgetState) -> Role {
    match state {
        BudgetState::Ok => Role::Ok,
        BudgetState::Near => Role::Warning,
        BudgetState::Spent => Role::Critical,
    }
}

/// The header's mark, if a budget is near its limit or spent.
pub fn mark(snapshot: &Snapshot) -> Option<Text> {
    let worst = snapshot.budgets.first().filter(|worst| worst.state() > BudgetState::Ok)?;
    let words = match (snapshot.budgets.iter().filter(|row| row.state() == worst.state()).count(), worst.state()) {
        (1, BudgetState::Spent) => "budget spent".to_owned(),
        (1, _) => format!("budget {}%", worst.percent_used()?),
        (several, state) => format!("{} {}", count(several as u64, "budget"), state.as_str()),
    };
    Some(figures::marked(role(worst.state()), &words))
}

/// The height of the panel in a view of this height. It is zero if no budget is set.
pub fn height(snapshot: &Snapshot, available: u16) -> u16 {
    match rows(snapshot.budgets.len()) {
        0 => 0,
        all => all.min((available / 7).max(1)) + FRAME_ROWS,
    }
}

/// Draws the most used accounts.
pub fn draw(canvas: &mut Canvas, area: Rect, console: &Console) {
    let snapshot = &console.lists.snapshot;
    let shown = usize::from(area.height.saturating_sub(FRAME_ROWS));
    let rest = snapshot.budgets.len().saturating_sub(shown);
    let more = (rest > 0).then(|| Text::of(Role::Muted, format!("{rest} more in `mcpops budgets`")));
    let extend = (!console.is_read_only).then(|| figures::hint(&console.keymap, Action::Extend, "extend"));
    let inside = canvas.panel(area, "Budgets", Text::spaced(more.into_iter().chain(extend)), false);
    let columns = [
        column("BUDGET", Fit::Name, 14, 0),
        column("WINDOW", Fit::Word, 0, 2),
        column("USED", Fit::Word, 0, 0),
        column("SPENT", Fit::Figure, 0, 0),
        column("LIMIT", Fit::Figure, 0, 0),
        column("FORECAST", Fit::Figure, 0, 1),
        column("OUTLOOK", Fit::Word, 0, 3),
    ];
    let gauge_width = if area.width >= super::WIDE { 30 } else { 8 };
    let body = snapshot.budgets.iter().take(shown).map(|row| cells(row, snapshot, gauge_width));
    table::draw(canvas, inside, &columns, body.map(|cells| Row { cells, is_selected: false }).collect(), false);
}

fn cells(row: &BudgetView, snapshot: &Snapshot, gauge_width: usize) -> Vec<Text> {
    let (state, now) = (row.state(), snapshot.now);
    let percent = row.percent_used().map_or("?".to_owned(), |percent| format!("{percent}%"));
    let forecast = row.forecast(now);
    let outlook = match row.runs_out_at(now) {
        _ if state == BudgetState::Spent => {
            Text::of(Role::Critical, format!("refusing for {}", figures::ago(now, row.bounds.end)))
        }
        Some(at) => Text::of(Role::Warning, format!("runs out in {}", figures::ago(now, at))),
        None => Text::of(Role::Muted, format!("renews in {}", figures::ago(now, row.bounds.end))),
    };
    let each = if row.is_unused() { format!(" per {}", row.account.per.as_str()) } else { String::new() };
    vec![
        Text::plain(row.label()).and(Role::Muted, each),
        Text::plain(row.account.window.as_str()),
        figures::gauge(row.spent.0, row.limit.0, gauge_width, role(state)).and(Role::Text, format!(" {percent:>4}")),
        Text::plain(row.spent_in_words()),
        Text::plain(row.limit.to_string()),
        Text::of(
            if forecast > Some(row.limit) { Role::Warning } else { Role::Text },
            forecast.map_or("?".to_owned(), |forecast| forecast.to_string()),
        ),
        outlook,
    ]
}
