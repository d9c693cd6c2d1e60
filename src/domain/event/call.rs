//! The records of traffic: requests, replies and other messages.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::account::ErrorDetail;
use super::effect::Effect;
use super::tenancy::Tenancy;
use super::tool::ToolRef;
use super::usage::ErrorClass;
use crate::domain::id::{EntryId, Fingerprint, Name, TenantId};

/// A request, in either direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: EntryId,
    pub server: Name,
    /// The tool, or for any other role the method.
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    #[serde(default)]
    pub size: u64,
    /// The fingerprint of the canonical arguments.
    #[serde(default)]
    pub arguments: Fingerprint,
    #[serde(rename = "likeness", default, skip_serializing_if = "is_default")]
    pub signature: ArgumentSignature,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<TenantId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// The tap refuses the call for a reason that the journal does not hold, so it counts as no iteration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub barred: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_waited: bool,
    /// The call's tool is behind the review gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_review: bool,
    /// A tool of the host itself, such as its shell. It counts toward `builtin_calls`, and never as an iteration. Its
    /// server is [`Call::BUILTIN_SERVER`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub builtin: bool,
    /// A hook recorded the call. Its `id` then comes from the hook's input, so two hooks of one event agree on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooked: bool,
    /// The fingerprint of the text of the host's id for the call, if the host gives that id to its hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_id: Option<Fingerprint>,
    /// For a hook's call, a fingerprint of the conversation or sub-agent that made it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<Fingerprint>,
}

/// What the loop guard knows of a call's arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArgumentSignature {
    /// The fingerprint without the ignored arguments. Absent if the call has none of those.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Option<Fingerprint>,
    /// One bit for each of the first words in the arguments' values, to find similar calls.
    pub words: u64,
    /// The call sends a shell no input, or a sleep, so the agent is waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub is_idle: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_cursor: bool,
    /// The call has an argument named `command` or `cmd`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_command: bool,
    /// What the verb in an argument named `action` or `operation` says.
    #[serde(skip_serializing_if = "is_default")]
    pub action: Option<Effect>,
}

impl Call {
    /// The server that is shown for a built-in call.
    pub const BUILTIN_SERVER: &str = "builtin";

    /// What the call does, by the words of its tool's name and then of its `action`.
    pub fn effect(&self) -> Effect {
        match Effect::named(self.name.as_bytes()).into_iter().chain(self.signature.action).reduce(Effect::then) {
            Some(Effect::Move) => Effect::Move,
            _ if self.read_only || !self.role.is_tool() => Effect::Read,
            Some(effect) => effect,
            None if self.signature.is_command => Effect::Command,
            None => Effect::Unknown,
        }
    }

    /// What a hook's record and a transcript's record of this call have in common: the host's id, or without one the
    /// tool and its arguments.
    pub fn join_key(&self) -> Fingerprint {
        self.host_id.unwrap_or_else(|| Fingerprint::of(plain_name(&self.name)).and(self.arguments))
    }

    /// Whether this is a tap's record of the MCP call that a hook recorded as `hooked`.
    pub fn takes_over(&self, hooked: &Call) -> bool {
        let is_same = || match (self.host_id, hooked.host_id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.arguments == hooked.arguments && plain_name(&self.name) == plain_name(&hooked.name),
        };
        hooked.hooked && !hooked.builtin && !self.hooked && self.role == Role::Tool && is_same()
    }

    /// Whether `tool` names this call's tool, as `tool` or `server/tool`.
    pub fn is_named(&self, tool: &str) -> bool {
        tool == self.name || tool.split_once('/') == Some((&self.server, &self.name))
    }

