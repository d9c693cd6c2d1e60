//! What the config says about MCP servers and their tools.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use super::{Config, Judge, Secret, Stash};
use crate::domain::id::Name;
use crate::wire::package::Package;

/// The tools that a retry hides by default. Runway's return video frames.
const DEFAULT_IMAGE_TOOLS: [&str; 4] = ["get_screen_image", "*screenshot*", "runway*", "*runway*/*"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// How mcpops itself connects to the server: a command with `env`, or a `url` with `headers`.
    pub command: Vec<String>,
    pub env: BTreeMap<String, Secret>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, Secret>,
    pub timeout_seconds: Timeout,
    pub max_calls_per_second: Option<NonZeroU32>,
    /// A tool that needs no arguments and reaches upstream, so that its success proves the credentials.
    pub auth_probe: Option<Name>,
    pub blocked_versions: Vec<String>,
    pub pinned_version: Option<String>,
    /// Tools whose definitions rightly change, and so never drift.
    pub dynamic_tools: ToolPatterns,
    /// Tools that change nothing, beside those that the server annotates so.
    pub read_only_tools: ToolPatterns,
    /// Paths at which its arguments and its results name a tenant.
    pub tenant_arguments: Vec<String>,
    pub tenant_results: Vec<String>,
    pub require_signed: ToolPatterns,
    /// Tools whose calls must name their tenant, so that the server cannot fall back to a default.
    pub require_tenant: ToolPatterns,
    /// Tools that rightly give every tenant the same result.
    pub shared_tools: ToolPatterns,
    /// Tools whose first call in a session waits for a person.
    pub review: ToolPatterns,
    pub judges: Vec<Judge>,
    pub stashes: Vec<Stash>,
}

/// The seconds that a server has for each request that mcpops sends by itself.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Timeout(pub NonZeroU64);

impl Default for Timeout {
    fn default() -> Timeout {
        Timeout(const { NonZeroU64::new(30).unwrap() })
    }
}

impl Config {
    /// A server's settings, or the defaults if the config does not name it.
    pub fn server(&self, name: &str) -> &Server {
        static UNCONFIGURED: LazyLock<Server> = LazyLock::new(Server::default);
        self.servers.get(name).unwrap_or(&UNCONFIGURED)
    }
}

impl Server {
    pub fn is_reachable(&self) -> bool {
        !self.command.is_empty() || self.url.is_some()
    }

    pub fn package(&self) -> Option<Package> {
        Package::of(&self.command)
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recovery {
    /// Tools that are hidden from a retry, beside those that were seen to return an image.
    pub image_tools: ToolPatterns,
}

impl Default for Recovery {
    fn default() -> Recovery {
        Recovery { image_tools: ToolPatterns::new(DEFAULT_IMAGE_TOOLS.map(String::from).into()) }
    }
}

/// Globs for `tool` or `server/tool`, in any letter case. They are compiled at their first use.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct ToolPatterns {
    pub patterns: Vec<String>,
    compiled: std::sync::OnceLock<GlobSet>,
}

fn glob(pattern: &str) -> Result<globset::Glob, globset::Error> {
    GlobBuilder::new(pattern).case_insensitive(true).literal_separator(true).build()
}

impl TryFrom<Vec<String>> for ToolPatterns {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<ToolPatterns, globset::Error> {
        patterns.iter().try_for_each(|pattern| glob(pattern).map(drop))?;
        Ok(ToolPatterns::new(patterns))
    }
}

impl ToolPatterns {
    pub fn new(patterns: Vec<String>) -> ToolPatterns {
        ToolPatterns { patterns, compiled: std::sync::OnceLock::new() }
    }

    pub fn matches(&self, server: &str, tool: &str) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let set = self.compiled.get_or_init(|| {
            let mut set = GlobSetBuilder::new();
            for glob in self.patterns.iter().filter_map(|pattern| glob(pattern).ok()) {
                set.add(glob);
            }
            set.build().unwrap_or_default()
        });
        set.is_match(tool) || set.is_match(format!("{server}/{tool}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_image_tools_spare_those_that_return_text() {
        let patterns = Recovery::default().image_tools;
        let hidden = [
            ("stitch", "get_screen_image"),
            ("web", "browser_take_Screenshot"),
            ("runway", "generate_video"),
            ("video", "runway_getTask"),
        ];
        assert!(hidden.iter().all(|(server, tool)| patterns.matches(server, tool)));
        let kept = [("stitch", "get_screen_code"), ("figma", "download_figma_images"), ("screenshots", "list")];
        assert!(!kept.iter().any(|(server, tool)| patterns.matches(server, tool)));
    }
}
