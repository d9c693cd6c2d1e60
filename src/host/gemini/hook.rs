//! The events that Gemini CLI gives to a hook, and the answers that it obeys.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::domain::event::hook::{Activity, HookPoint};
use crate::host::hook::{CallResult, Decision, HookCall, HookFormat, HookName, stop};
use crate::host::rows::{self, is};
use crate::wire::json::Json;

pub const EVENTS: &[HookName] = &[
    HookName::new("SessionStart", HookPoint::SessionStart),
    HookName::new("BeforeAgent", HookPoint::Prompt),
    HookName::new("BeforeModel", HookPoint::BeforeModel),
    HookName::new("BeforeTool", HookPoint::BeforeCall),
    HookName::new("AfterTool", HookPoint::AfterCall),
    HookName::new("Notification", HookPoint::Notification),
    HookName::new("SessionEnd", HookPoint::SessionEnd),
];

/// The built-in tools that change nothing outside the conversation, and so are no writes.
pub const READ_ONLY_TOOLS: &[&str] = &[
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "search_file_content",
    "google_web_search",
    "web_fetch",
    "write_todos",
    "ask_user",
    "activate_skill",
    "invoke_agent",
    "complete_task",
];

pub struct Format;

impl HookFormat for Format {
    fn events(&self) -> &'static [HookName] {
        EVENTS
    }

    fn turn_endings(&self) -> &'static [&'static str] {
        &["AfterAgent"]
    }

    fn calls<'a>(&self, point: HookPoint, event: Json<'a>) -> Option<Vec<HookCall<'a>>> {
        if !matches!(point, HookPoint::BeforeCall | HookPoint::AfterCall) {
            return Some(Vec::new());
        }
        let mut call = HookCall::read(event, READ_ONLY_TOOLS)?;
        let [mcp, response] = event.pick(["mcp_context", "tool_response"]);
        if let Some([server @ Some(_), tool @ Some(_)]) = mcp.map(|mcp| mcp.pick(["server_name", "tool_name"])) {
            (call.server, call.tool) = (Some(rows::name(server)), rows::name(tool));
        }
        let is_shell = call.server.is_none() && call.tool == "run_shell_command";
        call.result = (point == HookPoint::AfterCall).then(|| result(response, is_shell));
        Some(vec![call])
    }

    fn notified(&self, event: Json<'_>) -> Option<Activity> {
        is(event.get("notification_type"), "ToolPermission").then_some(Activity::Waiting)
    }

    fn answer(&self, point: HookPoint, decision: &Decision) -> Option<Value> {
        match (point, decision) {
            (HookPoint::BeforeCall, Decision::Deny(reason)) => Some(json!({"decision": "deny", "reason": reason})),
            (HookPoint::BeforeCall, Decision::Stop(reason)) => {
                Some(json!({"continue": false, "stopReason": reason, "decision": "deny", "reason": reason}))
            }
            (_, Decision::Stop(reason)) => Some(stop(reason)),
            (_, Decision::Deny(_)) => None,
        }
    }

    fn settings_files(&self, home: &Path, project: &Path) -> Vec<PathBuf> {
        vec![home.join("settings.json"), project.join(".gemini/settings.json")]
    }

    fn timeout(&self, _point: HookPoint, stated: Option<u64>) -> Duration {
        Duration::from_millis(stated.unwrap_or(60_000))
    }
}

fn result(response: Option<Json<'_>>, is_shell: bool) -> CallResult<'_> {
    let [content, error] = response.map_or([None; 2], |response| response.pick(["llmContent", "error"]));
    let error = error.filter(|error| !error.is_null());
    let images = content.into_iter().flat_map(|parts| parts.elements().chain([parts])).filter_map(|part| {
        let [media_type, data] = part.get("inlineData")?.pick(["mimeType", "data"]);
        Some((rows::name(media_type), data?)).filter(|(media_type, _)| media_type.starts_with("image/"))
    });
    let result = CallResult {
        failure: error.map(|error| rows::words(error.get("message").unwrap_or(error))),
        images: images.collect(),
        ..CallResult::of(content.or(response))
    };
    let Some(text) = content.filter(|_| is_shell).and_then(Json::text) else { return result };
    let (text, has_failed) = shell_output(&text);
    let failure = result.failure.or_else(|| has_failed.then(|| text.to_owned()));
    CallResult { value: json!(text).to_string().into_bytes().into(), failure, ..result }
}

/// A shell's output without what is new each time, and whether the command failed.
pub fn shell_output(text: &str) -> (&str, bool) {
    // The text ends with a process group's id, which is new each time. Before it stands any exit status but zero.
    let text = text.rsplit_once("\nProcess Group PGID: ").map_or(text, |(before, _)| before);
    let text = text.trim_start_matches("<untrusted_context>\n");
    let status = text.lines().rev().take(3).find_map(|line| line.strip_prefix("Exit Code: ")?.parse::<i32>().ok());
    (text, status.is_some_and(|status| status != 0))
}
