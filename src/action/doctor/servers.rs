//! Which servers are wrapped, and whether their taps can start.

use std::path::Path;

use rustix::fs::Access;

use super::{Finding, Setup};
use crate::action::install;
use crate::host::config::{self, ConfigFile, Launch, Verdict};
use crate::net::http;
use crate::process;
use crate::store::{Locations, StateDir};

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
    let rewrite = config::wrap(file, &install::tap(&setup.context)?)?;
    let is_tracked = rewrite.changes().next().is_some() && file.is_tracked_by_git();
    let install = if is_tracked {
        format!("run `mcpops install --tracked`, but {}", install::TRACKED)
    } else {
        "run `mcpops install`".into()
    };
    let servers = file.servers();
    let findings = servers.iter().zip(&rewrite.verdicts).map(|(server, (label, verdict))| {
        let subject = format!("{label} in {}", file.place.path.display());
        match (server.launch().ok().filter(Launch::is_tapped), verdict) {
            (Some(launch), _) => tap(setup, &subject, &launch, verdict, &install),
            (None, _) if server.url().is_some_and(|url| is_proxy(setup, url)) => {
                Finding::ok(subject, "behind a running `mcpops proxy`")
            }
            (None, Verdict::LeftAlone(why)) => {
                let (cause, fix) = why.split_once("; ").unwrap_or((why, "wrap it by hand"));
                Finding::warn(subject, format_args!("not wrapped: {cause}"), fix)
            }
            (None, _) => Finding::warn(subject, "not wrapped", &install),
        }
    });
    Ok(findings.collect())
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

fn tap(setup: &Setup, subject: &str, launch: &Launch, verdict: &Verdict, install: &str) -> Finding {
    let (context, program) = (&setup.context, Path::new(launch.program()));
    if program.is_absolute() && (!program.is_file() || rustix::fs::access(program, Access::EXEC_OK).is_err()) {
        let fault = if program.exists() { "cannot be run" } else { "no longer exists" };
        return Finding::fail(subject, format_args!("cannot start: {} {fault}", program.display()), install);
    }
    if let Some(path) = launch.option("--config").filter(|path| path.starts_with('/') && !Path::new(path).exists()) {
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
        Verdict::Changed(change) if change.changes_codex_home => {
            Finding::warn(subject, "wrapped, but without CODEX_HOME it cannot find the transcript", install)
        }
        Verdict::Changed(_) => Finding::warn(subject, "wrapped, but with another mcpops or another config", install),
        _ => Finding::ok(subject, "wrapped"),
    }
}
