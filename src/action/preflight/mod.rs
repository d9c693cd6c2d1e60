//! The pre-flight: checks servers' versions, tools, credentials and rate limits before an agent depends on them.

pub mod accept;
mod checks;
mod report;

pub use self::report::{Check, Report, Status};
use crate::config::ConfigError;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::text::{count, nearest};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::{Context, servers};

/// The servers to check: the named one, or else all that have a command or a URL in the config.
pub fn chosen(context: &Context, server: Option<&Name>) -> Result<Vec<Name>, ConfigError> {
    let reachable = || context.config.servers.iter().filter(|(_, server)| server.is_reachable()).map(|(name, _)| name);
    let Some(name) = server else { return Ok(reachable().cloned().collect()) };
    if context.config.server(name).is_reachable()
        || servers::baselines(&context.state, name).is_ok_and(|seen| !seen.is_empty())
    {
        return Ok(vec![name.clone()]);
    }
    let closest = nearest(name, reachable().map(Name::as_str));
    let hint = closest
        .map_or(format!("give [servers.{name}] a command or a url"), |closest| format!("did you mean `{closest}`?"));
    Err(ConfigError::new(format_args!("mcpops does not know how to reach a server `{name}`; {hint}")))
}

/// Checks the servers in parallel. Each failure files an incident.
pub fn check(context: &Context, servers: &[Name]) -> Vec<Report> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = servers.iter().map(|name| scope.spawn(move || checks::run(context, name))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

pub(super) fn plan(server: Option<&Name>, servers: &[Name]) -> anyhow::Result<Plan> {
    anyhow::ensure!(
        !servers.is_empty(),
        "no server in the config has a command or a url, so there is nothing to check"
    );
    Ok(Plan {
        request: Request::Preflight { server: server.cloned() },
        target: Fingerprint::of(servers.join("\n")),
        title: format!("Run the pre-flight of {}?", servers.join(", ")),
        lines: vec![Line::Text(
            "It connects by itself, lists the tools, and calls the auth probe if that is due.".to_owned(),
        )],
        consent: Consent::Yes,
    })
}

pub(super) fn run(context: &Context, servers: &[Name]) -> Outcome {
    let reports = check(context, servers);
    let mut lines = Vec::new();
    for report in &reports {
        lines.push(Line::Text(format!("{}: {}", report.server, report.status().as_str())));
        lines.extend(
            report
                .checks
                .iter()
                .map(|check| Line::Item(format!("{} {}: {}", check.name, check.status.as_str(), check.message))),
        );
    }
    let failed = reports.iter().filter(|report| report.status() == Status::Failed).count();
    let summary =
        format!("{} of {} passed the pre-flight.", reports.len() - failed, count(reports.len() as u64, "server"));
    Outcome::new(failed == 0, summary, lines)
}
