//! An incident, whether we filed it or another system did.

use std::collections::BTreeMap;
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
    pub recovery_seconds: Option<u64>,
    pub path: PathBuf,
    /// Whether mcpops filed it, and so may change it.
    pub ours: bool,
    /// Raw outside text: make each line printable before showing it.
    pub body: String,
}

impl Incident {
    pub fn is_open(&self) -> bool {
        !is_closed(&self.status)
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

pub fn is_closed(status: &str) -> bool {
    matches!(status, "resolved" | "closed" | "done" | "fixed")
}

/// The incidents of one category.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Category {
    pub category: Option<String>,
    pub incidents: u64,
    /// Of all the incidents counted, from 0 to 1.
    pub share: f64,
    pub open: u64,
    /// Over those whose recovery time is known.
    pub median_recovery_seconds: Option<u64>,
    pub longest_recovery_seconds: Option<u64>,
}

/// The most frequent first.
pub fn by_category<'a>(incidents: impl Iterator<Item = &'a Incident>) -> Vec<Category> {
    let mut groups: BTreeMap<_, Vec<&Incident>> = BTreeMap::new();
    incidents.for_each(|incident| groups.entry(incident.category.clone()).or_default().push(incident));
    let total: usize = groups.values().map(Vec::len).sum();
    let describe = |(category, group): (Option<String>, Vec<&Incident>)| {
        let mut times: Vec<u64> = group.iter().filter_map(|incident| incident.recovery_seconds).collect();
        times.sort_unstable();
        Category {
            category,
            incidents: group.len() as u64,
            share: group.len() as f64 / total as f64,
            open: group.iter().filter(|incident| incident.is_open()).count() as u64,
            median_recovery_seconds: times
                .get(times.len() / 2)
                .map(|upper| upper.midpoint(times[(times.len() - 1) / 2])),
            longest_recovery_seconds: times.last().copied(),
        }
    };
    let mut categories: Vec<Category> = groups.into_iter().map(describe).collect();
    categories.sort_by_key(|category| std::cmp::Reverse(category.incidents));
    categories
}
