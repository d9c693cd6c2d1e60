//! A retry whose first supervisor has gone. It runs detached, in the operator's environment.

use std::process::{Command, Stdio};

use anyhow::{Context as _, ensure};

use super::launch::{START_TIMEOUT, attempt, has_started};
use crate::action::{Target, wait_until};
use crate::domain::view::plan::Line;
use crate::process;
use crate::store::launch::{Launch, Stdin};
use crate::store::{Context, SessionDir, files};

pub fn preview(target: &Target, launch: &Launch) -> anyhow::Result<Vec<Line>> {
    let id = &target.dir.id;
    ensure!(
        launch.is_exact,
        "the command of {id} held a secret, which was not kept; start it again yourself: {}",
        shell_words::join(&launch.command)
    );
    let directory = target.session.opening.directory.as_ref().filter(|directory| directory.is_dir());
    let directory = directory.with_context(|| format!("the working directory of {id} is gone; start a new run"))?;
    let mut lines = vec![
        Line::Text(format!(
            "Its `mcpops run` has exited, so the retry runs in the background in {}. It gets your environment, or with \
             --fleet that of `watch`.",
            directory.display()
        )),
        Line::Text(format!("Its output goes to {}.", attempt(target).retry_log().display())),
    ];
    let missing = launch.missing_variables();
    if !missing.is_empty() {
        lines.push(Line::Warning(format!("the first run had these variables, and you do not: {}", missing.join(", "))));
    }
    if launch.stdin == Stdin::Terminal {
        lines.push(Line::Warning("the first run had a terminal, and the retry has none.".to_owned()));
    }
    Ok(lines)
}

/// Starts the retry's supervisor, and waits for its agent. Returns whether that supervisor has already exited.
pub fn start(context: &Context, target: &Target, retry: &SessionDir) -> anyhow::Result<bool> {
    let (first, opening) = (attempt(target), &target.session.opening);
    let launch = first.load()?;
    preview(target, &launch)?;
    let log = files::open_append(&first.retry_log())?;
    let mut command = Command::new(process::own_program()?);
    command.arg("--state-dir").arg(context.state.path());
    if let Some(config) = opening.config.as_deref().filter(|config| config.exists()).or(context.config_path()) {
        command.arg("--config").arg(config);
    }
    command.args(["run", "--retry-of", target.dir.id.as_str()]);
    command.args(launch.done_when.iter().map(|goal| format!("--done-when={goal}"))).arg("--").args(&launch.command);
    command.current_dir(opening.directory.as_deref().context("no working directory")?);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let mut child = process::detach(&mut command).spawn().context("cannot start the retry")?;
    let reaper = std::thread::spawn(move || child.wait());
    wait_until(START_TIMEOUT, || has_started(retry) || reaper.is_finished());
    Ok(reaper.is_finished())
}
