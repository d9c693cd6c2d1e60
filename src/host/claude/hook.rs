//! The events that Claude Code gives to a hook, and the answers that it obeys.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::domain::event::hook::{Activity, HookPoint};
use crate::domain::id::Name;
use crate::host::denial::starts_with_denial;
use crate::host::hook::{CallResult, Decision, HookCall, HookFormat, HookName, deny_permission, stop};
use crate::host::rows::{self, is};
use crate::host::version::Version;
use crate::wire::json::Json;

/// The first version with `PostToolBatch`. Older ones ignore a stop beside a denial, and have no later event for it.
const BATCH_SINCE: [u64; 3] = [2, 1, 118];
/// How much of a transcript's end is searched for a version.
const SEARCHED_BYTES: u64 = 256 * 1024;

pub const EVENTS: &[HookName] = &[
    HookName::new("SessionStart", HookPoint::SessionStart),
    HookName::new("UserPromptSubmit", HookPoint::Prompt),
    HookName::new("PreToolUse", HookPoint::BeforeCall),
    HookName::new("PostToolUse", HookPoint::AfterCall),
    HookName::new("PostToolUseFailure", HookPoint::AfterCall).since([2, 1, 85]),
    HookName::new("PostToolBatch", HookPoint::BeforeModel).since(BATCH_SINCE),
    HookName::new("PermissionRequest", HookPoint::Notification).since([2, 1, 85]),
    HookName::new("Notification", HookPoint::Notification),
    HookName::new("SessionEnd", HookPoint::SessionEnd),
];

/// The built-in tools that change nothing outside the conversation, and so are no writes.
pub const READ_ONLY_TOOLS: &[&str] = &[
    "Read",
    "Grep",
    "Glob",
    "LS",
    "WebFetch",
    "WebSearch",
    "ToolSearch",
    "Agent",
    "Task",
    "TaskOutput",
    "BashOutput",
    "TodoWrite",
    "TaskCreate",
    "TaskUpdate",
    "TaskGet",
    "TaskList",
    "Skill",
    "LSP",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "ListMcpResourcesTool",
    "ReadMcpResourceTool",
];

pub struct Format;

impl HookFormat for Format {
    fn events(&self) -> &'static [HookName] {
        EVENTS
    }

    fn turn_endings(&self) -> &'static [&'static str] {
        &["Stop", "StopFailure"]
    }

    fn calls<'a>(&self, point: HookPoint, event: Json<'a>) -> Option<Vec<HookCall<'a>>> {
        let finished = |call, result| Some(HookCall { result: Some(result), ..HookCall::read(call, READ_ONLY_TOOLS)? });
        Some(match point {
            HookPoint::BeforeCall => vec![HookCall::read(event, READ_ONLY_TOOLS)?],
            HookPoint::AfterCall => vec![finished(event, result(event))?],
            HookPoint::BeforeModel => {
                let calls = event.get("tool_calls").into_iter().flat_map(Json::elements);
                calls.filter_map(|call| finished(call, result_in_batch(call))).collect()
            }
            _ => Vec::new(),
        })
    }

    fn notified(&self, event: Json<'_>) -> Option<Activity> {
        let [name, kind] = event.pick(["hook_event_name", "notification_type"]);
        if is(name, "PermissionRequest") || is(kind, "permission_prompt") || is(kind, "elicitation_dialog") {
            return Some(Activity::Waiting);
        }
        is(kind, "idle_prompt").then_some(Activity::Idle)
    }

    fn answer(&self, point: HookPoint, decision: &Decision) -> Option<Value> {
        match (point, decision) {
            (HookPoint::BeforeCall, Decision::Deny(reason)) => Some(deny_permission(reason)),
            // A stop alone ends the turn only after the call has run.
            (HookPoint::BeforeCall, Decision::Stop(reason)) => {
                let mut answer = stop(reason);
                answer.as_object_mut()?.append(deny_permission(reason).as_object_mut()?);
                Some(answer)
            }
            (_, Decision::Stop(reason)) => Some(stop(reason)),
            (_, Decision::Deny(_)) => None,
        }
    }

    fn is_outdated(&self, transcript: &Path) -> bool {
        latest_version(transcript).is_some_and(|version| version < Version(BATCH_SINCE))
    }

    fn settings_files(&self, home: &Path, project: &Path) -> Vec<PathBuf> {
        let of_project = ["settings.json", "settings.local.json"].map(|name| project.join(".claude").join(name));
        of_project.into_iter().chain([home.join("settings.json")]).collect()
    }

    fn timeout(&self, point: HookPoint, stated: Option<u64>) -> Duration {
        Duration::from_secs(stated.unwrap_or(if point == HookPoint::Prompt { 30 } else { 600 }))
    }
}

/// The version of Claude Code that wrote a transcript's last rows.
fn latest_version(transcript: &Path) -> Option<Version> {
    let length = transcript.metadata().ok().filter(|file| file.is_file())?.len();
    let (mut file, mut tail) = (File::open(transcript).ok()?, Vec::new());
    file.seek(SeekFrom::Start(length.saturating_sub(SEARCHED_BYTES))).ok()?;
    file.take(SEARCHED_BYTES).read_to_end(&mut tail).ok()?;
    tail.rsplit(|byte| *byte == b'\n').find_map(|row| Version::parse(&Json::parse(row)?.get("version")?.text()?))
}

fn result(event: Json<'_>) -> CallResult<'_> {
    let [name, response, error, is_interrupt, millis] =
        event.pick(["hook_event_name", "tool_response", "error", "is_interrupt", "duration_ms"]);
    let value = response.or(error);
    CallResult {
        failure: is(name, "PostToolUseFailure").then(|| value.map(rows::words).unwrap_or_default()),
        is_interrupted: is_interrupt.is_some_and(Json::is_true),
        duration: millis.and_then(Json::number).map(Duration::from_millis),
        images: response.map(images).unwrap_or_default(),
        ..CallResult::of(value)
    }
}

/// A batch gives each result as the model reads it, with no flag for an error. Its result is used only for a call that
/// had no event of its own afterwards: one that Claude Code rejected, or that its permissions denied.
fn result_in_batch(call: Json<'_>) -> CallResult<'_> {
    let response = call.get("tool_response");
    let words = response.map(rows::words).unwrap_or_default();
    let is_failure = words.starts_with("<tool_use_error>") || starts_with_denial(&words);
    let is_interrupted = words.starts_with("The user doesn't want") || words.starts_with("[Request interrupted");
    CallResult { failure: is_failure.then_some(words), is_interrupted, ..CallResult::of(response) }
}

/// The images among an MCP tool's blocks, or the one that `Read` returns.
fn images(response: Json<'_>) -> Vec<(Name, Json<'_>)> {
    let blocks = response.elements().chain([response]).filter(|block| is(block.get("type"), "image"));
    let images = blocks.filter_map(|block| {
        let [source, file] = block.pick(["source", "file"]);
        let [media_type, mime_type, file_type, data, base64] =
            source.or(file).unwrap_or(block).pick(["media_type", "mimeType", "type", "data", "base64"]);
        Some((rows::name(media_type.or(mime_type).or(file_type)), data.or(base64)?))
    });
    images.collect()
}
