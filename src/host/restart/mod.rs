//! The command that starts a host again with a brief. A retry also gets a fresh conversation and fewer tools.
//!
//! A brief quotes calls, and other users can read a command line. So a host gets it in a file or on stdin.

pub mod line;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use self::line::Line;
use crate::domain::event::{Link, ToolRef, Without};

pub const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub struct Restart<'a> {
    /// The brief's text, for a host that needs it in one file with the command's own instructions.
    pub brief: &'a str,
    pub brief_file: &'a Path,
    /// The tools that a retry goes without. `None` for a resumed run, whose command only gains the brief.
    pub without: Option<&'a Without>,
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
    /// An open pipe, which may yet carry the task or stay silent for ever.
    Unknown,
    Person,
}

#[derive(Debug, Default)]
pub struct Prepared {
    pub command: Vec<OsString>,
    /// A file that the command names, and what must be written to it.
    pub file: Option<(PathBuf, String)>,
    /// The host must get the brief on its stdin, ahead of any task.
    pub takes_brief_on_stdin: bool,
}

impl From<Line> for Prepared {
    fn from(line: Line) -> Prepared {
        Prepared { command: line.into_words().into_iter().map(OsString::from).collect(), ..Prepared::default() }
    }
}

impl Restart<'_> {
    /// The command's own instructions, then a line that names the brief's file. It is for a host that reads neither a
    /// file of instructions nor its stdin.
    pub(super) fn with_path_of_brief(&self, own: Option<&str>) -> String {
        let own = own.map(|own| format!("{own}\n\n")).unwrap_or_default();
        format!("{own}Before anything else, read {} and follow it.", self.brief_file.display())
    }

    pub(super) fn drops_images(&self) -> bool {
        self.without.is_some_and(Without::drops_images)
    }

    /// The tools that the host is told to deny by name.
    pub(super) fn denied_tools(&self) -> &[ToolRef] {
        match self.without {
            Some(Without::ImageTools) => self.image_tools,
            Some(Without::Tool(tool)) => std::slice::from_ref(tool),
            Some(Without::Mcp | Without::Nothing) | None => &[],
        }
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
