//! Gemini CLI: `tmp/<project>/chats/session-*.jsonl`, with its sub-agents below `chats/<conversation>/`.
//!
//! A message is written again whenever it changes. No row has a response id, or tells of a model error.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::rows::{self, Answered, Parser, Rows, Usage, is};
use super::transcript::first_row;
use super::{Host, children, folder_in, is_process_of, link};
use crate::config::bounded::read_settings;
use crate::domain::event::Link;
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::text::prefix;
use crate::domain::time::Time;
use crate::process::{self, Process};
use crate::store::clock;
use crate::wire::json::Json;
use crate::wire::usage::Api;

/// A start time is known to a tick of the kernel's clock, and so is a file's.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

pub struct Gemini;

impl Host for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn package(&self) -> &'static str {
        "@google/gemini-cli"
    }

    fn transcript_has_errors(&self) -> bool {
        false
    }

    fn home(&self) -> Option<PathBuf> {
        Some(folder_in("GEMINI_CLI_HOME").or_else(|| folder_in("HOME"))?.join(".gemini"))
    }

    fn transcripts(&self, home: &Path) -> PathBuf {
        home.join("tmp")
    }

    fn conversation_of(&self, home: &Path, file: &Path) -> Option<SessionId> {
        match file.strip_prefix(self.transcripts(home)).ok()?.iter().collect::<Vec<_>>()[..] {
            [_, chats, _] if chats == "chats" => {
                Json::unchecked(&first_row(file)?).get("sessionId")?.text()?.parse().ok()
            }
            [_, chats, parent, _, ..] if chats == "chats" => parent.to_str()?.parse().ok(),
            _ => None,
        }
    }

    fn locate(&self, home: &Path, conversation: &SessionId) -> Option<PathBuf> {
        let ending = format!("-{}.jsonl", prefix(conversation.as_str(), 8));
        children(&self.transcripts(home)).flat_map(|project| children(&project.join("chats"))).find(|file| {
            file.to_string_lossy().ends_with(&ending) && self.conversation_of(home, file).as_ref() == Some(conversation)
        })
    }

    fn subagent_folders(&self, main: &Path, conversation: &SessionId) -> Vec<PathBuf> {
        vec![main.with_file_name(conversation.as_str())]
    }

    fn own_folders(&self, project: &Path, conversation: &SessionId) -> Vec<PathBuf> {
        vec![
            project.join(format!("chats/{conversation}")),
            project.join(format!("tool-outputs/session-{conversation}")),
        ]
    }

    fn parser(&self, _home: &Path) -> Box<dyn Parser> {
        Box::<Reader>::default()
    }

    /// It holds no file open, so its chat is the only one of the project that has changed since it started.
    fn identify(&self, process: &Process, directory: Option<&Path>) -> Option<Link> {
        let directory = directory.filter(|_| is_process_of(self, process))?;
        let (home, started) = (self.home()?, process::started_at(process.id) - CLOCK_SLACK);
        let is_fresh = |file: &PathBuf| {
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            file.extension().is_some_and(|end| end == "jsonl") && modified.is_ok_and(|at| clock::time_of(at) >= started)
        };
        let chats = self.transcripts(&home).join(project_name(&home, directory)?).join("chats");
        let [file] = &children(&chats).filter(is_fresh).collect::<Vec<_>>()[..] else { return None };
        // An older chat is another process's, unless this one resumed it.
        let is_new = rows::time(Json::unchecked(&first_row(file)?).get("startTime"))? >= started;
        let resumes =
            || process::arguments(process.id.pid).iter().any(|word| word == "-r" || word.starts_with("--resume"));
        let conversation = self.conversation_of(&home, file).filter(|_| is_new || resumes())?;
        Some(link(self, home, conversation))
    }
}

fn project_name(home: &Path, directory: &Path) -> Option<PathBuf> {
    let Ok(registry) = read_settings(&home.join("projects.json")) else {
        return directory.file_name().map(PathBuf::from);
    };
    Some(Json::parse(&registry)?.get("projects")?.get(directory.to_str()?)?.text()?.into_owned().into())
}

#[derive(Default)]
struct Reader {
    /// The counts and the calls already told of.
    told: HashSet<Fingerprint>,
}

impl Parser for Reader {
    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()> {
        let mut members = Json::unchecked(row).members();
        let [kind, id, stamp, tokens, model, calls] =
            members.pick(["type", "id", "timestamp", "tokens", "model", "toolCalls"]);
        members.is_closed().then_some(())?;
        if !is(kind, "gemini") {
            return Some(());
        }
        let (key, at) = (rows::fingerprint(id)?, rows::time(stamp)?);
        if let Some(tokens) = tokens.filter(|tokens| tokens.is_object())
            && self.told.insert(key.and(Fingerprint::of(tokens.bytes())))
        {
            let tokens: Value = serde_json::from_slice(tokens.bytes()).ok()?;
            let billable = Api::Gemini.billable(&json!({
                "promptTokenCount": tokens["input"],
                "cachedContentTokenCount": tokens["cached"],
                "toolUsePromptTokenCount": tokens["tool"],
                "candidatesTokenCount": tokens["output"],
                "thoughtsTokenCount": tokens["thoughts"],
            }));
            out.turn(at, Usage { key, response: None, model: &rows::name(model), billable, partial: false });
        }
        calls.into_iter().flat_map(Json::elements).for_each(|call| _ = self.read_call(call, key, at, out));
        Some(())
    }
}

impl Reader {
    fn read_call(&mut self, call: Json<'_>, message: Fingerprint, since: Time, out: &mut Rows<'_>) -> Option<()> {
        let [id, title, arguments, status, stamp, parts] =
            call.pick(["id", "displayName", "args", "status", "timestamp", "result"]);
        // Its `name` joins the server and the tool with a character that both may hold.
        let title = title?.text()?;
        let (tool, server) = title.strip_suffix(" MCP Server)")?.split_once(" (")?;
        let key = message.and(rows::fingerprint(id)?);
        if !(is(status, "success") || is(status, "error")) || !self.told.insert(key) {
            return None;
        }
        let parts = || parts.into_iter().flat_map(Json::elements);
        let result =
            parts().find_map(|part| part.get("functionResponse")?.get("response")).unwrap_or(Json::unchecked(b"{}"));
        let images = parts().filter_map(|part| {
            let [media_type, data] = part.get("inlineData")?.pick(["mimeType", "data"]);
            Some((rows::name(media_type), data?)).filter(|(media_type, _)| media_type.starts_with("image/"))
        });
        let at = rows::time(stamp).unwrap_or(since);
        let answered = Answered {
            result,
            failure: is(status, "error").then(|| rows::words(result.get("error").unwrap_or(result))),
            micros: at.since(since).as_micros() as u64,
            images: images.collect(),
        };
        out.answer(at, out.ask(key, server, tool, arguments), answered);
        Some(())
    }
}
