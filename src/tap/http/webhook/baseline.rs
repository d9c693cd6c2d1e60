//! What a webhook's deliveries have always had, and what one of them lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::shape::{Shape, parent};
use crate::domain::id::Fingerprint;

/// How many accepted deliveries must have had a name before it counts as required.
const REQUIRED_AFTER: u32 = 3;
const MAX_EVENT_TYPES: usize = 256;
const MAX_SEEN: usize = 4000;
const MAX_NAMED: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// The headers of all event types together, so that a renamed signature is one fault and not one for each type.
    headers: Names,
    /// The names of each event type, by the type's fingerprint.
    events: BTreeMap<u64, Event>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Event {
    headers: Names,
    fields: Names,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Names {
    /// Counted only up to `REQUIRED_AFTER`, so that a steady webhook stops rewriting its file.
    deliveries: u32,
    always: BTreeSet<String>,
    /// The fingerprints of every name ever seen, to tell which names are new.
    seen: BTreeSet<u64>,
}

pub struct Drift {
    noun: &'static str,
    /// The event type, or empty if the drift concerns all of them.
    event: String,
    missing: Vec<String>,
    new: Vec<String>,
}

impl Baseline {
    /// Compares a delivery with the baseline. Only accepted ones are learned from, since anyone can post to an ingress.
    pub fn observe(&mut self, shape: &Shape, was_accepted: bool) -> Vec<Drift> {
        if !was_accepted && self.is_unrelated(shape) {
            return Vec::new();
        }
        let lacks_header = |name: &str| !shape.headers.contains(name);
        let mut drifts = Vec::from_iter(self.headers.observe("header", &shape.headers, lacks_header, was_accepted));
        let key = Fingerprint::of(&shape.event).0;
        if was_accepted && self.events.len() < MAX_EVENT_TYPES {
            self.events.entry(key).or_default();
        }
        if let Some(event) = self.events.get_mut(&key) {
            let lacks_own = |name: &str| lacks_header(name) && !self.headers.always.contains(name);
            let headers = event.headers.observe("header", &shape.headers, lacks_own, was_accepted && drifts.is_empty());
            let fields = event.fields.observe("field", &shape.fields, |field| shape.lacks_field(field), was_accepted);
            drifts.extend(headers.into_iter().chain(fields).map(|drift| Drift { event: shape.event.clone(), ..drift }));
        }
        drifts
    }

    /// Whether a request has none of the sender's usual fields and headers, like a scanner's.
    fn is_unrelated(&self, shape: &Shape) -> bool {
        let mut fields = self.events.values().flat_map(|event| &event.fields.always).peekable();
        let mut headers = self.headers.always.iter().filter(|name| is_signature(name) || name.contains("event"));
        fields.peek().is_some()
            && !fields.any(|field| shape.fields.contains(field))
            && !headers.any(|name| shape.headers.contains(name))
    }
}

impl Names {
    /// Reports missing names, or else learns. Nothing is learned from a drifted delivery, so its fault stays until
    /// accepted.
    fn observe(
        &mut self,
        noun: &'static str,
        names: &BTreeSet<String>,
        lacks: impl Fn(&str) -> bool,
        learns: bool,
    ) -> Option<Drift> {
        let is_proven =
            |name: &str| self.deliveries >= REQUIRED_AFTER || !learns || noun == "header" && is_signature(name);
        let missing: Vec<String> = self.always.iter().filter(|name| lacks(name) && is_proven(name)).cloned().collect();
        if !missing.is_empty() {
            let is_new = |name: &str| !self.seen.contains(&Fingerprint::of(name).0);
            let is_topmost = |name: &str| parent(name).is_empty() || !is_new(parent(name).trim_end_matches("[]"));
            let mut new: Vec<String> = names.iter().filter(|name| is_new(name) && is_topmost(name)).cloned().collect();
            new.sort_by_key(|name| missing.iter().map(|old| strsim::levenshtein(old, name)).min());
            return Some(Drift { noun, event: String::new(), missing, new });
        }
        if learns {
            if self.deliveries == 0 {
                self.always.clone_from(names);
            } else if self.deliveries < REQUIRED_AFTER {
                self.always.retain(|name| names.contains(name));
            }
            self.deliveries = (self.deliveries + 1).min(REQUIRED_AFTER);
            let room = MAX_SEEN.saturating_sub(self.seen.len());
            self.seen.extend(names.iter().map(|name| Fingerprint::of(name).0).take(room));
        }
        None
    }
}

/// Whether a header is a signature. A sender signs every delivery, so one sighting makes it required.
fn is_signature(header: &str) -> bool {
    header.contains("signature") || header.contains("hmac")
}

impl Drift {
    pub fn key(&self) -> Fingerprint {
        self.missing.iter().fold(Fingerprint::of(&self.event), |all, name| all.and(Fingerprint::of(name)))
    }

    pub fn sentence(&self) -> String {
        let (plural, verb) = if self.missing.len() == 1 { ("", "was") } else { ("s", "were") };
        let place = if self.event.is_empty() { "delivery".to_owned() } else { format!("{} event", self.event) };
        let gone = format!("the {}{plural} {} {verb} in every {place} until now.", self.noun, list(&self.missing));
        match self.new.is_empty() {
            true => gone,
            false => format!("{gone} New, and perhaps a rename: {}.", list(&self.new)),
        }
    }
}

fn list(names: &[String]) -> String {
    let more = (names.len() > MAX_NAMED).then(|| format!(" and {} more", names.len() - MAX_NAMED));
    names[..names.len().min(MAX_NAMED)].join(", ") + &more.unwrap_or_default()
}
