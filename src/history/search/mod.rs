//! Finds calls across all the sessions of this machine, newest first.
//!
//! There is no index, which would be one more copy for a purge to erase. Each session's excerpts and each transcript
//! are scanned as bytes, and only one that may hold the text is parsed. They are taken newest first, so a hit can be
//! given out as soon as no unread source can hold a newer one.

mod found;
mod journals;
mod links;
mod matcher;
mod sources;
mod transcribed;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

pub use self::found::{Capacity, Found};
use self::found::{Claim, Note};
use self::links::Links;
use self::matcher::Matcher;
use self::sources::{Source, Sources};
use super::sessions::Sessions;
use crate::domain::id::MachineId;
use crate::domain::time::Time;
use crate::domain::view::search::{Position, Question};
use crate::host::Pricer;
use crate::store::{Context, retention};

/// How often the caller is shown what has been found.
const TICK: Duration = Duration::from_millis(5);
/// How many notes wait for the caller. While it is slow, so are the workers.
const QUEUE: usize = 1_024;

pub struct Search<'a> {
    context: &'a Context,
    matcher: Matcher,
    /// This machine's name, if the fleet asks.
    machine: Option<&'a MachineId>,
    sources: Sources,
    links: Links,
    pricer: Arc<Pricer>,
}

/// One thread's part in a search.
struct Worker<'a> {
    search: &'a Search<'a>,
    /// Hits after this position belong to an earlier page.
    start: Option<&'a Position>,
    notes: SyncSender<Note>,
    is_stopped: &'a AtomicBool,
    buffer: Vec<u8>,
    /// It knows no transcript, so a session that is read through it has only its journal's entries.
    journals_alone: Sessions,
}

impl<'a> Search<'a> {
    pub fn new(
        context: &'a Context,
        question: &Question,
        machine: Option<&'a MachineId>,
    ) -> anyhow::Result<Search<'a>> {
        let (matcher, sources) = (Matcher::new(context, question)?, Sources::list(&context.state)?);
        let pricer = Arc::new(Pricer::new(&context.config.prices));
        Ok(Search { context, matcher, machine, sources, links: Links::default(), pricer })
    }

    /// Gathers the newest hits from `start` back, as many as `capacity` holds. `show` is called every few
    /// milliseconds; it may take hits out to make room, and it ends the search by breaking.
    pub fn run(
        &self,
        start: Option<&Position>,
        capacity: Capacity,
        show: &mut dyn FnMut(&mut Found) -> ControlFlow<()>,
    ) -> Found {
        let sources = self.sources.since(self.matcher.since);
        let mut found = Found::new(capacity, !self.matcher.purges.is_empty());
        found.problems.extend(self.sources.problems.iter().cloned());
        found.removed.sessions_through =
            retention::removed_through(&self.context.state).filter(|at| *at >= self.matcher.since);
        let (next, is_stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
        // The source that each worker is at. All before the least of these are done.
        let places: Vec<AtomicUsize> = (0..sources::cores()).map(|_| AtomicUsize::new(0)).collect();
        std::thread::scope(|scope| {
            let (notes, arrived) = mpsc::sync_channel(QUEUE);
            for place in &places {
                let (notes, next, is_stopped) = (notes.clone(), &next, &is_stopped);
                scope.spawn(move || {
                    let journals_alone = Sessions::new(self.context.state.clone(), &self.context.config);
                    let mut worker =
                        Worker { search: self, start, notes, is_stopped, buffer: Vec::new(), journals_alone };
                    while !is_stopped.load(SeqCst) {
                        place.store(next.fetch_add(1, SeqCst), SeqCst);
                        let Some((_, source)) = sources.get(place.load(SeqCst)) else { break };
                        worker.search(source);
                    }
                });
            }
            drop(notes);
            let mut is_over = false;
            while !is_over {
                let done = places.iter().map(|place| place.load(SeqCst)).min().unwrap_or(0).min(sources.len());
                // What those sources hold is in the queue by now.
                arrived.try_iter().take(QUEUE).for_each(|note| found.add(note));
                let is_full = found.settle(sources.get(done).map(|(latest, _)| *latest), (done, sources.len()));
                is_over = show(&mut found).is_break() || is_full || done == sources.len();
                let due = Instant::now() + TICK;
                while let Some(wait) = due.checked_duration_since(Instant::now()).filter(|_| !is_over) {
                    match arrived.recv_timeout(wait) {
                        Ok(note) => found.add(note),
                        Err(RecvTimeoutError::Timeout) => break,
                        Err(RecvTimeoutError::Disconnected) => {
                            // A worker that has panicked never finishes its source.
                            places.iter().for_each(|place| place.store(sources.len(), SeqCst));
                            break;
                        }
                    }
                }
            }
            is_stopped.store(true, SeqCst);
        });
        found
    }
}

impl Worker<'_> {
    fn search(&mut self, source: &Source) {
        let problem = match source {
            Source::Journal(id) => self.search_journal(id).err().map(|error| Note::Problem {
                words: format!("cannot search the session {id}: {error:#}"),
                is_serious: true,
            }),
            Source::Transcript(stored, created) => self.search_transcript(stored, *created).err().map(|error| {
                let words = format!("cannot read {}: {error}", stored.path().display());
                Note::Problem { words, is_serious: false }
            }),
        };
        self.send_all(problem);
    }

    fn send_all(&self, notes: impl IntoIterator<Item = Note>) {
        for note in notes {
            // The receiver has gone only once the search is stopped.
            _ = self.notes.send(note);
        }
    }

    fn claim(&self, claim: Claim) {
        if self.start.is_none_or(|start| claim.position <= *start) {
            self.send_all([Note::Claim(claim)]);
        }
    }

    /// Whether a call of this time can be on the page.
    fn is_in_period(&self, at: Time) -> bool {
        at >= self.search.matcher.since && self.start.is_none_or(|start| at <= start.at)
    }
}
