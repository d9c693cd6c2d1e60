//! The state of a call's page: its request and reply, which of them has the keys, and the search through both.

mod pane;

use crossterm::event::Event;
use regex::RegexBuilder;

pub use self::pane::Pane;
use super::field::Field;
use super::keymap::Action;
use crate::domain::view::traffic::{Entry, Item, Side};

pub struct Reader {
    pub entry: Entry,
    pub side: Side,
    /// The search, while it is being typed.
    pub prompt: Option<Field>,
    pub query: String,
    /// The index of the current match, counted through the request and then the reply.
    hit: usize,
    request: Pane,
    reply: Pane,
}

impl Reader {
    pub fn new(entry: &Entry) -> Reader {
        let has_only_request = matches!(entry.item, Item::Call(..)) && entry.response.is_none();
        Reader {
            entry: entry.clone(),
            side: if has_only_request { Side::Request } else { Side::Response },
            prompt: None,
            query: String::new(),
            hit: 0,
            request: Pane::new(entry.request.as_deref()),
            reply: Pane::new(entry.response.as_deref()),
        }
    }

    /// The page of a call, at the first match of `query`.
    pub fn searching(entry: &Entry, query: String) -> Reader {
        let mut reader = Reader::new(entry);
        reader.search(query);
        reader
    }

    /// Updates the entry after a reply or a purge. A side that is unchanged keeps its folds and cursor.
    pub fn refresh(&mut self, entries: &[Entry]) {
        let Some(entry) = entries.iter().find(|entry| entry.id == self.entry.id && **entry != self.entry) else {
            return;
        };
        if entry.request != self.entry.request {
            self.request = Pane::new(entry.request.as_deref());
        }
        if entry.response != self.entry.response {
            self.reply = Pane::new(entry.response.as_deref());
        }
        entry.clone_into(&mut self.entry);
        self.search(self.query.clone());
    }

    pub fn pane(&self, side: Side) -> &Pane {
        if side == Side::Request { &self.request } else { &self.reply }
    }

    /// The current match counted from 1, and how many there are.
    pub fn matches(&self) -> (usize, usize) {
        let total = self.request.hits() + self.reply.hits();
        (total.min(self.hit + 1), total)
    }

    /// Handles an input, and returns whether this page used it.
    pub fn input(&mut self, action: Option<Action>, event: &Event) -> bool {
        let pane = if self.side == Side::Request { &mut self.request } else { &mut self.reply };
        match (action, &mut self.prompt) {
            (None, Some(prompt)) => {
                prompt.edit(event);
                let query = prompt.text();
                self.search(query);
            }
            (Some(Action::Open | Action::NewLine), Some(_)) => self.prompt = None,
            (Some(Action::Back), prompt) if prompt.is_some() || !self.query.is_empty() => {
                self.prompt = None;
                self.search(String::new());
            }
            (Some(Action::Filter), _) => self.prompt = Some(Field::line(&self.query)),
            (Some(Action::NextMatch), _) => self.go_to_hit(self.hit + 1),
            (Some(Action::PreviousMatch), _) => self.go_to_hit((self.hit + self.matches().1).saturating_sub(1)),
            (Some(Action::Open), _) => pane.fold(),
            (Some(Action::FoldAll), _) => pane.fold_all(),
            (Some(Action::Next | Action::Previous), _) if matches!(self.entry.item, Item::Call(..)) => {
                self.side = if self.side == Side::Request { Side::Response } else { Side::Request };
            }
            (
                Some(
                    motion @ (Action::Up
                    | Action::Down
                    | Action::PageUp
                    | Action::PageDown
                    | Action::First
                    | Action::Last),
                ),
                _,
            ) => pane.step(motion),
            (_, prompt) => return prompt.is_some(),
        }
        true
    }

    fn search(&mut self, query: String) {
        let pattern = RegexBuilder::new(&regex::escape(&query)).case_insensitive(true).build().ok();
        let pattern = pattern.filter(|_| !query.is_empty());
        self.request.search(pattern.as_ref());
        self.reply.search(pattern.as_ref());
        self.query = query;
        // Start at the side that has the keys.
        self.go_to_hit(if self.side == Side::Request { 0 } else { self.request.hits() });
    }

    fn go_to_hit(&mut self, hit: usize) {
        let Some(hit) = hit.checked_rem(self.matches().1) else { return };
        let in_reply = hit.checked_sub(self.request.hits());
        self.request.go_to_hit(in_reply.is_none().then_some(hit));
        self.reply.go_to_hit(in_reply);
        (self.hit, self.side) = (hit, if in_reply.is_some() { Side::Response } else { Side::Request });
    }
}
