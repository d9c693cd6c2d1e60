//! Searches the calls of a transcript that no journal records.

use std::collections::{BTreeSet, HashMap};
use std::io;

use super::Worker;
use super::found::{Claim, Note, Owner};
use super::matcher::Origin;
use super::sources::is_gone;
use crate::domain::id::{EntryId, SessionId, TenantId};
use crate::domain::time::Time;
use crate::domain::view::search::Position;
use crate::domain::view::traffic::{Entry, Item, Traffic};
use crate::history::reader::History;
use crate::history::transcripts::Transcripts;
use crate::host::{self, Row, Rows, Stored};
use crate::store::erasure::Erasure;
use crate::wire::excerpt;

/// The sessions that share a transcript.
#[derive(Default)]
struct Shares {
    /// Each session, and whether it meets the filter's terms for sessions.
    sessions: Vec<(Origin, bool)>,
    /// For each row that no journal records, the index of its session.
    owners: HashMap<EntryId, usize>,
    tenants: Vec<TenantId>,
}

impl Worker<'_> {
    pub(super) fn search_transcript(&mut self, stored: &Stored, created: Time) -> io::Result<()> {
        let (search, text) = (self.search, self.search.matcher.text.as_ref());
        let bytes = match text.map(|_| stored.bytes()).transpose() {
            Err(error) if is_gone(&error) => return Ok(()),
            bytes => bytes?.flatten(),
        };
        if let Some((text, bytes)) = text.zip(bytes)
            && !text.may_be_in_stream(bytes, &mut self.buffer)?
        {
            return Ok(());
        }
        let Some(conversation) = stored.conversation() else { return Ok(()) };
        let (mut transcript, mut out) = (stored.open(conversation.clone()), Rows::new(&search.pricer, true));
        transcript.read(&mut out);
        let first = out.rows.iter().map(|row| row.record.at).min().unwrap_or_default();
        out.rows.retain(|row| {
            let mut excerpts = [&row.request, &row.response].into_iter().flatten();
            self.is_in_period(row.record.at) && text.is_none_or(|text| excerpts.any(|it| text.may_be_in(it.as_bytes())))
        });
        let shares = if out.rows.is_empty() { Shares::default() } else { self.shares(stored, &conversation, first)? };
        let (purges, mut has_hit) = (&search.matcher.purges, false);
        let marks = if out.rows.is_empty() { Vec::new() } else { search.marks_of(&conversation, out.heading.marks) };
        let erasure_in = |(origin, _): &(Origin, bool)| {
            let mut erasure = Erasure::new(purges, origin.tenant.as_ref());
            erasure.note_conversation(&conversation, &shares.tenants);
            erasure.note_marks(&marks);
            erasure
        };
        let erasures: Vec<Erasure> = shares.sessions.iter().map(erasure_in).collect();
        for mut entry in out.rows.into_iter().filter_map(entry_of) {
            let position = Position { at: entry.at, session: None, entry: entry.id };
            let owner = shares.owners.get(&entry.id).map(|index| (&shares.sessions[*index], &erasures[*index]));
            let hit = owner.filter(|((_, is_wanted), _)| *is_wanted).and_then(|((origin, _), erasure)| {
                if erasure.erase_from(&mut entry) { None } else { search.matcher.hit(entry, &position, origin) }
            });
            has_hit |= hit.is_some();
            self.claim(Claim { position, owner: Owner::Transcript(created), hit });
        }
        // Without a hit, a problem would give away that the file holds the text, which may be a masked secret.
        if has_hit || text.is_none() || matches!(stored, Stored::InDatabase { .. }) {
            self.send_all(transcript.problems().map(|words| Note::Problem { words, is_serious: false }));
        }
        Ok(())
    }

    /// `first` is the time of the transcript's first row.
    fn shares(&self, stored: &Stored, conversation: &SessionId, first: Time) -> io::Result<Shares> {
        let search = self.search;
        let mut transcripts = Transcripts::new(&search.context.config);
        transcripts.index.pricer = search.pricer.clone();
        transcripts.index.add(stored, conversation);
        transcripts.index.read(&BTreeSet::from([conversation.clone()]));
        let mut histories = Vec::new();
        for id in search.sessions_in(conversation, first) {
            let (dir, mut history) = (search.context.state.session(&id), History::default());
            history.read(&dir)?;
            transcripts.claim(&id, &history.session.links, history.end());
            histories.push((dir, history));
        }
        let mut shares = Shares::default();
        for (dir, history) in histories {
            shares.tenants.extend(history.session.tenants_served());
            let records = history.share(&dir, &transcripts)?.records;
            let session =
                if history.has_journal() { Some(history.session) } else { transcripts.empty_session(&dir.id) };
            let Some(session) = session.filter(|_| !records.is_empty()) else { continue };
            let index = shares.sessions.len();
            shares
                .owners
                .extend(records.iter().filter_map(|record| host::entry_of(&record.event)).map(|id| (id, index)));
            shares.sessions.push((Origin::of(&dir, &session), search.passes_session(&dir.id, &session.links)));
        }
        Ok(shares)
    }
}

/// A row's call or model error, with its excerpts redacted.
fn entry_of(Row { record, request, response, .. }: Row) -> Option<Entry> {
    let mut traffic = Traffic::default();
    traffic.apply(&record);
    let entry = traffic.entries.pop_back().filter(|entry| !matches!(entry.item, Item::Turn(_)))?;
    let [request, response] = [request, response].map(|raw| raw.map(|raw| excerpt::of_text(&raw).into_owned()));
    Some(Entry { request, response, ..entry })
}
