//! The events that Gemini CLI gives to a hook, and the answers that it obeys.

use crate::domain::event::hook::HookPoint;
use crate::host::hook::{HookFormat, HookName};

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
}
