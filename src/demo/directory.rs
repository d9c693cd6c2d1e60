//! The demo's directory: its scenarios, config, home, state, caches and working directories.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::{Map, Value};

use super::scenario::{Scenario, fill_strings};
use super::{inherited, past, write_file};
use crate::config::prices::Prices;
use crate::store::budgets::Access;
use crate::store::budgets::repair::{self, Extent};
use crate::store::{Context, Locations};

/// A scenario's name and text, from `fixtures/demo` or a folder in it.
macro_rules! fixture {
    ($name:literal) => {
        fixture!("", $name)
    };
    ($folder:literal, $name:literal) => {
        ($name, include_str!(concat!("../../fixtures/demo/", $folder, $name, ".toml")))
    };
}
pub(super) use fixture;

/// The scenarios. Each is one job, named as its file.
const FIXTURES: &[(&str, &str)] = &[
    fixture!("design-mockups"),
    fixture!("intel-scrape"),
    fixture!("weekly-refresh"),
    fixture!("spring-launch"),
    fixture!("api-refactor"),
    fixture!("final-export"),
    fixture!("order-sync"),
    fixture!("nightly-report"),
    fixture!("fix-login-test"),
    fixture!("ticket-triage"),
];

/// The only variables that the demo inherits. None holds a key, a proxy or a path to real state.
const KEPT_VARIABLES: [&str; 11] =
    ["PATH", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "SUDO_USER"];

pub struct Directory {
    root: PathBuf,
    mcpops: PathBuf,
    pub sessions: Vec<Session>,
}

pub struct Session {
    pub id: &'static str,
    pub scenario: PathBuf,
    run_flags: Vec<String>,
    has_hooks: bool,
}

impl Directory {
    pub fn build(root: &Path) -> Result<Directory> {
        let mut directory = Directory { root: root.to_owned(), mcpops: std::env::current_exe()?, sessions: Vec::new() };
        let mut config = Value::Object(Map::new());
        let mut jobs = Vec::new();
        for (id, text) in FIXTURES {
            let scenario = write_scenario(root, id, text)?;
            let settings = &scenario.demo;
            merge(&mut config, settings.config.clone().into());
            fs::create_dir_all(directory.work(id))?;
            let tenant = settings.tenant.as_ref().map(|tenant| format!("--tenant={tenant}"));
            let run_flags = tenant
                .into_iter()
                .chain([format!("--profile={}", settings.profile)])
                .chain(settings.run.clone())
                .collect();
            directory.sessions.extend((!settings.only_past).then_some(Session {
                id,
                scenario: scenario_path(root, id),
                run_flags,
                has_hooks: !settings.without_hooks,
            }));
            jobs.push((*id, scenario, directory.work(id)));
        }
        let paths = [("root", root), ("mcpops", &directory.mcpops)];
        fill_strings(
            &mut config,
            &Map::from_iter(paths.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into()))),
        );
        write_file(&root.join("config.toml"), &toml::to_string(&config)?)?;
        for name in ["home", "tmp", "logs"] {
            fs::create_dir(root.join(name))?;
        }
        let locations = Locations { state_dir: Some(root.join("state")), config: Some(root.join("config.toml")) };
        let home = &root.join("home");
        let jobs = jobs.iter().map(|(name, scenario, work)| past::Job {
            name,
            scenario,
            home,
            work,
            starts_now: !scenario.demo.only_past,
        });
        write_past(&locations, jobs)?;
        Ok(directory)
    }

    /// `mcpops`, confined to this directory.
    pub fn mcpops(&self) -> Command {
        let mut command = confined(&self.mcpops, &self.root);
        command.arg("--state-dir").arg(self.root.join("state")).arg("--config").arg(self.root.join("config.toml"));
        command
    }

    /// The session's agent under `mcpops run`, away from the terminal.
    pub fn run(&self, session: &Session) -> Result<Command> {
        let log = File::create(self.log(session.id))?;
        let mut command = self.mcpops();
        command.args(["run", "--session", session.id, "--meter", "on"]).args(&session.run_flags);
        command
            .arg("--")
            .arg(&self.mcpops)
            .args(["demo", "agent"])
            .args(session.has_hooks.then_some("--hooks"))
            .arg(&session.scenario);
        command.current_dir(self.work(session.id)).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    pub fn log(&self, session: &str) -> PathBuf {
        self.root.join(format!("logs/{session}.log"))
    }

    fn work(&self, session: &str) -> PathBuf {
        self.root.join("work").join(session)
    }
}

/// A program with the demo's home and temporary directory, and none of the user's keys.
pub fn confined(program: impl AsRef<OsStr>, root: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(inherited(&KEPT_VARIABLES));
    command.env("HOME", root.join("home")).env("TMPDIR", root.join("tmp"));
    command
}

pub fn scenario_path(root: &Path, name: &str) -> PathBuf {
    root.join(format!("scenarios/{name}.toml"))
}

/// Writes a scenario and the files that it brings.
pub fn write_scenario(root: &Path, name: &str, text: &str) -> Result<Scenario> {
    let path = scenario_path(root, name);
    write_file(&path, text)?;
    let scenario = Scenario::load(&path)?;
    for (path, text) in &scenario.demo.files {
        write_file(&root.join(path), text)?;
    }
    Ok(scenario)
}

/// Writes the earlier runs of those jobs that have any.
pub fn write_past<'a>(locations: &Locations, jobs: impl Iterator<Item = past::Job<'a>>) -> Result<()> {
    let context = Context::load(locations)?;
    let prices = Prices::load(&context.config.prices)?;
    for job in jobs {
        job.scenario.demo.past.iter().try_for_each(|runs| past::write(&context, &prices, &job, runs))?;
    }
    // The runs were written only to journals, and `mcpops budgets` would report that the ledger lacks their costs.
    repair::check(&context.state, Extent::All, Access::Write);
    Ok(())
}

/// Merges config values: tables key by key, and lists end to end.
fn merge(into: &mut Value, addition: Value) {
    match (into, addition) {
        (Value::Object(table), Value::Object(members)) => {
            for (key, value) in members {
                merge(table.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(list), Value::Array(items)) => list.extend(items),
        (into, addition) => *into = addition,
    }
}
