//! The agent hosts: their configs, command lines and transcripts.
//!
//! Each host has a folder that implements [`Host`], and one line in `hosts!`. The other files work for any host.

mod command;
pub mod config;
mod database;
mod denial;
mod files;
mod folders;
pub mod hook;
pub mod hook_setup;
pub mod hooked;
mod index;
mod interface;
mod invocation;
mod jsonl;
pub mod marks;
pub mod missing_hooks;
mod notes;
mod observed;
mod outlook;
mod restart;
mod rows;
mod stored;
mod transcript;
pub mod turns;
mod version;

use std::ffi::OsString;
use std::path::Path;

pub use self::files::{ConversationFiles, Listing};
use self::hook_setup::HookSetup;
pub use self::index::TranscriptIndex;
pub use self::interface::Host;
use self::interface::{Database, Transcripts};
pub use self::observed::{absorb, count, observed_policy};
pub use self::outlook::{Outlook, Redirect, Route};
pub use self::restart::{Input, Prepared, Restart};
pub use self::rows::{Answered, Pricer, Row, Rows, entry_of, is_news};
pub use self::stored::Stored;
pub use self::transcript::dialogue::{Dialogue, Message, MessageKind};
pub use self::transcript::{Bookmark, Transcript};
pub use self::version::Version;
use crate::domain::event::Link;
use crate::domain::id::Fingerprint;
use crate::process::Process;
use crate::wire::json::Json;

/// Declares each host's module, and lists the host in [`HOSTS`]. `cargo fmt` does not follow a macro, so `.ci/quick`
/// gives these modules to `rustfmt` itself.
macro_rules! hosts {
    ($($module:ident::$host:ident,)*) => {
        $(mod $module;)*

        /// Every host that mcpops knows. Configs and findings are listed in this order.
        pub const HOSTS: &[&dyn Host] = &[$(&$module::$host),*];
    };
}

hosts! {
    claude::Claude,
    codex::Codex,
    gemini::Gemini,
    opencode::OpenCode,
    cursor::Cursor,
    claude_desktop::ClaudeDesktop,
    vs_code::VsCode,
}

/// The host with this [`Host::name`].
pub fn named(name: &str) -> Option<&'static dyn Host> {
    HOSTS.iter().copied().find(|host| host.name() == name)
}

/// The host that a process runs.
pub fn of_process(process: &Process) -> Option<&'static dyn Host> {
    of_program(&command::program_of(process)?)
}

/// The host that a command line starts, behind any launchers.
pub fn of_command(command: &[OsString]) -> Option<&'static dyn Host> {
    find_in_command(command).map(|(host, _)| host)
}

/// Whether the parent is a script that only started this host, and passed its own arguments on.
pub fn is_launcher_of(parent: &Process, child: &Process) -> bool {
    let invocation = |process: &Process| {
        let mut words = command::words_of(process);
        let (host, place) = find_in_command(&words)?;
        Some((host.name(), words.split_off(place + 1)))
    };
    command::is_runtime(&parent.name) && invocation(child).is_some_and(|own| invocation(parent) == Some(own))
}

/// The conversation that a host's process is in now. `directory` is its working directory.
pub fn identify(process: &Process, directory: Option<&Path>) -> Option<Link> {
    let in_database = || with_databases().find_map(|host| host.identify(process));
    with_transcripts().find_map(|host| host.identify(process, directory)).or_else(in_database)
}

/// The conversation that an MCP request's `_meta` names.
pub fn link_from_meta(meta: Json<'_>) -> Option<Link> {
    HOSTS.iter().find_map(|host| host.link_from_meta(meta))
}

/// The fingerprint of the id that a host gives a call in its `_meta`, its hooks and its transcript.
pub fn call_id_in(meta: Json<'_>) -> Option<Fingerprint> {
    let [claude, codex] = meta.pick(["claudecode/toolUseId", "callId"]);
    rows::fingerprint(claude.or(codex))
}

/// The processes that hold this conversation's transcript open, and no other conversation's.
pub fn writers_of(link: &Link) -> Vec<Process> {
    let Some(host) = transcripts_of(link) else { return Vec::new() };
    let is_writer =
        |process: &Process| host.identify(process, None).is_some_and(|found| found.conversation == link.conversation);
    host.possible_writers().into_iter().filter(is_writer).collect()
}

/// Whether a model request's `User-Agent` is that of a host that retries by itself.
pub fn retries_by_itself(user_agent: &str) -> bool {
    HOSTS.iter().flat_map(|host| host.retrying_user_agents()).any(|start| user_agent.starts_with(start))
}

pub fn with_hooks() -> impl Iterator<Item = &'static dyn HookSetup> {
    HOSTS.iter().filter_map(|host| host.hook_setup())
}

impl Restart<'_> {
    /// Rewrites the command of a known host. Any other command stays as it is.
    pub fn prepare(&self, command: &[OsString]) -> anyhow::Result<Prepared> {
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let prepared = find_in_command(command).and_then(|(host, program)| {
            let (head, arguments) = words.split_at(program + 1);
            host.restart(head, arguments, self)
        });
        prepared.unwrap_or_else(|| Ok(Prepared { command: command.to_vec(), ..Prepared::default() }))
    }
}

/// The host that a command line starts, and the index of the word that names it.
pub fn find_in_command(command: &[OsString]) -> Option<(&'static dyn Host, usize)> {
    let place = command::find_program(command)?;
    Some((of_program(&command[place].to_string_lossy())?, place))
}

fn of_program(word: &str) -> Option<&'static dyn Host> {
    HOSTS.iter().copied().find(|host| host.is_program(word))
}

fn with_transcripts() -> impl Iterator<Item = &'static dyn Transcripts> {
    HOSTS.iter().filter_map(|host| host.transcripts())
}

fn with_databases() -> impl Iterator<Item = &'static dyn Database> {
    HOSTS.iter().filter_map(|host| host.database())
}

fn transcripts_of(link: &Link) -> Option<&'static dyn Transcripts> {
    named(&link.host)?.transcripts()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_found_behind_its_launchers_and_never_among_arguments() {
        let cases = [
            ("/usr/bin/claude -p task", Some("claude")),
            ("env -u KEY A=b timeout 60 npx -y @openai/codex@0.1.0 exec", Some("codex")),
            ("node --max-old-space-size=9 /lib/node_modules/@google/gemini-cli/dist/index.js", Some("gemini")),
            ("pnpm dlx @anthropic-ai/claude-code", Some("claude")),
            ("codex-x86_64-unknown-linux-musl", Some("codex")),
            ("npx opencode-ai@1.19.5 run task", Some("opencode")),
            ("python3 agent.py claude", None),
            ("node claude-notes.js", None),
            ("npx @openai/codex-sdk", None),
        ];
        for (command, host) in cases {
            let words: Vec<OsString> = command.split(' ').map(OsString::from).collect();
            assert_eq!(of_command(&words).map(Host::name), host, "{command}");
        }
    }

    #[test]
    fn a_stored_place_names_the_same_host() {
        for name in ["claude_code", "claude_desktop", "codex", "gemini", "cursor", "vs_code"] {
            let stored = serde_json::json!({"app": name, "path": "/config"});
            let place: config::Place = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(serde_json::to_value(place).unwrap(), stored);
        }
    }
}
