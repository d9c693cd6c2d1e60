//! Copies the events of a session's transcripts into its journal, where the guards see them.

use super::Recorder;
use crate::domain::event::Event;
use crate::domain::view::traffic::Side;
use crate::host::{Pricer, Row, Rows, Transcript, entry_of, is_news};

/// Follows a session's transcripts. Several importers may follow one session: an event's id comes from its row, so the
/// fold counts it once.
#[derive(Default)]
pub struct TranscriptImporter {
    /// One transcript for each of the session's links, in order. Links are only ever added.
    transcripts: Vec<Option<Transcript>>,
    pricer: Option<Pricer>,
}

impl TranscriptImporter {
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
            transcript.find_files();
            transcript.read(&mut out);
            for row in out.rows.into_iter().filter(|row| row.record.at >= transcript.link.since) {
                record(recorder, row);
            }
        }
    }
}

fn record(recorder: &Recorder, Row { record, request, response }: Row) {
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
