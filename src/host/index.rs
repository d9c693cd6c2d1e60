//! Every conversation of every host on this machine. Files are listed at once, and read when asked for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::database::Catalog;
use super::interface::{Listed, Transcripts};
use super::jsonl::{files_below, problem_with};
use super::notes::Notes;
use super::rows::{Pricer, Rows, entry_of};
use super::stored::Stored;
use super::transcript::Transcript;
use super::transcript::heading::Heading;
use crate::config::prices::PriceSettings;
use crate::domain::event::hook::Activity;
use crate::domain::event::{Link, Record};
use crate::domain::id::{Fingerprint, ProcessId, SessionId};
use crate::domain::time::Time;
use crate::store::clock;

/// Orders conversations by their start: when the first file was created, then when it was listed.
type StartOrder = (Time, usize);

pub struct Conversation {
    transcript: Transcript,
    pub directory: Option<PathBuf>,
    pub heading: Heading,
    pub modified: Time,
    /// Whether its files hold rows that have not been read.
    pub is_stale: bool,
    start_order: StartOrder,
    records: Vec<Record>,
}

impl Conversation {
    fn new(transcript: Transcript, start_order: StartOrder) -> Conversation {
        let (directory, heading, modified, records) = Default::default();
        Conversation { transcript, directory, heading, modified, is_stale: true, start_order, records }
    }

    pub fn link(&self) -> &Link {
        &self.transcript.link
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.transcript.files()
    }

    pub fn unreadable_rows(&self) -> u64 {
        self.transcript.unreadable_rows()
    }

    /// Reads the new rows. Returns how many records it had before them.
    fn read(&mut self, pricer: &Pricer, only_counts: bool) -> usize {
        let no_rows = || if only_counts { Rows::counting(pricer) } else { Rows::new(pricer, false) };
        let mut out = no_rows();
        if self.transcript.read(&mut out) {
            self.transcript.rewind();
            self.records.clear();
            (self.heading, out) = (Heading::default(), no_rows());
            self.transcript.read(&mut out);
        }
        let known = self.records.len();
        self.records.extend(out.rows.into_iter().map(|row| row.record));
        self.directory = self.directory.take().or(out.directory);
        self.heading.extend(out.heading);
        self.is_stale = false;
        known
    }
}

pub struct TranscriptIndex {
    homes: Vec<(&'static dyn Transcripts, PathBuf)>,
    catalogs: Vec<Catalog>,
    notes: Notes,
    pub pricer: Arc<Pricer>,
    /// Set before the first read by a reader that wants only counts, to skip what only the guards need.
    pub only_counts: bool,
    pub conversations: BTreeMap<SessionId, Conversation>,
    /// Each file's conversation, with the file's modification time and length.
    files: HashMap<PathBuf, (SessionId, (Time, u64))>,
    /// The conversation that owns each record. A fork copies its parent's rows with their ids and times, so the oldest
    /// conversation that has a record owns it.
    authors: HashMap<Fingerprint, StartOrder>,
    /// The conversations that hold a record of an older one. Most hold none, and need no look-up in `authors`.
    copiers: BTreeSet<StartOrder>,
    pub running: BTreeMap<SessionId, ProcessId>,
    unlisted: Vec<String>,
    faults: BTreeMap<SessionId, Vec<String>>,
}

impl TranscriptIndex {
    /// An empty index. No file is read until [`TranscriptIndex::list`].
    pub fn new(prices: &PriceSettings) -> TranscriptIndex {
        let homes = super::with_transcripts().filter_map(|host| Some((host, host.home()?))).collect();
        let (conversations, files, authors, copiers, running, unlisted, faults) = Default::default();
        TranscriptIndex {
            homes,
            catalogs: super::with_databases().filter_map(Catalog::of).collect(),
            notes: Notes::default(),
            pricer: Arc::new(Pricer::new(prices)),
            only_counts: false,
            conversations,
            files,
            authors,
            copiers,
            running,
            unlisted,
            faults,
        }
    }

