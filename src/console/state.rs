//! The console's state: messages go in, effects come out. It touches no terminal, file or clock.

mod acting;
mod moving;

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::alarm::Alarm;
use super::clipboard::Clip;
use super::dialogs::{Dialog, Step, Worksheet};
use super::field::Field;
use super::keymap::{Action, Keymap, Mode};
use super::list::Scroll;
use super::lists::{Lists, Panel, incident_id};
use super::message::{Effect, Message, Ticket};
use super::reader::Reader;
use super::theme::Role;
use crate::domain::id::{EntryId, SessionId};
use crate::domain::incident::Incident;
use crate::domain::plan::Outcome;
use crate::domain::snapshot::{Afar, Interest, Snapshot};
use crate::domain::time::Time;
use crate::domain::traffic::Side;
use crate::domain::writes::Radius;

const NOTICE_LIFETIME: Duration = Duration::from_secs(30);

/// A text that fills the screen. An entry or incident is kept, so that it stays readable once the feed drops it.
pub enum Page {
    Help,
    Problems,
    Details,
    /// The selected server, tenant or action.
    Row,
    Outcome(Outcome),
    Entry(Box<Reader>),
    Incident(Box<Incident>),
    /// `subject` is the id of `session`, or of one of its incidents.
    Writes {
        subject: String,
        session: SessionId,
        radius: Option<Result<Radius, String>>,
    },
}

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
    pub view: Panel,
    /// The one that has the keys. Only the first view has several.
    pub panel: Panel,
    /// The selected session and its traffic fill the screen.
    pub is_zoomed: bool,
    pub page: Option<(Page, Scroll)>,
    /// The filter, while it is being typed.
    pub prompt: Option<Field>,
    pub dialog: Option<Dialog>,
    pub notice: Option<Notice>,
    /// The last worksheet that led to no action, so that a slip of a key loses no typing.
    draft: Option<Worksheet>,
    last_outcome: Option<Outcome>,
    /// A session that an action started: the cursor goes to it when it appears, unless a key comes first.
    awaited: Option<SessionId>,
    /// Evidence that is shown as soon as the feed brings it, unless a key comes first.
    sought: Option<EntryId>,
    /// Among the details.
    chosen_finding: usize,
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
            view: Panel::Sessions,
            panel: Panel::Sessions,
            is_zoomed: false,
            page: None,
            prompt: None,
            dialog: None,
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
        let interest = self.interest();
        match message {
            Message::Input { event, seen } => self.input(&event, seen),
            Message::Snapshot(snapshot) => self.show(*snapshot),
            Message::Surveyed(of, found) => {
                if let Some((Page::Writes { subject, radius, .. }, _)) = &mut self.page
                    && *subject == of
                {
                    *radius = Some(found);
                }
            }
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
        // Left where it was, the cursor would hold new incidents out of sight above it.
        if self.panel != Panel::Incidents {
            self.lists.step(Panel::Incidents, Action::First);
        }
        self.awaited.take_if(|id| self.lists.select_session(id));
        self.show_evidence();
        if self.interest() != interest {
            self.effects.push(Effect::Want(self.interest()));
        }
        std::mem::take(&mut self.effects)
    }

    fn interest(&self) -> Interest {
        let afar = self.lists.snapshot.machines.is_some().then(|| Afar {
            incident: self.incident().and_then(|incident| Some((incident.machine.clone()?, incident.key))),
            overview: matches!(self.view, Panel::Servers | Panel::Tenants | Panel::Audit),
        });
        Interest {
            session: self.lists.watched().cloned(),
            is_studying: self.is_studying(),
            afar: afar.unwrap_or_default(),
        }
    }

    fn survey(&mut self, session: SessionId) {
        let subject = match &self.page {
            Some((Page::Writes { subject, .. }, _)) => subject.clone(),
            _ => self.incident().map_or(session.to_string(), Incident::name),
        };
        self.effects.push(Effect::Survey(subject.clone()));
        self.open(Page::Writes { subject, session, radius: None });
    }

    fn show(&mut self, snapshot: Snapshot) {
        self.notice.take_if(|notice| self.has_snapshot && snapshot.now.since(notice.at) > NOTICE_LIFETIME);
        (self.has_snapshot, self.is_stale) = (true, false);
        if self.alarm.rings_for(&snapshot.incidents) {
            self.effects.push(Effect::Bell);
        }
        self.lists.show(snapshot);
        self.go_to_trouble();
        match &mut self.page {
            Some((Page::Entry(reader), _)) => reader.refresh(self.lists.entries().unwrap_or_default()),
            Some((Page::Incident(shown), _)) => {
                let id = incident_id(shown);
                if let Some(incident) = self.lists.snapshot.incidents.iter().find(|other| incident_id(other) == id) {
                    incident.clone_into(shown);
                }
            }
            _ => {}
        }
    }

    fn input(&mut self, event: &Event, seen: Option<Ticket>) {
        let mode = match &self.dialog {
            Some(dialog) => dialog.mode(),
            None if self.prompt.is_some() || self.search().is_some() => Mode::Type,
            None => Mode::Browse,
        };
        let action = match event {
            Event::Key(key) if key.kind == KeyEventKind::Press => self.keymap.action(mode, *key),
            Event::Paste(_) => None,
            _ => return,
        };
        // Over a slow link, Esc and the next key arrive together and read as Alt with that key.
        if let (Event::Key(key), None) = (event, action)
            && key.modifiers.contains(KeyModifiers::ALT)
            && mode != Mode::Type
        {
            self.input(&Event::Key(KeyCode::Esc.into()), seen);
            return self.input(&Event::Key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT)), seen);
        }
        (self.awaited, self.sought, self.is_untouched) = (None, None, false);
        if let (Some((Page::Entry(reader), _)), None) = (&mut self.page, &self.dialog)
            && !matches!(action, Some(Action::Quit | Action::Suspend))
            && reader.input(action, event)
        {
            self.notice = None;
            return;
        }
        match (action, &mut self.dialog) {
            (Some(Action::Quit), _) => self.effects.push(Effect::Quit),
            (Some(Action::Suspend), _) => self.effects.push(Effect::Suspend),
            (_, Some(dialog)) => {
                let step = dialog.input(action, event, seen);
                self.follow(step);
            }
            _ if mode == Mode::Type => self.type_filter(action, event),
            (Some(action), None) => self.browse(action),
            (None, None) => {}
        }
    }

    fn type_filter(&mut self, action: Option<Action>, event: &Event) {
        let Some(prompt) = &mut self.prompt else { return };
        match action {
            None => {
                prompt.edit(event);
                self.lists.set_filter(self.panel, &prompt.text());
            }
            Some(Action::Back) => {
                self.prompt = None;
                self.lists.set_filter(self.panel, "");
            }
            Some(Action::Open | Action::NewLine) if self.lists.filter(self.panel).mistake().is_some() => {}
            Some(Action::Open | Action::NewLine) => self.prompt = None,
            Some(motion) => self.lists.step(self.panel, motion),
        }
    }

    fn browse(&mut self, action: Action) {
        self.notice = None;
        if let Some(obstacle) = self.obstacle(action) {
            return self.say(Role::Warning, obstacle);
        }
        if let Some(view) = Panel::VIEWS.into_iter().find(|view| view.action() == action) {
            return self.switch(view);
        }
        let target = self.target().map(|session| session.id.clone());
        match (action, target) {
            _ if action.changes_things() => self.act(action),
            (Action::Writes, Ok(session)) => self.survey(session),
            (Action::Details, Ok(session)) => {
                self.reveal(&session);
                self.chosen_finding = 0;
                self.open(Page::Details);
            }
            (Action::Details, Err(_)) if matches!(self.panel, Panel::Servers | Panel::Tenants | Panel::Audit) => {
                self.open(Page::Row);
            }
            (Action::Next | Action::Previous, Ok(_)) if matches!(self.page, Some((Page::Details, _))) => {
                let findings = self.target().map_or(1, |session| session.findings.len().max(1));
                self.chosen_finding += if action == Action::Next { 1 } else { findings - 1 };
            }
            (Action::Details, Err(obstacle)) => self.say(Role::Warning, obstacle),
            (Action::Evidence, Ok(session)) => self.seek_evidence(&session),
            (Action::LastResult, _) => match self.last_outcome.clone() {
                Some(outcome) => self.open(Page::Outcome(outcome)),
                None => self.say(Role::Warning, "no action has finished in this console yet".to_owned()),
            },
            (Action::Help, _) if matches!(self.page, Some((Page::Help, _))) => self.page = None,
            (Action::Help, _) => self.open(Page::Help),
            (Action::Follow, _) if self.page.is_none() => self.lists.toggle_follow(),
            (Action::Copy, _) => self.copy(),
            (Action::Problems, _) => self.open(Page::Problems),
            _ => match &self.page {
                Some(_) if action == Action::Back => self.page = None,
                Some((_, scroll)) => scroll.step(action),
                None => self.navigate(action),
            },
        }
    }

    /// The search of a call's page, while it is being typed.
    pub fn search(&self) -> Option<&Field> {
        if let Some((Page::Entry(reader), _)) = &self.page { reader.prompt.as_ref() } else { None }
    }

    fn copy(&mut self) {
        let clip = match (&self.page, self.lists.entry()) {
            (Some((Page::Entry(reader), _)), _) => Clip::of(&reader.entry, reader.side),
            (None, Some(entry)) if self.panel == Panel::Traffic => {
                Clip::of(entry, Side::Response).or_else(|_| Clip::of(entry, Side::Request))
            }
            _ => Err("select a call in the traffic to copy it".to_owned()),
        };
        match clip {
            Ok((clip, words)) => {
                self.effects.push(Effect::Copy(clip));
                self.say(Role::Info, words);
            }
            Err(obstacle) => self.say(Role::Warning, obstacle),
        }
    }

    fn navigate(&mut self, action: Action) {
        match (action, self.panel) {
            (Action::Next | Action::Previous, _) if self.is_zoomed => {}
            (Action::Next | Action::Previous, _) if self.view != Panel::Sessions => self.switch_to_neighbour(action),
            (Action::Next, Panel::Sessions) | (Action::Previous, Panel::Incidents)
                if self.lists.session().is_some() =>
            {
                self.panel = Panel::Traffic;
            }
            (Action::Next, Panel::Incidents) | (Action::Previous, Panel::Traffic | Panel::Incidents) => {
                self.panel = Panel::Sessions;
            }
            (Action::Next | Action::Previous, _) => self.panel = Panel::Incidents,
            (Action::Filter, panel) => self.prompt = Some(Field::line(self.lists.filter(panel).text())),
            (Action::Back, panel) if self.lists.has_marks(panel) => self.lists.step(panel, action),
            (Action::Back, panel) if self.lists.filter(panel).is_set() => self.lists.set_filter(panel, ""),
            (Action::Back, _) => self.switch(Panel::Sessions),
            (Action::Open, Panel::Servers | Panel::Tenants | Panel::Audit) => self.open(Page::Row),
            (Action::Open, Panel::Sessions) if self.lists.session().is_some() => {
                (self.panel, self.is_zoomed) = (Panel::Traffic, true);
            }
            (Action::Open, Panel::Traffic) => {
                if let Some(entry) = self.lists.entry() {
                    self.open(Page::Entry(Box::new(Reader::new(entry))));
                }
            }
            (Action::Open, Panel::Incidents) => {
                if let Some(incident) = self.lists.incident() {
                    self.open(Page::Incident(Box::new(incident.clone())));
                }
            }
            (motion, panel) => self.lists.step(panel, motion),
        }
    }

    fn open(&mut self, page: Page) {
        self.page = Some((page, Scroll::default()));
    }

    fn dialog_of(&mut self, ticket: Ticket) -> Option<&mut Dialog> {
        self.dialog.as_mut().filter(|dialog| dialog.ticket == Some(ticket))
    }

    fn follow(&mut self, step: Step) {
        if matches!(step, Step::Plan(_) | Step::Close(_)) {
            self.draft = self.dialog.take().and_then(Dialog::into_worksheet).or(self.draft.take());
        }
        match step {
            Step::Stay | Step::Close(None) => {}
            Step::Plan(request) => {
                self.tickets += 1;
                let ticket = Ticket(self.tickets);
                self.dialog = Some(Dialog::planning(ticket, &request));
                self.effects.push(Effect::Plan(ticket, request));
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
            self.awaited = outcome.started.clone().filter(|_| self.page.is_none());
            self.follow(step);
        }
        self.say(if outcome.verified { Role::Ok } else { Role::Critical }, outcome.summary.clone());
        self.last_outcome = Some(outcome);
    }

    fn say(&mut self, role: Role, text: String) {
        self.notice = Some(Notice { role, text, at: self.lists.snapshot.now });
    }
}
