//! Which servers are wrapped, and whether their taps can start.

use std::path::Path;

use rustix::fs::Access;

use super::{Finding, Setup, Status};
use crate::action::install;
use crate::host::config::{self, Change, ConfigFile, Launch, Server, Tap, Verdict};
use crate::net::http;
use crate::process;
use crate::store::foreign::{self, Method};
use crate::store::{Locations, StateDir};

const INSTALL: &str = "run `mcpops install`";

pub fn wrapping(setup: &Setup) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (place, file) in &setup.host_configs {
        let unreadable = |error: &anyhow::Error| {
            vec![Finding::fail(
                place.path.display(),
                format_args!("{error:#}"),
                "correct the file, then run `mcpops install`",
            )]
        };
        findings.extend(match file {
            Ok(file) => in_file(setup, file).unwrap_or_else(|error| unreadable(&error)),
            Err(error) => unreadable(error),
        });
    }
    if findings.is_empty() {
        findings.push(Finding::ok("no MCP servers", "none is in a host's config for this user or this project"));
    }
    findings
}

fn in_file(setup: &Setup, file: &ConfigFile) -> anyhow::Result<Vec<Finding>> {
    let ours = Tap::of(&setup.context)?;
    let rewrite = config::wrap(file, &ours)?;
    let install = if rewrite.changes().next().is_some() { how_to_install(file) } else { INSTALL.into() };
    let servers = file.servers();
    let findings = servers.iter().zip(&rewrite.verdicts).map(|(server, (label, verdict))| {
        let subject = format!("{label} in {}", file.place.path.display());
        match (server.launch().ok().filter(Launch::is_tapped), verdict) {
            (Some(launch), _) => {
                // Where `install` would not change this tap, running it is no fix.
                let fix = match verdict {
                    Verdict::Changed(_) => Some(install.as_str()),
                    Verdict::LeftAlone(why) => Some(why.as_str()),
                    Verdict::Unchanged => None,
                };
                let against_rules = bypassed_rule(file, server, &subject, &launch, fix);
                let exposed = exposure(&ours, file, server, &subject, &launch, fix);
                let own = tap(setup, &subject, &launch, verdict, fix.unwrap_or(&install));
                // Keep the first failure, or else the first finding.
                [against_rules, exposed].into_iter().flatten().rfold(own, |later, finding| {
                    if later.status == Status::Fail && finding.status != Status::Fail { later } else { finding }
                })
            }
            (None, _) if server.url().is_some_and(|url| is_proxy(setup, url)) => {
                Finding::ok(subject, "behind a running `mcpops proxy`")
            }
            (None, Verdict::LeftAlone(why)) => {
                let (cause, fix) = cause_and_fix(why);
                Finding::warn(subject, format_args!("not wrapped: {cause}"), fix)
            }
            (None, _) => Finding::warn(subject, "not wrapped", &install),
        }
    });
    Ok(findings.collect())
}

/// The fix for a file that `install` would change, with the same caveats as its plan.
pub fn how_to_install(file: &ConfigFile) -> String {
    let command = match file.is_tracked_by_git() {
        true => format!("run `mcpops install --tracked`, but {}", install::TRACKED),
        false => INSTALL.into(),
    };
    match file.check_replaceable() {
        Ok(Method::Rename) => command,
        Ok(Method::InPlace) => format!("{command}; {}, after a backup", foreign::IN_PLACE),
        Err(error) => format!("`mcpops install` cannot edit the file: {error:#}"),
    }
}

fn cause_and_fix(why: &str) -> (&str, &str) {
    why.rsplit_once("; ").unwrap_or((why, "wrap it by hand"))
}

fn bypassed_rule(
    file: &ConfigFile,
    server: &Server<'_>,
    subject: &str,
    launch: &Launch,
    fix: Option<&str>,
) -> Option<Finding> {
    let bypass = file.rules.bypassed_by(server, launch)?;
    let fix = fix.filter(|_| launch.server_start().is_some()).unwrap_or("unwrap it by hand, or change the rule");
    let status = if bypass.changes_outcome { Status::Fail } else { Status::Warn };
    Some(Finding { status, ..Finding::warn(subject, bypass.description, fix) })
}

