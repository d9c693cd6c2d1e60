//! Claude Desktop. mcpops reads no transcript of it, so it is seen only through its taps.

use std::path::PathBuf;

use super::folders::application_folders;
use super::interface::Host;

pub struct ClaudeDesktop;

impl Host for ClaudeDesktop {
    fn name(&self) -> &'static str {
        "claude_desktop"
    }

    fn title(&self) -> &'static str {
        "Claude Desktop"
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        application_folders().map(|folder| folder.join("Claude/claude_desktop_config.json")).collect()
    }
}
