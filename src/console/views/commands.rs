//! The command palette on screen: the query, the matches with their keys, and why the selected one cannot run.

use ratatui::layout::{Constraint, Rect};

use crate::console::commands::{Command, CommandPalette};
use crate::console::keymap::Action;
use crate::console::paint::table::{self, Fit, Row, column};
use crate::console::paint::{Canvas, Text, figures, split_top};
use crate::console::state::Console;
use crate::console::theme::Role;

const MAX_SIZE: (u16, u16) = (90, 22);

pub fn draw(canvas: &mut Canvas, screen: Rect, console: &Console, palette: &CommandPalette) {
    let area = screen.centered(Constraint::Max(MAX_SIZE.0), Constraint::Max(MAX_SIZE.1.min(screen.height - 2)));
    canvas.fade(screen);
    canvas.clear(area);
    let matches = &palette.matches;
    let inside = canvas.panel(area, "Commands", super::listing::list_note(matches), true);
    let (query, rest) = split_top(inside, 1);
    let (list, closing) = split_top(rest, rest.height.saturating_sub(1));
    canvas.field(query, ": ", &palette.query, true);
    let row = |(command, is_selected): (&Command, bool)| {
        let cells = [
            Text::of(Role::Strong, &command.name),
            Text::of(Role::Key, console.keymap.key(command.action)),
            Text::plain(command.help),
        ];
        let is_available = console.obstacle(command.action).is_none();
        Row { cells: cells.map(|cell| if is_available { cell } else { cell.in_role(Role::Muted) }).into(), is_selected }
    };
    let columns = [column("", Fit::Word, 12, 0), column("", Fit::Word, 1, 0), column("", Fit::Rest, 20, 0)];
    table::draw(canvas, list, &columns, matches.visible(list.height.into()).map(row).collect(), true);
    let words = match matches.selected().map(|command| console.obstacle(command.action)) {
        None => Text::of(Role::Muted, "No command matches."),
        Some(Some(obstacle)) => figures::marked(Role::Warning, &obstacle),
        Some(None) => figures::hints(&console.keymap, &[(Action::Open, "run"), (Action::Back, "cancel")]),
    };
    canvas.line(closing, &words);
}
