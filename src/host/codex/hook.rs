//! The events that Codex gives to a hook, and the answers that it obeys.

use crate::domain::event::hook::HookPoint;
use crate::host::hook::{HookFormat, HookName};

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
}
