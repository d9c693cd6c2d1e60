//! What every action's subcommand shares: show the plan, get consent, run it, and print the outcome.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde_json::json;

use super::globals::ConfigUse;
use super::progress::ProgressBar;
use super::{Globals, naming, output};
use crate::action::Act;
use crate::backend::{Backend, Following};
use crate::domain::text::printable;
use crate::domain::view::plan::{Consent, Line, Plan, Request};

#[derive(Debug, clap::Args)]
pub struct Reason {
    /// Why you are doing this, for the audit log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

pub fn backend(globals: &Globals) -> anyhow::Result<Backend> {
    globals.backend(ConfigUse::Required, Following::Beats)
}

/// The backend for an action that must not wait for a broken config to be fixed.
pub fn urgent_backend(globals: &Globals) -> anyhow::Result<Backend> {
    globals.backend(ConfigUse::LastGood, Following::Beats)
}

/// Plans a request whose session may be named by the start of its id.
pub fn plan(backend: &Backend, mut request: Request, globals: &Globals) -> anyhow::Result<Plan> {
    let mut expansion = None;
    if let Some(typed) = request.session_mut() {
        let id = if globals.yes { naming::unconfirmed(backend, typed)? } else { backend.whole_id(typed)? };
        expansion = naming::expansion(typed, &id);
        *typed = id;
    }
    let mut plan = backend.plan(&request)?;
    plan.lines.splice(..0, expansion.map(Line::Text));
    Ok(plan)
}

/// Prints a plan as the command's result.
pub fn show(plan: &Plan, globals: &Globals) -> anyhow::Result<ExitCode> {
    if globals.json {
        output::json(
            &json!({"action": plan.request.verb(), "target": plan.request.target(), "plan": texts(&plan.lines)}),
        )?;
    } else {
        plan.lines.iter().try_for_each(output::line)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Gets consent, runs the plan and prints its outcome. `typed` is the value of `--confirm`, if one was given.
pub fn carry_out(
    operator: &dyn Act,
    plan: &Plan,
    typed: Option<&str>,
    reason: &Reason,
    globals: &Globals,
) -> anyhow::Result<ExitCode> {
    obtain_consent(plan, typed, globals)?;
    let bar = ProgressBar::new();
    let outcome = operator.execute(plan, reason.reason.as_deref(), &mut move |progress| bar.show(progress))?;
    // The action has run, so its status stands even if nobody reads the rest.
    _ = if globals.json {
        output::json(&json!({
            "action": plan.request.verb(),
            "target": plan.request.target(),
            "plan": texts(&plan.lines),
            "verified": outcome.verified,
            "summary": outcome.summary,
            "details": texts(&outcome.lines),
            "started": outcome.started,
        }))
    } else {
        outcome.lines.iter().try_for_each(output::line).and_then(|()| output::line(&outcome.summary))
    };
    Ok(output::status(!outcome.verified))
}

pub fn obtain_consent(plan: &Plan, typed: Option<&str>, globals: &Globals) -> anyhow::Result<()> {
    let expected = match &plan.consent {
        Consent::Typed(expected) => Some(expected.as_str()),
        Consent::Yes => None,
        Consent::Blocked { .. } => bail!("a check failed, so nothing was done"),
        Consent::Task => {
            bail!("{} read its task on stdin, which was not kept; pass it again with --task", plan.request.target())
        }
    };
    let is_given = if expected.is_some() { typed.is_some() } else { globals.yes };
    if !is_given && !io::stdin().is_terminal() {
        let flag = expected.map_or("--yes".to_owned(), |name| format!("--confirm {}", shell_words::quote(name)));
        bail!("there is no terminal to ask on, so nothing was done; pass {flag}");
    }
    if !is_given {
        plan.lines.iter().try_for_each(|line| writeln!(io::stderr(), "{line}"))?;
    }
    match expected {
        Some(expected) => {
            let answer = typed.map_or_else(
                || ask(&format!("{} Type {expected} to go on:", plan.title)),
                |typed| Ok(typed.to_owned()),
            )?;
            ensure!(answer == expected, "the confirmation `{answer}` is not `{expected}`, so nothing was done");
        }
        None => ensure!(
            is_given || matches!(ask(&format!("{} [y/N]", plan.title))?.to_lowercase().as_str(), "y" | "yes"),
            "cancelled; nothing was done"
        ),
    }
    if is_given && !globals.json {
        _ = plan.lines.iter().try_for_each(output::line);
    }
    Ok(())
}

pub fn ask(question: &str) -> io::Result<String> {
    write!(io::stderr(), "{} ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

fn texts(lines: &[Line]) -> Vec<String> {
    lines.iter().map(Line::to_string).collect()
}
