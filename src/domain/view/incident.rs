//! An incident, whether we filed it or another system did.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::summary::Summary;
use crate::domain::event::detection::Severity;
use crate::domain::id::{Fingerprint, MachineId, RunId, SessionId, TenantId};
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// Tells apart incidents that share an id. It stays the same through appends, edits and rotation of the file.
    #[serde(skip)]
    pub key: Fingerprint,
    pub id: String,
    pub title: String,
    /// `None` where its file gives no time that can be trusted.
    #[serde(with = "optional_time")]
    pub time: Option<Time>,
    /// The severity in its author's words, in lower case.
    pub severity: String,
    /// The status in its author's words, in lower case.
    pub status: String,
    pub category: Option<String>,
    pub session: Option<String>,
    /// The job of `session`, or the job that has the fault.
    #[serde(default)]
    pub job: Option<String>,
    /// The sessions that met a shared fault, of which `session` was the first. It is empty for any other incident.
    #[serde(default)]
    pub sessions: Vec<Affected>,
    /// How many sessions met the fault. A fleet publishes only the latest of `sessions`.
    #[serde(default)]
    pub session_count: u64,
    pub server: Option<String>,
    pub tenant: Option<String>,
    /// The other names of `tenant`, which are set only while a silence is matched.
    #[serde(skip)]
    pub aliases: Vec<TenantId>,
    pub recovery_seconds: Option<u64>,
    /// While it is silenced, when that ends.
    #[serde(default, with = "optional_time")]
    pub silenced_until: Option<Time>,
    pub path: PathBuf,
    /// Whether mcpops filed it, and so may change it.
    pub ours: bool,
    /// Raw outside text: make each line printable before showing it.
    pub body: Arc<str>,
    /// The incident's machine, in a fleet.
    #[serde(skip)]
    pub machine: Option<MachineId>,
}

/// A session that met a shared fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affected {
    pub id: SessionId,
    pub run_id: RunId,
    #[serde(default)]
    pub job: Option<SessionId>,
    pub tenant: Option<TenantId>,
}

impl Incident {
    pub fn set_sessions(&mut self, sessions: Vec<Affected>) {
        self.session_count = self.session_count.max(sessions.len() as u64);
        self.sessions = sessions;
    }

    /// Whether the incident is about this run. An id can be used again, so the id alone does not say.
    pub fn is_about(&self, session: &Summary) -> bool {
        let is_first = || self.session_id().as_ref() == Some(&session.id) && Some(session.started_at) <= self.time;
        self.sessions.iter().any(|hit| hit.run_id == session.run_id) && self.machine == session.id.machine()
            || is_first()
    }

    /// The ids of its sessions, on their machine.
    pub fn session_names(&self) -> Vec<&str> {
        let shared = self.sessions.iter().map(|hit| hit.id.as_str());
        self.session.as_deref().filter(|_| self.sessions.is_empty()).into_iter().chain(shared).collect()
    }

    /// Its sessions, as in `12: a, b and 10 more`.
    pub fn sessions_in_words(&self, max_named: usize) -> Option<String> {
        let names = self.session_names();
        let named = names.get(..max_named).unwrap_or(&names);
        let more = self.session_count.saturating_sub(named.len() as u64);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let count = if self.session_count > 1 { format!("{}: ", self.session_count) } else { String::new() };
        (!names.is_empty()).then(|| format!("{count}{}{more}", named.join(", ")))
    }

    /// The title, and how many sessions met the fault if that is several.
    pub fn title_with_count(&self) -> String {
        match self.session_count {
            0 | 1 => self.title.clone(),
            sessions => format!("{} ({sessions} sessions)", self.title),
        }
    }

    /// The status for people: `silenced` takes the place of `open`.
    pub fn status_in_words(&self) -> &str {
        if self.silenced_until.is_some() && self.status == "open" { "silenced" } else { &self.status }
    }

    /// The name that commands take for the incident.
    pub fn name(&self) -> String {
        self.machine.as_ref().map_or_else(|| self.id.clone(), |machine| machine.name_of(&self.id))
    }

