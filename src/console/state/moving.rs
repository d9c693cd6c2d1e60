//! Moves between views, and from a detection to its evidence.

use strum::VariantArray;

use super::Console;
use crate::console::keymap::Action;
use crate::console::reader::Reader;
use crate::console::screen::{Page, Panel, Screen};
use crate::console::theme::Role;
use crate::domain::id::SessionId;
use crate::domain::view::summary::Finding;

impl Console {
    pub(super) fn switch(&mut self, view: Panel) {
        // The traffic is that of the session in view, which may be a job's latest run or an incident's.
        if let Some(id) = self.target().ok().filter(|_| view == Panel::Traffic).map(|session| session.id.clone()) {
            self.reveal(&id);
        }
        self.lists.step(Panel::Traffic, Action::Last);
        self.lists.prepare(view);
        if view == Panel::Audit {
            self.lists.step(view, Action::First);
        }
        self.screen = Screen::of_tab(view);
    }

    pub(super) fn switch_to_neighbour(&mut self, action: Action) {
        let (views, step) = (Panel::VARIANTS, if action == Action::Next { 1 } else { Panel::VARIANTS.len() - 1 });
        let current = views.iter().position(|view| *view == self.screen.tab()).unwrap_or(0);
        self.switch(views[(current + step) % views.len()]);
    }

    /// Puts the cursor on a session, even one that the filter hides.
    pub(super) fn reveal(&mut self, session: &SessionId) {
        if !self.lists.select_session(session) {
            self.lists.set_filter(Panel::Sessions, "");
            self.lists.select_session(session);
        }
    }

    /// Keeps the cursor on the worst session until a key is pressed.
    pub(super) fn follow_worst(&mut self) {
        if self.is_untouched {
            self.lists.step(Panel::Sessions, Action::First);
        }
    }

    /// Whether the screen shows the selected session's detail.
    pub(super) fn wants_detail(&self) -> bool {
        matches!(self.screen.base(), Screen::Session) || matches!(self.screen.page(), Some(Page::Details))
    }

    /// The detection in view: the one chosen among the details, an incident's own, or else the worst.
    pub fn finding(&self) -> Option<&Finding> {
        let findings = &self.target().ok()?.findings;
        let found = match (self.screen.page(), self.incident()) {
            (Some(Page::Details), _) => findings.get(self.chosen_finding % findings.len().max(1)),
            (_, Some(incident)) => {
                findings.iter().find(|finding| incident.category.as_deref() == Some(finding.detection.kind.as_str()))
            }
            _ => None,
        };
        found.or(findings.first())
    }

    /// Shows the evidence of the detection in view. A limit has no single call as evidence, so it opens the session's
    /// charts and traffic.
    pub(super) fn seek_evidence(&mut self, session: &SessionId) {
        let evidence = self.finding().and_then(|finding| finding.detection.evidence);
        self.reveal(session);
        self.sought = evidence;
        if evidence.is_none() {
            self.switch(Panel::Sessions);
            self.screen = Screen::Session;
        }
    }

    /// Opens the requested evidence, once a snapshot has brought its session's traffic.
    pub(super) fn show_evidence(&mut self) {
        let Some((entries, id)) = self.lists.entries().zip(self.sought) else { return };
        self.sought = None;
        match entries.iter().find(|entry| entry.id == id).map(Reader::new) {
            Some(reader) => self.screen.open(Page::Entry(Box::new(reader))),
            None => {
                let session = self.lists.watched().map(ToString::to_string).unwrap_or_default();
                let words =
                    format!("the evidence is older than the traffic kept here; `mcpops export {session}` has it");
                self.say(Role::Warning, words);
            }
        }
    }
}
