//! What mcpops knows of each agent host: its identity, its transcript, its config and its flags.
//!
//! A host's transcripts are never changed, though a purge may erase one. Their formats are undocumented, so unknown rows and fields are ignored.

mod claude;
mod codex;
mod command;
pub mod config;
mod daemon;
mod files;
mod gemini;
mod index;
mod observed;
mod restart;
mod rows;
mod transcript;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use self::codex::link_from_meta;
pub use self::command::{is_launcher_of, of_command, of_process};
pub use self::daemon::Daemon;
pub use self::files::{ConversationFiles, Listing};
pub use self::index::TranscriptIndex;
pub use self::observed::{absorb, load_observed, observed_policy};
pub use self::restart::{Input, Prepared, Restart};
use self::rows::Parser;
pub use self::rows::{Pricer, Row, Rows, entry_of, is_news};
pub use self::transcript::Transcript;
use crate::domain::event::Link;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::time::Time;
use crate::process::{self, Process};

const HOSTS: [&dyn Host; 3] = [&claude::Claude, &codex::Codex, &gemini::Gemini];

pub trait Host: Sync {
    /// Also the name of its program.
    fn name(&self) -> &'static str;

    /// On npm.
    fn package(&self) -> &'static str;

    fn transcript_has_errors(&self) -> bool;

    fn names_session_in_requests(&self) -> bool {
        false
    }

    /// Its own folder, as our environment gives it.
    fn home(&self) -> Option<PathBuf>;

    /// The folder that holds all its transcripts.
    fn transcripts(&self, home: &Path) -> PathBuf;

    /// The conversation that a file in that folder is part of. A sub-agent's file gives its parent's.
    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId>;

    /// The main file of a conversation.
    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf>;

    /// The folders in which its sub-agents' files can appear, at any depth.
    fn subagent_folders(&self, main: &Path, conversation: &SessionId) -> Vec<PathBuf>;

    /// The folders that hold nothing but this conversation's sub-agents and saved tool results. `project` is the
    /// folder right below [`Host::transcripts`] in which it has a file.
    fn own_folders(&self, _project: &Path, _conversation: &SessionId) -> Vec<PathBuf> {
        Vec::new()
    }

    /// For one file, from its first row on.
    fn parser(&self, home: &Path) -> Box<dyn Parser>;

    /// The conversation that the process is in now, if it is surely this host's.
    fn identify(&self, process: &Process, directory: Option<&Path>) -> Option<Link>;

    /// The conversations whose process is known to run.
    fn running(&self, _home: &Path) -> BTreeMap<SessionId, ProcessId> {
        BTreeMap::new()
    }
}

/// The conversation that this host process is in now. `directory` is where it works.
pub fn identify(process: &Process, directory: Option<&Path>) -> Option<Link> {
    HOSTS.iter().find_map(|host| host.identify(process, directory))
}

/// The Codex processes that have this conversation's transcript open, and no other.
pub fn writers_of(link: &Link) -> Vec<Process> {
    let host = &codex::Codex;
    let is_writer = |process: &Process| {
        process.name.starts_with(host.name())
            && host.identify(process, None).is_some_and(|found| found.conversation == link.conversation)
    };
    if link.host == host.name() { process::all().into_iter().filter(is_writer).collect() } else { Vec::new() }
}

fn named(name: &str) -> Option<&'static dyn Host> {
    HOSTS.into_iter().find(|host| host.name() == name)
}

fn is_process_of(host: &dyn Host, process: &Process) -> bool {
    of_process(process).is_some_and(|found| found.name() == host.name())
}

fn link(host: &dyn Host, home: PathBuf, conversation: SessionId) -> Link {
    Link { host: host.name().into(), conversation, home, since: Time(0) }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}

/// Empty when the folder cannot be read.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folder, and those above it up to the root of its repository.
fn project_folders(folder: &Path) -> Vec<&Path> {
    let depth = folder.ancestors().position(|above| above.join(".git").exists()).unwrap_or(0);
    folder.ancestors().take(depth + 1).collect()
}
