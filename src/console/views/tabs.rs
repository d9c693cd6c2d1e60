//! The tabs and their keys. They are drawn on the bottom border, so that they take no row.

use ratatui::layout::Rect;
use strum::VariantArray;

use crate::console::paint::{Canvas, Text, rows};
use crate::console::screen::Panel;
use crate::console::state::Console;
use crate::console::theme::Role;

const SHORT_NAME: usize = 3;

pub fn draw(canvas: &mut Canvas, body: Rect, console: &Console) {
    let tabs = |is_short: bool| {
        let tab = |line: Text, view: Panel| {
            let (key, name) = (console.keymap.key(view.action()), <&str>::from(view));
            if view == console.screen.tab() {
                return line.and(Role::Focus, format!("[{key} {name}]"));
            }
            let name = if is_short { &name[..SHORT_NAME] } else { name };
            line.and(Role::Key, format!(" {key}")).and(Role::Muted, format!(" {name} "))
        };
        Panel::VARIANTS.iter().copied().fold(Text::default(), tab)
    };
    let room = body.width.saturating_sub(2);
    let line = Some(tabs(false)).filter(|line| rows(line.width()) <= room).unwrap_or_else(|| tabs(true));
    canvas.label(Rect::new(body.x + 1, body.bottom() - 1, rows(line.width()).min(room), 1), &line);
}