    pub fn tool(&self) -> ToolRef {
        ToolRef { server: self.server.clone(), tool: self.name.clone() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A new tool call: the only role that is counted.
    #[default]
    Tool,
    /// A tool call that answers the server's request for input.
    Continuation,
    /// Any other request of the client.
    Request,
    /// A handshake, ping or subscription, which may fail or stay open in a healthy session.
    Routine,
    FromServer,
}

impl Role {
    pub fn is_tool(self) -> bool {
        matches!(self, Role::Tool | Role::Continuation)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: EntryId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    #[serde(default)]
    pub micros: u64,
    #[serde(default)]
    pub size: u64,
    /// The fingerprint of the result or error, with volatile fields masked. Zero when the server asked for input.
    #[serde(default)]
    pub result: Fingerprint,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Cause,
    /// The code of a JSON-RPC error that a tap saw.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: ErrorDetail,
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Option<Images>,
    /// Set where a tap measured the result, as it does for a large one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: Option<TextSize>,
    /// The reply's text was cut inside a character, which model APIs reject.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lone_surrogate: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenancy: Tenancy,
}

impl Reply {
    /// The size of the result's text. Unless it was measured, it is the message without its images.
    pub fn text_size(&self) -> TextSize {
        let images =
            self.images.as_ref().map_or(0, |images| images.count.saturating_mul((images.bytes / 3).saturating_mul(4)));
        self.text.unwrap_or(TextSize { bytes: self.size.saturating_sub(images), kept: None })
    }

    /// A call that ended with no reply from its server.
    pub fn without_result(id: EntryId, outcome: Outcome, micros: u64) -> Reply {
        Reply {
            id,
            outcome,
            micros,
            size: 0,
            result: Fingerprint::default(),
            cause: Cause::Other,
            code: None,
            error: ErrorDetail::default(),
            images: None,
            text: None,
            lone_surrogate: false,
            tenancy: Tenancy::Unverified,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    /// A JSON-RPC error, or a result flagged `isError`.
    Error(ErrorClass),
    /// The tap answered in the server's place.
    Refused,
    /// The server answered, and the tap kept the answer from the agent.
    Withheld,
    Cancelled,
    /// The server went away before it answered.
    Lost,
    /// Relayed, but too large to inspect.
    Uninspected,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The bytes of text in a tool's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextSize {
    pub bytes: u64,
    /// The cap to which the tap cut it, if it did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Option<u64>,
}

/// What an error says about trying again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[default]
    Other,
    /// What the call asked for is not there, which says nothing about a call for something else.
    Missing,
    /// A lost connection, a timeout or a result that is not ready, so the same call may yet succeed.
    Temporary,
    /// The host's permissions did not let the call run.
    Denied,
}

/// The images in one reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Images {
    pub count: u64,
    /// How many of them were replaced by text.
    pub replaced: u64,
    /// The declared type of the largest image.
    pub media_type: Name,
    /// The decoded size of the largest image.
    pub bytes: u64,
}

/// Traffic that is neither a request nor a reply. Its text is an excerpt under the same id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub id: EntryId,
    pub server: Name,
    pub kind: NoteKind,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoteKind {
    Stderr,
    Notification,
    /// A line that is not JSON-RPC.
    NotProtocol,
    /// A message past the inspection limit.
    Uninspected,
    /// Something that breaks the protocol's rules, such as an id that is already in use.
    Irregular,
    /// A binary block that the tap replaced with text.
    Replaced,
    ServerExit,
    /// Why a judge gave no verdict.
    Judge,
    /// How the cancellation of a killed session's task went.
    TaskCancel,
    /// The meter relayed something that the provider bills and mcpops has no price for.
    Unpriced,
}

impl NoteKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The name of a server or tool without its punctuation, which each host rewrites in its own way.
pub fn plain_name(name: &str) -> Name {
    name.chars().filter(|c| c.is_alphanumeric()).collect()
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_known_word_decides_in_any_spelling() {
        let cases = [
            ("list_deploy_targets", Effect::Read),
            ("API-get-user", Effect::Read),
            ("createStatusPage", Effect::Write),
            ("file.replace", Effect::Edit),
            ("get_next_page", Effect::Move),
            ("RUN_SHELL", Effect::Command),
            ("settings", Effect::Unknown),
        ];
        for (name, effect) in cases {
            assert_eq!(Call { name: name.into(), ..Call::default() }.effect(), effect, "{name}");
        }
        assert_eq!(Call { name: "update_log".into(), read_only: true, ..Call::default() }.effect(), Effect::Read);
    }
}
