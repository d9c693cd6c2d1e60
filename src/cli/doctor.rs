//! `mcpops doctor`.

use std::process::ExitCode;

use super::{Globals, output};
use crate::config::{Config, Route};
use crate::console::Launch;
use crate::doctor::{self, Finding, Status};
use crate::domain::text::count;
use crate::domain::view::paging::{Delivery, Signal};
use crate::export::paging;
use crate::fleet;
use crate::store::{Context, clock, incidents};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also send a test page on every route
    #[arg(long)]
    test_page: bool,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let mut findings = doctor::examine(&globals.locations())?;
    if let Ok(context) = globals.context() {
        findings.extend(check_console(&context.config).into_iter().chain(check_fleet(&context.config)));
    }
    if args.test_page {
        findings
            .extend(test_pages(&globals.context()?).into_iter().map(|finding| Finding { check: "paging", ..finding }));
    }
    let printed = if globals.json { output::json(&findings) } else { print(&findings) };
    // A failed check stands even if nobody reads the rest.
    if findings.iter().any(|finding| finding.status == Status::Fail) {
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn check_console(config: &Config) -> Option<Finding> {
    let mistake = Launch::configure(config, None, false).err()?;
    let finding = Finding::fail("[console]", format_args!("{mistake:#}"), "correct it, or the console will not open");
    Some(Finding { check: "console", ..finding })
}

fn check_fleet(config: &Config) -> Option<Finding> {
    let finding = match fleet::probe(config.fleet.as_ref()?) {
        Ok(address) => Finding::ok("NATS", format_args!("{address} takes this login")),
        Err(error) => {
            Finding::fail("NATS", format_args!("{error:#}"), "the guards work without it, but the fleet does not")
        }
    };
    Some(Finding { check: "fleet", ..finding })
}

fn test_pages(context: &Context) -> Vec<Finding> {
    let (symptom, advice) = ("Someone ran `mcpops doctor --test-page`.".to_owned(), "Nothing is wrong.".to_owned());
    let notice = incidents::notice(
        format!("test-{}", clock::now().0),
        "a test page from mcpops".to_owned(),
        "test",
        symptom,
        advice,
    );
    let try_route = |(index, route): (usize, &Route)| {
        let name = format!("route {} ({})", index + 1, route.kind());
        match paging::deliver(route, &notice, Signal::Trigger, false) {
            Delivery::Sent => Finding::ok(name, "it took the test page"),
            Delivery::Rejected(cause) | Delivery::Failed { cause, .. } => {
                Finding::fail(name, cause, "check its address and its key")
            }
        }
    };
    match &context.config.paging.routes[..] {
        [] => {
            vec![Finding::fail("test page", "there is no route to send it on", "add [[paging.routes]] to the config")]
        }
        routes => routes.iter().enumerate().map(try_route).collect(),
    }
}

fn print(findings: &[Finding]) -> std::io::Result<()> {
    let rows = findings.iter().flat_map(|finding| {
        let row =
            [finding.status.as_str().into(), finding.check.into(), format!("{}: {}", finding.subject, finding.message)];
        let fix = finding.fix.as_ref().map(|fix| [String::new(), String::new(), format!("  fix: {fix}")]);
        [row].into_iter().chain(fix)
    });
    output::table(["STATUS", "CHECK", "FINDING"], rows)?;
    let total = |status| findings.iter().filter(|finding| finding.status == status).count() as u64;
    output::line(format_args!("{}, {}.", count(total(Status::Fail), "failure"), count(total(Status::Warn), "warning")))
}