    /// The name that commands take for the incident's session.
    pub fn session_id(&self) -> Option<SessionId> {
        let id: SessionId =
            self.session.as_deref().or(self.sessions.first().map(|hit| hit.id.as_str()))?.parse().ok()?;
        Some(self.machine.as_ref().map(|machine| id.on(machine)).unwrap_or(id))
    }

    /// Sorts open ones first, then those whose time is unknown, then the newest.
    pub fn rank(&self) -> impl Ord + use<> {
        std::cmp::Reverse((self.is_open(), self.time.is_none(), self.time))
    }

    pub fn is_open(&self) -> bool {
        !is_closed(&self.status)
    }

    /// The severity on our scale, converted from other systems' words and numbers.
    pub fn level(&self) -> Severity {
        let named = |word: &str| match word {
            "critical" | "crit" | "high" | "highest" | "major" | "severe" | "fatal" | "emergency" | "emerg"
            | "urgent" | "blocker" | "disaster" | "catastrophic" | "outage" | "down" | "offline" | "unavailable" => {
                Some(Severity::Critical)
            }
            "warning" | "warn" | "medium" | "moderate" | "average" | "error" => Some(Severity::Warning),
            "info" | "information" | "informational" | "low" | "lowest" | "minor" | "trivial" | "notice" | "debug"
            | "none" | "planning" | "cosmetic" => Some(Severity::Info),
            _ => None,
        };
        let ranked = |word: &str| match word.trim_start_matches(char::is_alphabetic).parse::<u8>().ok()? {
            0 | 1 => Some(Severity::Critical),
            4 | 5 => Some(Severity::Info),
            _ => Some(Severity::Warning),
        };
        let words = || words(&self.severity);
        words().find_map(named).or_else(|| words().find_map(ranked)).unwrap_or(Severity::Warning)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether a status means closed. Its first word decides, so that "not resolved" is open and "closed (duplicate)" is
/// closed.
pub fn is_closed(status: &str) -> bool {
    let mut words = words(status).skip_while(|word| *word == "auto" || word.parse::<u8>().is_ok());
    match words.next().unwrap_or_default() {
        "resolved" | "closed" | "done" | "fixed" | "solved" | "complete" | "completed" | "recovered" | "cleared"
        | "ok" | "cancelled" | "canceled" | "duplicate" | "dismissed" | "declined" | "rejected" | "archived"
        | "merged" | "postmortem" | "wontfix" | "wont" | "won" | "autoresolved" => true,
        // An alert rule that does not fire, and a postmortem that is being written or is finished.
        "normal" | "inactive" | "documenting" | "final" | "published" => words.next().is_none(),
        "false" => matches!(words.next(), Some("positive" | "alarm")),
        _ => false,
    }
}

mod optional_time {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Time;

    pub fn serialize<S: Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(Time::rfc3339).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
        Ok(Option::<String>::deserialize(deserializer)?.as_deref().and_then(Time::parse_rfc3339))
    }
}

/// The incidents of one category.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Category {
    pub category: Option<String>,
    pub incidents: u64,
    /// The category's share of all the incidents counted, from 0 to 1.
    pub share: f64,
    pub open: u64,
    /// The median over the incidents whose recovery time is known.
    pub median_recovery_seconds: Option<u64>,
    pub longest_recovery_seconds: Option<u64>,
}

/// Groups the incidents by category, the most frequent first.
pub fn by_category<'a>(incidents: impl Iterator<Item = &'a Incident>) -> Vec<Category> {
    let mut groups: BTreeMap<_, Vec<&Incident>> = BTreeMap::new();
    for incident in incidents {
        groups.entry(incident.category.clone()).or_default().push(incident);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_systems_statuses_are_understood() {
        assert!(
            ["resolved", "closed (duplicate)", "auto-resolved", "7 - closed", "won't fix"].into_iter().all(is_closed)
        );
        assert!(!["firing", "not resolved", "unresolved", "mitigated", "reopened", ""].into_iter().any(is_closed));
    }
}
