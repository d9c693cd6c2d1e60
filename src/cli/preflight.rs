//! `mcpops preflight`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Globals, act, output};
use crate::action::preflight::{self, Report, Status};
use crate::action::{Act, Operator};
use crate::config::ConfigError;
use crate::domain::id::Name;
use crate::domain::text::printable;
use crate::domain::view::plan::Request;
use crate::store::Context;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mcpops preflight style-guide --accept --reason \"the job now sends UUIDs\"")]
pub struct Args {
    /// The server's name in the config [default: every server that has a `command` or a `url` there]
    server: Option<Name>,
    /// Accept the server's tools as they are now, and report later changes against them
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    reason: act::Reason,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    if globals.fleet {
        let fleet = act::backend(globals)?;
        let server =
            args.server.clone().ok_or_else(|| ConfigError::new("with --fleet, name one server, as MACHINE/SERVER"))?;
        let request =
            if args.accept { Request::AcceptDrift { server } } else { Request::Preflight { server: Some(server) } };
        let globals = globals.with_yes(globals.yes || !args.accept);
        return act::carry_out(&fleet, &fleet.plan(&request)?, None, &args.reason, &globals);
    }
    let context = globals.context()?;
    let mut reports = preflight::check(&context, &preflight::chosen(&context, args.server.as_ref())?);
    for report in reports.iter_mut().filter(|_| args.accept) {
        accept(&context, report, args, globals)?;
    }
    if globals.json {
        output::json(&reports.iter().map(as_json).collect::<Vec<_>>())?;
    } else if reports.is_empty() {
        output::note("no server in the config has a command or a url, so there is nothing to check");
    } else {
        print(&reports)?;
    }
    if reports.iter().any(|report| report.status() == Status::Failed) {
        return Ok(ExitCode::FAILURE);
    }
    count_down(&reports);
    Ok(ExitCode::SUCCESS)
}

/// Accepts a server's drift. `--accept` is consent enough in a script; on a terminal, the diff is confirmed first.
fn accept(context: &Context, report: &mut Report, args: &Args, globals: &Globals) -> anyhow::Result<()> {
    let pending = preflight::accept::pending(context, &report.server)?;
    if pending.is_empty() {
        return Ok(());
    }
    let operator = Operator::new(context.clone(), false);
    let plan = operator.plan(&Request::AcceptDrift { server: report.server.clone() })?;
    if io::stdin().is_terminal() && !globals.yes {
        act::obtain_consent(&plan, None, globals)?;
    }
    let outcome = operator.execute(&plan, args.reason.reason.as_deref(), &mut |_| {})?;
    ensure!(outcome.verified, outcome.summary);
    for line in &outcome.lines {
        output::note(line);
    }
    report.drift = pending;
    report.accepted();
    Ok(())
}

pub fn count_down(reports: &[Report]) {
    let Some(Report { server, wait, .. }) = reports.iter().max_by_key(|report| report.wait) else { return };
    let (end, is_terminal, mut is_first) = (Instant::now() + *wait, io::stderr().is_terminal(), true);
    while let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
        let seconds = left.as_secs_f64().ceil() as u64;
        let line = format!("waiting {seconds} s for the rate limit of {}", printable(server));
        if is_terminal {
            _ = write!(io::stderr(), "\r\x1b[Kmcpops: {line}");
        } else if std::mem::take(&mut is_first) || seconds.is_multiple_of(10) {
            output::note(line);
        }
        std::thread::sleep(left.saturating_sub(Duration::from_secs(seconds - 1)));
    }
    if is_terminal && !wait.is_zero() {
        _ = write!(io::stderr(), "\r\x1b[K");
    }
}

fn print(reports: &[Report]) -> io::Result<()> {
    let rows = reports.iter().flat_map(|report| {
        report.checks.iter().map(|check| {
            let category = output::or_dash(check.category.map(|kind| kind.as_str()));
            [
                report.server.to_string(),
                check.name.to_owned(),
                check.status.as_str().to_owned(),
                category,
                check.message.clone(),
            ]
        })
    });
    output::table(["SERVER", "CHECK", "RESULT", "CATEGORY", "DETAIL"], rows)?;
    for report in reports {
        let mut advice: Vec<String> = report.checks.iter().filter_map(|check| check.advice.clone()).collect();
        advice.dedup();
        let lines: Vec<String> = report.drift.iter().map(|change| change.labelled()).chain(advice).collect();
        if !lines.is_empty() {
            output::line("")?;
            output::line(format_args!("{}:", report.server))?;
            lines.iter().try_for_each(|line| output::line(format_args!("  {line}")))?;
        }
    }
    Ok(())
}

fn as_json(report: &Report) -> Value {
    json!({
        "server": report.server,
        "status": report.status(),
        "version": report.version,
        "protocol": report.protocol,
        "checks": report.checks,
        "drift": report.drift,
        "wait_seconds": report.wait.as_secs_f64().ceil() as u64,
    })
}
