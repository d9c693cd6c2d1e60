//! An incident, whether we filed it or another system did.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::detection::Severity;
use super::time::{Time, rfc3339};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub title: String,
    #[serde(with = "rfc3339")]
    pub time: Time,
    /// Lower case, in its author's words.
    pub severity: String,
    /// Lower case, in its author's words.
    pub status: String,
    pub category: Option<String>,
    pub session: Option<String>,
    pub server: Option<String>,
    pub tenant: Option<String>,
    pub path: PathBuf,
    /// Whether mcpops filed it, and so may change it.
    pub ours: bool,
    /// Raw outside text: make each line printable before showing it.
    pub body: String,
}

impl Incident {
    pub fn is_open(&self) -> bool {
        !matches!(self.status.as_str(), "resolved" | "closed" | "done" | "fixed")
    }

    /// Other systems' scales, on ours.
    pub fn level(&self) -> Severity {
        match self.severity.replace([' ', '-', '_'], "").as_str() {
            "critical" | "high" | "major" | "fatal" | "emergency" | "p0" | "p1" | "sev0" | "sev1" => Severity::Critical,
            "info" | "low" | "minor" | "p4" | "p5" | "sev4" | "sev5" => Severity::Info,
            _ => Severity::Warning,
        }
    }
}
