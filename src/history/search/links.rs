//! Joins journals and transcripts for a search, which reads only those that its hits need.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::sync::OnceLock;
use std::time::Duration;

use memchr::memmem::Finder;
use parking_lot::Mutex;

use super::Search;
use super::sources::Source;
use crate::domain::event::{Event, Link, Record};
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;
use crate::history::sessions::Sessions;
use crate::host::Rows;
use crate::log::OrLog;
use crate::store::SessionDir;
use crate::store::lines::Cursor;
use crate::store::receipts::Mark;

/// How long before a transcript's first row a journal that links it may have ended.
const CLAIM_SLACK: Duration = Duration::from_secs(120);
const MAX_LINK_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Links {
    scanned: Mutex<Scanned>,
    /// The indexes of each conversation's sources.
    parts: OnceLock<HashMap<SessionId, Vec<usize>>>,
    /// Whether a session meets the filter. It spares reading a conversation again for each of its files and runs.
    verdicts: Mutex<HashMap<SessionId, bool>>,
    /// The marks of the conversations that have several files.
    marks: Mutex<HashMap<SessionId, Vec<Mark>>>,
}

/// The links of the journals that have been scanned for them, which are the live ones and the newest.
#[derive(Default)]
struct Scanned {
    /// How many sources have been passed. `None` before the live journals are scanned.
    passed: Option<usize>,
    sessions_of: HashMap<SessionId, BTreeSet<SessionId>>,
    link_counts: HashMap<SessionId, usize>,
}

impl Scanned {
    fn scan(&mut self, dir: &SessionDir, marker: &Finder<'_>) {
        let Ok(file) = File::open(dir.journal()) else { return };
        let mut linked = BTreeSet::new();
        let read = Cursor::default().read(&file, file.metadata().map_or(0, |it| it.len()), MAX_LINK_BYTES, |line| {
            if let Some(line) = line.filter(|line| marker.find(line).is_some())
                && let Ok(Record { event: Event::Linked(link), .. }) = serde_json::from_slice(line)
            {
                linked.insert(link.conversation);
            }
        });
        read.or_log("read a journal's links");
        self.link_counts.extend((!linked.is_empty()).then(|| (dir.id.clone(), linked.len())));
        for conversation in linked {
            self.sessions_of.entry(conversation).or_default().insert(dir.id.clone());
        }
    }
}

impl Search<'_> {
    /// The sessions that may own rows of a conversation from `first` on: its own, and those whose journals link it.
    pub(super) fn sessions_in(&self, conversation: &SessionId, first: Time) -> BTreeSet<SessionId> {
        let (state, marker) = (&self.context.state, Finder::new("\"linked\""));
        let (mut scanned, due) = (self.links.scanned.lock(), self.sources.since(first - CLAIM_SLACK));
        // A live session claims rows that are later than its last record.
        let live = if scanned.passed.is_none() { state.maybe_live_ids().unwrap_or_default() } else { Vec::new() };
        let passed = scanned.passed.unwrap_or(0);
        let past =
            due.iter().skip(passed).filter_map(|(_, it)| if let Source::Journal(id) = it { Some(id) } else { None });
        for id in live.iter().chain(past) {
            scanned.scan(&state.session(id), &marker);
        }
        scanned.passed = Some(passed.max(due.len()));
        scanned.sessions_of.get(conversation).into_iter().flatten().chain([conversation]).cloned().collect()
    }

    /// The marks of a whole conversation, given those of one of its files. A sub-agent's file does not show that its
    /// conversation is a fork.
    pub(super) fn marks_of(&self, conversation: &SessionId, of_one_file: Vec<Mark>) -> Vec<Mark> {
        let parts = self.matcher.purges.has_marks().then(|| self.parts().get(conversation)).flatten();
        let Some(parts) = parts.filter(|parts| parts.len() > 1) else { return of_one_file };
        if let Some(marks) = self.links.marks.lock().get(conversation) {
            return marks.clone();
        }
        let mut out = Rows::counting(&self.pricer);
        for part in parts {
            if let (_, Source::Transcript(stored, _)) = &self.sources.all[*part] {
                stored.open(conversation.clone()).read(&mut out);
            }
        }
        self.links.marks.lock().insert(conversation.clone(), out.heading.marks.clone());
        out.heading.marks
    }

    /// Whether a session meets the filter's terms for sessions, as its row in the list of sessions would.
    pub(super) fn passes_session(&self, id: &SessionId, links: &[Link]) -> bool {
        if !self.matcher.filter.of_session.is_set() {
            return true;
        }
        if let Some(verdict) = self.links.verdicts.lock().get(id) {
            return *verdict;
        }
        let conversations = links.iter().map(|link| link.conversation.clone()).collect();
        let (sessions, mut others) = self.read_whole(id, &conversations);
        let verdict = |id: &SessionId| {
            let summary = sessions.get(id).map(|summary| self.as_filtered(summary));
            summary.is_some_and(|summary| self.matcher.filter.of_session.passes(&summary, self.matcher.now))
        };
        // The summary of a session that links further conversations is not whole.
        others.retain(|other| self.links.scanned.lock().link_counts.get(other).is_none_or(|count| *count == 1));
        let verdicts: Vec<_> = others.into_iter().map(|other| (other.clone(), verdict(&other))).collect();
        self.links.verdicts.lock().extend(verdicts);
        verdict(id)
    }

    /// Reads a session and its conversations. Also returns the sessions that have a share in those.
    fn read_whole(&self, id: &SessionId, conversations: &BTreeSet<SessionId>) -> (Sessions, BTreeSet<SessionId>) {
        let mut sessions = Sessions::new(self.context.state.clone(), &self.context.config);
        sessions.headings.purges = self.matcher.purges.clone();
        let index = &mut sessions.transcripts.index;
        index.pricer = self.pricer.clone();
        for conversation in conversations {
            for part in self.parts().get(conversation).into_iter().flatten() {
                if let (_, Source::Transcript(stored, _)) = &self.sources.all[*part] {
                    index.add(stored, conversation);
                }
            }
        }
        let mut sharing = BTreeSet::new();
        for conversation in index.read(conversations) {
            let first = index.records(&conversation).map(|record| record.at).min();
            sharing.extend(first.into_iter().flat_map(|first| self.sessions_in(&conversation, first)));
        }
        if !sharing.is_empty() {
            index.find_running();
        }
        for id in sharing.iter().filter(|other| *other != id).chain([id]) {
            sessions.refresh(id, self.matcher.now);
        }
        (sessions, sharing)
    }

    fn parts(&self) -> &HashMap<SessionId, Vec<usize>> {
        self.links.parts.get_or_init(|| {
            let mut parts = HashMap::<_, Vec<_>>::new();
            for (index, (_, source)) in self.sources.all.iter().enumerate() {
                if let Source::Transcript(stored, _) = source
                    && let Some(conversation) = stored.conversation()
                {
                    parts.entry(conversation).or_default().push(index);
                }
            }
            parts
        })
    }

    /// The summary with its name in the fleet.
    fn as_filtered(&self, summary: &Summary) -> Summary {
        match self.machine {
            Some(machine) => summary.clone().on(machine),
            None => summary.clone(),
        }
    }
}
