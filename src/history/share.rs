//! The entries of a session that only a transcript has, with their excerpts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::domain::event::{Link, Record};
use crate::domain::id::{EntryId, SessionId};
use crate::host::{self, Pricer, Row, Rows, Transcript};
use crate::store::erasure::Erasure;
use crate::wire::excerpt;

/// How many of the latest rows keep their excerpts after a read. Their records may reach the history only later.
const KEPT_ROWS: usize = 2_048;

/// How the transcripts change a session's journal.
pub struct Share {
    /// The journal's entries that belong to another session.
    pub foreign: HashSet<EntryId>,
    /// The session's records that its journal lacks.
    pub records: Vec<Record>,
    /// The conversations that hold those records.
    pub links: Vec<Link>,
    pub pricer: Arc<Pricer>,
}

/// The excerpts of transcript rows. The index of transcripts holds no payloads, so these are read on request.
#[derive(Default)]
pub struct Excerpts {
    transcripts: HashMap<SessionId, Transcript>,
    rows: Vec<Row>,
}

impl Excerpts {
    /// The redacted request and response of each wanted entry, less what a purge erased. The transcripts are read from
    /// where the last call ended.
    pub fn read(
        &mut self,
        share: &Share,
        wanted: &HashSet<EntryId>,
        erasure: &Erasure,
    ) -> HashMap<EntryId, [Option<String>; 2]> {
        let mut out = Rows::new(&share.pricer, true);
        out.rows = std::mem::take(&mut self.rows);
        for link in &share.links {
            if !self.transcripts.contains_key(&link.conversation) {
                self.transcripts.extend(Transcript::new(link.clone()).map(|it| (link.conversation.clone(), it)));
            }
        }
        for transcript in self.transcripts.values_mut() {
            transcript.find_files();
            transcript.read(&mut out);
        }
        let redacted = |text: &Option<String>| text.as_deref().map(|text| excerpt::of_text(text).into_owned());
        let found = out.rows.iter().filter_map(|row| {
            let id = host::entry_of(&row.record.event).filter(|id| wanted.contains(id))?;
            let mut excerpts = [&row.request, &row.response].map(redacted);
            erasure.erase_from_row(&row.record, excerpts.each_mut());
            Some((id, excerpts))
        });
        let found = found.collect();
        self.rows = out.rows.split_off(out.rows.len().saturating_sub(KEPT_ROWS));
        found
    }
}
