//! The tools that a retried session may not use.

use parking_lot::Mutex;

use crate::config::ToolPatterns;
use crate::domain::event::{Recovery, Without};
use crate::domain::id::Name;
use crate::domain::verdict::Refusal;

pub const IMAGE_REMOVED: &str = "[mcpops removed an image here, because this session is a retry without images. Have the tool save it to a file instead.]";

/// Caches the compiled tool patterns of the last session that was checked.
#[derive(Default)]
pub struct RetryRules(Mutex<ToolPatterns>);

impl RetryRules {
    pub fn refuse(&self, recovery: &Recovery, server: &Name, tool: &Name) -> Option<Refusal> {
        let mut patterns = self.0.lock();
        if patterns.patterns != recovery.image_tool_patterns {
            *patterns = ToolPatterns::new(recovery.image_tool_patterns.clone());
        }
        let was_seen = recovery.image_tools.iter().any(|seen| (&seen.server, &seen.tool) == (server, tool));
        let is_barred = recovery.without == Without::Mcp
            || recovery.without.is_tool(server, tool)
            || was_seen
            || patterns.matches(server, tool);
        is_barred.then(|| {
            let without = recovery.without.in_words();
            Refusal::because(format_args!("this session is a retry {without}, so finish the task without {tool}"))
        })
    }
}
