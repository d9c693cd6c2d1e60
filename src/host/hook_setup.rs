//! How a host comes to run `mcpops hook`: from the file that `install` edits, or for one `run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::config::hooks::{Entry, Installed};
use super::config::syntax::{self, Node, Syntax};
use super::hook::{HookName, INSTALLED_TIMEOUT};
use super::interface::{Host, Transcripts};
use super::version::{self, Version};
use crate::config::bounded::read_settings;
use crate::domain::event::hook::HookPoint;

/// The most that Codex allows at the end of a session, where nothing waits.
const END_TIMEOUT_SECONDS: u64 = 3;

pub trait HookSetup: Transcripts {
    /// The name of the user's file of hooks, in the host's home.
    fn file_name(&self) -> &'static str;

    /// How many of its units of time make a second.
    fn units_per_second(&self) -> u64 {
        1
    }

    /// The places outside the `PATH` where its installers put it.
    fn other_programs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether it runs a hook only once the user has trusted that hook at its position in the file.
    fn trusts_each_hook(&self) -> bool {
        false
    }

    /// The settings that keep it from running these hooks of `file`.
    fn obstacles(&self, file: &Path, hooks: &[Installed]) -> Vec<Obstacle>;

    /// Adds the hooks to an agent, if the host has a way to take them for one run. `program` is the index of the word
    /// that names this host, if the command starts it.
    fn inject(&self, _agent: &mut Agent, _program: Option<usize>, _: &Injection<'_>) -> io::Result<()> {
        Ok(())
    }

    /// Why the host lacks the hooks of a run, if it is started with these arguments. They include any that `inject`
    /// added.
    fn unhooked(&self, _arguments: &[String]) -> Option<Unhooked> {
        Some(Unhooked::NotInjected("it cannot take hooks for one run"))
    }
}

/// Why a host lacks the hooks of a run. The text completes "since".
pub enum Unhooked {
    /// Installed hooks still run.
    NotInjected(&'static str),
    /// No hook runs.
    Disabled(&'static str),
}

/// A reason why installed hooks do not run.
pub struct Obstacle {
    pub cause: String,
    pub fix: String,
}

/// An agent's command line, and the variables to set for it.
pub struct Agent {
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
}

pub struct Injection<'a> {
    /// The shell command of each hook.
    pub command: &'a str,
    /// An empty private folder that lasts as long as the run.
    pub folder: &'a Path,
}

impl dyn HookSetup {
    /// Whether the user has this host: its folder, a config or its program.
    pub fn is_present(&self) -> bool {
        self.home().into_iter().chain(self.user_configs()).any(|path| path.exists()) || !self.programs().is_empty()
    }

    /// Its installed version. It is looked up only for a host whose events depend on it.
    pub fn version(&self) -> Option<Version> {
        events(self).iter().find(|event| event.since.is_some())?;
        Version::oldest(self, &self.programs())
    }

    /// The events that are not known to be safe for this version. Older versions of Claude Code ignore a whole file that
    /// names an unknown event, and with it the user's permissions.
    pub fn unsafe_events(&self, version: Option<Version>) -> Vec<&'static str> {
        events(self).iter().filter(|event| event.since.map(Version) > version).map(|event| event.name).collect()
    }

    /// The hooks for every event but those left out.
    pub fn entries(&self, command: &str, left_out: &[&str]) -> Vec<Entry> {
        let entry = |event: &HookName| {
            let seconds =
                if event.point == HookPoint::SessionEnd { END_TIMEOUT_SECONDS } else { INSTALLED_TIMEOUT.as_secs() };
            let (command, timeout) = (command.to_owned(), seconds * self.units_per_second());
            Entry { event: event.name.to_owned(), command, timeout }
        };
        events(self).iter().filter(|event| !left_out.contains(&event.name)).map(entry).collect()
    }

    fn programs(&self) -> Vec<PathBuf> {
        let found = version::on_path(self.name().as_ref()).chain(self.other_programs());
        let mut seen = BTreeSet::new();
        // The link is kept, since a version manager's shim goes by the name that it is started under.
        found.filter(|program| program.canonicalize().is_ok_and(|real| seen.insert(real))).collect()
    }
}

fn events(host: &dyn Host) -> &'static [HookName] {
    host.hook_format().map_or(&[], |format| format.events())
}

/// A settings file, if it exists and parses.
pub(super) fn settings(path: &Path, syntax: Syntax) -> Option<Node> {
    syntax::parse(String::from_utf8_lossy(&read_settings(path).ok()?).trim_start_matches('\u{feff}'), syntax).ok()
}
