//! A session's records as rows for people: each request beside its reply.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::event::tenancy::Tenancy;
use crate::domain::event::usage::{ModelError, Turn};
use crate::domain::event::{Call, Event, Images, Note, Outcome, Record, Reply};
use crate::domain::id::EntryId;
use crate::domain::text;
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub at: Time,
    pub item: Item,
    /// The request's excerpt. It is redacted and bounded, but not yet safe to print. Absent once purged.
    pub request: Option<String>,
    /// The result, the error's words, or a note's text.
    pub response: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    /// A call, and its reply once that has come.
    Call(Call, Option<Reply>),
    Note(Note),
    Turn(Turn),
    ModelError(ModelError),
}

/// Which side of an entry an excerpt shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Request,
    Response,
}

impl Entry {
    pub fn server(&self) -> &str {
        match &self.item {
            Item::Call(Call { server, .. }, _) | Item::Note(Note { server, .. }) => server,
            Item::Turn(_) | Item::ModelError(_) => "model",
        }
    }

    /// The tool, method, model or sort of note.
    pub fn name(&self) -> &str {
        match &self.item {
            Item::Call(call, _) => &call.name,
            Item::Note(note) => note.kind.as_str(),
            Item::Turn(Turn { model, .. }) | Item::ModelError(ModelError { model, .. }) => model,
        }
    }

    /// The outcome in one word. Absent for a note.
    pub fn outcome(&self) -> Option<&'static str> {
        match &self.item {
            Item::Call(_, reply) => Some(reply.as_ref().map_or("pending", |reply| reply.outcome.as_str())),
            Item::Note(_) => None,
            Item::Turn(_) => Some("ok"),
            Item::ModelError(_) => Some("error"),
        }
    }

    /// The outcome for people, to whom a declined probe is no error.
    pub fn status(&self) -> Option<&'static str> {
        if self.is_declined_probe() { Some("declined") } else { self.outcome() }
    }

    /// The tenant check's result. Absent unless the entry is an answered tool call.
    pub fn tenancy(&self) -> Option<Tenancy> {
        match &self.item {
            Item::Call(call, Some(reply)) if call.role.is_tool() => Some(reply.tenancy),
            _ => None,
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.item, Item::Call(_, None))
    }

    pub fn latency(&self) -> Option<Duration> {
        match &self.item {
            Item::Call(_, reply) => {
                reply.as_ref().filter(|reply| reply.micros > 0).map(|reply| Duration::from_micros(reply.micros))
            }
            Item::Note(_) => None,
            Item::Turn(Turn { latency_ms, .. }) | Item::ModelError(ModelError { latency_ms, .. }) => {
                latency_ms.map(Duration::from_millis)
            }
        }
    }

    /// Its latency, or how long it has been pending.
    pub fn elapsed(&self, now: Time) -> Option<Duration> {
        if self.is_pending() { Some(now.since(self.at)) } else { self.latency() }
    }

    /// The size of the reply or note on the wire.
    pub fn size(&self) -> Option<u64> {
        match &self.item {
            Item::Call(_, reply) => reply.as_ref().map(|reply| reply.size).filter(|size| *size > 0),
            Item::Note(note) => Some(note.size),
            Item::Turn(_) | Item::ModelError(_) => None,
        }
    }

    pub fn images(&self) -> Option<&Images> {
        match &self.item {
            Item::Call(_, reply) => reply.as_ref()?.images.as_ref(),
            _ => None,
        }
    }

    /// A one-line summary of the entry. It is outside text, and not yet safe to print.
    pub fn gist(&self) -> String {
        let words = self.response.as_deref().unwrap_or_default();
        match &self.item {
            Item::Call(..) => text::with_plain_letters(self.request.as_deref().unwrap_or_default()).into_owned(),
            Item::Note(_) => words.trim().to_owned(),
            Item::Turn(Turn { tokens, cost, .. }) => {
                let prompt = tokens.input.saturating_add(tokens.cache_read).saturating_add(tokens.cache_write);
                format!("{prompt} in, {} out, {cost}", tokens.output)
            }
            Item::ModelError(ModelError { status: Some(status), .. }) => format!("{status} {words}"),
            Item::ModelError(_) => words.to_owned(),
        }
    }
}

/// Pairs records into entries, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub entries: VecDeque<Entry>,
    /// The MCP calls that hooks have recorded and that have no reply yet. A tap's record of one replaces it.
    hooked: Vec<Call>,
}

impl Traffic {
    pub fn apply(&mut self, record: &Record) {
        let (id, item) = match &record.event {
            Event::Call(call) | Event::Waiting(call)
                if call.has_waited && self.entries.iter().rev().any(|entry| entry.id == call.id) =>
            {
                return;
            }
            Event::Call(call) | Event::Waiting(call) => {
                self.join(call);
                (call.id, Item::Call(call.clone(), None))
            }
            Event::Observed(observed) => (observed.0.id, Item::Call(observed.0.clone(), Some(observed.1.clone()))),
            Event::Note(note) => (note.id, Item::Note(note.clone())),
            Event::ModelError(error) => (error.id, Item::ModelError(error.clone())),
            Event::Turn(turn) => return self.add_turn(turn, record.at),
            Event::Reply(reply) => return self.settle(reply),
            Event::TapLeft(writer) => return self.abandon(|id| id.writer() == *writer),
            _ => return,
        };
        self.entries.push_back(Entry { id, at: record.at, item, request: None, response: None });
    }

    fn join(&mut self, call: &Call) {
        if call.hooked && !call.builtin {
            self.hooked.push(call.clone());
        } else if let Some(place) = self.hooked.iter().position(|hooked| call.takes_over(hooked)) {
            let replaced = self.hooked.remove(place).id;
            if let Some(place) = self.entries.iter().rposition(|entry| entry.id == replaced) {
                self.entries.remove(place);
            }
        }
    }

    fn add_turn(&mut self, turn: &Turn, at: Time) {
        /// How many entries to search. A second report of a response follows the first closely.
        const LOOK_BACK: usize = 200;
        let is_same = |entry: &&mut Entry| match &entry.item {
            Item::Turn(known) => {
                known.id == turn.id
                    || known.source != turn.source && known.response.is_some() && known.response == turn.response
            }
            _ => false,
        };
        match self.entries.iter_mut().rev().take(LOOK_BACK).find(is_same) {
            Some(entry) if entry.id == turn.id => entry.item = Item::Turn(turn.clone()),
            Some(_) => {}
            None => self.entries.push_back(Entry {
                id: turn.id,
                at,
                item: Item::Turn(turn.clone()),
                request: None,
                response: None,
            }),
        }
    }

    fn settle(&mut self, reply: &Reply) {
        self.hooked.retain(|call| call.id != reply.id);
        if let Some(Entry { item: Item::Call(_, slot), .. }) =
            self.entries.iter_mut().rfind(|entry| entry.id == reply.id)
        {
            *slot = Some(reply.clone());
        }
    }

    /// Marks pending calls as lost, once whoever would record their replies has gone.
    pub fn abandon(&mut self, has_gone: impl Fn(EntryId) -> bool) {
        for entry in self.entries.iter_mut().filter(|entry| has_gone(entry.id)) {
            if let Item::Call(call, slot @ None) = &mut entry.item {
                *slot = Some(Reply::without_result(call.id, Outcome::Lost, 0));
            }
        }
    }
}
