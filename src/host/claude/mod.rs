//! Claude Code. A transcript is `projects/<folder>/<conversation>.jsonl`, with its sub-agents below `<conversation>/`.
//! Version 2.0 kept those beside it, as `agent-<id>.jsonl`.

mod compaction;
mod dialogue;
mod heading;
mod hook;
mod hook_setup;
mod outlook;
mod restart;
mod rules;
mod side_calls;
mod transcript;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use self::transcript::{CLOCK_SLACK, Reader};
use super::config::policy::Policy;
use super::config::syntax::Node;
use super::folders::{below_home, children, folder_in};
use super::hook::HookFormat;
use super::hook_setup::HookSetup;
use super::interface::{Host, Transcripts};
use super::invocation::Invocation;
use super::jsonl::{each_line, files_below};
use super::outlook::Outlook;
use super::restart::{Prepared, Restart};
use super::rows::Parser;
use crate::config::bounded::read_settings;
use crate::domain::event::Link;
use crate::domain::event::hook::Activity;
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::time::Time;
use crate::process::{self, Process};
use crate::wire::json::Json;

const HOME_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

pub struct Claude;

impl Host for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn package(&self) -> Option<&'static str> {
        Some("@anthropic-ai/claude-code")
    }

    fn backup_name(&self) -> &'static str {
        "claude_code"
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        let folder = folder_in(HOME_VARIABLE).or_else(|| folder_in("HOME"));
        folder.iter().map(|folder| folder.join(".claude.json")).collect()
    }

    fn project_configs(&self, _is_home: bool) -> &'static [&'static str] {
        &[".mcp.json"]
    }

    fn server_tables(&self) -> &'static [&'static [&'static str]] {
        &[&["mcpServers"], &["projects", "*", "mcpServers"]]
    }

    fn projects(&self, config: &Path, root: &Node) -> Vec<PathBuf> {
        let listed = root.get("projects").map(Node::members).unwrap_or_default().iter();
        let own = config.parent().filter(|_| config.ends_with(".mcp.json"));
        listed.map(|project| Path::new(&project.key)).chain(own).map(Path::to_owned).collect()
    }

    fn policies(&self, config: &Path, projects: &[PathBuf]) -> Vec<Policy> {
        rules::policies(config, projects)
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
        Some(restart::prepare(head, arguments, restart))
    }

    fn retrying_user_agents(&self) -> &'static [&'static str] {
        &["claude-cli", "claude-code"]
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
        Some(&Claude)
    }

    fn transcripts(&self) -> Option<&'static dyn Transcripts> {
        Some(&Claude)
    }
}

impl Transcripts for Claude {
    fn home(&self) -> Option<PathBuf> {
        folder_in(HOME_VARIABLE).or_else(|| below_home(".claude"))
    }

    fn root(&self, home: &Path) -> PathBuf {
        home.join("projects")
    }

    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId> {
        let name = file.strip_prefix(self.root(home)).ok()?.iter().nth(1)?.to_str()?;
        let own = || name.trim_end_matches(".zst").trim_end_matches(".jsonl").parse().ok();
        if !is_subagent(name) {
            return own();
        }
        let mut has_rows = false;
        let parent = each_line(file, |row| {
            has_rows = true;
            let parent = Json::unchecked(row).get("sessionId").and_then(|id| id.text()?.parse().ok());
            parent.map_or(ControlFlow::Continue(()), ControlFlow::Break)
        });
        parent.ok()?.or_else(|| own().filter(|_| has_rows))
    }

    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf> {
        let projects: Vec<PathBuf> = children(&self.root(home)).collect();
        let file = format!("{conversation}.jsonl");
        let holding = |name: &str| projects.iter().find(|project| project.join(name).exists());
        Some(holding(&file).or_else(|| holding(&format!("{conversation}/subagents")))?.join(&file))
    }

    fn subagent_files(&self, main: &Path, _conversation: &SessionId) -> Vec<PathBuf> {
        let beside = main.parent().into_iter().flat_map(children);
        let beside = beside.filter(|file| file.file_name().and_then(|name| name.to_str()).is_some_and(is_subagent));
        files_below(&main.with_extension("").join("subagents")).flatten().chain(beside).collect()
    }

    fn own_folders(&self, project: &Path, conversation: &SessionId) -> Vec<PathBuf> {
        vec![project.join(conversation.as_str())]
    }

    fn parser(&self, _home: &Path, file: &Path) -> Box<dyn Parser> {
        if file.ends_with(side_calls::FILE) {
            Box::<side_calls::Reader>::default()
        } else {
            Box::new(Reader::new(file))
        }
    }

    fn identify(&self, process: &Process, _directory: Option<&Path>) -> Option<Link> {
        let home = self.home()?;
        let conversation = match read_settings(&home.join(format!("sessions/{}.json", process.id.pid))) {
            Ok(note) => conversation_in(&note, process.id)?,
            // The variable is only a fallback, since it goes stale. It describes our nearest Claude ancestor, never a
            // descendant.
            Err(_) if self.is_process(process) => {
                let conversation = std::env::var("CLAUDE_CODE_SESSION_ID").ok()?.parse().ok()?;
                let nearest = process::ancestors().find(|ancestor| self.is_process(ancestor))?;
                (nearest.id == process.id).then_some(conversation)?
            }
            Err(_) => return None,
        };
        Some(self.link(home, conversation))
    }

    fn activity(&self, home: &Path, process: ProcessId) -> Option<(Time, Activity)> {
        heading::in_note(Json::parse(&read_settings(&home.join(format!("sessions/{}.json", process.pid))).ok()?)?)
    }

    fn running(&self, home: &Path) -> BTreeMap<SessionId, ProcessId> {
        let running = |path: PathBuf| {
            let process = process::inspect(path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok()?)?;
            Some((conversation_in(&read_settings(&path).ok()?, process.id)?, process.id))
        };
        children(&home.join("sessions")).filter_map(running).collect()
    }
}

fn is_subagent(file_name: &str) -> bool {
    file_name.starts_with("agent-") && file_name.contains(".jsonl")
}

/// The conversation in a `sessions/PID.json` note, if this process wrote the note. A killed Claude leaves its note
/// behind, and another process may get its pid.
fn conversation_in(note: &[u8], process: ProcessId) -> Option<SessionId> {
    let [conversation, ticks, written] = Json::parse(note)?.pick(["sessionId", "procStart", "startedAt"]);
    let ticks = ticks.and_then(|ticks| ticks.number().or_else(|| ticks.text()?.parse::<u64>().ok()));
    let is_its_own = match ticks.zip(process::start_ticks(process)) {
        Some((noted, actual)) => noted == actual,
        None => Time(written?.number()?) + CLOCK_SLACK >= process::started_at(process),
    };
    conversation.filter(|_| is_its_own)?.text()?.parse().ok()
}
