//! Codex's hooks: in `hooks.json`, or for one run in `-c` flags.
//!
//! Codex skips a hook unless its config holds that hook's hash. `install` leaves that trust to the user, and `run` grants
//! it only to its own hooks, for that run.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use ring::digest::{SHA256, digest};
use serde_json::{Value as Json, json};

use super::Codex;
use super::restart::{VALUED, overrides};
use crate::host::config::hooks::{Entry, Installed};
use crate::host::config::syntax::{Node, Syntax, Value};
use crate::host::hook_setup::{Agent, HookSetup, Injection, Obstacle, Unhooked, settings};
use crate::host::restart::line::{Grammar, Line, is_among};

/// The name that Codex gives to the config of its `-c` flags.
const FLAGS_SOURCE: &str = "/<session-flags>/config.toml";
const REQUIREMENTS: &str = "/etc/codex/requirements.toml";
/// The subcommands that run no turn of their own, or that serve other sessions.
const OTHER_SUBCOMMANDS: &str = "agents app-server apply a archive cloud completion debug delete doctor exec-server \
                                 features help login logout mcp mcp-server plugin queue remote-control sandbox \
                                 unarchive update";
/// An older Codex may refuse a flag for this event, and a supervisor sees the end for itself.
const NOT_INJECTED: [&str; 1] = ["SessionEnd"];

impl HookSetup for Codex {
    fn file_name(&self) -> &'static str {
        "hooks.json"
    }

    fn trusts_each_hook(&self) -> bool {
        true
    }

    fn obstacles(&self, file: &Path, hooks: &[Installed]) -> Vec<Obstacle> {
        let path = file.with_file_name("config.toml");
        let (config, requirements) = (settings(&path, Syntax::Toml), settings(Path::new(REQUIREMENTS), Syntax::Toml));
        let is_off = |flag: Option<&Node>| flag.is_some_and(|flag| !matches!(flag.value, Value::True));
        let section = |name: &str| config.as_ref()?.get(name);
        // Codex resolves the links in its home only when `CODEX_HOME` names it.
        let real = file.parent().and_then(|home| home.canonicalize().ok()).map(|home| home.join(self.file_name()));
        let state = |hook: &Installed| {
            let states = section("hooks")?.get("state")?;
            let state_at = |file: &Path| states.get(&key(file.to_str()?, &hook.entry, hook.group, hook.handler));
            state_at(file).or_else(|| state_at(real.as_deref()?))
        };
        let events = |is_counted: &dyn Fn(&Installed) -> bool| {
            let names: Vec<&str> =
                hooks.iter().filter(|hook| is_counted(hook)).map(|it| it.entry.event.as_str()).collect();
            (!names.is_empty()).then(|| names.join(", "))
        };
        let disabled = events(&|hook| is_off(state(hook).and_then(|state| state.get("enabled"))));
        let untrusted =
            events(&|hook| state(hook).and_then(|it| it.get("trusted_hash")?.text()) != Some(&*hash(&hook.entry)));
        let feature = section("features").and_then(|features| features.get("hooks").or(features.get("codex_hooks")));
        let is_managed_only = requirements.as_ref().and_then(|all| all.get("allow_managed_hooks_only"));
        [
            (
                is_off(feature).then(|| format!("disabled under [features] in {}", path.display())),
                "remove that setting",
            ),
            (
                is_managed_only
                    .filter(|flag| matches!(flag.value, Value::True))
                    .map(|_| format!("disabled by `allow_managed_hooks_only` in {REQUIREMENTS}")),
                "ask whoever manages that file",
            ),
            (disabled.map(|events| format!("disabled for {events}")), "start `codex`, and enable them under /hooks"),
            (
                untrusted.map(|events| format!("untrusted for {events}, so Codex skips them")),
                "start `codex`, and trust them when it asks, or under /hooks",
            ),
        ]
        .into_iter()
        .filter_map(|(cause, fix)| Some(Obstacle { cause: cause?, fix: fix.to_owned() }))
        .collect()
    }

    fn unhooked(&self, arguments: &[String]) -> Option<Unhooked> {
        let line = Line::parse(&[], arguments, &Grammar { valued: VALUED, variadic: "" });
        let runs = |names: &str| line.operands.first().is_some_and(|word| is_among(word, names));
        if line.has("--remote") || runs("app-server mcp-server exec-server") {
            Some(Unhooked::NotInjected("a server of its own runs its turns"))
        } else if runs(OTHER_SUBCOMMANDS) {
            None
        } else if line.values("--disable").any(|feature| is_among(feature, "hooks codex_hooks")) {
            Some(Unhooked::Disabled("it has --disable hooks"))
        } else {
            let is_injected = arguments.iter().any(|word| word.contains(FLAGS_SOURCE));
            (!is_injected).then_some(Unhooked::NotInjected("a script starts it"))
        }
    }

    fn inject(&self, agent: &mut Agent, program: Option<usize>, injection: &Injection<'_>) -> io::Result<()> {
        let Some(start) = program.map(|program| program + 1) else { return Ok(()) };
        let arguments: Vec<String> = agent.words[start..].iter().map(|word| word.to_string_lossy().into()).collect();
        let line = Line::parse(&[], &arguments, &Grammar { valued: VALUED, variadic: "" });
        if line.has("--remote --cloud") || line.operands.first().is_some_and(|word| is_among(word, OTHER_SUBCOMMANDS)) {
            return Ok(());
        }
        let settings = settings_with(&line, &(self as &dyn HookSetup).entries(injection.command, &NOT_INJECTED))?;
        // Ours follow the user's last setting, since a later one replaces an earlier, and older versions drop the
        // settings before a subcommand that has its own.
        let last = line.flags.iter().rfind(|flag| is_among(&flag.name, "-c --config")).map(|flag| &flag.words);
        let end =
            last.and_then(|words| Some(arguments.windows(words.len()).rposition(|it| it == words)? + words.len()));
        let at = start + end.unwrap_or(0);
        agent.words.splice(at..at, settings.into_iter().flat_map(|setting| ["-c".into(), OsString::from(setting)]));
        Ok(())
    }
}

