//! The tabs and their keys. They are drawn on the bottom border, so that they take no row.

use ratatui::layout::Rect;
use strum::VariantArray;

use crate::console::paint::{Canvas, Text, rows};
use crate::console::screen::Panel;
use crate::console::state::Console;
use crate::console::theme::Role;

const SHORT_NAME: usize = 3;

/// How the tabs other than the open one are written, from the widest to the narrowest.
#[derive(Clone, Copy, strum::VariantArray)]
enum Form {
    Spaced,
    Tight,
    Short,
}

pub fn draw(canvas: &mut Canvas, body: Rect, console: &Console) {
    let tabs = |form: Form| {
        let tab = |line: Text, view: Panel| {
            let (key, name) = (console.keymap.key(view.action()), <&str>::from(view));
            if view == console.screen.tab() {
                let gap = if line.width() > 0 && !matches!(form, Form::Spaced) { " " } else { "" };
                return line.and(Role::Text, gap).and(Role::Focus, format!("[{key} {name}]"));
            }
            let name = match form {
                Form::Spaced => format!(" {name} "),
                Form::Tight => name.to_owned(),
                Form::Short => name[..SHORT_NAME].to_owned(),
            };
            line.and(Role::Key, format!(" {key}")).and(Role::Muted, name)
        };
        Panel::VARIANTS.iter().copied().fold(Text::default(), tab)
    };
    let room = body.width.saturating_sub(2);
    let mut lines = Form::VARIANTS.iter().copied().map(tabs);
    let line = lines.find(|line| rows(line.width()) <= room).unwrap_or_else(|| tabs(Form::Short));
    canvas.label(Rect::new(body.x + 1, body.bottom() - 1, rows(line.width()).min(room), 1), &line);
}
