//! What a webhook's deliveries have always had, and what one of them lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::shape::{Shape, parent};
use crate::domain::id::Fingerprint;

/// Until this many accepted deliveries have had it, a name that goes missing is taken for optional.
const PROOF: u32 = 3;
const MAX_EVENT_TYPES: usize = 256;
const MAX_SEEN: usize = 4000;
const MAX_NAMED: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    /// Of every event type, so that a renamed signature is one fault and not one for each.
    headers: Names,
    /// By the fingerprint of the event type.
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
    /// Counted up to the proof, so that a steady webhook writes nothing.
    deliveries: u32,
    always: BTreeSet<String>,
    /// Fingerprints of all that ever came, by which a new name is known.
    seen: BTreeSet<u64>,
}

pub struct Drift {
    noun: &'static str,
    /// Empty for all deliveries.
    event: String,
    missing: Vec<String>,
    new: Vec<String>,
}

impl Baseline {
    /// Only what the receiver accepted is learned, since anyone can post to an ingress.
    pub fn observe(&mut self, shape: &Shape, was_accepted: bool) -> Vec<Drift> {
        if !was_accepted && self.is_stranger(shape) {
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

    /// Whether it has nothing that marks the sender's deliveries, as a scanner's request has not.
    fn is_stranger(&self, shape: &Shape) -> bool {
        let mut fields = self.events.values().flat_map(|event| &event.fields.always).peekable();
        let mut headers = self.headers.always.iter().filter(|name| is_signature(name) || name.contains("event"));
        fields.peek().is_some()
            && !fields.any(|field| shape.fields.contains(field))
            && !headers.any(|name| shape.headers.contains(name))
    }
}

impl Names {
    /// A drifted delivery teaches nothing, so the fault stands until it is accepted.
    fn observe(
        &mut self,
        noun: &'static str,
        names: &BTreeSet<String>,
        lacks: impl Fn(&str) -> bool,
        learns: bool,
    ) -> Option<Drift> {
        let is_proven = |name: &str| self.deliveries >= PROOF || !learns || noun == "header" && is_signature(name);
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
            } else if self.deliveries < PROOF {
                self.always.retain(|name| names.contains(name));
            }
            self.deliveries = (self.deliveries + 1).min(PROOF);
            let room = MAX_SEEN.saturating_sub(self.seen.len());
            self.seen.extend(names.iter().map(|name| Fingerprint::of(name).0).take(room));
        }
        None
    }
}

/// No sender signs only some of its deliveries.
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
