//! The cap on a tool result that is too large to inspect. The result is kept back, and streams into a file instead.

use std::fs::File;
use std::io::{Seek, Write};

use memchr::memmem;
use serde_json::json;

use super::flight::{InFlight, Origin};
use super::large_results::{note, save};
use crate::wire::json::Json;
use crate::wire::jsonrpc;
use crate::wire::tool_result::{self, Output};

/// A result is not saved past this size, so that a server that never ends one cannot fill the disk.
const MAX_SAVED_BYTES: usize = 1 << 30;

/// Room in a message's head for what comes before the result's text.
const ENVELOPE_BYTES: usize = 4096;

pub struct OversizedResult {
    /// The whole message so far. The file has no name until the call, and so the tenant, is known.
    file: Option<File>,
    start: String,
    pub cap: u64,
}

impl OversizedResult {
    /// Begins to keep a reply back, if it is a tool's result under a cap. `candidates` are the calls that it may answer,
    /// which are several while its id is unread.
    pub fn begin(candidates: &[Origin], head: &[u8]) -> Option<OversizedResult> {
        let tools: Vec<&Origin> = candidates.iter().filter(|origin| origin.call.role.is_tool()).collect();
        let opening = &head[..head.len().min(ENVELOPE_BYTES)];
        let is_result = tools.len() == candidates.len() || has(opening, r#""content""#);
        let caps: Option<Vec<u64>> = tools.iter().map(|origin| origin.recorder.result_limits.max_bytes).collect();
        let cap = caps?.into_iter().max().filter(|cap| is_result && *cap < head.len() as u64)?;
        let start = tool_result::first_text(&head[..head.len().min(cap as usize + ENVELOPE_BYTES)]);
        let file = tempfile::tempfile_in(tools.first()?.recorder.dir.path()).ok();
        Some(OversizedResult { file, start, cap })
    }

    /// Takes the next bytes of the message. `size` includes them.
    pub fn push(&mut self, bytes: &[u8], size: usize) {
        self.file.take_if(|file| size > MAX_SAVED_BYTES || file.write_all(bytes).is_err());
    }

    /// Saves the message, and returns what the client gets in its place. `ends` are its first and last bytes.
    pub fn end(self, flight: &InFlight, origin: &Origin, id: Json<'_>, size: usize, ends: Ends<'_>) -> Option<Vec<u8>> {
        let file = self.file.and_then(|mut file| file.rewind().ok().map(|()| file));
        let saved = file.and_then(|file| save(origin, origin.owner().cloned(), file, "json"));
        let text = tool_result::start_of(&self.start, self.cap as usize, &note(size as u64, self.cap, saved));
        if flight.call.role.is_tool() && ends.is_plain_success() {
            let result = json!({"content": [{"type": "text", "text": text}], "resultType": "complete"});
            return Some(jsonrpc::result(id.bytes(), &result));
        }
        let caution = "[mcpops flagged this result as an error because it was too large to read. The call may have \
                       succeeded.]";
        Some(flight.address.as_ref()?.refusal(&format!("{text}\n{caution}")))
    }
}

/// What is known of a reply that was not parsed.
pub struct Ends<'a> {
    pub head: &'a [u8],
    pub tail: &'a [u8],
    pub is_error: bool,
    pub output: Output,
}

impl Ends<'_> {
    /// Whether nothing says that the call failed, or that the client expects structured content.
    fn is_plain_success(&self) -> bool {
        let has = |text: &str| has(self.head, text) || has(self.tail, text);
        self.output == Output::Free && !(self.is_error || has(r#""isError":true"#) || has(r#""isError": true"#))
    }
}

fn has(bytes: &[u8], text: &str) -> bool {
    memmem::find(bytes, text.as_bytes()).is_some()
}
