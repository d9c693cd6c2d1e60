//! The pre-flight: checks servers' versions, tools, credentials and rate limits before an agent depends on them.

pub mod accept;
mod checks;

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use crate::config::ConfigError;
use crate::domain::event::contract::Change;
use crate::domain::event::detection::Kind;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::guard;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::text::{count, nearest};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::store::{Context, servers};

#[derive(Debug)]
pub struct Report {
    pub server: Name,
    pub version: Option<Name>,
    pub protocol: Option<Name>,
    pub checks: Vec<Check>,
    pub drift: Vec<Change>,
    /// How long a run should hold back, for the rate limit's sake.
    pub wait: Duration,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub category: Option<Kind>,
    /// May quote the server.
    pub message: String,
    pub advice: Option<String>,
    pub incident: Option<PathBuf>,
}

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Skipped,
    Ok,
    Warning,
    Failed,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Status::Skipped => "skipped",
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failed => "failed",
        }
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Check {
    fn new(name: &'static str, status: Status, message: impl Into<String>) -> Check {
        Check { name, status, category: None, message: message.into(), advice: None, incident: None }
    }

    /// A dead credential stops every run. Drift and a blocked version stop those whose taps would refuse calls.
    pub fn stops(&self, policy: &Policy) -> bool {
        let stops = |kind| kind == Kind::Auth || guard::response_to_server_fault(policy, kind) >= Response::Refuse;
        self.status == Status::Failed && self.category.is_some_and(stops)
    }
}

impl Report {
    pub fn status(&self) -> Status {
        self.checks.iter().map(|check| check.status).max().unwrap_or(Status::Skipped)
    }

    /// After its drift was accepted.
    pub fn accepted(&mut self) {
        for check in self.checks.iter_mut().filter(|check| check.category == Some(Kind::SchemaDrift)) {
            *check =
                Check::new(check.name, Status::Ok, format!("accepted {}", count(self.drift.len() as u64, "change")));
        }
    }
}

/// The one that is named, or else all that the config says how to reach.
pub fn chosen(context: &Context, server: Option<&Name>) -> Result<Vec<Name>, ConfigError> {
    let reachable = || context.config.servers.iter().filter(|(_, server)| server.is_reachable()).map(|(name, _)| name);
    let Some(name) = server else { return Ok(reachable().cloned().collect()) };
    if context.config.server(name).is_reachable()
        || servers::baselines(&context.state, name).is_ok_and(|seen| !seen.is_empty())
    {
        return Ok(vec![name.clone()]);
    }
    let closest =
        nearest(name, reachable().map(Name::as_str)).filter(|closest| strsim::jaro_winkler(name, closest) > 0.8);
    let hint = closest
        .map_or(format!("give [servers.{name}] a command or a url"), |closest| format!("did you mean `{closest}`?"));
    Err(ConfigError::new(format_args!("mcpops does not know how to reach a server `{name}`; {hint}")))
}

/// All at once. Each failure files its incident.
pub fn check(context: &Context, servers: &[Name]) -> Vec<Report> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = servers.iter().map(|name| scope.spawn(move || checks::run(context, name))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

pub(super) fn plan(context: &Context, server: Option<&Name>) -> anyhow::Result<Plan> {
    let servers = chosen(context, server)?;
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

pub(super) fn run(context: &Context, server: Option<&Name>) -> anyhow::Result<Outcome> {
    let reports = check(context, &chosen(context, server)?);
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
    Ok(Outcome::new(failed == 0, summary, lines))
}
