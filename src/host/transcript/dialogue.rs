//! What was said in a conversation: its prompts and answers, and who its sub-agents are.
//!
//! These are payloads. They are gathered only for someone who asks to see them, and kept only in memory.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::heading::without_context;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::text::{prefix, printable};
use crate::domain::time::Time;
use crate::wire::json::Json;
use crate::wire::redact::{redact, redact_start};

/// How much of a message is kept. It is more than is shown, since what marks a secret may come after it.
const KEPT_BYTES: usize = 48 * 1024;
/// A host may write one prompt in several rows within this time.
const SAME_PROMPT_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageKind {
    Prompt,
    Answer,
    /// The agent said this and went on working.
    Remark,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub at: Time,
    pub kind: MessageKind,
    /// The response that it is part of.
    response: Option<Fingerprint>,
    /// It is not masked yet; see [`Message::shown`].
    pub text: String,
}

impl Message {
    fn new(at: Time, kind: MessageKind, response: Option<Fingerprint>, text: &str) -> Message {
        Message { at, kind, response, text: prefix(text, KEPT_BYTES).to_owned() }
    }

    /// The start of its text with its secrets masked, and with no control characters but line breaks.
    pub fn shown(&self, max_bytes: usize) -> String {
        let masked = redact_start(&self.text, max_bytes);
        // Removing an escape sequence can join the halves of a secret, so the text is searched again.
        let clean = masked.lines().map(printable).collect::<Vec<_>>().join("\n");
        format!("{}{}", redact(&clean).trim(), if self.text.len() > max_bytes { "…" } else { "" })
    }
}

#[derive(Debug, Default)]
pub struct Dialogue {
    /// The sub-agent whose row is being read. `None` for the conversation's own agent.
    pub speaker: Option<Name>,
    /// The messages of the conversation's own agent. Of its remarks in a row, only the last is kept.
    pub messages: Vec<Message>,
    /// The first prompt of each sub-agent.
    pub tasks: BTreeMap<Name, Message>,
    /// The agent that started each sub-agent, where a transcript names it.
    pub parents: BTreeMap<Name, Name>,
    /// The sub-agent that handed on each task, for a host that names no parents.
    delegated: HashMap<Fingerprint, Name>,
}

impl Dialogue {
    /// Notes a message in the user's name: a string, or a list of blocks with `text`. What the host added is left out.
    /// Returns whether anything was left.
    pub fn prompted(&mut self, at: Time, content: Json<'_>) -> bool {
        let texts = texts_in(content);
        let own: Vec<&str> = texts.iter().map(|text| without_context(text)).filter(|own| !own.is_empty()).collect();
        self.prompted_with(at, &own.join("\n"))
    }

    /// Notes a text that is known to be the user's. Returns whether it is more than blank.
    pub fn prompted_with(&mut self, at: Time, text: &str) -> bool {
        let prompt = Message::new(at, MessageKind::Prompt, None, text.trim());
        if prompt.text.is_empty() {
            return false;
        }
        if let Some(subagent) = &self.speaker {
            self.tasks.entry(subagent.clone()).or_insert(prompt);
            return true;
        }
        self.messages.pop_if(|last| {
            last.kind == MessageKind::Prompt && at.since(last.at) < SAME_PROMPT_WITHIN && text.contains(&last.text)
        });
        self.messages.push(prompt);
        true
    }

    /// Notes a text of the model's. It follows on an earlier one of the same response, and replaces any other.
    pub fn answered(&mut self, at: Time, response: Option<Fingerprint>, text: &str) {
        if self.speaker.is_some() || text.trim().is_empty() {
            return;
        }
        let earlier = self.messages.pop_if(|last| last.kind != MessageKind::Prompt);
        let text = match earlier.filter(|earlier| response.is_some() && earlier.response == response) {
            Some(earlier) if !text.starts_with(&earlier.text) => format!("{}\n{text}", earlier.text),
            _ => text.to_owned(),
        };
        self.messages.push(Message::new(at, MessageKind::Answer, response, &text));
    }

    /// Notes that the agent calls a tool, so what it said last was not its final answer.
    pub fn goes_on(&mut self) {
        if let (Some(last @ Message { kind: MessageKind::Answer, .. }), None) =
            (self.messages.last_mut(), &self.speaker)
        {
            last.kind = MessageKind::Remark;
        }
    }

    /// Notes that the speaker gives this task to a new sub-agent.
    pub fn delegates(&mut self, task: &str) {
        if let Some(subagent) = &self.speaker {
            self.delegated.insert(Fingerprint::of(prefix(task.trim(), KEPT_BYTES)), subagent.clone());
        }
    }

    /// Each sub-agent that another one started, with that one.
    pub fn nested(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let by_task =
            self.tasks.iter().filter_map(|(id, task)| Some((id, self.delegated.get(&Fingerprint::of(&task.text))?)));
        let named = self.parents.iter().filter(|(_, parent)| self.parents.contains_key(*parent));
        by_task.chain(named).filter(|(child, parent)| child != parent)
    }
}

/// The texts of a string, or of a list of blocks. A model's thoughts are left out.
pub fn texts_in(content: Json<'_>) -> Vec<String> {
    let spoken = content.elements().filter(|block| !block.get("thought").is_some_and(Json::is_true));
    spoken.filter_map(|block| block.get("text")).chain([content]).filter_map(Json::text).map(Into::into).collect()
}
