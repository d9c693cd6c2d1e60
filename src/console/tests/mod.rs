//! The console without a terminal: keys and messages in, effects and frames out.

mod actions;
mod budgets;
mod charts;
mod commands;
mod conversations;
mod frames;
mod handling;
mod history;
mod jobs;
mod navigation;
mod rebinding;
mod routine;
mod samples;
mod searching;
mod silences;
mod traffic;
mod usage;
mod writes;

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::keymap::Keymap;
use super::message::{Effect, Message, Ticket};
use super::state::Console;
use super::theme::Theme;
use super::views;
use crate::domain::view::plan::Plan;
use crate::domain::view::snapshot::{Snapshot, ViewRequest};

/// Stands in for the runtime. As there, a key can only answer the plan of the last frame drawn.
struct TestConsole {
    console: Console,
    theme: Theme,
    size: (u16, u16),
    on_screen: Option<Ticket>,
}

impl TestConsole {
    fn unfed() -> TestConsole {
        let theme = Theme::load("dark").unwrap();
        TestConsole { console: Console::new(Keymap::default(), false), theme, size: (80, 24), on_screen: None }
    }

    fn with(snapshot: Snapshot) -> TestConsole {
        let mut ui = TestConsole::unfed();
        ui.show(snapshot);
        ui
    }

    fn busy() -> TestConsole {
        TestConsole::with(samples::busy())
    }

    fn show(&mut self, snapshot: Snapshot) -> Vec<Effect> {
        self.console.update(Message::Snapshot(Box::new(snapshot)))
    }

    /// Newline, tab and ESC stand for their keys, and ↓ for the arrow.
    fn press(&mut self, keys: &str) -> Vec<Effect> {
        let code = |key| match key {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            '↓' => KeyCode::Down,
            key => KeyCode::Char(key),
        };
        keys.chars().flat_map(|key| self.input(Event::Key(KeyEvent::from(code(key))))).collect()
    }

    fn input(&mut self, event: Event) -> Vec<Effect> {
        self.console.update(Message::Input { event, seen: self.on_screen })
    }

    /// Presses keys that ask for a plan, and supplies it. No frame is drawn.
    fn plan(&mut self, keys: &str) -> (Ticket, Plan) {
        let Some(Effect::Plan(ticket, request)) = self.press(keys).pop() else { panic!("{keys:?} asked for no plan") };
        let plan = samples::plan(request);
        self.console.update(Message::Planned(ticket, Ok(plan.clone())));
        (ticket, plan)
    }

    fn frame(&mut self) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.on_screen = views::draw(&self.console, &self.theme, &mut buffer);
        let line = |y| {
            let (mut line, mut x) = (String::new(), 0);
            while x < self.size.0 {
                let symbol = buffer[(x, y)].symbol();
                line.push_str(symbol);
                x += symbol.width().max(1) as u16;
            }
            line.trim_end().to_owned()
        };
        (0..self.size.1).map(line).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn sees(&mut self, words: &str) {
        let frame = self.frame();
        assert!(frame.contains(words), "no {words:?} in\n{frame}");
    }

    fn selected(&self) -> &str {
        self.console.lists.session().unwrap().id.as_str()
    }
}

fn wants(session: &str, wants_detail: bool) -> Effect {
    Effect::Want(ViewRequest { session: session.parse().ok(), wants_detail, ..ViewRequest::default() })
}
