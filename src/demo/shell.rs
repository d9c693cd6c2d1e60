//! `mcpops demo --shell`: bash in a temporary home, with scripted agents to start by hand. The guide is typed here.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::directory::{confined, fixture, write_past, write_scenario};
use super::{past, write_file};
use crate::store::Locations;

/// The agents that `demo-agent` runs. One with earlier runs is also a job of that name.
const AGENTS: &[(&str, &str)] = &[
    fixture!("shell/", "report"),
    fixture!("shell/", "prices"),
    fixture!("shell/", "mockups"),
    fixture!("shell/", "triage"),
    fixture!("shell/", "catalog"),
];

/// The shell's own commands, each with the body of its script. `$root` is the demo's directory, and `$agents` the list
/// of agents.
const COMMANDS: [(&str, &str); 3] = [
    (
        "demo-agent",
        r#"[ -f "$root/scenarios/$1.toml" ] || { echo "demo-agent: name one of $agents" >&2; exit 2; }
exec "$root/bin/mcpops" demo agent --hooks "$root/scenarios/$1.toml""#,
    ),
    ("demo-server", r#"exec "$root/bin/mcpops" demo server "$root/scenarios/$1.toml" "$2""#),
    ("demo-pager", r#"exec "$root/bin/mcpops" demo pager "$root/home/pages.txt""#),
];

/// Fills the directory, and returns the command that opens the shell in it.
pub fn prepare(root: &Path) -> Result<Command> {
    let home = root.join("home");
    let work = home.join("agency");
    let config = home.join(".config/mcpops/config.toml");
    write_file(&config, "")?;
    [&work, &root.join("tmp")].into_iter().try_for_each(fs::create_dir)?;
    let locations = Locations { state_dir: Some(home.join(".local/state/mcpops")), config: Some(config) };
    let scenarios = AGENTS.iter().map(|(name, text)| write_scenario(root, name, text)).collect::<Result<Vec<_>>>()?;
    let jobs = agents().zip(&scenarios);
    write_past(
        &locations,
        jobs.map(|(name, scenario)| past::Job { name, scenario, home: &home, work: &work, starts_now: false }),
    )?;

    let bin = root.join("bin");
    for (name, body) in COMMANDS {
        let script = format!("#!/bin/sh\nroot=${{0%/bin/*}} agents='{}'\n{body}\n", agents_in_words());
        write_file(&bin.join(name), &script)?;
        fs::set_permissions(bin.join(name), Permissions::from_mode(0o700))?;
    }
    symlink(std::env::current_exe()?, bin.join("mcpops"))?;
    let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = std::env::join_paths(std::iter::once(bin).chain(std::env::split_paths(&inherited)))?;

    let mut bash = confined("bash", root);
    bash.args(["--norc", "-i"]).env("PATH", path).env("PS1", "demo$ ").current_dir(work);
    Ok(bash)
}

pub fn agents() -> impl Iterator<Item = &'static str> {
    AGENTS.iter().map(|(name, _)| *name)
}

fn agents_in_words() -> String {
    Vec::from_iter(agents()).join(", ")
}

pub fn greet() -> io::Result<()> {
    writeln!(
        io::stdout(),
        "This is bash in a temporary home. `exit` removes it, and ends all that you started in it.\n\
         `demo-agent NAME` is a scripted agent: {}.",
        agents_in_words()
    )
}

/// A paging route for the shell: appends the text of the page on stdin to a file.
pub fn receive_page(file: &Path) -> Result<()> {
    let page: Value = serde_json::from_reader(io::stdin()).context("stdin holds no page")?;
    let text = page["text"].as_str().context("the page has no text")?;
    let mut file = fs::File::options().create(true).append(true).open(file)?;
    Ok(file.write_all(format!("{text}\n\n").as_bytes())?)
}
