//! Copies the events of a session's transcripts into its journal, where the guards see them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::Recorder;
use crate::domain::event::{Call, Event, Outcome, Reply};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::traffic::Side;
use crate::host::{Bookmark, Pricer, Row, Rows, Transcript, entry_of, is_news};
use crate::store::clock;
use crate::store::erasure::Erasure;
use crate::store::purges::PurgeReader;

/// A row that is older may be from before a purge whose tenant has been reinstated. Newer ones are spared the reading
/// of the receipts, since the store itself takes nothing for a retired tenant.
const FRESH_ROW: Duration = Duration::from_secs(10);

/// Follows a session's transcripts. Several importers may follow one session: an event's id comes from its row, so the
/// fold counts it once.
#[derive(Default)]
pub struct TranscriptImporter {
    /// One transcript for each of the session's links, in order. Links are only ever added.
    transcripts: Vec<Option<Transcript>>,
    pricer: Option<Pricer>,
    purges: Option<PurgeReader>,
    /// For a hook: where the last hook stopped reading each conversation, and the file that this one's event names.
    bookmarks: BTreeMap<SessionId, Bookmark>,
    named: Option<NamedFile>,
}

/// The transcript that a hook's event names.
pub struct NamedFile {
    pub conversation: SessionId,
    pub path: Option<PathBuf>,
    /// It is the conversation's own file, and not a sub-agent's.
    pub is_main: bool,
    /// Whether to look for files that no event has named.
    pub searches: bool,
}

impl TranscriptImporter {
    /// The importer of a hook, which lives for one copy.
    pub fn resuming(bookmarks: BTreeMap<SessionId, Bookmark>, named: NamedFile) -> TranscriptImporter {
        TranscriptImporter { bookmarks, named: Some(named), ..TranscriptImporter::default() }
    }

    pub fn bookmarks(&self) -> BTreeMap<&SessionId, Bookmark> {
        self.transcripts.iter().flatten().map(|it| (&it.link.conversation, it.bookmark())).collect()
    }

    /// Call it before the last copy, which must not skip the search for a transcript that appeared late.
    pub fn end_backoff(&mut self) {
        for transcript in self.transcripts.iter_mut().flatten() {
            transcript.end_backoff();
        }
    }

    pub fn copy(&mut self, recorder: &Recorder) {
        let links = recorder.read(|session| session.links.get(self.transcripts.len()..).unwrap_or_default().to_vec());
        self.transcripts.extend(links.into_iter().map(Transcript::new));
        for transcript in self.transcripts.iter_mut().flatten() {
            let pricer = self.pricer.get_or_insert_with(|| Pricer::new(&recorder.context.config.prices));
            let mut out = Rows::new(pricer, true);
            if let Some(bookmark) = self.bookmarks.remove(&transcript.link.conversation) {
                transcript.resume(bookmark);
            }
            match self.named.as_ref().filter(|named| named.conversation == transcript.link.conversation) {
                Some(NamedFile { path: Some(path), is_main: true, .. }) => transcript.add_main(path.clone()),
                Some(NamedFile { path: Some(path), .. }) => transcript.add(path.clone()),
                _ => {}
            }
            if self.named.as_ref().is_none_or(|named| named.searches) {
                transcript.find_files();
            }
            // A file that is read from its start may hold rows that an abridged session has counted and forgotten.
            let is_from_start = transcript.has_new_file() | transcript.read(&mut out);
            if let Some(whole) = (is_from_start && !out.rows.is_empty()).then(|| whole_if_abridged(recorder)).flatten()
            {
                out.rows.retain(|row| is_news(&whole, &row.record.event));
            }
            out.rows.retain(|row| row.record.at >= transcript.link.since);
            erase_purged(&mut out, &transcript.link.conversation, &mut self.purges, recorder);
            for row in out.rows {
                match &row.record.event {
                    Event::Observed(observed) if self.named.is_some() => {
                        let was_open = fail_open_call(recorder, observed, row.record.at, row.response.as_deref());
                        // A call with no id is left to the hooks, whose record could not be matched if it came second.
                        if !was_open && observed.0.host_id.is_some() {
                            record(recorder, row);
                        }
                    }
                    _ => record(recorder, row),
                }
            }
        }
    }
}

/// Removes what a purge erased from the old rows of a conversation, so that resuming it does not store that again.
fn erase_purged(out: &mut Rows<'_>, conversation: &SessionId, reader: &mut Option<PurgeReader>, recorder: &Recorder) {
    let now = clock::now();
    let mut old = out.rows.iter_mut().filter(|row| now.since(row.record.at) > FRESH_ROW).peekable();
    if old.peek().is_none() {
        return;
    }
    let reader = reader.get_or_insert_with(|| PurgeReader::new(&recorder.context.config));
    reader.refresh(&recorder.context.state);
    let (tenant, opened_at) = recorder.read(|session| (session.opening.tenant.clone(), session.opened_at));
    // A row from before the session began was not made for the session's tenant.
    let [before, during] = [None, tenant.as_ref()].map(|of_rows| {
        let mut erasure = Erasure::new(&reader.purges, of_rows);
        erasure.note_conversation(conversation, &tenant);
        erasure.note_marks(&out.heading.marks);
        erasure
    });
    for row in old {
        let erasure = if Some(row.record.at) < opened_at { &before } else { &during };
        erasure.erase_from_row(&row.record, [&mut row.request, &mut row.response]);
    }
}

/// The whole session, if the recorder has only an abridged one, to which an old row or call would look new.
pub fn whole_if_abridged(recorder: &Recorder) -> Option<Session> {
    recorder.read(|session| session.sources.is_abridged).then(|| recorder.dir.load().ok())?
}

/// Gives a hook's open call the failure that its transcript reports at `at`, since no hook fires after a failure in
/// Codex, or after a denial by Gemini CLI's policy. Returns whether there was such a call.
fn fail_open_call(recorder: &Recorder, (call, reply): &(Call, Reply), at: Time, text: Option<&str>) -> bool {
    let open = recorder.read(|session| {
        // With no ids, a call that began after the failure is a repeat of it.
        let mut open = session.pending.values().filter(|pending| call.host_id.is_some() || pending.at <= at);
        open.find(|open| open.call.hooked && open.call.join_key() == call.join_key()).map(|open| open.call.clone())
    });
    let Some(open) = open.filter(|_| matches!(reply.outcome, Outcome::Error(_))) else { return false };
    recorder.excerpt(open.id, Side::Response, open.tenant.as_ref(), text.unwrap_or_default());
    recorder.record(Event::Reply(Reply { id: open.id, ..reply.clone() }));
    true
}

fn record(recorder: &Recorder, Row { record, request, response, .. }: Row) {
    let Some(entry) = entry_of(&record.event) else { return };
    if !recorder.read(|session| is_news(session, &record.event)) {
        return;
    }
    let tenant = if let Event::Observed(observed) = &record.event { observed.0.tenant.as_ref() } else { None };
    for (side, text) in [(Side::Request, request), (Side::Response, response)] {
        if let Some(text) = text {
            recorder.excerpt(entry, side, tenant, &text);
        }
    }
    recorder.record_at(record.at, record.event);
}
