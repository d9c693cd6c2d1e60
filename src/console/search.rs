//! The search across sessions: its two fields, and the hits that have arrived.

use std::sync::Arc;

use crossterm::event::Event;

use super::field::Field;
use super::keymap::{Action, Mode};
use super::list::List;
use super::message::Ticket;
use super::reader::Reader;
use crate::domain::id::SessionId;
use crate::domain::view::filter::CallFilter;
use crate::domain::view::search::{Hit, Page, Position, Question, Removed};

/// How many of the newest hits are listed.
pub const MAX_HITS: usize = 1_000;

/// All that a search has found so far.
#[derive(Debug)]
pub struct Update {
    pub page: Page,
    pub stage: Stage,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Nothing has been asked.
    Empty,
    /// With the percentage that is searched, if that is known.
    Running(Option<usize>),
    Cancelled,
    Done,
    Failed(String),
}

pub struct CallSearch {
    pub text: Field,
    pub filter: Field,
    pub is_in_filter: bool,
    pub hits: List<(Position, SessionId), Arc<Hit>>,
    /// Whether there are older hits than those listed.
    pub has_more: bool,
    pub stage: Stage,
    pub problems: Vec<String>,
    pub removed: Removed,
    /// The search whose updates count.
    pub ticket: Option<Ticket>,
    /// False while a hit's session is on screen, from where the back key returns here.
    pub is_shown: bool,
    /// The call that the timeline's cursor goes to, once a snapshot brings the timeline.
    pub opened: Option<Position>,
    /// A call whose session is not listed. It is read here, where no key can act on another session.
    pub reader: Option<Box<Reader>>,
}

impl CallSearch {
    pub fn new() -> CallSearch {
        CallSearch {
            text: Field::line(""),
            filter: Field::line(""),
            is_in_filter: false,
            hits: List::new(),
            has_more: false,
            stage: Stage::Empty,
            problems: Vec::new(),
            removed: Removed::default(),
            ticket: None,
            is_shown: true,
            opened: None,
            reader: None,
        }
    }

    pub fn mode(&self) -> Mode {
        if self.reader.as_ref().is_some_and(|reader| reader.prompt.is_none()) { Mode::Browse } else { Mode::Type }
    }

    pub fn question(&self) -> Question {
        Question { text: self.text.text(), filter: self.filter.text(), since: None }
    }

    /// Edits the field that has the keys. Returns whether the question has changed.
    pub fn edit(&mut self, event: &Event) -> bool {
        let before = self.question();
        if self.is_in_filter { &mut self.filter } else { &mut self.text }.edit(event);
        self.question() != before
    }

    /// Drops the hits. Returns the question to ask under this ticket, if the fields hold one.
    pub fn restart(&mut self, ticket: Ticket) -> Option<Question> {
        let question = self.question();
        (self.hits, self.has_more, self.reader) = (List::new(), false, None);
        (self.problems, self.removed) = Default::default();
        self.stage = match CallFilter::parse(&question.filter) {
            Err(mistake) => Stage::Failed(mistake.to_string()),
            Ok(_) if question == Question::default() => Stage::Empty,
            Ok(_) => Stage::Running(None),
        };
        self.ticket = matches!(self.stage, Stage::Running(_)).then_some(ticket);
        self.ticket.map(|_| question)
    }

    /// A cursor on the first row stays on the newest hit. Anywhere else it stays on its own.
    pub fn update(&mut self, Update { page, stage, problems }: Update) {
        let is_at_top = self.hits.position() <= 1;
        self.has_more = page.rest.is_some() || page.hits.len() > MAX_HITS;
        let rows = page.hits.into_iter().take(MAX_HITS).map(|hit| ((hit.position.clone(), hit.session.clone()), hit));
        self.hits.replace(rows.collect());
        if is_at_top {
            self.hits.step(Action::First);
        }
        self.ticket.take_if(|_| !matches!(stage, Stage::Running(_)));
        (self.stage, self.problems, self.removed) = (stage, problems, page.removed);
    }
}
