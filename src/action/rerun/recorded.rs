//! The `mcpops run` command that repeats a recorded run, or the reason why it cannot be repeated faithfully.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};

use super::advice_on_command;
use crate::action::Target;
use crate::domain::event::Opening;
use crate::domain::id::SessionId;
use crate::domain::view::plan::Line;
use crate::process;
use crate::store::Context;
use crate::store::launch::{Attempt, Launch, Stdin};

/// The command, its working directory, and the plan's lines.
pub fn start_of(
    context: &Context,
    past: &Target,
    job: &SessionId,
) -> anyhow::Result<(Vec<String>, PathBuf, Vec<Line>)> {
    let (id, instead) = (&past.dir.id, advice_on_command(job));
    ensure!(
        past.session.opening.supervisor.is_some(),
        "{id} was not started by `mcpops run`, so its command is not known; {instead}"
    );
    // A retry ran on half the limits and with a brief, so its first attempt is what is repeated.
    let dir = past.summary.recovery_of.as_ref().map_or_else(|| past.dir.clone(), |first| context.state.session(first));
    let gone = || format!("the command of {id} was purged, pruned or never saved; {instead}");
    let opening = dir.opened().with_context(gone)?.opening;
    let launch = Attempt::of(&dir, opening.tenant.as_ref()).load().with_context(gone)?;
    ensure!(launch.is_exact, "the command of {id} held a secret, which was not kept; {instead}");
    ensure!(launch.stdin != Stdin::Data, "{id} was given input on stdin, which was not kept; {instead}");
    let missing = launch.missing_variables().join(", ");
    ensure!(missing.is_empty(), "{id} had variables that are not set here: {missing}; set them, or {instead}");
    let directory = opening.directory.clone().filter(|directory| directory.is_dir());
    let directory = directory.with_context(|| format!("the working directory of {id} is gone; {instead}"))?;

    let mut arguments = vec!["run".to_owned(), format!("--session={job}")];
    arguments.extend(opening.tenant.iter().map(|tenant| format!("--tenant={tenant}")));
    arguments.extend(launch.options.clone().unwrap_or_else(|| options_in(&opening, &launch)));
    arguments.extend(launch.done_when.iter().map(|goal| format!("--done-when={goal}")));
    // An option is passed as one word, in case its value starts with a dash, and shown as people type it.
    let shown = shell_words::join(arguments.iter().flat_map(|option| option.splitn(2, '=')));
    let shown = format!("mcpops {shown} -- {}", shell_words::join(&launch.command));
    arguments.extend(["--".to_owned()].into_iter().chain(launch.command.iter().cloned()));
    let lead = format!(
        "Starts a new run, detached, in {}, with your environment (in a fleet, that of its `watch`):",
        directory.display()
    );
    let mut lines = vec![Line::Text(lead), Line::Item(shown)];
    lines.extend(warnings(past, &launch).map(Line::Warning));

    let mut command = vec![process::own_program()?.display().to_string()];
    command.push(format!("--state-dir={}", context.state.path().display()));
    if let Some(config) = &opening.config {
        ensure!(config.is_file(), "the config of {id}, {}, is gone; {instead}", config.display());
    }
    command
        .extend(opening.config.as_deref().or(context.config_path()).map(|path| format!("--config={}", path.display())));
    Ok(([command, arguments].concat(), directory, lines))
}

/// The options that give a run the limits that it opened with, for a launch that does not list its own.
fn options_in(opening: &Opening, launch: &Launch) -> Vec<String> {
    let policy = &opening.policy;
    let options = [
        Some(format!("--profile={}", policy.profile)),
        policy.max_iterations.map(|cap| format!("--max-iterations={cap}")),
        policy.max_cost.map(|ceiling| format!("--max-cost={}", ceiling.dollars())),
        policy.max_turns.map(|cap| format!("--max-turns={cap}")),
        policy.max_minutes.map(|limit| format!("--max-minutes={}", limit.number())),
        Some(format!("--meter={}", if opening.metered { "on" } else { "off" })),
        launch.no_hooks.then(|| "--no-hooks".to_owned()),
    ];
    options.into_iter().flatten().collect()
}

fn warnings(past: &Target, launch: &Launch) -> impl Iterator<Item = String> {
    let id = &past.dir.id;
    let made_calls = past.summary.iterations + past.summary.builtin_calls > 0;
    // The new run takes over the session's id, so the command names the past one by its lasting id.
    let run = &past.summary.run_id;
    let warnings = [
        made_calls.then(|| format!("it starts from the beginning, and may repeat what `mcpops writes {run}` lists.")),
        (launch.stdin == Stdin::Terminal).then(|| format!("{id} had a terminal, and the new run has none.")),
        (launch.stdin == Stdin::Idle).then(|| format!("{id} had an open pipe on stdin, and the new run has no input.")),
    ];
    warnings.into_iter().flatten()
}
