//! The keys of the search across sessions, and the way from a hit to its session and back.

use crossterm::event::Event;

use super::Console;
use crate::console::keymap::Action;
use crate::console::message::{Effect, Ticket};
use crate::console::reader::Reader;
use crate::console::screen::{Page, Panel, Screen};
use crate::console::search::{CallSearch, Stage, Update};
use crate::console::theme::Role;
use crate::domain::view::timeline::row::Content;

impl Console {
    /// The search, while it fills the screen.
    pub fn shown_search(&self) -> Option<&CallSearch> {
        self.call_search.as_ref().filter(|search| search.is_shown)
    }

    pub(super) fn open_search(&mut self) {
        self.close_search();
        self.call_search = Some(CallSearch::new());
    }

    fn close_search(&mut self) {
        self.effects.extend(self.call_search.take().and_then(|search| search.ticket).map(|_| Effect::CancelSearch));
    }

    /// Drops the hits, and asks what the fields now hold.
    pub(super) fn restart_search(&mut self) {
        let Some(search) = &mut self.call_search else { return };
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.effects.push(search.restart(ticket).map_or(Effect::CancelSearch, |asked| Effect::Search(ticket, asked)));
    }

    pub(super) fn update_search(&mut self, ticket: Ticket, update: Update) {
        if let Some(search) = self.call_search.as_mut().filter(|search| search.ticket == Some(ticket)) {
            search.update(update);
        }
    }

    /// Handles an input, and returns whether the search used it.
    pub(super) fn search_input(&mut self, action: Option<Action>, event: &Event) -> bool {
        let Some(search) = self.call_search.as_mut().filter(|_| self.dialog.is_none()) else { return false };
        if !search.is_shown {
            // The call's page got its query from the search, so the back key need not clear that first.
            let is_as_opened = |reader: &Reader| reader.prompt.is_none() && reader.query == search.text.text();
            let leaves = action == Some(Action::Back)
                && matches!(self.screen.page(), Some(Page::Entry(reader)) if is_as_opened(reader));
            if leaves {
                self.screen.close_page();
                self.notice = None;
            }
            return leaves;
        }
        match (action, &mut search.reader) {
            (Some(Action::Quit | Action::Suspend), _) => return false,
            (Some(Action::Back), Some(reader)) if reader.prompt.is_none() => search.reader = None,
            (_, Some(reader)) => _ = reader.input(action, event),
            (None, None) => {
                if search.edit(event) {
                    self.restart_search();
                }
            }
            (Some(Action::Back), None) if search.ticket.is_some() => {
                (search.ticket, search.stage) = (None, Stage::Cancelled);
                self.effects.push(Effect::CancelSearch);
            }
            (Some(Action::Back), None) => self.close_search(),
            (Some(Action::Next | Action::Previous), None) => search.is_in_filter = !search.is_in_filter,
            (Some(Action::Open | Action::NewLine), None) => self.open_hit(),
            (Some(motion), None) => search.hits.step(motion),
        }
        true
    }

    fn open_hit(&mut self) {
        let Some(search) = &mut self.call_search else { return };
        let Some(hit) = search.hits.selected().cloned() else { return };
        let reader = Box::new(Reader::searching(&hit.entry, search.text.text()));
        // A new run of the job may have taken the session's id since the search.
        let mut runs = self.lists.snapshot.sessions.iter().filter(|session| session.run_id == hit.run_id);
        let named = runs.clone().find(|session| session.id == hit.session);
        let listed = named.or_else(|| runs.find(|session| session.id.machine() == hit.session.machine()));
        let id = listed.map(|session| session.id.clone());
        if let Some(id) = &id {
            self.reveal(id);
        }
        let Some(search) = &mut self.call_search else { return };
        let Some(id) = id.filter(|id| self.lists.watched() == Some(id)) else {
            search.reader = Some(reader);
            return;
        };
        (search.is_shown, search.opened) = (false, Some(hit.position.clone()));
        self.switch(Panel::Sessions);
        self.screen = Screen::Session;
        self.screen.open(Page::Entry(reader));
        let back = self.keymap.key(Action::Back);
        self.say(Role::Info, format!("A call of {id}. {back} shows the session, and then the hits again."));
    }

    /// After a key that has left a hit's session: the back key returns to the hits, and any other ends the search.
    pub(super) fn return_to_search(&mut self, action: Option<Action>) {
        let has_left = !matches!(self.screen.base(), Screen::Session);
        match self.call_search.as_mut().filter(|search| has_left && !search.is_shown) {
            Some(search) if action == Some(Action::Back) => (search.is_shown, search.opened) = (true, None),
            Some(_) => self.close_search(),
            None => {}
        }
    }

    /// Puts the timeline's cursor on the call that was opened, or on the row that it has folded into.
    pub(super) fn select_opened_hit(&mut self) {
        let pane = &mut self.lists.timeline;
        let Some((search, story)) = self.call_search.as_mut().zip(pane.story.as_ref()) else { return };
        let Some(call) = search.opened.take() else { return };
        let own = story.rows.iter().find(|row| matches!(&row.content, Content::Entry(entry) if entry.id == call.entry));
        if let Some(row) = own.or_else(|| story.rows.iter().rfind(|row| row.at <= call.at)) {
            pane.list.stop_following();
            pane.list.select(&row.key);
        }
    }
}