/// The `-c` settings that add and trust these hooks. Each repeats what the command line already sets under its key.
fn settings_with(line: &Line, entries: &[Entry]) -> io::Result<Vec<String>> {
    let theirs: Vec<Json> = overrides(line).map(|table| json!(table)).collect();
    let own = |key: &str| theirs.iter().rev().find_map(|setting| setting.get("hooks")?.get(key));
    let mut state = own("state").and_then(Json::as_object).cloned().unwrap_or_default();
    let mut settings = Vec::new();
    for entry in entries {
        let mut groups = own(&entry.event).and_then(Json::as_array).cloned().unwrap_or_default();
        state.insert(key(FLAGS_SOURCE, entry, groups.len(), 0), json!({"trusted_hash": hash(entry)}));
        groups.push(entry.group());
        settings.push((entry.event.as_str(), Json::from(groups)));
    }
    settings.push(("state", state.into()));
    let as_toml = |(key, value)| Ok(format!("hooks.{key}={}", toml::Value::try_from(value).map_err(io::Error::other)?));
    settings.into_iter().map(as_toml).collect()
}

/// The key under which Codex keeps a hook's trust.
fn key(source: &str, entry: &Entry, group: usize, handler: usize) -> String {
    format!("{source}:{}:{group}:{handler}", snake_case(&entry.event))
}

/// The hash by which Codex trusts a hook. The keys must stay in this order.
fn hash(Entry { event, command, timeout }: &Entry) -> String {
    let handler = json!({"async": false, "command": command, "timeout": timeout, "type": "command"});
    let text = json!({"event_name": snake_case(event), "hooks": [handler]}).to_string();
    digest(&SHA256, text.as_bytes()).as_ref().iter().fold("sha256:".to_owned(), |hex, byte| format!("{hex}{byte:02x}"))
}

fn snake_case(event: &str) -> String {
    let letters = event.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter]));
    letters.collect::<String>().trim_start_matches('_').to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_one_that_codex_lists() {
        let entry = Entry { event: "PreToolUse".into(), command: "é \"a\"".into(), timeout: 604_800 };
        assert_eq!(hash(&entry), "sha256:14bdd48c02c6b8a6cdf6b2926bfcddf675afaab23f3db73eab17943366739da3");
    }
}
