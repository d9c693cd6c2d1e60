//! Reads every session once, for a reader that wants only its turns, calls and errors.
//!
//! It makes no summaries, takes no fingerprints of results and runs no guards. Conversations are read in batches, and
//! each is dropped once its sessions have been visited.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use super::reader::{History, Visitor};
use super::selection::is_listed;
use super::transcripts::Transcripts;
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::store::{Context, SessionDir};

/// How many conversations are read together.
const BATCH: usize = 256;

/// A session whose rows of the transcripts have all been read.
pub struct Counted<'a> {
    pub dir: &'a SessionDir,
    history: &'a History,
    transcripts: &'a Transcripts,
}

impl Counted<'_> {
    /// Folds the session, and shows each of its records to the visitor. `None` if it is in no list of sessions.
    pub fn replay(&self, visit: Visitor<'_>) -> io::Result<Option<Session>> {
        let Some((session, untapped)) = self.history.compose(self.dir, self.transcripts, Some(visit))? else {
            return Ok(None);
        };
        let has_row = if self.history.has_journal() { is_listed(&session) } else { untapped.is_some() };
        Ok(has_row.then(|| session.into_owned()))
    }
}

/// What could not be read.
#[derive(Default)]
pub struct Problems {
    pub of_journals: Vec<String>,
    pub of_transcripts: Vec<String>,
}

impl Problems {
    fn note(&mut self, dir: &SessionDir, result: io::Result<()>) {
        self.of_journals.extend(result.err().map(|error| format!("cannot read {}: {error}", dir.journal().display())));
    }
}

pub fn each_session(context: &Context, mut visit: impl FnMut(Counted<'_>) -> io::Result<()>) -> Problems {
    let (mut transcripts, mut problems) = (Transcripts::new(&context.config), Problems::default());
    transcripts.index.only_counts = true;
    transcripts.index.list();
    let journals = context.state.session_ids().unwrap_or_else(|error| {
        problems.of_journals.push(error.to_string());
        Vec::new()
    });
    // The journals come first, since they say whose each row is. One with no transcript is done at once.
    let mut waiting: BTreeSet<SessionId> = transcripts.index.conversations.keys().cloned().collect();
    for id in journals {
        let (dir, mut history) = (context.state.session(&id), History::default());
        waiting.remove(&id);
        let read = history.read(&dir).and_then(|()| {
            transcripts.claim(&id, &history.session.links, history.end());
            if transcripts.conversations_of(&id).next().is_none() {
                return visit(Counted { dir: &dir, history: &history, transcripts: &transcripts });
            }
            waiting.insert(id);
            Ok(())
        });
        problems.note(&dir, read);
    }
    for Batch { read, sessions, dropped } in batches(&transcripts, waiting) {
        transcripts.index.read(&read);
        for id in sessions {
            let (dir, mut history) = (context.state.session(&id), History::default());
            let read = history.read(&dir);
            let counted = Counted { dir: &dir, history: &history, transcripts: &transcripts };
            problems.note(&dir, read.and_then(|()| visit(counted)));
        }
        for id in &dropped {
            transcripts.index.conversations.remove(id);
        }
    }
    problems.of_transcripts.extend(transcripts.index.problems().cloned());
    problems
}

/// The conversations to read, the sessions that are then whole, and the conversations that no later session needs.
#[derive(Default)]
struct Batch {
    read: BTreeSet<SessionId>,
    sessions: Vec<SessionId>,
    dropped: Vec<SessionId>,
}

/// The oldest conversations come first, so that the rows which a fork has copied are known to be its parent's.
fn batches(transcripts: &Transcripts, sessions: BTreeSet<SessionId>) -> impl Iterator<Item = Batch> + use<> {
    let read_in: HashMap<&SessionId, usize> =
        transcripts.index.oldest_first().enumerate().map(|(place, id)| (id, place / BATCH)).collect();
    let (mut batches, mut needed_until) = (BTreeMap::<usize, Batch>::new(), read_in.clone());
    for id in &sessions {
        let due = transcripts.conversations_of(id).map(|conversation| read_in[conversation]).max().unwrap_or(0);
        for conversation in transcripts.conversations_of(id) {
            needed_until.entry(conversation).and_modify(|last| *last = due.max(*last));
        }
        batches.entry(due).or_default().sessions.push(id.clone());
    }
    for (id, first) in &read_in {
        batches.entry(*first).or_default().read.insert((*id).clone());
        batches.entry(needed_until[id]).or_default().dropped.push((*id).clone());
    }
    batches.into_values()
}
