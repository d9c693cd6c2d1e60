//! Parses the rows of Gemini CLI's transcripts.
//!
//! A message is written again whenever it changes. No row has a response id, or records a model error.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::hook::{READ_ONLY_TOOLS, shell_output};
use crate::config::bounded::read_settings;
use crate::domain::event::hook::Activity;
use crate::domain::id::{self, Fingerprint, Name};
use crate::domain::time::Time;
use crate::host::rows::{self, Answered, Parser, Rows, Usage, is};
use crate::host::transcript::dialogue::{Dialogue, texts_in};
use crate::wire::json::Json;
use crate::wire::usage::{Api, Gemini};

/// The start of the summary that takes the place of a compacted history.
const SUMMARY: &[u8] = b"<state_snapshot>";
/// What Gemini CLI says in the name of the user or of the model.
const INJECTED: [&str; 4] = [
    "[The previous response was interrupted before it completed.]",
    "Please continue.",
    "System: Please continue.",
    "Got it. Thanks for the additional context!",
];

#[derive(Default)]
pub struct Reader {
    /// The token counts and the calls that have been read already.
    seen: HashSet<Fingerprint>,
    /// The name of the file, if it is a sub-agent's.
    subagent: Option<Name>,
    /// Gemini CLI's own folder for the project, until that has been read.
    project: Option<PathBuf>,
}

impl Parser for Reader {
    fn read(&mut self, row: &[u8], out: &mut Rows<'_>) -> Option<()> {
        let mut members = Json::unchecked(row).members();
        let [kind, id, stamp, tokens, model, calls, changes, content] =
            members.pick(["type", "id", "timestamp", "tokens", "model", "toolCalls", "$set", "content"]);
        members.is_closed().then_some(())?;
        if let Some(project) = self.project.take() {
            read_project(&project, out);
        }
        // A row that replaces the whole history may hold messages that have no row of their own.
        for message in changes.and_then(|changes| changes.get("messages")).into_iter().flat_map(Json::elements) {
            if message.is_object() && message.get("$set").is_none() {
                self.read(message.bytes(), out);
            }
        }
        let is_summary =
            |content: &Json<'_>| is(kind, "user") && memchr::memmem::find(content.bytes(), SUMMARY).is_some();
        if let Some(summary) = content.filter(is_summary).map(|content| Fingerprint::of(content.bytes()))
            && self.seen.insert(summary)
        {
            out.compacted(rows::time(stamp)?, summary);
        }
        if let (Some(dialogue), Some(at)) = (&mut out.dialogue, rows::time(stamp)) {
            self.read_dialogue(Json::unchecked(row), at, dialogue);
        }
        if let Some(at) = rows::time(stamp).filter(|_| self.subagent.is_none()) {
            read_heading(kind, content.unwrap_or(Json::unchecked(b"\"\"")), calls, at, out);
        }
        if !is(kind, "gemini") {
            return Some(());
        }
        let (key, at) = (rows::fingerprint(id)?, rows::time(stamp)?);
        if let Some(tokens) = tokens.filter(|tokens| tokens.is_object())
            && self.seen.insert(key.and(Fingerprint::of(tokens.bytes())))
        {
            let tokens: Value = serde_json::from_slice(tokens.bytes()).ok()?;
            let billable = Gemini.billable(&json!({
                "promptTokenCount": tokens["input"],
                "cachedContentTokenCount": tokens["cached"],
                "toolUsePromptTokenCount": tokens["tool"],
                "candidatesTokenCount": tokens["output"],
                "thoughtsTokenCount": tokens["thoughts"],
            }));
            out.turn(at, Usage { key, response: None, model: &rows::name(model), billable, partial: false });
        }
        for call in calls.into_iter().flat_map(Json::elements) {
            self.read_call(call, key, at, out);
        }
        Some(())
    }
}

impl Reader {
    pub fn new(file: &Path) -> Reader {
        let project = file.parent().filter(|folder| folder.ends_with("chats")).and_then(Path::parent);
        let subagent = project.is_none().then(|| id::name(&file.file_stem().unwrap_or_default().to_string_lossy()));
        Reader { subagent, project: project.map(Path::to_owned), ..Reader::default() }
    }

