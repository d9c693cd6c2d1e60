//! Tells a new critical incident from those that were there already.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::lists::incident_id;
use crate::domain::event::detection::Severity;
use crate::domain::id::Fingerprint;
use crate::domain::view::incident::Incident;

#[derive(Default)]
pub struct Alarm {
    last: Option<Arc<Vec<Incident>>>,
    /// Never emptied: a file that is being rewritten goes missing for a moment, and is not new when it returns.
    known: BTreeSet<Fingerprint>,
}

impl Alarm {
    /// However many are new, they share one ring.
    pub fn rings_for(&mut self, incidents: &Arc<Vec<Incident>>) -> bool {
        let last = self.last.replace(Arc::clone(incidents));
        if last.as_ref().is_some_and(|last| Arc::ptr_eq(last, incidents)) {
            return false;
        }
        let mut has_news = false;
        for incident in incidents.iter().filter(|incident| incident.level() == Severity::Critical) {
            has_news |= self.known.insert(incident_id(incident)) && incident.is_open();
        }
        has_news && last.is_some()
    }
}
