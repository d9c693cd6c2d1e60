//! What the hooks of all hosts have in common.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::domain::event::Link;
use crate::domain::event::hook::{Activity, HookPoint};
use crate::domain::id::{self, Fingerprint, Name};
use crate::wire::json::Json;

/// The timeout of the hooks that mcpops installs. A host runs the call when its hook times out, so it is long.
pub const INSTALLED_TIMEOUT: Duration = Duration::from_hours(7 * 24);

/// An event of a host for which `mcpops hook` is installed.
#[derive(Clone, Copy, Debug)]
pub struct HookName {
    /// The key in the host's config.
    pub name: &'static str,
    pub point: HookPoint,
    /// The oldest version of the host that is known to accept the name. `None` if every version with hooks does.
    pub since: Option<[u64; 3]>,
}

impl HookName {
    pub(super) const fn new(name: &'static str, point: HookPoint) -> HookName {
        HookName { name, point, since: None }
    }

    pub(super) const fn since(self, version: [u64; 3]) -> HookName {
        HookName { since: Some(version), ..self }
    }
}

/// How a host describes an event to a hook, and how it reads the answer.
pub trait HookFormat: Sync {
    /// The events to install. The end of a turn is never among them: there a hook that fails makes the model go on.
    fn events(&self) -> &'static [HookName];

    /// The events that end a turn. They are understood if a user hooks them.
    fn turn_endings(&self) -> &'static [&'static str];

    /// The calls that an event is about. `None` if the event lacks what it must have.
    fn calls<'a>(&self, point: HookPoint, event: Json<'a>) -> Option<Vec<HookCall<'a>>>;

    /// What an event at [`HookPoint::Notification`] says of the conversation.
    fn notified(&self, _event: Json<'_>) -> Option<Activity> {
        None
    }

    /// What to print for a denial or a stop. It never allows a call, which would skip the host's own permissions.
    fn answer(&self, point: HookPoint, decision: &Decision) -> Option<Value>;

    /// Whether the transcript's latest rows are from a version too old for a hook to end its turn.
    fn is_outdated(&self, _transcript: &Path) -> bool {
        false
    }

    /// Whether a sub-agent's events name its own transcript, and not its parent's.
    fn names_subagent_transcripts(&self) -> bool {
        false
    }

    /// Whether the event after a call leaves out that it failed, which the transcript says by then.
    fn omits_failures(&self) -> bool {
        false
    }

    /// The files in which a user may have written hooks.
    fn settings_files(&self, home: &Path, project: &Path) -> Vec<PathBuf>;

    /// How long the host waits for a hook whose entry has this `timeout`.
    fn timeout(&self, point: HookPoint, stated: Option<u64>) -> Duration;
}

/// What a hook tells its host. With no decision the host goes on under its own permissions.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// The call must not run. The model reads the reason, and goes on.
    Deny(String),
    /// The turn must end, and no call of it may run.
    Stop(String),
}

/// One event of any host.
pub struct HookEvent<'a> {
    pub name: Name,
    pub point: HookPoint,
    pub link: Link,
    /// The id of the sub-agent, if the host marks the event as one's.
    pub subagent: Option<Name>,
    pub transcript: Option<PathBuf>,
    pub directory: Option<PathBuf>,
    pub activity: Option<Activity>,
    pub calls: Vec<HookCall<'a>>,
}

pub struct HookCall<'a> {
    /// The fingerprint of the host's id for the call.
    pub id: Option<Fingerprint>,
    /// For a host with no ids: the event's time, which two hooks of one event share.
    pub stamp: Fingerprint,
    /// `None` for a built-in tool.
    pub server: Option<Name>,
    pub tool: Name,
    pub read_only: bool,
    pub arguments: Json<'a>,
    /// It is a step of the call that `id` names, and does not count again.
    pub is_step: bool,
    pub result: Option<CallResult<'a>>,
}

pub struct CallResult<'a> {
    /// JSON, without the parts that differ each time.
    pub value: Cow<'a, [u8]>,
    /// The error message, if the call failed.
    pub failure: Option<String>,
    pub is_interrupted: bool,
    pub duration: Option<Duration>,
    /// The declared media type and the base64 data of each image.
    pub images: Vec<(Name, Json<'a>)>,
}

impl<'a> CallResult<'a> {
    pub(super) fn of(value: Option<Json<'a>>) -> CallResult<'a> {
        let value = value.map_or(&b"null"[..], Json::bytes).into();
        CallResult { value, failure: None, is_interrupted: false, duration: None, images: Vec::new() }
    }
}

impl<'a> HookCall<'a> {
    /// Reads the fields that all hosts share, and a tool named `mcp__SERVER__TOOL`.
    pub(super) fn read(call: Json<'a>, read_only_tools: &[&str]) -> Option<HookCall<'a>> {
        let [name, arguments, id, stamp] = call.pick(["tool_name", "tool_input", "tool_use_id", "timestamp"]);
        let name = name?.text().filter(|name| !name.is_empty())?;
        let mcp = name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        Some(HookCall {
            id: super::rows::fingerprint(id),
            stamp: super::rows::fingerprint(stamp).unwrap_or_default(),
            server: mcp.map(|(server, _)| id::name(server)),
            tool: id::name(mcp.map_or(&name, |(_, tool)| tool)),
            read_only: read_only_tools.contains(&&*name),
            arguments: arguments.filter(|arguments| !arguments.is_null()).unwrap_or(Json::unchecked(b"{}")),
            is_step: false,
            result: None,
        })
    }
}

/// The answer that ends a turn, in every host's words.
pub(super) fn stop(reason: &str) -> Value {
    json!({"continue": false, "stopReason": reason})
}

/// The answer that denies a call in Claude Code and Codex.
pub(super) fn deny_permission(reason: &str) -> Value {
    let denial =
        json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
    json!({"hookSpecificOutput": denial})
}
