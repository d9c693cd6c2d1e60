//! Copying by OSC 52, which reaches the operator's own clipboard even over ssh.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::domain::text::{bytes, prefix, printable};
use crate::domain::view::traffic::{Entry, Side};

/// The most that is copied, well under the size at which terminals drop the whole sequence.
const MAX_BYTES: usize = 32_000;

/// Text that is bounded, and harmless when it is pasted into a terminal's editor.
#[derive(Debug, PartialEq)]
pub struct Clip(String);

impl Clip {
    /// An entry's excerpt and the result line for it, or why there is none.
    pub fn of(entry: &Entry, side: Side) -> Result<(Clip, String), String> {
        let (name, excerpt) = match side {
            Side::Request => ("request", &entry.request),
            Side::Response => ("reply", &entry.response),
        };
        // An empty sequence would clear the clipboard.
        let excerpt = excerpt.as_deref().unwrap_or_default();
        let whole = excerpt.lines().map(printable).collect::<Vec<_>>().join("\n");
        if whole.is_empty() {
            return Err(format!("no excerpt of the {name} is stored, so there is nothing to copy"));
        }
        let text = prefix(&whole, MAX_BYTES);
        let part = if text.len() < whole.len() { "the first " } else { "" };
        let size = bytes(text.len() as u64);
        Ok((Clip(text.to_owned()), format!("Sent the {name}'s excerpt ({part}{size}) to the terminal's clipboard.")))
    }

    pub fn sequence(&self) -> String {
        format!("\x1b]52;c;{}\x07", STANDARD.encode(&self.0))
    }
}
