//! Claude Code's hooks: in the user's settings, or for one run in a plugin.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::Claude;
use super::restart::GRAMMAR;
use super::rules::{PROJECT_SETTINGS, managed_files};
use crate::host::config::hooks::Installed;
use crate::host::config::syntax::{Syntax, Value};
use crate::host::folders::{below_home, project_folders};
use crate::host::hook_setup::{Agent, HookSetup, Injection, Obstacle, Unhooked, settings};
use crate::host::restart::line::Line;
use crate::host::version::Version;
use crate::store::HOOKS_PREFIX;
use crate::store::files;

/// A list of plugin folders. Only versions that know all our events read it.
const PLUGIN_VARIABLE: &str = "CLAUDE_CODE_PLUGIN_DIRS";
/// The oldest version that is known to take hooks from `--plugin-dir`.
const PLUGIN_FLAG_SINCE: Version = Version([2, 1, 85]);

impl HookSetup for Claude {
    fn file_name(&self) -> &'static str {
        "settings.json"
    }

    fn other_programs(&self) -> Vec<PathBuf> {
        below_home(".local/bin/claude").into_iter().collect()
    }

    fn obstacles(&self, file: &Path, _hooks: &[Installed]) -> Vec<Obstacle> {
        let here = std::env::current_dir().unwrap_or_default();
        let of_project =
            project_folders(&here).into_iter().rev().flat_map(|it| PROJECT_SETTINGS.map(|name| it.join(name)));
        let managed: Vec<PathBuf> =
            [file.with_file_name("remote-settings.json")].into_iter().chain(managed_files()).collect();
        let all: Vec<PathBuf> = [file.to_owned()].into_iter().chain(of_project).chain(managed.clone()).collect();
        let switched_on = |(key, paths): (&str, Vec<PathBuf>)| {
            let value_in = |path: &PathBuf| Some(matches!(settings(path, Syntax::Json)?.get(key)?.value, Value::True));
            // The last file that has the key decides.
            let (path, is_on) = paths.iter().rev().find_map(|path| Some((path, value_in(path)?)))?;
            is_on.then(|| Obstacle {
                cause: format!("disabled by `{key}` in {}", path.display()),
                fix: format!("remove `{key}` there"),
            })
        };
        [("disableAllHooks", all), ("allowManagedHooksOnly", managed)].into_iter().filter_map(switched_on).collect()
    }

    fn unhooked(&self, arguments: &[String]) -> Option<Unhooked> {
        let line = Line::parse(&[], arguments, &GRAMMAR);
        let causes = [("--bare", "it has --bare"), ("--safe-mode", "it has --safe-mode")];
        causes.into_iter().find(|(flag, _)| line.has(flag)).map(|(_, cause)| Unhooked::Disabled(cause))
    }

    /// The variable is set for any agent, so that it reaches a Claude Code that a script starts. The flag is needed too:
    /// older versions ignore the variable, and the `env` of the user's settings replaces it.
    fn inject(&self, agent: &mut Agent, program: Option<usize>, injection: &Injection<'_>) -> io::Result<()> {
        let (setup, folder) = (self as &dyn HookSetup, injection.folder);
        let version = program.and_then(|program| Version::of_word(self, &agent.words[program]));
        let flagged = program.filter(|_| version >= Some(PLUGIN_FLAG_SINCE));
        let left_out = if flagged.is_some() { setup.unsafe_events(version) } else { Vec::new() };
        let entries = setup.entries(injection.command, &left_out);
        let hooks = Json::from_iter(entries.iter().map(|entry| (entry.event.as_str(), json!([entry.group()]))));
        files::replace(&folder.join("hooks/hooks.json"), json!({"hooks": hooks}).to_string().as_bytes())?;
        files::replace(&folder.join(".claude-plugin/plugin.json"), json!({"name": "mcpops"}).to_string().as_bytes())?;

        // The plugin of an enclosing run has the same name.
        let is_theirs =
            |path: &PathBuf| path.file_name().is_some_and(|name| !name.to_string_lossy().starts_with(HOOKS_PREFIX));
        let inherited = std::env::var_os(PLUGIN_VARIABLE).unwrap_or_default();
        let folders = std::env::split_paths(&inherited).filter(is_theirs).chain([folder.to_owned()]);
        agent.variables.push((PLUGIN_VARIABLE, std::env::join_paths(folders).map_err(io::Error::other)?));
        if let Some(program) = flagged {
            agent.words.insert(program + 1, OsString::from_iter(["--plugin-dir=".as_ref(), folder.as_os_str()]));
        }
        Ok(())
    }
}
