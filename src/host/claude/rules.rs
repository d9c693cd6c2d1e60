//! Claude Code's `allowedMcpServers` and `deniedMcpServers`. The lists of managed, user and project settings merge.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::host::config::policy::{Pattern, Policy, Rule};
use crate::host::config::syntax::{Node, Syntax, Value};
use crate::host::folders::{children, folder_in, project_folders};

const MANAGED_FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];
pub const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

/// One policy for each folder in which the servers of `config` can start.
pub fn policies(config: &Path, projects: &[PathBuf]) -> Vec<Policy> {
    let folder = config.parent().unwrap_or(config);
    let is_users = config.ends_with(".claude.json");
    let user_folder = match folder_in("HOME") {
        // An earlier `install` may have found this file under another `CLAUDE_CONFIG_DIR`.
        Some(home) if is_users && home != folder => Some(folder.to_owned()),
        home => folder_in("CLAUDE_CONFIG_DIR")
            .filter(|moved| !is_users || moved == folder)
            .or(home.map(|home| home.join(".claude"))),
    };

    let (mut shared, mut is_managed_only) = (Policy::default(), false);
    let cached = user_folder.iter().map(|folder| folder.join("remote-settings.json"));
    for path in managed_files().chain(cached) {
        let settings = merge(&mut shared, &path, true);
        let flag = settings.as_ref().and_then(|settings| settings.get("allowManagedMcpServersOnly"));
        is_managed_only |= flag.is_some_and(|flag| matches!(flag.value, Value::True));
    }
    if let Some(folder) = user_folder {
        merge(&mut shared, &folder.join("settings.json"), !is_managed_only);
    }

    let in_project = |project: &PathBuf| {
        let folders = project_folders(project);
        let mut policy = Policy { folders: folders.iter().map(PathBuf::from).collect(), ..shared.clone() };
        for path in folders.iter().flat_map(|folder| PROJECT_SETTINGS.map(|file| folder.join(file))) {
            merge(&mut policy, &path, !is_managed_only);
        }
        policy
    };
    let projects = projects.iter().filter(|project| is_users || project.starts_with(folder));
    projects.map(in_project).chain(is_users.then(|| shared.clone())).collect()
}

pub fn managed_files() -> impl Iterator<Item = PathBuf> {
    MANAGED_FOLDERS.map(Path::new).into_iter().flat_map(|folder| {
        let is_read = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "json")
                && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        };
        let mut files: Vec<PathBuf> = children(&folder.join("managed-settings.d")).filter(is_read).collect();
        files.sort();
        [folder.join("managed-settings.json")].into_iter().chain(files)
    })
}

/// Adds the lists of one settings file to the policy, and returns the settings.
fn merge(policy: &mut Policy, path: &Path, may_allow: bool) -> Option<Node> {
    let settings = policy.open(path, Syntax::Json, "serverCommand")?;
    let list = |key: &str| {
        let entries = settings.get(key)?.elements().iter().enumerate();
        Some(Vec::from_iter(
            entries.filter_map(|(index, entry)| rule(format!("{key}[{index}] in {}", path.display()), entry)),
        ))
    };
    policy.denied.extend(list("deniedMcpServers").unwrap_or_default());
    if let Some(allowed) = list("allowedMcpServers").filter(|_| may_allow) {
        policy.allowed.get_or_insert_default().extend(allowed);
    }
    Some(settings)
}

/// `None` for an entry that matches by URL.
fn rule(source: String, entry: &Node) -> Option<Rule> {
    let text = |node: &Node| node.text().map(str::to_owned);
    Some(match entry.get("serverCommand") {
        Some(words) => {
            let words = words.elements().iter().map(text).collect::<Option<_>>()?;
            Rule { source, name: None, command: Some(Pattern::Words(words, may_be_equal)) }
        }
        None => Rule { source, name: Some(text(entry.get("serverName")?)?), command: None },
    })
}

/// Whether two words can be equal once their variables are expanded. A variable that is not set here may be set where
/// the host starts, so it stands for any text.
fn may_be_equal(one: &str, other: &str) -> bool {
    match (&known_parts(one)[..], &known_parts(other)[..]) {
        ([one], [other]) => one == other,
        ([whole], [start, .., end]) | ([start, .., end], [whole]) => {
            whole.strip_prefix(start.as_str()).is_some_and(|rest| rest.ends_with(end.as_str()))
        }
        ([start, .., end], [other_start, .., other_end]) => {
            (start.starts_with(other_start.as_str()) || other_start.starts_with(start.as_str()))
                && (end.ends_with(other_end.as_str()) || other_end.ends_with(end.as_str()))
        }
        _ => false,
    }
}

/// The word with its variables expanded, split at each one that is not set.
fn known_parts(word: &str) -> Vec<String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::-[^}]*)?\}").expect("a valid pattern"));
    let (mut parts, mut part, mut kept_from) = (Vec::new(), String::new(), 0);
    for found in VARIABLE.captures_iter(word) {
        let span = found.get_match().range();
        part += &word[kept_from..span.start];
        kept_from = span.end;
        match std::env::var(&found[1]) {
            Ok(value) => part += &value,
            Err(_) => parts.push(std::mem::take(&mut part)),
        }
    }
    parts.push(part + &word[kept_from..]);
    parts
}
