//! What a host's folder implements. A method with a default is for something that only some hosts have.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::command;
use super::config::policy::Policy;
use super::config::syntax::{Node, Syntax};
use super::hook::HookFormat;
use super::hook_setup::HookSetup;
use super::invocation::Invocation;
use super::outlook::Outlook;
use super::restart::{Prepared, Restart};
use super::rows::{Parser, Rows};
use crate::domain::event::Link;
use crate::domain::event::hook::Activity;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::time::Time;
use crate::process::Process;
use crate::wire::json::Json;

/// A program that starts MCP servers from a config file.
pub trait Host: Sync {
    /// The name of its program, which journals store.
    fn name(&self) -> &'static str;

    /// The name that is stored with the backup of a config.
    fn backup_name(&self) -> &'static str {
        self.name()
    }

    /// The name that people are shown.
    fn title(&self) -> &'static str;

    /// The paths that the user's own configs may have.
    fn user_configs(&self) -> Vec<PathBuf>;

    /// The paths that a project's configs may have, relative to the project. `is_home` says that the project is the
    /// home folder, where a file at such a path may be the user's config instead.
    fn project_configs(&self, _is_home: bool) -> &'static [&'static str] {
        &[]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Json
    }

    /// The keys that lead to its tables of servers. `*` stands for every project.
    fn server_tables(&self) -> &'static [&'static [&'static str]] {
        &[&["mcpServers"]]
    }

    /// The key of the variables in a server's entry.
    fn environment_key(&self) -> &'static str {
        "env"
    }

    /// Whether it expands `${NAME}` in a server's `env`.
    fn expands_variables(&self) -> bool {
        true
    }

    /// The variable that moves its own folder, and with it the transcripts that a tap reads.
    fn home_variable(&self) -> Option<&'static str> {
        None
    }

    /// A variable that a tap needs, but gets only if the server's entry asks for it.
    fn forwarding(&self) -> Option<Forwarding> {
        None
    }

    /// The project folders that one of its configs shows it to be used in.
    fn projects(&self, _config: &Path, _root: &Node) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Its allow and deny rules for the servers of `config`: one policy for each folder that they can start in.
    fn policies(&self, _config: &Path, _projects: &[PathBuf]) -> Vec<Policy> {
        Vec::new()
    }

    /// The npm package of a command-line agent. A host without one is never recognised in a process or a command.
    fn package(&self) -> Option<&'static str> {
        None
    }

    /// Rewrites its command line for a retry or a resumed run. `head` is the launchers and the program. `None` leaves
    /// the command as it is.
    fn restart(&self, _head: &[String], _arguments: &[String], _: &Restart<'_>) -> Option<anyhow::Result<Prepared>> {
        None
    }

    /// Connects to the daemon that runs this conversation's turns. `None` if there is no such daemon.
    fn daemon(&self, _link: &Link) -> anyhow::Result<Option<Box<dyn Daemon>>> {
        Ok(None)
    }

    /// How its `User-Agent` starts, if it retries model requests by itself and leaves its SDK's retry count at 0.
    fn retrying_user_agents(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether its MCP requests name their conversation, which [`Host::link_from_meta`] then reads.
    fn names_session_in_requests(&self) -> bool {
        false
    }

    fn link_from_meta(&self, _meta: Json<'_>) -> Option<Link> {
        None
    }

    /// The format of its hooks, if `mcpops hook` can be one.
    fn hook_format(&self) -> Option<&'static dyn HookFormat> {
        None
    }

    /// How its hooks are installed, and injected for one run.
    fn hook_setup(&self) -> Option<&'static dyn HookSetup> {
        None
    }

    fn transcripts(&self) -> Option<&'static dyn Transcripts> {
        None
    }

    /// Whether `run` can see the cost of this start of it, and stop it.
    fn outlook(&self, _: &Invocation) -> Outlook {
        Outlook::default()
    }

    /// Its database, if it keeps its conversations in one and not in files.
    fn database(&self) -> Option<&'static dyn Database> {
        None
    }

    /// Whether mcpops can read its conversations, and so knows their cost.
    fn has_transcripts(&self) -> bool {
        self.transcripts().is_some() || self.database().is_some()
    }

    /// Whether its transcripts record failed model requests.
    fn transcript_has_errors(&self) -> bool {
        false
    }

    /// Whether a word of a command line names this host.
    fn is_program(&self, word: &str) -> bool {
        self.package().is_some_and(|package| command::names_program(word, self.name(), package))
    }

    fn is_process(&self, process: &Process) -> bool {
        command::program_of(process).is_some_and(|word| self.is_program(&word))
    }
}

