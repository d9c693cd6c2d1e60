//! The receipt of a purge, as JSON for programs and as Markdown for an auditor.

use std::io;
use std::path::PathBuf;

use serde::Serialize;

use super::content::folder_name;
use super::{StateDir, files};
use crate::domain::id::{Name, TenantId};
use crate::domain::text::{count, prefix, printable};
use crate::domain::time::{Time, rfc3339};

#[derive(Serialize)]
pub struct Receipt<'a> {
    pub tenant: TenantId,
    pub aliases: Vec<TenantId>,
    pub retired: bool,
    pub by: Name,
    pub machine: Name,
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub reason: Option<&'a str>,
    /// The patterns that were checked.
    pub job_configs: &'a [PathBuf],
    pub summary: &'a str,
    pub steps: Vec<Step>,
    pub remains: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Step {
    pub cache: String,
    /// Absent for a cache that purges itself.
    pub erased: Option<u64>,
    pub unit: Option<&'static str>,
    pub status: Status,
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Verified,
    NotVerified,
    Failed,
}

impl Step {
    pub fn in_words(&self) -> String {
        let erased = self.erased.zip(self.unit).map(|(erased, unit)| format!("erased {}; ", count(erased, unit)));
        let status = match self.status {
            Status::Verified => "verified",
            Status::NotVerified => "asked to purge, not verified",
            Status::Failed => "failed",
        };
        format!("{}: {}{status}.", self.cache, erased.unwrap_or_default())
    }
}

/// Outside text stays text in Markdown.
fn escaped(text: &str) -> String {
    let text = printable(text);
    text.chars().flat_map(|c| r"\`*_[]<>&~|".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn markdown(receipt: &Receipt<'_>, time: &str) -> String {
    let listed = |items: Vec<String>| if items.is_empty() { "none".to_owned() } else { items.join(", ") };
    let facts = [
        format!("Aliases: {}", listed(receipt.aliases.iter().map(ToString::to_string).collect())),
        format!("Who: {} on {}", receipt.by, receipt.machine),
        format!("When: {time}"),
        format!("Why: {}", receipt.reason.unwrap_or("no reason was given")),
        format!("Retired: {}", if receipt.retired { "yes" } else { "no" }),
        format!("Jobs checked: {}", listed(receipt.job_configs.iter().map(|at| at.display().to_string()).collect())),
    ];
    let item = |text: &str| format!("- {}\n", escaped(text));
    let step = |step: &Step| item(format!("{} {}", step.in_words(), step.remarks.join(" ")).trim_end());
    format!(
        "# Purge receipt: {}\n\n{}\n\n{}\n## Caches\n\n{}\n## What remains\n\n{}",
        escaped(receipt.tenant.as_str()),
        escaped(receipt.summary),
        facts.iter().map(|fact| item(fact)).collect::<String>(),
        receipt.steps.iter().map(step).collect::<String>(),
        receipt.remains.iter().map(|text| item(text)).collect::<String>(),
    )
}

/// Returns the path of the Markdown.
pub fn write(state: &StateDir, receipt: &Receipt<'_>) -> io::Result<PathBuf> {
    let json = serde_json::to_value(receipt)?;
    let stem = format!("{}-{}", prefix(&folder_name(&receipt.tenant), 200), receipt.time.0);
    let path = |extension| state.path().join("receipts").join(format!("{stem}.{extension}"));
    files::replace(&path("json"), format!("{json:#}\n").as_bytes())?;
    files::replace(&path("md"), markdown(receipt, json["time"].as_str().unwrap_or_default()).as_bytes())?;
    Ok(path("md"))
}
