//! Gemini CLI. A transcript is `tmp/<project>/chats/session-*.jsonl`, with its sub-agents below
//! `chats/<conversation>/`. Older versions wrote one JSON object, as `session-*.json`.

mod hook;
mod hook_setup;
mod restart;
mod transcript;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::transcript::Reader;
use super::folders::{children, folder_in};
use super::hook::HookFormat;
use super::hook_setup::HookSetup;
use super::interface::{Host, Transcripts};
use super::jsonl::{Format, files_below, first_row};
use super::restart::{Prepared, Restart};
use super::rows::{self, Parser};
use crate::config::bounded::read_settings;
use crate::domain::event::Link;
use crate::domain::id::SessionId;
use crate::domain::text::prefix;
use crate::process::{self, Process};
use crate::store::clock;
use crate::wire::json::Json;

const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
/// The start of a process and the time of a file are each known only to a tick of the kernel's clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

pub struct Gemini;

impl Host for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn package(&self) -> Option<&'static str> {
        Some("@google/gemini-cli")
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        self.home().iter().map(|home| home.join("settings.json")).collect()
    }

    fn project_configs(&self, is_home: bool) -> &'static [&'static str] {
        if is_home { &[] } else { &[".gemini/settings.json"] }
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
        &["GeminiCLI"]
    }

    fn hook_format(&self) -> Option<&'static dyn HookFormat> {
        Some(&hook::Format)
    }

    fn hook_setup(&self) -> Option<&'static dyn HookSetup> {
        Some(&Gemini)
    }

    fn transcripts(&self) -> Option<&'static dyn Transcripts> {
        Some(&Gemini)
    }
}

impl Transcripts for Gemini {
    fn home(&self) -> Option<PathBuf> {
        Some(folder_in(HOME_VARIABLE).or_else(|| folder_in("HOME"))?.join(".gemini"))
    }

    fn root(&self, home: &Path) -> PathBuf {
        home.join("tmp")
    }

    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId> {
        match file.strip_prefix(self.root(home)).ok()?.iter().collect::<Vec<_>>()[..] {
            [_, chats, _] if chats == "chats" => {
                Json::unchecked(&first_row(file)?).get("sessionId")?.text()?.parse().ok()
            }
            [_, chats, parent, _, ..] if chats == "chats" => parent.to_str()?.parse().ok(),
            _ => None,
        }
    }

    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf> {
        let ending = format!("-{}.json", prefix(conversation.as_str(), 8));
        let files = children(&self.root(home)).flat_map(|project| children(&project.join("chats"))).filter(|file| {
            file.to_string_lossy().trim_end_matches('l').ends_with(&ending)
                && self.conversation_of(home, file).as_ref() == Some(conversation)
        });
        // A resumed chat of the older form goes on in a file of lines.
        files.max_by_key(|file| Format::of(file) == Some(Format::Lines))
    }

    fn subagent_files(&self, main: &Path, conversation: &SessionId) -> Vec<PathBuf> {
        files_below(&main.with_file_name(conversation.as_str())).flatten().collect()
    }

    fn own_folders(&self, project: &Path, conversation: &SessionId) -> Vec<PathBuf> {
        vec![
            project.join(format!("chats/{conversation}")),
            project.join(format!("tool-outputs/session-{conversation}")),
        ]
    }

    fn parser(&self, _home: &Path, file: &Path) -> Box<dyn Parser> {
        Box::new(Reader::new(file))
    }

    /// Gemini CLI holds no file open. Its chat is known only if it is the project's only one that has changed since the
    /// process started.
    fn identify(&self, process: &Process, directory: Option<&Path>) -> Option<Link> {
        let directory = directory.filter(|_| self.is_process(process))?;
        let (home, started) = (self.home()?, process::started_at(process.id) - CLOCK_SLACK);
        let is_fresh = |file: &PathBuf| {
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            Format::of(file).is_some() && modified.is_ok_and(|at| clock::time_of(at) >= started)
        };
        let chats = self.root(&home).join(project_name(&home, directory)?).join("chats");
        let [file] = &children(&chats).filter(is_fresh).collect::<Vec<_>>()[..] else { return None };
        // An older chat is another process's, unless this one resumed it.
        let is_new = rows::time(Json::unchecked(&first_row(file)?).get("startTime"))? >= started;
        let resumes =
            || process::arguments(process.id.pid).iter().any(|word| word == "-r" || word.starts_with("--resume"));
        let conversation = self.conversation_of(&home, file).filter(|_| is_new || resumes())?;
        Some(self.link(home, conversation))
    }
}

fn project_name(home: &Path, directory: &Path) -> Option<PathBuf> {
    let Ok(registry) = read_settings(&home.join("projects.json")) else {
        return directory.file_name().map(PathBuf::from);
    };
    Some(Json::parse(&registry)?.get("projects")?.get(directory.to_str()?)?.text()?.into_owned().into())
}
