//! The events that Claude Code gives to a hook, and the answers that it obeys.

use crate::domain::event::hook::HookPoint;
use crate::host::hook::{HookFormat, HookName};

pub const EVENTS: &[HookName] = &[
    HookName::new("SessionStart", HookPoint::SessionStart),
    HookName::new("UserPromptSubmit", HookPoint::Prompt),
    HookName::new("PreToolUse", HookPoint::BeforeCall),
    HookName::new("PostToolUse", HookPoint::AfterCall),
    HookName::new("PostToolUseFailure", HookPoint::AfterCall).since([2, 1, 85]),
    HookName::new("PostToolBatch", HookPoint::BeforeModel).since([2, 1, 358]),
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
}
