//! The console's state: messages go in, effects come out. It touches no terminal, file or clock.

mod acting;
mod erasing;
mod history;
mod keys;
mod moving;
mod searching;
mod silencing;

use std::time::Duration;

use super::alarm::Alarm;
use super::commands::CommandPalette;
use super::dialogs::{Dialog, InputForm, Step};
use super::field::Field;
use super::keymap::{Action, Keymap};
use super::lists::{Lists, incident_id};
use super::message::{Effect, Message, Ticket};
use super::screen::{Page, Panel, Screen};
use super::search::CallSearch;
use super::theme::Role;
use crate::domain::id::{EntryId, SessionId};
use crate::domain::time::Time;
use crate::domain::view::plan::Outcome;
use crate::domain::view::snapshot::{RemoteViewRequest, Snapshot, ViewRequest};

const NOTICE_LIFETIME: Duration = Duration::from_secs(30);

/// The line above the hints.
pub struct Notice {
    pub role: Role,
    pub text: String,
    at: Time,
}

pub struct Console {
    pub keymap: Keymap,
    pub is_read_only: bool,
    pub lists: Lists,
    pub has_snapshot: bool,
    pub is_stale: bool,
    pub screen: Screen,
    /// The filter, while it is being typed.
    pub prompt: Option<Field>,
    pub dialog: Option<Dialog>,
    pub palette: Option<CommandPalette>,
    pub call_search: Option<CallSearch>,
    pub notice: Option<Notice>,
    /// The last form that led to no action. It is kept so that a wrong key loses no typing.
    draft: Option<InputForm>,
    last_outcome: Option<Outcome>,
    /// A session that an action started: the cursor goes to it when it appears, unless a key comes first.
    awaited: Option<SessionId>,
    /// Evidence that is shown as soon as the feed brings it, unless a key comes first.
    sought: Option<EntryId>,
    /// The index of the chosen detection on the details page.
    chosen_finding: usize,
    /// No key has been pressed yet.
    is_untouched: bool,
    alarm: Alarm,
    tickets: u64,
    effects: Vec<Effect>,
}

impl Console {
    pub fn new(keymap: Keymap, is_read_only: bool) -> Console {
        Console {
            keymap,
            is_read_only,
            lists: Lists::new(),
            has_snapshot: false,
            is_stale: false,
            screen: Screen::Overview(Panel::Sessions),
            prompt: None,
            dialog: None,
            palette: None,
            call_search: None,
            notice: None,
            draft: None,
            last_outcome: None,
            awaited: None,
            sought: None,
            chosen_finding: 0,
            is_untouched: true,
            alarm: Alarm::default(),
            tickets: 0,
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, message: Message) -> Vec<Effect> {
        let view_request = self.view_request();
        match message {
            Message::Input { event, seen } => self.input(&event, seen),
            Message::Snapshot(snapshot) => self.show(*snapshot),
            Message::Surveyed(of, found) => {
                if let Some(Page::Writes { subject, radius, .. }) = self.screen.page_mut()
                    && *subject == of
                {
                    *radius = Some(found);
                }
            }
            Message::Compared(of, comparison) => {
                if let Some(Page::Comparison { runs, found }) = self.screen.page_mut()
                    && *runs == of
                {
                    *found = Some(comparison);
                }
            }
            Message::Found(ticket, update) => self.update_search(ticket, *update),
            Message::FeedSilent => self.is_stale = true,
            Message::Planned(ticket, plan) => {
                if let Some(step) = self.dialog_of(ticket).map(|dialog| dialog.planned(plan)) {
                    self.follow(step);
                }
            }
            Message::Progress(ticket, progress) => match self.dialog_of(ticket) {
                Some(dialog) => dialog.progressed(progress),
                None => self.say(Role::Info, format!("{}: {} of {}", progress.step, progress.done, progress.total)),
            },
            Message::Finished(ticket, outcome) => self.finish(ticket, outcome),
        }
        // Without the focus, the incident list shows its top. Otherwise new incidents could stay out of sight above the
        // cursor.
        if self.screen.panel() != Panel::Incidents {
            self.lists.step(Panel::Incidents, Action::First);
        }
        self.awaited.take_if(|id| self.lists.select_session(id));
        self.show_evidence();
        self.follow_story();
        self.select_opened_hit();
        if self.view_request() != view_request {
            self.effects.push(Effect::Want(self.view_request()));
        }
        std::mem::take(&mut self.effects)
    }

    fn view_request(&self) -> ViewRequest {
        let remote = self.lists.snapshot.machines.is_some().then(|| RemoteViewRequest {
            incident: self.incident().and_then(|incident| Some((incident.machine.clone()?, incident.key))),
            overview: matches!(self.screen.tab(), Panel::Servers | Panel::Tenants | Panel::Audit | Panel::Jobs),
        });
        ViewRequest {
            session: self.lists.watched().cloned(),
            wants_detail: self.wants_detail(),
            wants_groups: matches!(self.screen.tab(), Panel::Servers | Panel::Tenants | Panel::Jobs | Panel::Spending),
            remote: remote.unwrap_or_default(),
        }
    }

    fn show(&mut self, snapshot: Snapshot) {
        self.notice.take_if(|notice| self.has_snapshot && snapshot.now.since(notice.at) > NOTICE_LIFETIME);
        (self.has_snapshot, self.is_stale) = (true, false);
        if self.alarm.rings_for(&snapshot.incidents) {
            self.effects.push(Effect::Bell);
        }
        self.forget_excerpts_after_purge(&snapshot);
        self.lists.show(snapshot);
        self.follow_worst();
        match self.screen.page_mut() {
            Some(Page::Entry(reader)) => reader.refresh(self.lists.entries().unwrap_or_default()),
            Some(Page::Incident(shown)) => {
                let id = incident_id(shown);
                if let Some(incident) = self.lists.snapshot.incidents.iter().find(|other| incident_id(other) == id) {
                    incident.clone_into(shown);
                }
            }
            _ => {}
        }
    }

    fn dialog_of(&mut self, ticket: Ticket) -> Option<&mut Dialog> {
        self.dialog.as_mut().filter(|dialog| dialog.ticket == Some(ticket))
    }

    fn follow(&mut self, step: Step) {
        if matches!(step, Step::Plan(_) | Step::Close(_)) {
            self.draft = self.dialog.take().and_then(Dialog::into_input_form).or(self.draft.take());
        }
        match step {
            Step::Stay | Step::Close(None) => {}
            Step::Plan(request) => {
                self.tickets += 1;
                let ticket = Ticket(self.tickets);
                self.dialog = Some(Dialog::planning(ticket, &request));
                self.effects.push(Effect::Plan(ticket, self.with_its_reach(request)));
            }
            Step::Run(effect) => {
                self.draft = None;
                self.lists.clear_marks();
                self.effects.push(effect);
            }
            Step::Close(Some((role, text))) => self.say(role, text),
        }
    }

    fn finish(&mut self, ticket: Ticket, outcome: Outcome) {
        if let Some(step) = self.dialog_of(ticket).map(|dialog| dialog.finished(&outcome)) {
            self.awaited = outcome.started.clone().filter(|_| self.screen.page().is_none());
            self.follow(step);
        }
        self.say(if outcome.verified { Role::Ok } else { Role::Critical }, outcome.summary.clone());
        self.last_outcome = Some(outcome);
    }

    fn say(&mut self, role: Role, text: String) {
        self.notice = Some(Notice { role, text, at: self.lists.snapshot.now });
    }
}
