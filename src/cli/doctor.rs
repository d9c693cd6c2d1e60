//! `mcpops doctor`.

use std::process::ExitCode;

use super::{Globals, output};
use crate::action::doctor::{self, Finding, Status};
use crate::domain::text::count;

pub fn run(globals: &Globals) -> anyhow::Result<ExitCode> {
    let findings = doctor::examine(&globals.locations())?;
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
            [finding.status.as_str().into(), finding.check.into(), format!("{}: {}", finding.subject, finding.message)];
        let fix = finding.fix.as_ref().map(|fix| [String::new(), String::new(), format!("  fix: {fix}")]);
        [row].into_iter().chain(fix)
    });
    output::table(["STATUS", "CHECK", "FINDING"], rows)?;
    let total = |status| findings.iter().filter(|finding| finding.status == status).count() as u64;
    output::line(format_args!("{}, {}.", count(total(Status::Fail), "failure"), count(total(Status::Warn), "warning")))
}
