//! The receipt of a purge, as JSON for programs and as Markdown for an auditor.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::tenant_name::folder_name;
use super::{StateDir, files};
use crate::config::ConfigPath;
use crate::domain::id::{Fingerprint, MachineId, Name, SessionId, TenantId};
use crate::domain::text::{count, prefix, printable};
use crate::domain::time::{Time, rfc3339};

const FLEET_SUFFIX: &str = "-fleet";
const VERIFIED: &str =
    "\"Verified\" means that the place was searched again afterwards, and held nothing of the tenant.";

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
    /// The patterns of the job configs that were checked.
    pub job_configs: &'a [ConfigPath],
    pub summary: &'a str,
    pub steps: Vec<Step>,
    pub remains: Vec<String>,
    /// The hosts' conversations that the tenant had a part in, whose transcripts must not be quoted.
    pub conversations: Vec<SessionId>,
    pub marks: &'a Marks,
}

/// A part of a conversation that is the same in its forks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub fingerprint: Fingerprint,
    /// The conversation that has the mark holds the original's history up to this time, at least.
    pub at: Time,
}

/// The marks by which the forks of a tenant's conversations are recognised, also later forks. Each has the time at which
/// the tenant's part began, since a fork from before then holds nothing of the tenant's.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    /// From the conversations that the receipt lists.
    pub own: BTreeMap<Fingerprint, Time>,
    /// From those that only hold a call for the tenant.
    pub calling: BTreeMap<Fingerprint, Time>,
}

#[derive(Serialize)]
pub struct Step {
    pub cache: String,
    /// How many entries were erased. Absent for a cache that purges itself.
    pub erased: Option<u64>,
    pub unit: Option<&'static str>,
    pub status: Status,
    pub remarks: Vec<String>,
    /// How many entries stayed because they may be another owner's, and the first of them, each with the reason.
    pub uncertain: u64,
    pub kept: Vec<String>,
    /// Some of the tenant's data stays there on purpose, as the receipt's `remains` says.
    pub has_remains: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Verified,
    NotVerified,
    /// All that was certainly the tenant's is gone, and uncertain entries stayed.
    Uncertain,
    Failed,
}

impl Step {
    pub fn in_words(&self) -> String {
        let erased = self.erased.zip(self.unit).map(|(erased, unit)| format!("erased {}; ", count(erased, unit)));
        let status = match self.status {
            Status::Verified if self.has_remains => "verified, apart from what is listed as staying".to_owned(),
            Status::Verified => "verified".to_owned(),
            Status::NotVerified if self.erased.is_some() => "not verified".to_owned(),
            Status::NotVerified => "asked to purge, not verified".to_owned(),
            Status::Uncertain => {
                format!("kept {}, which may be another owner's", count(self.uncertain, "uncertain item"))
            }
            Status::Failed => "failed".to_owned(),
        };
        format!("{}: {}{status}.", self.cache, erased.unwrap_or_default())
    }
}

/// Escapes outside text, so that Markdown shows it as it is.
fn escaped(text: &str) -> String {
    let text = printable(text);
    text.chars().flat_map(|c| r"\`*_[]<>&~|".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|text| format!("- {}\n", escaped(text.as_ref().trim_end()))).collect()
}

fn markdown(receipt: &Receipt<'_>) -> String {
    let listed = |items: Vec<String>| if items.is_empty() { "none".to_owned() } else { items.join(", ") };
    let facts = [
        format!("Aliases: {}", listed(receipt.aliases.iter().map(ToString::to_string).collect())),
        format!("Who: {} on {}", receipt.by, receipt.machine),
        format!("When: {}", receipt.time.rfc3339()),
        format!("Why: {}", receipt.reason.unwrap_or("no reason was given")),
        format!("Retired: {}", if receipt.retired { "yes" } else { "no" }),
        format!("Jobs checked: {}", listed(receipt.job_configs.iter().map(|at| at.display().to_string()).collect())),
    ];
    // Entries and remarks may name other tenants, so only the JSON has them, and this page can go to the client.
    let left_in = |step: &Step| {
        let words = match step.status {
            Status::Failed => "its step failed, so the tenant's data may still be there".to_owned(),
            Status::NotVerified => "the tenant's data could not be checked to be gone".to_owned(),
            Status::Uncertain => format!("{} that may be another owner's", count(step.uncertain, "item")),
            Status::Verified => return None,
        };
        Some(format!("{}: {words}.", step.cache))
    };
    format!(
        "# Purge receipt: {}\n\n{}\n\n{}\n## What was erased\n\n{VERIFIED}\n\n{}\n## What remains\n\n{}",
        escaped(receipt.tenant.as_str()),
        escaped(receipt.summary),
        list(facts),
        list(receipt.steps.iter().map(Step::in_words)),
        list(receipt.steps.iter().filter_map(left_in).chain(receipt.remains.iter().cloned())),
    )
}

