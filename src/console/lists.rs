//! The latest snapshot as filtered and sorted lists, each with its cursor.

use super::charts::{Charts, Share};
use std::collections::BTreeMap;

use super::filter::Filter;
use super::keymap::Action;
use super::list::List;
use super::pause::Pause;
use super::screen::Panel;
use super::timeline::TimelinePane;
use crate::domain::event::Outcome;
use crate::domain::id::{EntryId, Fingerprint, Name, SessionId, TenantId};
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::detail::SessionDetail;
use crate::domain::view::incident::Incident;
use crate::domain::view::jobs::JobView;
use crate::domain::view::roster::{self, Tenant};
use crate::domain::view::routine::is_routine;
use crate::domain::view::servers::ServerView;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Item};

/// Entries that share a row: one, or the same error several times over.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub latest: usize,
    pub count: usize,
}

pub struct Lists {
    pub snapshot: Snapshot,
    pub servers: List<Name>,
    pub tenants: List<TenantId, Tenant>,
    pub audit: List<u64>,
    pub jobs: List<SessionId>,
    pub charts: Charts,
    /// The open tab. The server, tenant and audit lists are rebuilt only while their tab is open.
    view: Panel,
    pub sessions: List<SessionId>,
    pub traffic: List<EntryId, Run>,
    pub timeline: TimelinePane,
    pub incidents: List<Fingerprint>,
    /// Set whenever the traffic is not being followed.
    pub pause: Option<Pause>,
    pub shows_routine: bool,
    /// How many routine entries the traffic leaves out.
    pub hidden_routine: usize,
    /// The session whose traffic is listed.
    watched: Option<SessionId>,
}

impl Lists {
    pub fn new() -> Lists {
        let snapshot = Snapshot::default();
        Lists {
            snapshot,
            servers: List::new(),
            tenants: List::new(),
            audit: List::new(),
            jobs: List::new(),
            charts: Charts::new(),
            view: Panel::Sessions,
            sessions: List::new(),
            traffic: List::log(),
            timeline: TimelinePane::new(),
            incidents: List::new(),
            pause: None,
            shows_routine: false,
            hidden_routine: 0,
            watched: None,
        }
    }

    pub fn show(&mut self, mut snapshot: Snapshot) {
        snapshot.put_open_incidents_first();
        // A new run takes over the id of its job's last run. The cursor stays on the old run, and a mark is dropped.
        let run_of = |session: &Summary| (session.id.machine(), session.run_id.clone());
        let is_in_use = |id: &SessionId| self.watched() == Some(id) || self.sessions.marks().contains(id);
        let runs: BTreeMap<_, _> =
            snapshot.sessions.iter().filter(|new| is_in_use(&new.id)).map(|new| (&new.id, &new.run_id)).collect();
        let is_replaced = |old: &&Summary| runs.get(&old.id).is_some_and(|run| **run != old.run_id);
        let selected = self.session().filter(is_replaced).map(run_of);
        let unmarked: Vec<SessionId> = self.marked_sessions().filter(is_replaced).map(|old| old.id.clone()).collect();
        unmarked.iter().for_each(|id| self.sessions.unmark(id));
        let moved = selected.and_then(|run| snapshot.sessions.iter().find(|new| run_of(new) == run)).cloned();
        self.snapshot = snapshot;
        self.rebuild();
        if let Some(moved) = moved {
            self.select_session(&moved.id);
        }
    }

    pub fn session(&self) -> Option<&Summary> {
        self.sessions.selected().map(|index| &*self.snapshot.sessions[*index])
    }

    /// The selected entry of the timeline, if that has the keys, or else of the traffic.
    pub fn entry(&self) -> Option<&Entry> {
        if self.timeline.has_keys() {
            return self.timeline.selected()?.entry();
        }
        self.listed_entries()?.get(self.traffic.selected()?.latest)
    }

    pub fn incident(&self) -> Option<&Incident> {
        self.incidents.selected().map(|index| &self.snapshot.incidents[*index])
    }

    pub fn server(&self) -> Option<&ServerView> {
        self.snapshot.servers.get(*self.servers.selected()?)
    }

    pub fn job(&self) -> Option<&JobView> {
        self.snapshot.jobs.get(*self.jobs.selected()?)
    }

    pub fn audited(&self) -> Option<&AuditedAction> {
        self.snapshot.audit.get(*self.audit.selected()?)
    }

    /// The selected session's detail. `None` until a snapshot brings it.
    pub fn detail(&self) -> Option<&SessionDetail> {
        self.snapshot.detail.as_deref().filter(|detail| self.watched() == Some(&detail.session))
    }

    /// The live sessions that use the server.
    pub fn sessions_using(&self, server: &ServerView) -> impl Iterator<Item = &Summary> {
        let sessions = self.snapshot.sessions.iter().map(|session| &**session);
        // In a fleet both names start with the machine.
        let is_same = |session: &Summary, used: &Name| match session.id.machine() {
            Some(machine) => machine.name_of(used) == server.name,
            None => *used == server.name,
        };
        sessions.filter(move |session| session.is_live && session.servers.iter().any(|used| is_same(session, used)))
    }

    pub fn is_empty(&self, panel: Panel) -> bool {
        match panel {
            Panel::Sessions => self.sessions.selected().is_none(),
            Panel::Traffic if self.timeline.has_keys() => self.timeline.selected().is_none(),
            Panel::Traffic => self.traffic.selected().is_none(),
            Panel::Incidents => self.incidents.selected().is_none(),
            Panel::Servers => self.servers.selected().is_none(),
            Panel::Tenants => self.tenants.selected().is_none(),
            Panel::Audit => self.audit.selected().is_none(),
            Panel::Jobs => self.jobs.selected().is_none(),
            Panel::Spending => self.charts.shares.selected().is_none(),
        }
    }

