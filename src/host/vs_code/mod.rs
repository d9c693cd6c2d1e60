//! VS Code. mcpops reads no transcript of it, so it is seen only through its taps.

use std::path::PathBuf;

use super::config::syntax::Syntax;
use super::folders::{application_folders, below_home, children};
use super::interface::Host;

const BUILDS: [&str; 3] = ["Code", "Code - Insiders", "VSCodium"];

pub struct VsCode;

impl Host for VsCode {
    fn name(&self) -> &'static str {
        "vs_code"
    }

    fn title(&self) -> &'static str {
        "VS Code"
    }

    fn user_configs(&self) -> Vec<PathBuf> {
        let users = application_folders().flat_map(|folder| BUILDS.map(|build| folder.join(build).join("User")));
        let files =
            users.flat_map(profiles).flat_map(|profile| ["mcp.json", "settings.json"].map(|file| profile.join(file)));
        files.chain(below_home(".vscode-server/data/User/mcp.json")).collect()
    }

    fn project_configs(&self, is_home: bool) -> &'static [&'static str] {
        if is_home { &[] } else { &[".vscode/mcp.json", ".vscode/settings.json"] }
    }

    fn syntax(&self) -> Syntax {
        Syntax::JsonWithTrailingCommas
    }

    fn server_tables(&self) -> &'static [&'static [&'static str]] {
        &[&["servers"], &["mcp", "servers"], &["mcp.servers"]]
    }
}

/// The folder of the default profile, which is `user` itself, and those of the named profiles.
fn profiles(user: PathBuf) -> Vec<PathBuf> {
    let mut profiles: Vec<PathBuf> = children(&user.join("profiles")).chain([user]).collect();
    profiles.sort();
    profiles
}