    fn read_dialogue(&mut self, message: Json<'_>, at: Time, dialogue: &mut Dialogue) {
        dialogue.speaker.clone_from(&self.subagent);
        let [kind, id, content, typed, calls] = message.pick(["type", "id", "content", "displayContent", "toolCalls"]);
        let content = content.unwrap_or(Json::unchecked(b"\"\""));
        let has_calls = calls.is_some_and(|calls| calls.elements().next().is_some());
        let said = rows::fingerprint(id).unwrap_or_default().and(Fingerprint::of(content.bytes()));
        if !self.seen.insert(said.and(Fingerprint(has_calls.into()))) {
            return;
        }
        let text = texts_in(content).join("\n");
        if INJECTED.contains(&text.trim()) || content.elements().any(|part| part.get("functionResponse").is_some()) {
            return;
        }
        if is(kind, "user") {
            // `content` also has the files that the prompt names.
            dialogue.prompted(at, typed.filter(|typed| !typed.is_null()).unwrap_or(content));
        } else if is(kind, "gemini") {
            dialogue.answered(at, rows::fingerprint(id), &text);
            if has_calls {
                dialogue.goes_on();
            }
        }
    }

    fn read_call(&mut self, call: Json<'_>, message: Fingerprint, since: Time, out: &mut Rows<'_>) -> Option<()> {
        let [id, name, title, arguments, status, stamp, parts] =
            call.pick(["id", "name", "displayName", "args", "status", "timestamp", "result"]);
        // The `name` field is ambiguous: it joins the server and the tool with a character that both may contain.
        let (name, title) = (rows::name(name), title.and_then(Json::text).unwrap_or_default());
        let mcp = title.strip_suffix(" MCP Server)").and_then(|title| title.split_once(" ("));
        if mcp.is_none() && (name.is_empty() || name.starts_with("mcp_")) {
            return None;
        }
        let key = message.and(rows::fingerprint(id)?);
        if !(is(status, "success") || is(status, "error")) || !self.seen.insert(key) {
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
        let output = result.get("output").filter(|_| name == "run_shell_command").and_then(Json::text);
        let shell = output.as_deref().map(shell_output).map(|(text, has_failed)| (json!(text).to_string(), has_failed));
        let has_failed = is(status, "error") || shell.as_ref().is_some_and(|(_, has_failed)| *has_failed);
        let result = shell.as_ref().map_or(result, |(text, _)| Json::unchecked(text.as_bytes()));
        let answered = Answered {
            result,
            failure: has_failed.then(|| rows::words(result.get("error").unwrap_or(result))),
            micros: at.since(since).as_micros() as u64,
            images: images.collect(),
        };
        let asked = match mcp {
            Some((tool, server)) => out.ask(key, server, tool, arguments),
            None => out.ask_builtin(key, &name, arguments, READ_ONLY_TOOLS),
        };
        out.answer(at, asked, answered);
        Some(())
    }
}

/// No row has the working directory. Gemini CLI's folder for a project names it in a file, and is itself named after it,
/// or in older versions by a hash.
fn read_project(folder: &Path, out: &mut Rows<'_>) {
    let root = read_settings(&folder.join(".project_root")).ok().and_then(|path| String::from_utf8(path).ok());
    out.directory = out.directory.take().or(root.map(|path| path.trim_end().into()));
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_hash = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    out.heading.project = (!is_hash).then(|| id::name(&name));
}

fn read_heading(kind: Option<Json<'_>>, content: Json<'_>, calls: Option<Json<'_>>, at: Time, out: &mut Rows<'_>) {
    let calls = || calls.into_iter().flat_map(Json::elements);
    let has_status = |status| calls().any(|call| is(call.get("status"), status));
    let activity = match kind.and_then(Json::escaped) {
        Some(b"user") if content.elements().any(|part| part.get("functionResponse").is_some()) => Activity::Working,
        Some(b"user") if out.heading.prompted(content) => Activity::Working,
        Some(b"gemini") if has_status("awaiting_approval") => Activity::Waiting,
        Some(b"gemini") if has_status("cancelled") => Activity::Idle,
        // A response that only calls tools is written first without them.
        Some(b"gemini") if calls().next().is_some() || content.is_text("") => Activity::Working,
        Some(b"gemini" | b"error") => Activity::Idle,
        _ => return,
    };
    let latest = calls().filter_map(|call| rows::time(call.get("timestamp"))).fold(at, Time::max);
    out.heading.does(latest, activity);
}
