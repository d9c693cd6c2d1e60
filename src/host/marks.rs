//! Marks identify the parts of a conversation that a fork copies, and are the same in the copy. A conversation that has
//! another's mark was forked from it.
//!
//! Receipts store marks, so the way that they are made must not change.

use crate::domain::event::usage::Tokens;
use crate::domain::event::{Event, Record};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::time::Time;
use crate::store::receipts::Mark;

/// The mark of a conversation's id, for a host whose forks name their parent.
pub fn of_conversation(id: &str, at: Time) -> Mark {
    Mark { fingerprint: Fingerprint::of(id), at }
}

/// The mark of a turn or a compaction.
pub fn of_record(record: &Record) -> Option<Mark> {
    match &record.event {
        Event::Turn(turn) => Some(of_turn(record.at, turn.response, turn.tokens)),
        Event::Compacted(compaction) => Some(of_compaction(record.at, compaction.id)),
        _ => None,
    }
}

/// The mark of a model response. Its token counts stand in for an id that the host does not record.
pub(super) fn of_turn(at: Time, response: Option<Fingerprint>, tokens: Tokens) -> Mark {
    let counts = || Fingerprint(tokens.input).and(Fingerprint(tokens.output)).and(Fingerprint(tokens.cache_read));
    Mark { fingerprint: Fingerprint(at.0 as u64).and(response.unwrap_or_else(counts)), at }
}

pub(super) fn of_compaction(at: Time, id: EntryId) -> Mark {
    Mark { fingerprint: Fingerprint(at.0 as u64).and(Fingerprint(id.0)), at }
}
