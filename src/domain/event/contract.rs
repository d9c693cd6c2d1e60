//! Changes to a server's tool list, and the other faults that belong to a server.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::detection::{Detection, Kind, Severity};
use super::group::{ErrorFacts, Group, SharedFault, Target};
use super::health::AuthFailure;
use super::policy::Response;
use crate::domain::id::{Fingerprint, Name};

/// What a change means for a tool's callers, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Impact {
    Breaking,
    Additive,
    Description,
}

impl Impact {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// One difference between the accepted tool list and the one seen last. Its text is printable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Change {
    pub impact: Impact,
    pub tool: Name,
    /// The field's path, as in `input.filter.ids[]`. Empty for the tool as a whole.
    pub field: String,
    pub what: String,
    /// A tool or an enum value came or went, as they do when a server's state changes.
    #[serde(skip)]
    pub is_membership: bool,
}

impl Change {
    pub fn is_breaking(&self) -> bool {
        self.impact == Impact::Breaking
    }

    /// The change with its impact, as one line of a diff.
    pub fn labelled(&self) -> String {
        format!("{:11}  {self}", self.impact.as_str())
    }

    /// Whether calls to the tool must be refused. A removed tool's are not, since the server may only have hidden it.
    pub fn bars_calls(&self) -> bool {
        self.is_breaking() && !self.field.is_empty()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.field.is_empty() { "" } else { " " };
        write!(f, "{}{gap}{}: {}", self.tool, self.field, self.what)
    }
}

/// The first few changes, in one sentence.
pub fn in_words(changes: &[&Change]) -> String {
    const SHOWN: usize = 3;
    let shown =
        changes.iter().take(SHOWN).map(|change| crate::domain::text::prefix(&change.to_string(), 240).to_owned());
    let more = (changes.len() > SHOWN).then(|| format!("and {} more", changes.len() - SHOWN));
    shown.chain(more).collect::<Vec<_>>().join("; ")
}

/// One server's current faults, as a tap reports them to a session. They replace those reported before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerFaults {
    pub server: Name,
    pub faults: Vec<Detection>,
}

/// A fault of the server itself. `episode` tells it from earlier ones of its kind.
pub fn fault(kind: Kind, server: &Name, episode: impl fmt::Display, message: String, advice: &str) -> Detection {
    Detection {
        key: format!("{server} {episode}").into(),
        server: Some(server.clone()),
        is_shared: true,
        ..Detection::critical(kind, Response::Alert, message, advice)
    }
}

/// One critical fault for the breaking changes, or else a note for the milder ones. `baseline` identifies the tool list
/// that they were compared with.
pub fn drift(server: &Name, baseline: Fingerprint, changes: &[Change]) -> Option<Detection> {
    let is_breaking = changes.iter().any(Change::is_breaking);
    let changes: Vec<&Change> = changes.iter().filter(|change| change.is_breaking() == is_breaking).collect();
    let tool = Some(changes.first()?.tool.clone());
    let episode = changes.iter().fold(baseline, |all, change| all.and(Fingerprint::of(change.to_string()))).0;
    let accept = format!("`mcpops preflight {server} --accept`");
    let (severity, how, advice) = match is_breaking {
        true => {
            (Severity::Critical, "breaking", format!("Adapt the job to the diff in `mcpops servers`, then {accept}."))
        }
        false => {
            (Severity::Info, "compatible", format!("Restart clients that cached the old tool list, then {accept}."))
        }
    };
    let message = format!("{server} has {how} schema drift: {}", in_words(&changes));
    Some(Detection { severity, tool, ..fault(Kind::SchemaDrift, server, episode, message, &advice) })
}

/// Changes between one credential's baseline and the first tool list of the next. It never refuses a call, since
/// credentials may be offered different tools.
pub fn drift_with_new_credential(server: &Name, changes: &[Change]) -> Option<Detection> {
    let fault = drift(server, Fingerprint::of("new credential"), changes)?;
    let advice = "If the key was rotated, adapt the job to these changes. They are the new key's baseline.";
    Some(Detection {
        severity: fault.severity.min(Severity::Warning),
        message: format!("with a new credential, {}", fault.message),
        advice: advice.to_owned(),
        ..fault
    })
}

/// The fault, if the version that a server reports or that its command line names is blocked.
pub fn blocked_version(server: &Name, blocked: &[String], versions: [Option<&str>; 2]) -> Option<Detection> {
    let is_blocked = |version: &&str| blocked.iter().any(|pattern| is_version(version, pattern));
    let version = versions.into_iter().flatten().find(is_blocked)?;
    let message = format!("{server} is at version {version}, which is in blocked_versions");
    Some(fault(Kind::BlockedVersion, server, version, message, "Pin another version of the server, and restart it."))
}

pub fn denied(server: &Name, failure: &AuthFailure) -> Detection {
    let advice = "Check whether its key has expired or was rotated; retrying will not help.";
    let fault = fault(Kind::Auth, server, failure.since.0, format!("{server} rejects its credentials"), advice);
    Detection { tool: failure.tool.clone(), ..fault }
}

/// The fault, in the group of everyone whose request to this target fails in the same way.
pub fn of_target(fault: Detection, shared: SharedFault, target: Target, error: Option<ErrorFacts>) -> Detection {
    Detection { group: Some(Group::of_error(shared, target).into()), error, ..fault }
}

pub fn bad_schema(server: &Name, tool: &Name, flaw: &str) -> Detection {
    let advice = "If model requests fail, mend the schema or hide the tool; a fresh conversation will not help.";
    let fault = fault(Kind::BadSchema, server, tool, format!("{server}: {flaw}"), advice);
    Detection { severity: Severity::Info, tool: Some(tool.clone()), ..fault }
}

/// Whether a version matches a pattern. A leading `v` is ignored, and the pattern may end in `*`.
pub fn is_version(version: &str, pattern: &str) -> bool {
    let [version, pattern] = [version, pattern].map(|text| text.trim().trim_start_matches('v'));
    pattern.strip_suffix('*').map_or(version == pattern, |start| version.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_matches_whole_or_by_its_start() {
        assert!(is_version("v0.5.1", "0.5.1") && is_version("0.5.12", "0.5.*"));
        assert!(!is_version("0.5.10", "0.5.1") && !is_version("0.50.1", "0.5.*"));
    }
}
