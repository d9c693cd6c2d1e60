//! The events that Codex gives to a hook, and the answers that it obeys.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::domain::event::hook::HookPoint;
use crate::domain::id;
use crate::host::hook::{CallResult, Decision, HookCall, HookFormat, HookName, deny_permission, stop};
use crate::host::rows;
use crate::wire::json::Json;
use crate::wire::mcp::Answer;
use crate::wire::media;

pub const EVENTS: &[HookName] = &[
    HookName::new("SessionStart", HookPoint::SessionStart),
    HookName::new("UserPromptSubmit", HookPoint::Prompt),
    HookName::new("PreToolUse", HookPoint::BeforeCall),
    HookName::new("PostToolUse", HookPoint::AfterCall),
    HookName::new("SessionEnd", HookPoint::SessionEnd),
];

/// The built-in tools that change nothing outside the conversation, and so are no writes.
pub const READ_ONLY_TOOLS: &[&str] = &[
    "view_image",
    "read_file",
    "list_dir",
    "grep_files",
    "web_search",
    "tool_search",
    "update_plan",
    "spawn_agent",
    "wait_agent",
    "close_agent",
    "request_user_input",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
];

pub struct Format;

impl HookFormat for Format {
    fn events(&self) -> &'static [HookName] {
        EVENTS
    }

    fn turn_endings(&self) -> &'static [&'static str] {
        &["Stop", "Interrupt"]
    }

    fn calls<'a>(&self, point: HookPoint, event: Json<'a>) -> Option<Vec<HookCall<'a>>> {
        if !matches!(point, HookPoint::BeforeCall | HookPoint::AfterCall) {
            return Some(Vec::new());
        }
        // A patch that is sent through the shell fires again as `apply_patch`. A script's inner calls have a parent too,
        // but each is a call of its own.
        let [parent, response] = event.pick(["parent_tool_use_id", "tool_response"]);
        let call = HookCall::read(event, READ_ONLY_TOOLS)?;
        let is_step = parent.is_some_and(|parent| !parent.is_null()) && call.tool == "apply_patch";
        // The shell call gets no event afterwards, so the result of its step ends it.
        let id = if is_step { rows::fingerprint(parent) } else { call.id };
        Some(vec![HookCall { id, is_step, result: (point == HookPoint::AfterCall).then(|| result(response)), ..call }])
    }

    fn answer(&self, point: HookPoint, decision: &Decision) -> Option<Value> {
        match (point, decision) {
            // Codex ignores a stop before a call, and with it a denial in the same answer.
            (HookPoint::BeforeCall, Decision::Deny(reason) | Decision::Stop(reason)) => Some(deny_permission(reason)),
            (HookPoint::SessionStart | HookPoint::Prompt, Decision::Stop(reason)) => Some(stop(reason)),
            _ => None,
        }
    }

    fn names_subagent_transcripts(&self) -> bool {
        true
    }

    fn omits_failures(&self) -> bool {
        true
    }

    fn settings_files(&self, home: &Path, project: &Path) -> Vec<PathBuf> {
        vec![home.join("hooks.json"), project.join(".codex/hooks.json")]
    }

    fn timeout(&self, _point: HookPoint, stated: Option<u64>) -> Duration {
        Duration::from_secs(stated.unwrap_or(600))
    }
}

/// A shell's result comes without its exit status, so only the transcript shows that it failed.
fn result(response: Option<Json<'_>>) -> CallResult<'_> {
    let Some(result) = response.filter(|response| response.is_object()) else { return CallResult::of(response) };
    let images = media::blocks(result).into_iter().filter(|block| block.is_image);
    CallResult {
        failure: if let Answer::Failed(words) = Answer::of(Ok(result)) { Some(words) } else { None },
        images: images.map(|image| (id::name(&image.media_type), image.data)).collect(),
        ..CallResult::of(response)
    }
}