    /// The folders that hold transcripts. They need not exist.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.homes.iter().flat_map(|(host, home)| host.roots(home)).collect()
    }

    /// Adds the host's folder that a link names, which may differ from the one in this process's environment.
    pub fn add_home(&mut self, link: &Link) {
        let is_known = self.homes.iter().any(|(host, home)| link.host == host.name() && *home == link.home);
        self.homes.extend(super::transcripts_of(link).filter(|_| !is_known).map(|host| (host, link.home.clone())));
    }

    pub fn list(&mut self) {
        self.unlisted.clear();
        for folder in self.folders() {
            self.notice(&folder);
        }
        self.list_databases();
    }

    /// Reads what no watch reports: the databases and the hosts' notes. Call it after `find_running`. Returns the
    /// conversations whose notes have changed.
    pub fn poll(&mut self) -> Vec<SessionId> {
        self.list_databases();
        self.notes.refresh(&self.homes, &self.running)
    }

    fn list_databases(&mut self) {
        for catalog in &mut self.catalogs {
            for Listed { id, created, modified } in catalog.changed() {
                let (host, start_order) = (catalog.host, (created, self.conversations.len()));
                let conversation = self.conversations.entry(id).or_insert_with_key(|id| {
                    let link = host.link(catalog.path.clone(), id.clone());
                    Conversation::new(Transcript::in_database(host, link), start_order)
                });
                (conversation.modified, conversation.is_stale) = (modified, true);
            }
        }
    }

    /// The name that a conversation was given, or else the start of its first prompt.
    pub fn title(&self, id: &SessionId) -> Option<&str> {
        self.notes.names.get(id).and_then(Heading::title).or_else(|| self.conversations.get(id)?.heading.title())
    }

    /// What the conversation's process says that it is doing, and since when.
    pub fn noted_activity(&self, id: &SessionId) -> Option<(Time, Activity)> {
        self.notes.activities.get(id).copied()
    }

    /// Takes note of a file or folder that is new or has changed.
    pub fn notice(&mut self, path: &Path) {
        let holder = self.homes.iter().find(|(host, home)| host.roots(home).iter().any(|root| path.starts_with(root)));
        let Some((host, home)) = holder.cloned() else { return };
        for found in files_below(path) {
            match found {
                Ok(file) => _ = self.notice_file(host, &home, file),
                Err(problem) => self.report(problem),
            }
        }
    }

    /// Adds one part of a conversation, for a reader that does not list them all.
    pub fn add(&mut self, stored: &Stored, id: &SessionId) {
        let start_order = (stored.times().unwrap_or_default().0, self.conversations.len());
        let new = || Conversation::new(stored.open(id.clone()), start_order);
        self.conversations.entry(id.clone()).or_insert_with(new).transcript.add(stored.path().to_owned());
    }

    fn report(&mut self, problem: String) {
        if !self.unlisted.contains(&problem) {
            self.unlisted.push(problem);
        }
    }

    fn notice_file(&mut self, host: &'static dyn Transcripts, home: &Path, file: PathBuf) -> Option<()> {
        let metadata = file.metadata().ok()?;
        let stamp = (clock::time_of(metadata.modified().ok()?), metadata.len());
        let id = match self.files.get(&file) {
            Some((_, known)) if *known == stamp => return None,
            Some((id, _)) => Some(id.clone()),
            None => host.conversation_of(home, &file),
        };
        let Some(id) = id else {
            if let Some(problem) = problem_with(&file) {
                self.report(problem);
            }
            return None;
        };
        let start_order = (metadata.created().map_or(stamp.0, clock::time_of), self.conversations.len());
        let conversation = self.conversations.entry(id.clone()).or_insert_with(|| {
            Conversation::new(Transcript::of(host, host.link(home.to_owned(), id.clone())), start_order)
        });
        conversation.transcript.add(file.clone());
        (conversation.modified, conversation.is_stale) = (conversation.modified.max(stamp.0), true);
        self.files.insert(file, (id, stamp));
        Some(())
    }

