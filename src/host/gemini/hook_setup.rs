//! Gemini CLI's hooks, in the user's settings. It has no way to take hooks for one run.

use std::path::{Path, PathBuf};

use super::Gemini;
use crate::host::config::hooks::Installed;
use crate::host::config::syntax::{Node, Syntax, Value};
use crate::host::hook_setup::{HookSetup, Obstacle, settings};

const SYSTEM_SETTINGS: [&str; 2] =
    ["/etc/gemini-cli/settings.json", "/Library/Application Support/GeminiCli/settings.json"];

impl HookSetup for Gemini {
    fn file_name(&self) -> &'static str {
        "settings.json"
    }

    fn units_per_second(&self) -> u64 {
        1000
    }

    fn obstacles(&self, file: &Path, hooks: &[Installed]) -> Vec<Obstacle> {
        let here = std::env::current_dir().unwrap_or_default();
        let paths = [file.to_owned(), here.join(".gemini/settings.json")].into_iter();
        let layers: Vec<(PathBuf, Node)> = paths
            .chain(SYSTEM_SETTINGS.map(PathBuf::from))
            .filter_map(|path| settings(&path, Syntax::Json).map(|root| (path, root)))
            .collect();
        // The last layer with a setting comes first.
        let values = |key: &'static str| {
            layers.iter().rev().filter_map(move |(path, root)| Some((path, root.get("hooksConfig")?.get(key)?)))
        };
        let is_ours = |name: &Node| hooks.iter().any(|hook| name.text() == Some(&hook.entry.command));
        let switched_off = values("enabled").next().filter(|(_, flag)| !matches!(flag.value, Value::True));
        let listed = values("disabled").find(|(_, names)| names.elements().iter().any(is_ours));
        let disabled = [("enabled", switched_off), ("disabled", listed)].into_iter().filter_map(|(key, found)| {
            let cause = format!("disabled by `hooksConfig.{key}` in {}", found?.0.display());
            Some(Obstacle { cause, fix: "change that setting".to_owned() })
        });
        disabled.chain(distrust(file, &here)).collect()
    }
}

/// Gemini CLI runs no hook in a folder that the user has refused to trust. About any other new folder it asks.
fn distrust(file: &Path, here: &Path) -> Option<Obstacle> {
    let folders = settings(&file.with_file_name("trustedFolders.json"), Syntax::Json)?;
    let (folder, level) = here.ancestors().find_map(|folder| Some((folder, folders.get(folder.to_str()?)?.text()?)))?;
    (level == "DO_NOT_TRUST").then(|| Obstacle {
        cause: format!("not run here, as {} is untrusted", folder.display()),
        fix: "start `gemini` there, and trust the folder under /permissions".to_owned(),
    })
}
