//! Codex. A transcript is `sessions/YYYY/MM/DD/rollout-<time>-<thread>.jsonl`. A sub-agent has a file of its own, which
//! names its parent. Codex may move either to `archived_sessions/`, and compress it.

mod builtin;
mod daemon;
mod dialogue;
mod heading;
mod hook;
mod hook_setup;
mod outlook;
mod restart;
mod rules;
mod transcript;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use self::transcript::Reader;
use super::config::policy::Policy;
use super::config::syntax::Syntax;
use super::folders::{below_home, children, folder_in};
use super::hook::HookFormat;
use super::hook_setup::HookSetup;
use super::interface::{Daemon, Forwarding, Host, Transcripts};
use super::invocation::Invocation;
use super::jsonl::{files_below, first_row};
use super::outlook::Outlook;
use super::restart::{Prepared, Restart};
use super::rows::Parser;
use crate::domain::event::Link;
use crate::domain::id::SessionId;
use crate::process::{self, Process};
use crate::wire::json::Json;

const HOME_VARIABLE: &str = "CODEX_HOME";
const ARCHIVE: &str = "archived_sessions";
const MAX_SUBAGENT_DEPTH: usize = 8;

pub struct Codex;

impl Host for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn package(&self) -> Option<&'static str> {
        Some("@openai/codex")
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        self.home().iter().map(|home| home.join("config.toml")).collect()
    }

    fn project_configs(&self, is_home: bool) -> &'static [&'static str] {
        if is_home { &[] } else { &[".codex/config.toml"] }
    }

    fn syntax(&self) -> Syntax {
        Syntax::Toml
    }

    fn server_tables(&self) -> &'static [&'static [&'static str]] {
        &[&["mcp_servers"]]
    }

    fn expands_variables(&self) -> bool {
        false
    }

    fn forwarding(&self) -> Option<Forwarding> {
        let is_needed = || Codex.home() != below_home(".codex");
        Some(Forwarding { list: "env_vars", variable: HOME_VARIABLE, literal: "'''CODEX_HOME'''", is_needed })
    }

    fn policies(&self, _config: &Path, _projects: &[PathBuf]) -> Vec<Policy> {
        vec![rules::policy()]
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some(HOME_VARIABLE)
    }

    fn restart(
        &self,
        head: &[String],
        arguments: &[String],
        restart: &Restart<'_>,
    ) -> Option<anyhow::Result<Prepared>> {
        let link = restart.link.filter(|link| link.host == self.name());
        let home = link.map(|link| link.home.clone()).or_else(|| self.home());
        Some(restart::prepare(head, arguments, home.as_deref(), restart))
    }

    fn retrying_user_agents(&self) -> &'static [&'static str] {
        &["codex"]
    }

    fn daemon(&self, link: &Link) -> anyhow::Result<Option<Box<dyn Daemon>>> {
        daemon::connect(link)
    }

    fn names_session_in_requests(&self) -> bool {
        true
    }

    fn link_from_meta(&self, meta: Json<'_>) -> Option<Link> {
        /// Codex does not pass `CODEX_HOME` to its servers, so the home is worked out from the files that it has open.
        static HOME: OnceLock<Option<PathBuf>> = OnceLock::new();
        let [session, thread, turn] = meta.pick(["sessionId", "threadId", "x-codex-turn-metadata"]);
        // Only Codex sends these keys. Another client may send a `sessionId` that means something else.
        thread.or(turn)?;
        let conversation = session.or_else(|| turn?.get("session_id"))?.text()?.parse().ok()?;
        let of_parent = || {
            let host = process::host_among(process::ancestors()).filter(|host| self.is_process(host))?;
            Some(open_rollouts(&host).next()?.0)
        };
        let home = HOME.get_or_init(|| of_parent().or_else(|| self.home()));
        Some(self.link(home.clone()?, conversation))
    }

    fn outlook(&self, invocation: &Invocation) -> Outlook {
        outlook::of(invocation)
    }

    fn transcript_has_errors(&self) -> bool {
        true
    }

    fn hook_format(&self) -> Option<&'static dyn HookFormat> {
        Some(&hook::Format)
    }

    fn hook_setup(&self) -> Option<&'static dyn HookSetup> {
        Some(&Codex)
    }

    fn transcripts(&self) -> Option<&'static dyn Transcripts> {
        Some(&Codex)
    }
}

