//! Reports which guards can act on each host and session.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::servers::required_config;
use super::{Finding, Setup, hooks};
use crate::action::Target;
use crate::domain::state::hooks::ends_turns;
use crate::domain::text::count;
use crate::host::config::{ConfigFile, Environment, Launch, Server};
use crate::host::{HOSTS, Host};
use crate::store::{Context, Locations};

pub fn supervised(setup: &Setup) -> Vec<Finding> {
    let finding = |limits| {
        Finding::ok(
            "mcpops run",
            format_args!("supervised: guards can refuse, hold, kill and recover; unattended, at {limits}"),
        )
    };
    setup.context.config.policy("unattended").iter().map(|policy| finding(policy.limits_in_words())).collect()
}

pub fn hosts(setup: &Setup) -> Vec<Finding> {
    HOSTS.iter().flat_map(|host| of_host(setup, *host)).collect()
}

fn of_host(setup: &Setup, host: &dyn Host) -> Vec<Finding> {
    let files = setup
        .host_configs
        .iter()
        .filter_map(|(place, file)| file.as_ref().ok().filter(|_| place.host.name() == host.name()));
    let files: Vec<&ConfigFile> = files.collect();
    let servers: Vec<_> = files.iter().flat_map(|file| file.servers()).collect();
    // A tap that gets another config through its server's environment does not count as coverage.
    let environment = Environment::of_this_process(Vec::new());
    let tap_of = |server: &Server<'_>| {
        let is_moved = |tap: &Launch| environment.exposure(server, host, tap).is_some_and(|it| it.is_moved);
        server.launch().ok().filter(|launch| launch.is_tapped() && !is_moved(launch))
    };
    let taps: Vec<Launch> = servers.iter().filter_map(tap_of).collect();
    let name = host.title();
    let hooked = hooks::are_working(setup, host).then(|| {
        let spending = if ends_turns(host.name()) { "and end its turn" } else { "but not end its turn" };
        format!("hooked: guards can refuse and hold its built-in and MCP calls, {spending}")
    });
    if taps.is_empty() {
        if let Some(message) = hooked {
            return vec![Finding::ok(name, message)];
        }
        let fix = "wrap its servers with `mcpops install`";
        return match (host.has_transcripts(), servers.is_empty()) {
            (true, _) if !files.is_empty() => {
                let message = "observed: its transcript shows cost and errors, but guards can only alert";
                vec![Finding::warn(name, message, format_args!("{fix}, or start it with `mcpops run`"))]
            }
            (false, false) => vec![Finding::warn(name, "not seen at all: it has no tap and no transcript", fix)],
            _ => Vec::new(),
        };
    }
    let cost = if host.has_transcripts() { "cost comes from its transcript" } else { "cost is unknown" };
    let share = format!("{} of {}", taps.len(), count(servers.len() as u64, "server"));
    let reach = hooked
        .map_or(": guards can refuse and hold those calls, but not stop model spending".to_owned(), |it| {
            format!(", and {it}")
        });
    let message = format!("tapped on {share}{reach}; {cost}");
    let profiles: BTreeSet<_> =
        taps.iter().map(|tap| (tap.option("--profile").unwrap_or("interactive"), required_config(tap))).collect();
    let faults = profiles.into_iter().filter_map(|(profile, config)| ceiling(setup, host, profile, config));
    [Finding::ok(name, message)].into_iter().chain(faults).collect()
}

/// Reports a profile that is missing, or whose cost ceiling cannot be enforced. `config` is the tap's own config file,
/// if it names one.
fn ceiling(setup: &Setup, host: &dyn Host, profile: &str, config: Option<&str>) -> Option<Finding> {
    let config = match config {
        Some(path) => Context::load(&Locations { config: Some(Path::new(path).into()), state_dir: None }).ok()?.config,
        None if setup.config_error.is_some() => return None,
        None => Arc::clone(&setup.context.config),
    };
    match config.policy(profile) {
        Err(error) => {
            Some(Finding::fail(host.title(), error, "add the profile to the config, or correct the tap's --profile"))
        }
        Ok(policy) => policy.max_cost.filter(|_| !host.has_transcripts()).map(|ceiling| {
            let message =
                format!("the {ceiling} ceiling of profile `{profile}` is not enforced: this host has no cost source");
            Finding::fail(
                host.title(),
                message,
                "give its taps a --profile with max_cost_usd = \"off\" and a max_iterations",
            )
        }),
    }
}

pub fn live_sessions(setup: &Setup) -> Vec<Finding> {
    let ids = setup.context.state.maybe_live_ids().unwrap_or_default();
    let summaries = ids.iter().filter_map(|id| Some(Target::load(&setup.context, id).ok()?.summary));
    let unpriced = summaries.filter(|summary| summary.is_live && summary.iterations > 0 && summary.cost.is_none());
    unpriced
        .filter_map(|summary| {
            let message =
                format!("its {} ceiling is not enforced: no cost has been reported", summary.policy.max_cost?);
            Some(Finding::warn(
                format_args!("session {}", summary.id),
                message,
                "start the agent with `mcpops run --meter on`, and have it take its base URL from the environment",
            ))
        })
        .collect()
}
