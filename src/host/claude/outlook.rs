//! Whether Claude Code will write a transcript, stay in our reach, and take the meter's address.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde_json::{Value, json};

use super::restart::GRAMMAR;
use super::rules::{PROJECT_SETTINGS, managed_files};
use super::{Claude, HOME_VARIABLE};
use crate::config::bounded::read_settings;
use crate::host::folders::project_folders;
use crate::host::interface::Transcripts;
use crate::host::invocation::Invocation;
use crate::host::outlook::{Outlook, Redirect, Route};
use crate::host::restart::line::{Line, is_among};

const ADDRESS: &str = "ANTHROPIC_BASE_URL";
const NO_HISTORY: &str = "CLAUDE_CODE_SKIP_PROMPT_HISTORY";

/// The settings that Claude Code may read. The `env` in each replaces the variables that it was started with.
struct Settings {
    user: Value,
    /// Those of `--settings`, a project, an administrator and `.claude.json`. Which of them holds depends on its version.
    others: Vec<Value>,
}

pub fn of(invocation: &Invocation) -> Outlook {
    let line = Line::parse(&[], &invocation.arguments, &GRAMMAR);
    let home = invocation.home(HOME_VARIABLE, ".claude");
    let settings = Settings::read(invocation, &line, home.as_deref());
    let is_asking = line.has("-h --help -v --version");
    Outlook {
        hands_over: hands_over(&line).filter(|_| !is_asking),
        lacks_transcript: lacks_transcript(invocation, &line, home, &settings).filter(|_| !is_asking),
        is_one_task: line.has("-p --print")
            && !is_asking
            && line.values("--input-format").all(|format| format == "text"),
        route: route(invocation, &line, &settings),
    }
}

fn hands_over(line: &Line) -> Option<String> {
    let subcommand = line.operands.first().filter(|_| !line.has("-p --print"));
    let mut words = line.flags.iter().map(|flag| &flag.name).chain(subcommand);
    words.find_map(|word| {
        let receiver = match word.as_str() {
            "--bg" | "--background" | "attach" | "respawn" | "daemon" => {
                "a background service that other sessions share"
            }
            "--cloud" | "--remote" | "--environment" | "ultrareview" => "another machine",
            "--desktop" => "Claude Desktop",
            "--tmux" => "a tmux server",
            _ => return None,
        };
        Some(format!("`claude {word}` leaves the work to {receiver}"))
    })
}

fn lacks_transcript(
    invocation: &Invocation,
    line: &Line,
    home: Option<PathBuf>,
    settings: &Settings,
) -> Option<String> {
    let is_set = |name| invocation.variable(name).is_some() || settings.all().any(|it| sets(it, name));
    let is_on = |value: &str| !is_among(&value.to_lowercase(), "0 false no off");
    let skips = invocation.variable(NO_HISTORY).is_some_and(|value| is_on(&value))
        || settings.all().any(|it| sets(it, NO_HISTORY));
    let is_writable = |home: &Path| {
        let root = Claude.root(home);
        root.ancestors().find(|it| it.exists()).is_some_and(|it| it.is_dir() && access(it, Access::WRITE_OK).is_ok())
    };
    Some(if line.has("--no-session-persistence") {
        "it has --no-session-persistence".to_owned()
    } else if skips {
        format!("{NO_HISTORY} is set")
    } else if is_set("CLAUDE_CODE_CHILD_SESSION") && !line.has("-p --print") {
        "it runs inside another Claude Code".to_owned()
    } else if home != Claude.home() || settings.all().any(|it| sets(it, HOME_VARIABLE)) {
        "it is given another config folder".to_owned()
    } else if !home.is_some_and(|home| is_writable(&home)) {
        "its config folder cannot be written".to_owned()
    } else {
        return None;
    })
}

/// `--settings` is the only way to replace an address that the user's settings, or a script, give.
fn route(invocation: &Invocation, line: &Line, settings: &Settings) -> Route {
    if settings.others.iter().any(|it| sets(it, ADDRESS)) {
        return Route::Closed("a project's, an administrator's or the command's own settings give its address");
    }
    let of_user = settings.user["env"][ADDRESS].as_str();
    let Some(upstream) = of_user.or(invocation.variables.get(ADDRESS).map(String::as_str)) else {
        return Route::Variables;
    };
    let is_sure = invocation.is_certain
        && !upstream.is_empty()
        && !line.has("--settings --setting-sources --bare --restricted --safe-mode");
    match invocation.slot_within(0, invocation.arguments.len()).filter(|_| is_sure) {
        Some(slot) => Route::Redirect(Redirect {
            variable: ADDRESS,
            upstream: upstream.to_owned(),
            slot,
            options: Box::new(|meter| vec![format!("--settings={}", json!({"env": {ADDRESS: meter}}))]),
        }),
        None => Route::Closed("its own settings or a script replace ANTHROPIC_BASE_URL"),
    }
}

impl Settings {
    fn read(invocation: &Invocation, line: &Line, home: Option<&Path>) -> Settings {
        let read = |file: &Path| serde_json::from_slice::<Value>(&read_settings(file).ok()?).ok();
        let user = home.map(|home| home.join("settings.json"));
        let here = std::env::current_dir().unwrap_or_default();
        let of_project = project_folders(&here).into_iter().flat_map(|it| PROJECT_SETTINGS.map(|name| it.join(name)));
        let global = invocation.home(HOME_VARIABLE, "").map(|folder| folder.join(".claude.json"));
        let files =
            of_project.chain(global).chain(home.map(|home| home.join("remote-settings.json"))).chain(managed_files());
        let files = files.filter(|file| Some(file) != user.as_ref()).filter_map(|file| read(&file));
        let given =
            line.values("--settings").filter_map(|it| serde_json::from_str(it).ok().or_else(|| read(Path::new(it))));
        Settings { others: files.chain(given).collect(), user: user.as_deref().and_then(read).unwrap_or_default() }
    }

    fn all(&self) -> impl Iterator<Item = &Value> {
        self.others.iter().chain([&self.user])
    }
}

fn sets(settings: &Value, variable: &str) -> bool {
    !settings["env"][variable].is_null()
}
