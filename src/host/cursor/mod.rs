//! Cursor. mcpops reads no transcript of it, so it is seen only through its taps.

use std::path::PathBuf;

use super::config::syntax::Syntax;
use super::folders::below_home;
use super::interface::Host;

pub struct Cursor;

impl Host for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn title(&self) -> &'static str {
        "Cursor"
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        below_home(".cursor/mcp.json").into_iter().collect()
    }

    fn project_configs(&self, is_home: bool) -> &'static [&'static str] {
        if is_home { &[] } else { &[".cursor/mcp.json"] }
    }

    fn syntax(&self) -> Syntax {
        Syntax::JsonWithTrailingCommas
    }
}
