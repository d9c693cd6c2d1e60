//! Whether each host has our hooks, and will run them.

use std::path::Path;

use super::servers::{cannot_start, how_to_install};
use super::{Finding, Setup};
use crate::action::install::hooks::{self as install, HookFile, Wanted};
use crate::host::Host;
use crate::host::config::{ConfigFile, Tap, hooks};
use crate::host::hook_setup::HookSetup;
use crate::store::Context;

/// What was found of one host's hooks.
pub struct Report {
    host: &'static str,
    findings: Vec<Finding>,
    /// The hooks are installed, and nothing is known to keep them from running.
    is_working: bool,
}

pub fn examine(context: &Context) -> Vec<Report> {
    let report = |HookFile { setup, place, file }| {
        let subject = format!("{} in {}", setup.title(), place.path.display());
        file.and_then(|file| in_file(context, setup, &file, &subject)).unwrap_or_else(|error| {
            let finding =
                Finding::fail(subject, format_args!("{error:#}"), "correct the file, then run `mcpops install`");
            Report { host: setup.name(), findings: vec![finding], is_working: false }
        })
    };
    install::files(&context.state).into_iter().map(report).collect()
}

pub fn findings(setup: &Setup) -> Vec<Finding> {
    setup.hooks.iter().flat_map(|report| report.findings.clone()).collect()
}

pub fn are_working(setup: &Setup, host: &dyn Host) -> bool {
    setup.hooks.iter().find(|report| report.host == host.name()).is_some_and(|report| report.is_working)
}

fn in_file(
    context: &Context,
    setup: &'static dyn HookSetup,
    file: &ConfigFile,
    subject: &str,
) -> anyhow::Result<Report> {
    let (wanted, installed) =
        (Wanted::of(setup, file, &Tap::of(context)?)?, hooks::installed(file.text(), setup.name())?);
    let rewrite = hooks::rewrite(Some(file.text()), setup.name(), &wanted.entries)?;
    let install = || how_to_install(file);
    let warn = |message: String| Finding::warn(subject, message, install());
    let is_installed = |event: &&str| installed.iter().any(|hook| hook.entry.event == *event);
    let missing: Vec<&str> = wanted.entries.iter().map(|it| it.event.as_str()).filter(|it| !is_installed(it)).collect();
    let too_new: Vec<&str> = wanted.left_out.iter().copied().filter(is_installed).collect();

    let mut findings = Vec::new();
    if installed.is_empty() {
        findings.push(warn("hooks are missing, so its own tools can be neither held nor refused".to_owned()));
    } else if let Some(fault) = installed.iter().find_map(|hook| cannot_start(Path::new(hook.launch.program()))) {
        findings.push(Finding::fail(subject, format_args!("its hooks {fault}"), install()));
    } else if let Some(version) = wanted.version.filter(|_| !too_new.is_empty()) {
        let message =
            format!("version {version} may ignore the whole file, as it has a hook for {}", too_new.join(", "));
        findings.push(Finding::fail(subject, message, install()));
    } else if !missing.is_empty() {
        findings.push(warn(format!("hooks are missing for {}", missing.join(", "))));
    } else if rewrite.has_changes() {
        findings.push(warn("its hooks have another mcpops, config, state directory or timeout".to_owned()));
    }
    let obstacles = setup.obstacles(&file.place.path, &installed).into_iter();
    findings.extend(obstacles.map(|it| Finding::warn(subject, format_args!("hooks are {}", it.cause), it.fix)));
    let is_working = findings.is_empty();
    if is_working {
        findings.push(Finding::ok(subject, "hooks are installed"));
        findings.extend(wanted.shortfall(setup).map(|(cause, fix)| Finding::warn(subject, cause, fix)));
    }
    Ok(Report { host: setup.name(), findings, is_working })
}
