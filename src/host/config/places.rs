//! Where each host keeps its MCP servers, for the user and for the project in the current folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::{children, folder_in, project_folders};

const VS_CODE_BUILDS: [&str; 3] = ["Code", "Code - Insiders", "VSCodium"];

const PROJECT_FILES: [(App, &str); 6] = [
    (App::ClaudeCode, ".mcp.json"),
    (App::Codex, ".codex/config.toml"),
    (App::Gemini, ".gemini/settings.json"),
    (App::Cursor, ".cursor/mcp.json"),
    (App::VsCode, ".vscode/mcp.json"),
    (App::VsCode, ".vscode/settings.json"),
];

/// A program that starts MCP servers from a config file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum App {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Gemini,
    Cursor,
    VsCode,
}

impl App {
    pub const ALL: [App; 6] = [App::ClaudeCode, App::ClaudeDesktop, App::Codex, App::Gemini, App::Cursor, App::VsCode];

    pub fn name(self) -> &'static str {
        match self {
            App::ClaudeCode => "Claude Code",
            App::ClaudeDesktop => "Claude Desktop",
            App::Codex => "Codex",
            App::Gemini => "Gemini CLI",
            App::Cursor => "Cursor",
            App::VsCode => "VS Code",
        }
    }

    /// Whether it writes a transcript from which mcpops reads cost and model errors.
    pub fn has_transcript(self) -> bool {
        matches!(self, App::ClaudeCode | App::Codex | App::Gemini)
    }

    /// The variable that moves its own folder, and with it the transcript that a tap reads.
    pub(super) fn home_variable(self) -> Option<&'static str> {
        match self {
            App::ClaudeCode => Some("CLAUDE_CONFIG_DIR"),
            App::Codex => Some("CODEX_HOME"),
            App::Gemini => Some("GEMINI_CLI_HOME"),
            App::ClaudeDesktop | App::Cursor | App::VsCode => None,
        }
    }

    /// The keys that lead to its tables of servers. `*` stands for every project.
    pub(super) fn server_tables(self) -> &'static [&'static [&'static str]] {
        match self {
            App::ClaudeCode => &[&["mcpServers"], &["projects", "*", "mcpServers"]],
            App::ClaudeDesktop | App::Gemini | App::Cursor => &[&["mcpServers"]],
            App::Codex => &[&["mcp_servers"]],
            App::VsCode => &[&["servers"], &["mcp", "servers"], &["mcp.servers"]],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub app: App,
    pub path: PathBuf,
}

/// Every place that may hold a config. Most do not exist.
pub fn places() -> Vec<Place> {
    let home = folder_in("HOME");
    let below_home = |path: &str| home.as_ref().map(|home| home.join(path));
    let mut places = Vec::new();
    let mut add = |app, folder: Option<PathBuf>, file: &str| {
        places.extend(folder.map(|folder| Place { app, path: folder.join(file) }));
    };
    add(App::ClaudeCode, folder_in("CLAUDE_CONFIG_DIR").or(home.clone()), ".claude.json");
    add(App::Codex, folder_in("CODEX_HOME").or(below_home(".codex")), "config.toml");
    add(App::Gemini, folder_in("GEMINI_CLI_HOME").or(home.clone()), ".gemini/settings.json");
    add(App::Cursor, home.clone(), ".cursor/mcp.json");

    let desktop_folders =
        [folder_in("XDG_CONFIG_HOME").or(below_home(".config")), below_home("Library/Application Support")];
    for folder in desktop_folders.into_iter().flatten() {
        add(App::ClaudeDesktop, Some(folder.clone()), "Claude/claude_desktop_config.json");
        for profile in VS_CODE_BUILDS.iter().flat_map(|build| vs_code_profiles(&folder.join(build).join("User"))) {
            add(App::VsCode, Some(profile.clone()), "mcp.json");
            add(App::VsCode, Some(profile), "settings.json");
        }
    }
    add(App::VsCode, below_home(".vscode-server/data/User"), "mcp.json");

    // The files in the home folder itself are the user's, wherever a variable has moved them.
    for folder in std::env::current_dir().iter().flat_map(|here| project_folders(here)) {
        let is_home = home.as_ref().is_some_and(|home| home.canonicalize().is_ok_and(|home| home == folder));
        for (app, file) in PROJECT_FILES.into_iter().filter(|(app, _)| !is_home || *app == App::ClaudeCode) {
            add(app, Some(folder.to_owned()), file);
        }
    }
    places
}

/// Codex strips this variable from its servers, and a tap cannot find the transcript without it.
pub(super) fn codex_home_is_moved() -> bool {
    folder_in("CODEX_HOME").is_some_and(|folder| Some(folder) != folder_in("HOME").map(|home| home.join(".codex")))
}

fn vs_code_profiles(user: &Path) -> Vec<PathBuf> {
    let mut profiles: Vec<PathBuf> = children(&user.join("profiles")).chain([user.to_owned()]).collect();
    profiles.sort();
    profiles
}
