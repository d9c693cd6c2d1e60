//! What a recovered session may not use.

use crate::config::ToolPatterns;
use crate::domain::event::{Recovery, Without};
use crate::domain::guard::Refusal;
use crate::domain::id::Name;

pub const IMAGE_REMOVED: &str = "[mcpops removed an image here, because this session is a retry without images. Have the tool save it to a file instead.]";

pub struct RetryRules {
    server: Name,
    without: Without,
    seen: Vec<Name>,
    patterns: ToolPatterns,
}

impl RetryRules {
    pub fn new(recovery: Recovery, server: &Name) -> RetryRules {
        RetryRules {
            server: server.clone(),
            without: recovery.without,
            seen: recovery
                .image_tools
                .into_iter()
                .filter(|tool| tool.server == *server)
                .map(|tool| tool.tool)
                .collect(),
            patterns: ToolPatterns::new(recovery.image_tool_patterns),
        }
    }

    pub fn refuse(&self, tool: &Name) -> Option<Refusal> {
        let is_barred =
            self.without == Without::Mcp || self.seen.contains(tool) || self.patterns.matches(&self.server, tool);
        let without = self.without.in_words();
        is_barred.then(|| {
            Refusal::because(format_args!("this session is a retry {without}, so finish the task without {tool}"))
        })
    }
}