    /// Updates `running`. Returns the conversations whose process has started or ended.
    pub fn find_running(&mut self) -> Vec<SessionId> {
        let running = self.homes.iter().flat_map(|(host, home)| host.running(home)).collect();
        let before = std::mem::replace(&mut self.running, running);
        let differs = |id: &&SessionId| before.get(*id) != self.running.get(*id);
        before.keys().chain(self.running.keys()).filter(differs).cloned().collect()
    }

    /// Reads the wanted conversations in parallel. Returns the conversations whose records may have changed.
    pub fn read(&mut self, wanted: &BTreeSet<SessionId>) -> BTreeSet<SessionId> {
        let due =
            self.conversations.iter_mut().filter(|(id, conversation)| conversation.is_stale && wanted.contains(id));
        let (queue, pricer, only_counts) = (Mutex::new(due), &self.pricer, self.only_counts);
        let work = || {
            let next = || queue.lock().next();
            std::iter::from_fn(next)
                .map(|(id, conversation)| (id.clone(), conversation.read(pricer, only_counts)))
                .collect::<Vec<_>>()
        };
        let cores = if wanted.len() > 1 { std::thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        let read: Vec<(SessionId, usize)> = std::thread::scope(|scope| {
            let others: Vec<_> = (1..cores.min(wanted.len())).map(|_| scope.spawn(work)).collect();
            let joined =
                others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            work().into_iter().chain(joined.flatten()).collect()
        });

        let mut forks = BTreeSet::new();
        for (id, known) in &read {
            let Conversation { records, start_order, transcript, .. } = &self.conversations[id];
            for record in &records[*known..] {
                let author = self.authors.entry(record_key(record)).or_insert(*start_order);
                if start_order != author {
                    self.copiers.insert(*start_order.max(author));
                }
                if *start_order < *author {
                    forks.insert(std::mem::replace(author, *start_order));
                }
            }
            match transcript.problems().collect::<Vec<_>>() {
                problems if problems.is_empty() => self.faults.remove(id),
                problems => self.faults.insert(id.clone(), problems),
            };
        }
        let forks = self.conversations.iter().filter(|(_, conversation)| forks.contains(&conversation.start_order));
        read.into_iter().map(|(id, _)| id).chain(forks.map(|(id, _)| id.clone())).collect()
    }

    pub fn oldest_first(&self) -> impl Iterator<Item = &SessionId> {
        let mut all: Vec<_> = self.conversations.iter().collect();
        all.sort_by_key(|(_, conversation)| conversation.start_order);
        all.into_iter().map(|(id, _)| id)
    }

    /// What has been read of a conversation, less what it copied from an older one.
    pub fn records(&self, id: &SessionId) -> impl Iterator<Item = &Record> + use<'_> {
        self.conversations.get(id).into_iter().flat_map(|conversation| {
            let has_copies = self.copiers.contains(&conversation.start_order);
            let is_own = |record: &Record| self.authors.get(&record_key(record)) == Some(&conversation.start_order);
            conversation.records.iter().filter(move |record| !has_copies || is_own(record))
        })
    }

    /// What has been read of a conversation, with what it may have copied.
    pub fn all_records(&self, id: &SessionId) -> &[Record] {
        self.conversations.get(id).map(|conversation| conversation.records.as_slice()).unwrap_or_default()
    }

    /// A message for each folder, file or database whose conversations could not be listed.
    pub fn unlisted(&self) -> impl Iterator<Item = &String> {
        self.unlisted.iter().chain(self.catalogs.iter().filter_map(|catalog| catalog.problem.as_ref()))
    }

    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.unlisted().chain(self.faults.values().flatten()).chain(self.pricer.problem())
    }
}

/// Identifies a record across conversations. The key includes the time, since some gateways give every response the
/// same id.
fn record_key(record: &Record) -> Fingerprint {
    Fingerprint(entry_of(&record.event).map_or(0, |entry| entry.0)).and(Fingerprint(record.at.0 as u64))
}