impl Transcripts for Codex {
    fn home(&self) -> Option<PathBuf> {
        folder_in(HOME_VARIABLE).or_else(|| below_home(".codex"))
    }

    fn root(&self, home: &Path) -> PathBuf {
        home.join("sessions")
    }

    fn roots(&self, home: &Path) -> Vec<PathBuf> {
        vec![self.root(home), home.join(ARCHIVE)]
    }

    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId> {
        let mut header = first_row(file)?;
        // Older versions name only a sub-agent's parent, which may be a sub-agent itself.
        for _ in 0..MAX_SUBAGENT_DEPTH {
            let payload = Json::unchecked(&header).get("payload")?;
            let [session, thread, parent, source] = payload.pick(["session_id", "id", "parent_thread_id", "source"]);
            let id = |value: Option<Json<'_>>| value?.text()?.parse::<SessionId>().ok();
            let spawner = || source?.get("subagent")?.get("thread_spawn")?.get("parent_thread_id");
            let parent = id(parent).or_else(|| id(spawner()));
            let Some(parent) = parent.filter(|_| session.is_none() || session == thread) else {
                return id(session).or(id(thread));
            };
            match self.locate(home, &parent).and_then(|file| first_row(&file)) {
                Some(next) => header = next,
                None => return Some(parent),
            }
        }
        None
    }

    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf> {
        let ending = format!("-{conversation}.jsonl");
        let is_it = |file: &PathBuf| file.to_string_lossy().trim_end_matches(".zst").ends_with(&ending);
        let mut days: Vec<PathBuf> = days_from(&self.root(home), Path::new("")).collect();
        days.sort();
        days.iter().rev().chain([&home.join(ARCHIVE)]).flat_map(|folder| files_below(folder).flatten()).find(is_it)
    }

    fn subagent_files(&self, main: &Path, _conversation: &SessionId) -> Vec<PathBuf> {
        let folders: Vec<PathBuf> =
            match main.parent().filter(|folder| folder.ends_with(ARCHIVE)).and_then(Path::parent) {
                Some(home) => self.roots(home),
                None => main
                    .parent()
                    .zip(main.ancestors().nth(4))
                    .into_iter()
                    .flat_map(|(first, root)| days_from(root, first))
                    .collect(),
            };
        folders.iter().flat_map(|folder| files_below(folder).flatten()).collect()
    }

    fn parser(&self, home: &Path, _file: &Path) -> Box<dyn Parser> {
        Box::new(Reader::new(home))
    }

    fn identify(&self, process: &Process, _directory: Option<&Path>) -> Option<Link> {
        let serves_many = || process::arguments(process.id.pid).iter().any(|word| word.ends_with("-server"));
        if !self.is_process(process) || serves_many() {
            return None;
        }
        let mut links = open_rollouts(process)
            .map(|(home, file)| self.conversation_of(&home, &file).map(|conversation| self.link(home, conversation)));
        let first = links.next()??;
        links.all(|other| other.is_none_or(|other| other == first)).then_some(first)
    }

    fn names_file(&self, home: &Path) -> Option<PathBuf> {
        Some(home.join("session_index.jsonl"))
    }

    fn name_in(&self, row: Json<'_>) -> Option<(SessionId, String)> {
        let [id, name] = row.pick(["id", "thread_name"]);
        Some((id?.text()?.parse().ok()?, name?.text()?.into()))
    }

    fn possible_writers(&self) -> Vec<Process> {
        process::all().into_iter().filter(|process| process.name.starts_with(self.name())).collect()
    }
}

/// The `YYYY/MM/DD` folders below `root`, from `first` on.
fn days_from(root: &Path, first: &Path) -> impl Iterator<Item = PathBuf> {
    let is_due = move |folder: &PathBuf| folder.as_path() >= first || first.starts_with(folder);
    let below = move |folder: PathBuf| children(&folder).filter(is_due);
    below(root.to_owned()).flat_map(below).flat_map(below)
}

/// The transcripts that a process has open, each with its Codex home.
fn open_rollouts(process: &Process) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    process::open_files(process.id.pid).into_iter().flatten().filter_map(|file| {
        let name = file.file_name()?.to_str()?;
        let home = file.ancestors().nth(5).filter(|_| name.starts_with("rollout-") && name.ends_with(".jsonl"))?;
        Some((home.to_owned(), file.clone()))
    })
}
