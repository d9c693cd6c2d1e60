//! The prompts, answers and sub-agents in the rows of Claude Code's transcripts.

use std::path::Path;

use super::heading::slash_command;
use crate::domain::id::{self, Name};
use crate::domain::time::Time;
use crate::host::rows::{self, is};
use crate::host::transcript::dialogue::{Dialogue, texts_in};
use crate::wire::json::Json;

/// The built-in tool that starts a sub-agent, under its present and its older name.
const DELEGATING_TOOLS: [&str; 2] = ["Agent", "Task"];

#[derive(Default)]
pub struct DialogueReader {
    /// The sub-agent that the file is named after.
    subagent: Option<Name>,
    /// The latest slash command. It is a prompt only if the model answers it, unlike `/clear`.
    command: Option<(Time, String)>,
}

impl DialogueReader {
    pub fn of(file: &Path) -> DialogueReader {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let subagent = name.strip_prefix("agent-").and_then(|rest| rest.split('.').next()).map(id::name);
        DialogueReader { subagent, command: None }
    }

    /// The sub-agent of a row. Older versions wrote its rows into the main file, some of them with no id.
    pub fn speaker(&self, row: &[u8]) -> Option<Name> {
        let [is_sidechain, agent] = Json::unchecked(row).pick(["isSidechain", "agentId"]);
        self.subagent.clone().or_else(|| is_sidechain.is_some_and(Json::is_true).then(|| rows::name(agent)))
    }

    pub fn read_user(&mut self, row: &[u8], content: Json<'_>, at: Time, dialogue: &mut Dialogue) {
        let [is_meta, source] = Json::unchecked(row).pick(["isMeta", "promptSource"]);
        let is_result = content.elements().any(|block| is(block.get("type"), "tool_result"));
        if is_result || is_meta.is_some_and(Json::is_true) || is(source, "system") {
            return;
        }
        let text = texts_in(content).join("\n");
        self.command = slash_command(&text).map(|command| (at, command));
        // A program's prompt may start with an element of its own, which looks like the host's context.
        if self.command.is_none() && is(source, "sdk") && content.text().is_some() {
            dialogue.prompted_with(at, &text);
        } else if self.command.is_none() {
            dialogue.prompted(at, content);
        }
    }

    pub fn read_response(&mut self, message: Json<'_>, at: Time, dialogue: &mut Dialogue) {
        if let Some((at, command)) = self.command.take() {
            dialogue.prompted_with(at, &command);
        }
        let [id, stop, content] = message.pick(["id", "stop_reason", "content"]);
        dialogue.answered(at, rows::fingerprint(id), &content.map(texts_in).unwrap_or_default().join("\n"));
        if is(stop, "tool_use") {
            dialogue.goes_on();
        }
        for block in content.into_iter().flat_map(Json::elements).filter(|block| is(block.get("type"), "tool_use")) {
            dialogue.goes_on();
            if DELEGATING_TOOLS.iter().any(|tool| is(block.get("name"), tool))
                && let Some(task) = block.get("input").and_then(|input| input.get("prompt")?.text())
            {
                dialogue.delegates(&task);
            }
        }
    }
}
