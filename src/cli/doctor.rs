//! `mcpops doctor`.

use std::process::ExitCode;

use super::{Globals, output};
use crate::doctor::{self, Finding, Status};
use crate::domain::text::count;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also send a test page through every route in the config; on PagerDuty this opens a real alert
    #[arg(long)]
    test_page: bool,
}

pub fn run(args: &Args, globals: &Globals) -> anyhow::Result<ExitCode> {
    let mut findings = doctor::examine(&globals.locations())?;
    if args.test_page {
        findings.extend(doctor::test_pages(&globals.context()?));
    }
    let printed = if globals.json { output::json(&findings) } else { print(&findings) };
    // A failed check stands even if nobody reads the rest.
    if findings.iter().any(|finding| finding.status == Status::Fail) {
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn print(findings: &[Finding]) -> std::io::Result<()> {
    let rows = findings.iter().flat_map(|finding| {
        let row =
            [finding.status.to_string(), finding.check.into(), format!("{}: {}", finding.subject, finding.message)];
        let fix = finding.fix.as_ref().map(|fix| [String::new(), String::new(), format!("  fix: {fix}")]);
        [row].into_iter().chain(fix)
    });
    output::table(["STATUS", "CHECK", "FINDING"], rows)?;
    let total = |status| findings.iter().filter(|finding| finding.status == status).count() as u64;
    output::line(format_args!("{}, {}.", count(total(Status::Fail), "failure"), count(total(Status::Warn), "warning")))
}
