//! The text of the error behind a fault. It comes from an excerpt, so a purge removes it.

use std::fs::File;

use super::{Excerpt, MAX_LINE_BYTES, excerpt_files};
use crate::domain::event::detection::{Detection, Kind, Stage};
use crate::domain::id::EntryId;
use crate::domain::text::{prefix, printable};
use crate::domain::view::traffic::Side;
use crate::store::SessionDir;
use crate::store::lines::Cursor;
use crate::wire::error_detail;

/// How much of the end of the excerpts is searched for a summary, which is made again at each change.
const LOOK_BACK_BYTES: u64 = 256 * 1024;
const MAX_WORDS_BYTES: usize = 300;

/// The words of a failed call or model request, if they are within the last `look_back` bytes of a tenant's excerpts.
pub fn error_text(dir: &SessionDir, entry: EntryId, look_back: u64) -> Option<String> {
    let (start, mut text) = (format!("{{\"id\":{},", entry.0), None);
    for file in excerpt_files(dir).iter().filter_map(|path| File::open(path).ok()) {
        let end = file.metadata().map_or(0, |metadata| metadata.len());
        _ = Cursor { offset: end.saturating_sub(look_back) }.read(&file, end, MAX_LINE_BYTES, |line| {
            let line = line.filter(|line| line.starts_with(start.as_bytes()));
            if let Some(excerpt) = line.and_then(|line| serde_json::from_slice::<Excerpt<'_>>(line).ok())
                && excerpt.side == Side::Response
            {
                text = Some(error_detail::words(excerpt.text.trim()));
            }
        });
    }
    text.filter(|text| !text.is_empty())
}

/// A detection's message, with the start of its error's own text.
pub fn message_with_words(dir: &SessionDir, fault: &Detection) -> String {
    let is_evidence_an_error =
        matches!(fault.kind, Kind::Auth | Kind::RateLimit | Kind::ErrorStorm | Kind::Unreachable)
            || fault.kind.is_corruption() && fault.stage != Some(Stage::AtRisk);
    let entry = fault.evidence.filter(|_| is_evidence_an_error).or(fault.error.map(|error| error.entry));
    let Some(words) = entry.and_then(|entry| error_text(dir, entry, LOOK_BACK_BYTES)) else {
        return fault.message.clone();
    };
    let speaker = match fault.kind {
        kind if kind.is_corruption() => "the API said",
        _ if is_evidence_an_error => "it said",
        _ => "the last error was",
    };
    format!("{}; {speaker} \"{}\"", fault.message, printable(prefix(words.trim(), MAX_WORDS_BYTES)))
}