/// A host that writes its conversations to files of JSON lines.
///
/// mcpops never changes a transcript, though a purge may erase one. The formats are undocumented, so a parser ignores
/// the rows and fields that it does not know.
pub trait Transcripts: Host {
    /// The host's own folder, according to this process's environment.
    fn home(&self) -> Option<PathBuf>;

    /// The folder in which it writes its transcripts.
    fn root(&self, home: &Path) -> PathBuf;

    /// That folder, and any to which it moves transcripts later.
    fn roots(&self, home: &Path) -> Vec<PathBuf> {
        vec![self.root(home)]
    }

    /// The conversation that a file below a root belongs to. A sub-agent's file belongs to its parent's.
    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId>;

    /// The main file of a conversation.
    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf>;

    /// The files that may be those of a conversation's sub-agents. [`Transcripts::conversation_of`] tells which are.
    fn subagent_files(&self, main: &Path, conversation: &SessionId) -> Vec<PathBuf>;

    /// The folders that hold nothing but this conversation's sub-agents and saved tool results. `project` is the
    /// folder right below the root in which the conversation has a file.
    fn own_folders(&self, _project: &Path, _conversation: &SessionId) -> Vec<PathBuf> {
        Vec::new()
    }

    /// A parser for one file, which starts at the first row.
    fn parser(&self, home: &Path, file: &Path) -> Box<dyn Parser>;

    /// The conversation that a process is in now. `None` unless the process is certainly this host's.
    fn identify(&self, process: &Process, directory: Option<&Path>) -> Option<Link>;

    /// The conversations whose process is known to run.
    fn running(&self, _home: &Path) -> BTreeMap<SessionId, ProcessId> {
        BTreeMap::new()
    }

    /// What one of those processes says that it is doing, and since when.
    fn activity(&self, _home: &Path, _process: ProcessId) -> Option<(Time, Activity)> {
        None
    }

    /// The file of JSON lines with the names that users gave to conversations, if those are not in the transcripts.
    fn names_file(&self, _home: &Path) -> Option<PathBuf> {
        None
    }

    /// The conversation and the name in a row of that file.
    fn name_in(&self, _row: Json<'_>) -> Option<(SessionId, String)> {
        None
    }

    /// The processes that may hold a transcript open. Empty for a host that closes the file after each write.
    fn possible_writers(&self) -> Vec<Process> {
        Vec::new()
    }

    fn link(&self, home: PathBuf, conversation: SessionId) -> Link {
        Link { host: self.name().into(), conversation, home, since: Time(0) }
    }
}

/// A host that keeps all its conversations in one SQLite database.
/// The `home` of its links is the database's path.
pub trait Database: Host {
    /// The database's path, according to this process's environment.
    fn path(&self) -> Option<PathBuf>;

    /// Every conversation but those of sub-agents, which belong to their parents.
    fn conversations(&self, database: &Connection) -> anyhow::Result<Vec<Listed>>;

    /// A reader of one conversation and its sub-agents, which starts at the first row.
    fn reader(&self, conversation: &SessionId) -> Box<dyn DatabaseReader>;

    /// The conversation that a process is in now. `None` unless that is certain.
    fn identify(&self, process: &Process) -> Option<Link>;

    /// The host's command that deletes a conversation. mcpops never writes to the database.
    fn delete_command(&self, conversation: &SessionId) -> String;

    fn link(&self, path: PathBuf, conversation: SessionId) -> Link {
        Link { host: self.name().into(), conversation, home: path, since: Time(0) }
    }
}

/// A conversation in a database.
pub struct Listed {
    pub id: SessionId,
    pub created: Time,
    /// When it, or one of its sub-agents, last changed.
    pub modified: Time,
}

pub trait DatabaseReader: Send {
    /// Adds the events that are new to `out`. Returns how many new rows could not be read.
    fn read(&mut self, database: &Connection, out: &mut Rows<'_>) -> anyhow::Result<u64>;
}

/// A variable that a host passes to a server only if a list in the server's entry names it.
#[derive(Clone, Copy, Debug)]
pub struct Forwarding {
    /// The key of that list.
    pub list: &'static str,
    pub variable: &'static str,
    /// The list entry that `install` writes. It is spelled as nobody would by hand, so that `uninstall` removes this
    /// entry and never the user's.
    pub literal: &'static str,
    /// Whether a tap needs the variable, given this process's environment.
    pub is_needed: fn() -> bool,
}

/// A connection, about one conversation, to a daemon that runs the turns of many. Such a daemon is never signalled.
pub trait Daemon {
    /// The turns in progress: the conversation's own, and its sub-agents'.
    fn turns(&mut self) -> anyhow::Result<Vec<Turn>>;

    fn interrupt(&mut self, turn: &Turn) -> anyhow::Result<()>;
}

pub struct Turn {
    pub thread: String,
    pub id: String,
}

impl fmt::Debug for dyn Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
