//! Decides when a new critical incident rings the bell.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::lists::incident_id;
use crate::domain::event::detection::Severity;
use crate::domain::id::Fingerprint;
use crate::domain::view::incident::Incident;

#[derive(Default)]
pub struct Alarm {
    last: Option<Arc<Vec<Incident>>>,
    /// Every critical incident seen so far. None is forgotten, since a file that is being rewritten is missing for a
    /// moment.
    known: BTreeSet<Fingerprint>,
}

impl Alarm {
    /// Whether any open critical incident is new since the last snapshot.
    pub fn rings_for(&mut self, incidents: &Arc<Vec<Incident>>) -> bool {
        let last = self.last.replace(Arc::clone(incidents));
        if last.as_ref().is_some_and(|last| Arc::ptr_eq(last, incidents)) {
            return false;
        }
        let mut has_news = false;
        for incident in incidents.iter().filter(|incident| incident.level() == Severity::Critical) {
            has_news |=
                self.known.insert(incident_id(incident)) && incident.is_open() && incident.silenced_until.is_none();
        }
        has_news && last.is_some()
    }
}
