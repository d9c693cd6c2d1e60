//! A text field, for the filter and the dialogs.

use crossterm::event::{Event, KeyCode, KeyModifiers};
use tui_textarea::{TextArea, WrapMode};

use crate::domain::text::printable;

pub struct Field {
    pub area: Box<TextArea<'static>>,
    is_multiline: bool,
}

impl Field {
    pub fn line(text: &str) -> Field {
        let mut field = Field { area: Box::default(), is_multiline: false };
        field.insert(text);
        field
    }

    pub fn multiline() -> Field {
        let mut field = Field { area: Box::default(), is_multiline: true };
        field.area.set_wrap_mode(WrapMode::WordOrGlyph);
        field
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n").trim().to_owned()
    }

    pub fn edit(&mut self, event: &Event) {
        match event {
            Event::Paste(text) => self.insert(text),
            Event::Key(key) => match (key.code, key.modifiers - KeyModifiers::SHIFT) {
                (KeyCode::Char(c), KeyModifiers::NONE) => self.insert(&c.to_string()),
                (KeyCode::Enter, _) | (KeyCode::Char('j' | 'm'), KeyModifiers::CONTROL) => self.insert("\n"),
                // Delete to the line's start, as a shell does. The text area would undo instead.
                (KeyCode::Char('u'), KeyModifiers::CONTROL) => _ = self.area.delete_line_by_head(),
                _ => _ = self.area.input(*key),
            },
            _ => {}
        }
    }

    /// Inserts text after making it printable, since the text area draws it without going through `Text`.
    fn insert(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n");
        let lines: Vec<_> = text.split(['\n', '\r']).map(printable).collect();
        self.area.insert_str(lines.join(if self.is_multiline { "\n" } else { " " }));
    }
}