/// Writes the receipt as JSON and Markdown. Returns the path of the Markdown.
pub fn write(state: &StateDir, receipt: &Receipt<'_>) -> io::Result<PathBuf> {
    save(state, (&receipt.tenant, receipt.time, ""), receipt, &markdown(receipt))
}

/// One receipt for a purge of every machine. Each machine keeps its own as well.
#[derive(Serialize)]
pub struct FleetReceipt<'a> {
    pub tenant: &'a TenantId,
    pub aliases: &'a [TenantId],
    pub retired: bool,
    pub by: &'a str,
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub reason: Option<&'a str>,
    pub complete: bool,
    pub summary: &'a str,
    pub machines: &'a [MachineReport],
    pub remains: &'a [&'static str],
}

#[derive(Serialize)]
pub struct MachineReport {
    pub machine: MachineId,
    pub status: MachineStatus,
    pub summary: String,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MachineStatus {
    Done,
    /// The machine tried, and a step failed.
    Failed,
    /// The machine was silent, or refused.
    NotDone,
    /// The machine was asked, and its reply was lost.
    Unknown,
}

/// Writes the receipt as JSON and Markdown. Returns the path of the Markdown.
pub fn write_for_fleet(state: &StateDir, receipt: &FleetReceipt<'_>) -> io::Result<PathBuf> {
    let FleetReceipt { tenant, by, time, reason, summary, .. } = *receipt;
    let facts = [
        format!("Who: {by}"),
        format!("When: {}", time.rfc3339()),
        format!("Why: {}", reason.unwrap_or("no reason was given")),
    ];
    let machine = |MachineReport { machine, summary, details, .. }: &MachineReport| {
        format!("\n## {}\n\n{}\n\n{}", escaped(machine.as_str()), escaped(summary), list(details))
    };
    let text = format!(
        "# Fleet purge receipt: {}\n\n{}\n\n{}{}\n## What remains\n\n{}",
        escaped(tenant.as_str()),
        escaped(summary),
        list(facts),
        receipt.machines.iter().map(machine).collect::<String>(),
        list(receipt.remains),
    );
    save(state, (tenant, time, FLEET_SUFFIX), receipt, &text)
}

pub(super) fn folder(state: &StateDir) -> PathBuf {
    state.path().join("receipts")
}

/// The JSON receipts of the purges that ran here.
pub fn of_this_machine(state: &StateDir) -> io::Result<Vec<PathBuf>> {
    let is_own = |name: &String| name.strip_suffix(".json").is_some_and(|stem| !stem.ends_with(FLEET_SUFFIX));
    Ok(files::finished_names(&folder(state))?.into_iter().filter(is_own).map(|name| folder(state).join(name)).collect())
}

fn save(
    state: &StateDir,
    (tenant, time, suffix): (&TenantId, Time, &str),
    receipt: &impl Serialize,
    markdown: &str,
) -> io::Result<PathBuf> {
    let stem = format!("{}-{}{suffix}", prefix(&folder_name(tenant), 200), time.0);
    let path = |extension| folder(state).join(format!("{stem}.{extension}"));
    files::replace(&path("json"), (serde_json::to_string_pretty(receipt)? + "\n").as_bytes())?;
    files::replace(&path("md"), markdown.as_bytes())?;
    Ok(path("md"))
}
