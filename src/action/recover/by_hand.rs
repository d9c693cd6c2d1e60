//! Recovery of a session that mcpops did not start: it writes the brief, and the operator starts the agent.

use std::path::Path;

use anyhow::Context as _;

use super::launch::{attempt, shown};
use crate::action::Target;
use crate::domain::event::Without;
use crate::domain::view::plan::{Line, Outcome};
use crate::host::{Input, Prepared, Restart};
use crate::store::{Context, files};
use crate::supervise::brief::Brief;

pub fn preview(target: &Target, without: &Without) -> anyhow::Result<Vec<Line>> {
    let id = &target.dir.id;
    if target.summary.is_job() {
        let lead = format!("{id} is a job with no process of its own, so this only writes its brief.");
        return Ok(vec![Line::Text(lead), as_new_job(target)]);
    }
    let lead =
        format!("{id} was not started by `mcpops run`, so this only writes its brief, for a command that you run:");
    let mut lines = vec![Line::Text(lead), Line::Item(command(target, without)?.0)];
    if target.summary.is_live {
        lines.push(Line::Warning(format!("{id} is still running; end it before you start another.")));
    }
    Ok(lines)
}

pub fn run(context: &Context, target: &Target, without: &Without, instructions: &str) -> anyhow::Result<Outcome> {
    let Target { dir, session, .. } = target;
    let brief = Brief::new(context, instructions, dir, session);
    let path = brief.save_to(dir, attempt(target).hand_over_brief()).context("cannot write the brief")?;
    let summary = format!("Wrote the brief of {} to {}. Nothing was started.", dir.id, path.display());
    if target.summary.is_job() {
        return Ok(Outcome::new(true, summary, vec![as_new_job(target)]));
    }
    let (command, prepared) = command(target, without)?;
    if let Some((file, text)) = prepared.file {
        files::replace(&file, text.as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let lead = match prepared.command.len() {
        1 => "Its options are not known, so no tool can be turned off; the brief only asks it not to use them. To start afresh".to_owned(),
        _ => format!("To start afresh {}", without.in_words()),
    };
    let lines = vec![Line::Text(format!("{lead}, add your usual options and the task to:")), Line::Item(command)];
    Ok(Outcome::new(true, summary, lines))
}

fn as_new_job(target: &Target) -> Line {
    let profile = &target.session.policy().profile;
    Line::Text(format!("To start afresh, use a new job name. Set other limits in [profiles.{profile}]."))
}

/// The command that restarts the agent, as a shell line and in its parts.
fn command(target: &Target, without: &Without) -> anyhow::Result<(String, Prepared)> {
    let (session, file) = (&target.session, attempt(target).hand_over_brief());
    let (link, directory) = (session.links.last(), session.opening.directory.as_deref());
    let program =
        link.map(|link| &link.host).or(session.opening.program.as_ref()).map_or("AGENT", |name| name.as_str());
    let restart = Restart {
        brief: "",
        brief_file: &file,
        without: Some(without),
        image_tools: &Vec::from_iter(session.image_tools.iter().cloned()),
        input: Input::Person,
        directory: directory.unwrap_or(Path::new(".")),
        link,
    };
    let prepared = restart.prepare(&[program.into()])?;
    let quoted = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
    let enter = directory.map(|directory| format!("cd {} && ", quoted(directory))).unwrap_or_default();
    Ok((format!("{enter}MCPOPS_BRIEF={} {}", quoted(&file), shown(&prepared)), prepared))
}
