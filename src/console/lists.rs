//! The latest snapshot as three filtered lists, each with its cursor.

use super::filter::Filter;
use super::keymap::Action;
use super::list::List;
use super::pause::Pause;
use crate::domain::event::Outcome;
use crate::domain::id::{EntryId, Fingerprint, SessionId};
use crate::domain::incident::Incident;
use crate::domain::snapshot::Snapshot;
use crate::domain::summary::Summary;
use crate::domain::traffic::{Entry, Item};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Panel {
    Sessions,
    Traffic,
    Incidents,
}

/// Entries that share a row: one, or the same error several times over.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub latest: usize,
    pub count: usize,
}

pub struct Lists {
    pub snapshot: Snapshot,
    pub sessions: List<SessionId>,
    pub traffic: List<EntryId, Run>,
    pub incidents: List<Fingerprint>,
    /// Set whenever the traffic is not being followed.
    pub pause: Option<Pause>,
    /// Whose traffic is listed.
    watched: Option<SessionId>,
}

impl Lists {
    pub fn new() -> Lists {
        let snapshot = Snapshot::default();
        Lists {
            snapshot,
            sessions: List::new(),
            traffic: List::log(),
            incidents: List::new(),
            pause: None,
            watched: None,
        }
    }

    pub fn show(&mut self, snapshot: Snapshot) {
        self.snapshot = snapshot;
        self.rebuild();
    }

    pub fn session(&self) -> Option<&Summary> {
        self.sessions.selected().map(|index| &*self.snapshot.sessions[*index])
    }

    pub fn entry(&self) -> Option<&Entry> {
        self.listed_entries()?.get(self.traffic.selected()?.latest)
    }

    pub fn incident(&self) -> Option<&Incident> {
        self.incidents.selected().map(|index| &self.snapshot.incidents[*index])
    }

    pub fn watched(&self) -> Option<&SessionId> {
        self.watched.as_ref()
    }

    /// `None` until the feed has caught up with the cursor: one session's traffic never shows under another's name.
    pub fn entries(&self) -> Option<&[Entry]> {
        let (owner, entries) = self.snapshot.traffic.as_ref()?;
        (self.watched() == Some(owner)).then_some(entries.as_slice())
    }

    /// Those that the traffic's rows point into.
    pub fn listed_entries(&self) -> Option<&[Entry]> {
        self.pause.as_ref().map(|pause| pause.entries.as_slice()).or_else(|| self.entries())
    }

    pub fn toggle_follow(&mut self) {
        if self.traffic.is_following() {
            self.traffic.stop_following()
        } else {
            self.traffic.step(Action::Last)
        }
        self.list_traffic();
    }

    pub fn filter(&self, panel: Panel) -> &Filter {
        match panel {
            Panel::Sessions => &self.sessions.filter,
            Panel::Traffic => &self.traffic.filter,
            Panel::Incidents => &self.incidents.filter,
        }
    }

    pub fn set_filter(&mut self, panel: Panel, text: &str) {
        match panel {
            Panel::Sessions => self.sessions.filter.set::<Summary>(text),
            Panel::Traffic => self.traffic.filter.set::<Entry>(text),
            Panel::Incidents => self.incidents.filter.set::<Incident>(text),
        }
        self.rebuild();
    }

    pub fn step(&mut self, panel: Panel, action: Action) {
        match panel {
            Panel::Sessions => {
                self.sessions.step(action);
                self.list_traffic();
            }
            Panel::Traffic => {
                self.traffic.step(action);
                self.list_traffic();
            }
            Panel::Incidents => self.incidents.step(action),
        }
    }

    /// Whether the session is listed.
    pub fn select_session(&mut self, id: &SessionId) -> bool {
        let is_listed = self.sessions.select(id);
        self.list_traffic();
        is_listed
    }

    fn rebuild(&mut self) {
        let sessions = self.snapshot.sessions.iter().enumerate();
        let sessions = sessions.filter(|(_, session)| self.sessions.filter.passes(session.as_ref(), self.snapshot.now));
        self.sessions.replace(sessions.map(|(index, session)| (session.id.clone(), index)).collect());

        let incidents = self.snapshot.incidents.iter().enumerate();
        let incidents = incidents.filter(|(_, incident)| self.incidents.filter.passes(*incident, self.snapshot.now));
        self.incidents.replace(incidents.map(|(index, incident)| (incident_id(incident), index)).collect());

        self.list_traffic();
    }

    fn list_traffic(&mut self) {
        let selected = self.session().map(|session| session.id.clone());
        if selected != self.watched {
            self.watched = selected;
            self.traffic = List::log();
        }
        let (held, live) = (self.pause.take(), self.entries().filter(|_| !self.traffic.is_following()));
        self.pause = live.map(|live| {
            let mut pause = held.unwrap_or_else(|| Pause::new(live));
            pause.watch(live);
            pause
        });
        let entries = self.listed_entries().unwrap_or_default();
        let mut rows: Vec<(EntryId, Run)> = Vec::new();
        let tenant = self.session().and_then(|session| session.tenant.as_ref());
        let passes = |entry: &Entry| self.traffic.filter.passes_under(tenant, entry, self.snapshot.now);
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| passes(entry)) {
            match rows.last_mut() {
                Some((_, run)) if is_same_error(&entries[run.latest], entry) => {
                    *run = Run { latest: index, count: run.count + 1 };
                }
                _ => rows.push((entry.id, Run { latest: index, count: 1 })),
            }
        }
        self.traffic.replace(rows);
    }
}

/// Other systems choose their own ids, so two incidents may share one.
pub fn incident_id(incident: &Incident) -> Fingerprint {
    incident.key.and(Fingerprint::of(&incident.id))
}

fn is_same_error(earlier: &Entry, later: &Entry) -> bool {
    let is_alike = match (&earlier.item, &later.item) {
        (Item::ModelError(a), Item::ModelError(b)) => (a.status, a.fingerprint) == (b.status, b.fingerprint),
        (Item::Call(call_a, Some(a)), Item::Call(call_b, Some(b))) => {
            matches!(a.outcome, Outcome::Error(_) | Outcome::Refused)
                && (call_a.arguments, a.outcome, a.result) == (call_b.arguments, b.outcome, b.result)
        }
        (Item::Note(_), Item::Note(_)) => earlier.response.is_some() && earlier.response == later.response,
        _ => false,
    };
    is_alike && (earlier.server(), earlier.name()) == (later.server(), later.name())
}
