//! The command that starts a host again with a brief. A retry also gets a fresh conversation and fewer tools.

pub mod line;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use self::line::Line;
use crate::domain::event::{Link, ToolRef, Without};
use crate::domain::text::prefix;

/// The most of a brief that goes into an argument. Linux allows 128 KiB, which must also hold the command's own
/// instructions and any escapes.
const MAX_INLINE_BRIEF: usize = 32_000;
pub const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub struct Restart<'a> {
    /// The brief's text, for a host that takes its instructions as an argument.
    pub brief: &'a str,
    pub brief_file: &'a Path,
    /// The tools that a retry goes without. `None` for a resumed run, whose command only gains the brief.
    pub without: Option<Without>,
    pub image_tools: &'a [ToolRef],
    pub input: Input,
    pub directory: &'a Path,
    /// The earlier conversation, which says where the host keeps its config.
    pub link: Option<&'a Link>,
}

/// What the host will find on its stdin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Nothing,
    Task,
    Person,
}

#[derive(Debug, Default)]
pub struct Prepared {
    pub command: Vec<OsString>,
    /// A file that the command names, and what must be written to it.
    pub file: Option<(PathBuf, String)>,
}

impl From<Line> for Prepared {
    fn from(line: Line) -> Prepared {
        Prepared { command: line.into_words().into_iter().map(OsString::from).collect(), file: None }
    }
}

impl Restart<'_> {
    /// The command's own instructions, then as much of the brief as an argument can carry.
    pub(super) fn with_brief(&self, own: Option<&str>) -> String {
        let brief = prefix(self.brief, MAX_INLINE_BRIEF).replace('\0', "");
        let rest =
            (self.brief.len() > MAX_INLINE_BRIEF).then(|| format!("The rest is in {}.", self.brief_file.display()));
        own.map(str::to_owned).into_iter().chain([brief]).chain(rest).collect::<Vec<_>>().join("\n\n")
    }

    /// Fails if a command that resumed a conversation has no task left once it starts a fresh one.
    pub(super) fn ensure_task(&self, has_prompt: bool, is_interactive: bool) -> anyhow::Result<()> {
        ensure!(
            has_prompt || self.input == Input::Task || self.input == Input::Person && is_interactive,
            "its command only resumes a conversation, and a retry never does, so no task is left; \
             give one with `mcpops recover --task TEXT`"
        );
        Ok(())
    }
}
