//! A silence: for a time, the incidents that its filter matches page nobody.
//!
//! It is stored, and travels between the machines of a fleet. A new field needs a default, and no name may change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::incident::{Affected, Incident};
use crate::domain::id::{MachineId, Name, SessionId, TenantId};
use crate::domain::time::{Time, rfc3339};

const LONGEST: Duration = Duration::from_hours(30 * 24);
/// `humantime` panics on some longer texts.
const MAX_DURATION_BYTES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    /// A silence that was set with `--fleet` has the same id on each machine.
    pub id: String,
    pub filter: String,
    pub by: Name,
    #[serde(default)]
    pub reason: Option<String>,
    #[serde(with = "rfc3339")]
    pub time: Time,
    #[serde(with = "rfc3339")]
    pub until: Time,
    /// The silence's machine, in a fleet.
    #[serde(skip)]
    pub machine: Option<MachineId>,
}

/// What an operator asks to silence, and for how long.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub filter: String,
    pub duration: Duration,
}

/// Parses a silence's filter. An empty one is refused, so that an unset variable cannot silence everything.
pub fn parse_filter(text: &str) -> Result<Filter, String> {
    let filter = Filter::parse::<Incident>(text).map_err(|mistake| mistake.to_string())?;
    let is_set = filter.is_set();
    is_set
        .then_some(filter)
        .ok_or_else(|| "the filter is empty; give one such as server:crm, or '*' for all".to_owned())
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = Some(text).filter(|text| text.len() <= MAX_DURATION_BYTES).map(humantime::parse_duration);
    checked(duration.and_then(Result::ok).ok_or("give a time with its unit, such as 30m, 1h or 2d")?)
}

pub fn checked(duration: Duration) -> Result<Duration, String> {
    let is_allowed = (Duration::from_secs(1)..=LONGEST).contains(&duration);
    is_allowed.then_some(duration).ok_or_else(|| "a silence lasts from 1 second to 30 days".to_owned())
}

/// Silences with their filters parsed.
#[derive(Default)]
pub struct Silencer {
    silences: Vec<(Silence, Filter)>,
    /// The machine of the incidents that name none.
    machine: Option<MachineId>,
    aliases: Aliases,
}

/// Each tenant's aliases, by its own id.
pub type Aliases = BTreeMap<TenantId, Vec<TenantId>>;

impl Silencer {
    pub fn new(silences: &[Silence], machine: Option<MachineId>, aliases: Aliases) -> Silencer {
        let parsed = |silence: &Silence| Some((silence.clone(), parse_filter(&silence.filter).ok()?));
        Silencer { silences: silences.iter().filter_map(parsed).collect(), machine, aliases }
    }

    /// The silence whose end lets the incident page, if it is silenced.
    ///
    /// Each session that an incident hits must be matched by some silence, so that one tenant's silence cannot hide
    /// another's outage.
    pub fn covering(&self, incident: &Incident, now: Time) -> Option<&Silence> {
        let each: Option<Vec<&Silence>> = self.matches(incident, now).into_iter().collect();
        each?.into_iter().min_by_key(|silence| silence.until)
    }

    /// Whether any session that the incident hits is matched.
    pub fn touches(&self, incident: &Incident, now: Time) -> bool {
        self.matches(incident, now).iter().any(Option::is_some)
    }

    /// For each session that the incident hits, the longest silence that matches it.
    fn matches(&self, incident: &Incident, now: Time) -> Vec<Option<&Silence>> {
        // Another system pages for its own incidents, whatever is silenced here.
        if self.silences.is_empty() || !incident.ours || !incident.is_open() {
            return Vec::new();
        }
        let machine = incident.machine.clone().or_else(|| self.machine.clone());
        let whole = Incident { machine, sessions: Vec::new(), silenced_until: None, ..incident.clone() };
        let of_session = |hit: &Affected| Incident {
            session: Some(hit.id.to_string()),
            job: hit.job.as_ref().map(SessionId::to_string),
            tenant: hit.tenant.as_ref().map(TenantId::to_string),
            ..whole.clone()
        };
        let longest = |part: Incident| {
            let part = &Incident { aliases: self.names_of(part.tenant.as_deref()), ..part };
            let renamed = before_rename(part);
            let passes = |filter: &Filter| [part].into_iter().chain(&renamed).any(|it| filter.passes(it, now));
            let applies = |silence: &Silence| now < silence.until && silence.machine == incident.machine;
            let matching = self.silences.iter().filter(|(silence, filter)| applies(silence) && passes(filter));
            matching.map(|(silence, _)| silence).max_by_key(|silence| silence.until)
        };
        let mut parts: Vec<Incident> = incident.sessions.iter().map(of_session).collect();
        if incident.session_count > parts.len().max(1) as u64 {
            // Some of its sessions are not listed, and may be anyone's.
            parts.push(Incident { session: None, job: None, tenant: None, ..whole });
        } else if parts.is_empty() {
            parts.push(whole);
        }
        parts.into_iter().map(longest).collect()
    }

    /// All the names of a tenant that has aliases, so that a silence of any of them covers the others.
    fn names_of(&self, tenant: Option<&str>) -> Vec<TenantId> {
        let mut all = self.aliases.iter().map(|(id, aliases)| aliases.iter().chain([id]));
        all.find(|names| names.clone().any(|name| Some(name.as_str()) == tenant))
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }
}

/// The incident as it was before its job's next run moved its session from `nightly` to `nightly.1`. That move must
/// not end its silence.
fn before_rename(incident: &Incident) -> Option<Incident> {
    let stem = incident.session.as_ref()?.parse::<SessionId>().ok()?.without_number(".")?.to_string();
    (incident.job.as_ref() == Some(&stem)).then(|| Incident { session: Some(stem), ..incident.clone() })
}

/// The silences, with one that several machines have only once.
pub fn distinct(silences: &[Silence]) -> Vec<&Silence> {
    let mut seen = BTreeSet::new();
    silences.iter().filter(|silence| seen.insert(&silence.id)).collect()
}

/// A filter's term for one value, which it quotes unless that is a plain name.
pub fn term(field: &str, value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let quote = if is_plain {
        ""
    } else if value.contains('"') {
        "'"
    } else {
        "\""
    };
    format!("{field}:{quote}{value}{quote}")
}