fn exposure(
    ours: &Tap,
    file: &ConfigFile,
    server: &Server<'_>,
    subject: &str,
    launch: &Launch,
    fix: Option<&str>,
) -> Option<Finding> {
    let exposure = ours.environment.exposure(server, file.place.host, launch)?;
    let (status, effect) = match exposure.is_moved {
        true => (Status::Fail, "moves the tap to another state directory or config"),
        false => (Status::Warn, "also applies to the tap"),
    };
    let message = format!("its own {} {effect}: the tap lacks {}", exposure.cause, exposure.missing.join(", "));
    let fix = fix.filter(|_| launch.server_start().is_some()).unwrap_or("add what it lacks after `wrap`");
    Some(Finding { status, ..Finding::warn(subject, message, fix) })
}

/// The file that a tap must be able to read. With `--tap-env`, the default config need not exist.
pub fn required_config(launch: &Launch) -> Option<&str> {
    let is_default = |path: &str| Locations::default().config_path().is_some_and(|default| default == Path::new(path));
    launch.option("--config").filter(|path| launch.option("--tap-env").is_none() || !is_default(path))
}

fn is_proxy(setup: &Setup, url: &str) -> bool {
    let Some(port) = http::url(url).ok().filter(http::is_loopback).and_then(|url| url.port()) else { return false };
    setup.proxy_ports.get_or_init(|| proxy_ports(&setup.context.state)).contains(&port)
}

fn proxy_ports(state: &StateDir) -> Vec<u16> {
    let sessions =
        state.maybe_live_ids().unwrap_or_default().into_iter().filter_map(|id| state.session(&id).load().ok());
    sessions
        .flat_map(|session| session.taps)
        .filter_map(|tap| tap.port.filter(|_| process::is_alive(tap.process)))
        .collect()
}

/// Why a program with an absolute path cannot start, if it cannot.
pub fn cannot_start(program: &Path) -> Option<String> {
    let is_runnable = program.is_file() && rustix::fs::access(program, Access::EXEC_OK).is_ok();
    let fault = if program.exists() { "cannot be run" } else { "no longer exists" };
    (program.is_absolute() && !is_runnable).then(|| format!("cannot start: {} {fault}", program.display()))
}

fn tap(setup: &Setup, subject: &str, launch: &Launch, verdict: &Verdict, install: &str) -> Finding {
    let context = &setup.context;
    if let Some(fault) = cannot_start(Path::new(launch.program())) {
        return Finding::fail(subject, fault, install);
    }
    if let Some(path) = required_config(launch).filter(|path| path.starts_with('/') && !Path::new(path).exists()) {
        return Finding::fail(
            subject,
            format_args!("its config {path} no longer exists"),
            "restore it, or uninstall and install again",
        );
    }
    let its_own = Locations { state_dir: launch.option("--state-dir").map(Into::into), config: None };
    if let Some(state) = its_own.state().ok().filter(|state| *state != context.state) {
        let message = format!("wrapped, but it records in {}, so it does not show here", state.path().display());
        return Finding::warn(subject, message, "use that --state-dir, or uninstall and install again");
    }
    match verdict {
        Verdict::Changed(Change { forwarding: Some(forwarding), .. }) => {
            let variable = forwarding.variable;
            Finding::warn(
                subject,
                format_args!("wrapped, but without {variable} it cannot find the transcript"),
                install,
            )
        }
        Verdict::Changed(_) => Finding::warn(subject, "wrapped, but with another mcpops or another config", install),
        Verdict::LeftAlone(why) => {
            let (cause, fix) = cause_and_fix(why);
            Finding::warn(subject, format_args!("wrapped, but `install` cannot update its tap: {cause}"), fix)
        }
        Verdict::Unchanged => Finding::ok(subject, "wrapped"),
    }
}