    pub fn has_marks(&self, panel: Panel) -> bool {
        panel == Panel::Sessions && !self.sessions.marks().is_empty()
            || panel == Panel::Incidents && !self.incidents.marks().is_empty()
    }

    pub fn marked_sessions(&self) -> impl Iterator<Item = &Summary> {
        self.sessions.marked().map(|index| &*self.snapshot.sessions[*index])
    }

    pub fn marked_incidents(&self) -> impl Iterator<Item = &Incident> {
        self.incidents.marked().map(|index| &self.snapshot.incidents[*index])
    }

    pub fn clear_marks(&mut self) {
        self.sessions.step(Action::Back);
        self.incidents.step(Action::Back);
    }

    pub fn prepare(&mut self, view: Panel) {
        self.view = view;
        self.charts.forget_period();
        self.rebuild();
    }

    pub fn adjust_charts(&mut self, action: Action) {
        self.charts.adjust(action);
        self.charts.refresh(&self.snapshot, self.view);
    }

    pub fn watched(&self) -> Option<&SessionId> {
        self.watched.as_ref()
    }

    /// The selected session's traffic. `None` until a snapshot brings it, so that no other session's traffic shows in
    /// its place.
    pub fn entries(&self) -> Option<&[Entry]> {
        let (owner, entries) = self.snapshot.traffic.as_ref()?;
        (self.watched() == Some(owner)).then_some(entries.as_slice())
    }

    /// The entries that the traffic's rows index: the paused ones, or else the live ones.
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

    pub fn toggle_routine(&mut self) {
        self.shows_routine = !self.shows_routine;
        self.list_traffic();
    }

    pub fn filter(&self, panel: Panel) -> &Filter {
        match panel {
            Panel::Sessions => &self.sessions.filter,
            Panel::Traffic => &self.traffic.filter,
            Panel::Incidents => &self.incidents.filter,
            Panel::Servers => &self.servers.filter,
            Panel::Tenants => &self.tenants.filter,
            Panel::Audit => &self.audit.filter,
            Panel::Jobs => &self.jobs.filter,
            Panel::Spending => &self.charts.shares.filter,
        }
    }

    pub fn set_filter(&mut self, panel: Panel, text: &str) {
        match panel {
            Panel::Sessions => self.sessions.filter.set::<Summary>(text),
            Panel::Traffic => self.traffic.filter.set::<Entry>(text),
            Panel::Incidents => self.incidents.filter.set::<Incident>(text),
            Panel::Servers => self.servers.filter.set::<ServerView>(text),
            Panel::Tenants => self.tenants.filter.set::<Tenant>(text),
            Panel::Audit => self.audit.filter.set::<AuditedAction>(text),
            Panel::Jobs => self.jobs.filter.set::<JobView>(text),
            Panel::Spending => self.charts.shares.filter.set::<Share>(text),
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
            Panel::Servers => self.servers.step(action),
            Panel::Tenants => self.tenants.step(action),
            Panel::Audit => self.audit.step(action),
            Panel::Jobs => self.jobs.step(action),
            Panel::Spending => self.charts.shares.step(action),
        }
        if matches!(action, Action::Sort | Action::Reverse) {
            self.rebuild();
        }
    }

    /// Moves the cursor to the session, and returns whether it is listed.
    pub fn select_session(&mut self, id: &SessionId) -> bool {
        let is_listed = self.sessions.select(id);
        self.list_traffic();
        is_listed
    }

    fn rebuild(&mut self) {
        let Snapshot { now, sessions, incidents, servers, audit, .. } = &self.snapshot;
        self.sessions.fill(sessions.iter().map(|it| &**it).enumerate(), *now, |place, it| (it.id.clone(), place));
        self.incidents.fill(incidents.iter().enumerate(), *now, |place, it| (incident_id(it), place));
        match self.view {
            Panel::Servers => self.servers.fill(servers.iter().enumerate(), *now, |place, it| (it.name.clone(), place)),
            Panel::Tenants => {
                let tenants = roster::of(&self.snapshot);
                self.tenants.fill(tenants.iter().enumerate(), *now, |_, it| (it.id.clone(), it.clone()));
            }
            Panel::Jobs => self.jobs.fill(self.snapshot.jobs.iter().enumerate(), *now, |place, it| (it.id(), place)),
            Panel::Audit => self.audit.fill(audit.iter().enumerate().rev(), *now, |place, it| (it.number, place)),
            Panel::Sessions | Panel::Traffic | Panel::Incidents | Panel::Spending => {}
        }
        self.charts.refresh(&self.snapshot, self.view);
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
        // A filter says what is wanted, so it hides nothing else.
        let (hides_routine, mut hidden) = (!self.shows_routine && !self.traffic.filter.is_set(), 0);
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| passes(entry)) {
            match rows.last_mut() {
                _ if hides_routine && is_routine(entries, index) => hidden += 1,
                Some((_, run)) if is_same_error(&entries[run.latest], entry) => {
                    *run = Run { latest: index, count: run.count + 1 };
                }
                _ => rows.push((entry.id, Run { latest: index, count: 1 })),
            }
        }
        self.hidden_routine = hidden;
        self.traffic.replace(rows);
    }
}

/// Identifies an incident in the list. Its name is not enough, since other systems choose their own ids.
pub fn incident_id(incident: &Incident) -> Fingerprint {
    incident.key.and(Fingerprint::of(incident.name()))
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
