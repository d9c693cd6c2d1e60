//! The console's state: messages go in, effects come out. It touches no terminal, file or clock.

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::clipboard::Clip;
use super::dialogs::{Dialog, Step};
use super::field::Field;
use super::keymap::{Action, Keymap, Mode};
use super::list::Scroll;
use super::lists::{Lists, Panel, incident_id};
use super::message::{Effect, Message, Ticket};
use super::reader::Reader;
use super::theme::Role;
use crate::domain::event::Without;
use crate::domain::id::SessionId;
use crate::domain::incident::Incident;
use crate::domain::plan::{Containment, Instructions, Outcome, Reach, Request};
use crate::domain::snapshot::Snapshot;
use crate::domain::summary::{Coverage, Summary};
use crate::domain::time::Time;
use crate::domain::traffic::{Entry, Side};
use crate::domain::writes::Radius;

const NOTICE_LIFETIME: Duration = Duration::from_secs(30);

/// A text that fills the screen. An entry or incident is kept, so that it stays readable once the feed drops it.
pub enum Page {
    Help,
    Problems,
    Details,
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
    pub panel: Panel,
    /// The selected session and its traffic fill the screen.
    pub is_zoomed: bool,
    pub page: Option<(Page, Scroll)>,
    /// The filter, while it is being typed.
    pub prompt: Option<Field>,
    pub dialog: Option<Dialog>,
    pub notice: Option<Notice>,
    last_outcome: Option<Outcome>,
    /// A session that an action started: the cursor goes to it when it appears, unless a key comes first.
    awaited: Option<SessionId>,
    tickets: u64,
    effects: Vec<Effect>,
}

impl Console {
    pub fn new(is_read_only: bool) -> Console {
        Console {
            keymap: Keymap::default(),
            is_read_only,
            lists: Lists::new(),
            has_snapshot: false,
            is_stale: false,
            panel: Panel::Sessions,
            is_zoomed: false,
            page: None,
            prompt: None,
            dialog: None,
            notice: None,
            last_outcome: None,
            awaited: None,
            tickets: 0,
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, message: Message) -> Vec<Effect> {
        let watched = self.lists.watched().cloned();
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
        if self.lists.watched() != watched.as_ref() {
            self.effects.push(Effect::Watch(self.lists.watched().cloned()));
        }
        std::mem::take(&mut self.effects)
    }

    /// Why an action is not available now, if it is not.
    pub fn obstacle(&self, action: Action) -> Option<String> {
        let for_session = |obstacle: fn(&Summary) -> Option<String>| self.target().map_or_else(Some, obstacle);
        match action {
            Action::Kill | Action::Recover | Action::Hold | Action::Purge | Action::Review | Action::Rollback
                if self.is_read_only =>
            {
                Some("this console is read-only; start it without --read-only to act".to_owned())
            }
            Action::Review if self.to_review().is_none() => Some("no write waits for a review".to_owned()),
            Action::Writes => for_session(|_| None),
            Action::Rollback => for_session(Summary::rollback_obstacle),
            Action::Kill => for_session(Summary::kill_obstacle),
            Action::Hold => for_session(Summary::containment_obstacle),
            Action::Recover => for_session(Summary::recovery_obstacle),
            _ => None,
        }
    }

    /// The session that the operator is looking at: an incident's own, else the selected one.
    pub fn target(&self) -> Result<&Summary, String> {
        if let Some((Page::Writes { session, .. }, _)) = &self.page {
            return self
                .lists
                .snapshot
                .session(session)
                .map(|session| &**session)
                .ok_or_else(|| format!("{session} is no longer listed"));
        }
        let incident = match &self.page {
            Some((Page::Incident(incident), _)) => Some(&**incident),
            _ => self.lists.incident().filter(|_| self.panel == Panel::Incidents),
        };
        let Some(incident) = incident else {
            return self.lists.session().ok_or_else(|| "no session is selected".to_owned());
        };
        let id = incident.session.as_ref().and_then(|id| id.parse().ok());
        let session = id.and_then(|id| self.lists.snapshot.session(&id));
        // An id can be used again, and a later run is not the one that the incident is about.
        let session = session.filter(|session| !incident.ours || Some(session.started_at) <= incident.time);
        session.map(|session| &**session).ok_or_else(|| "this incident names no session that is listed here".to_owned())
    }

    /// The session in view if it waits for a review, else the first that does.
    fn to_review(&self) -> Option<&Summary> {
        let all = self.lists.snapshot.sessions.iter().map(|session| &**session);
        self.target().into_iter().chain(all).find(|session| session.has_pending_review)
    }

    fn survey(&mut self, session: SessionId) {
        let subject = match &self.page {
            Some((Page::Writes { subject, .. }, _)) => subject.clone(),
            Some((Page::Incident(incident), _)) => incident.id.clone(),
            _ => self
                .lists
                .incident()
                .filter(|_| self.panel == Panel::Incidents)
                .map_or(session.to_string(), |incident| incident.id.clone()),
        };
        self.effects.push(Effect::Survey(subject.clone()));
        self.open(Page::Writes { subject, session, radius: None });
    }

    fn show(&mut self, snapshot: Snapshot) {
        self.notice.take_if(|notice| self.has_snapshot && snapshot.now.since(notice.at) > NOTICE_LIFETIME);
        (self.has_snapshot, self.is_stale) = (true, false);
        self.lists.show(snapshot);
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
        self.awaited = None;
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
        let target = self.target().map(|session| session.id.clone());
        match (action, target) {
            (Action::Kill, Ok(session)) => {
                let is_observed = self.target().is_ok_and(|target| target.coverage == Coverage::Observed);
                let reach = if is_observed { Reach::Host } else { Reach::Session };
                self.follow(Step::Plan(Request::Kill { session, reach }));
            }
            (Action::Recover, Ok(session)) => {
                let (without, instructions) = (Without::default(), Instructions::STANDARD);
                self.follow(Step::Plan(Request::Recover { session, without, task: None, instructions }));
            }
            (Action::Hold, Ok(session)) => {
                let releases = self.target().is_ok_and(|target| target.can_be_released);
                let how = if releases { Containment::Release } else { Containment::Hold };
                self.follow(Step::Plan(Request::Contain { session, how }));
            }
            (Action::Purge, _) => self.dialog = Some(Dialog::choose_tenant(&self.lists.snapshot)),
            (Action::Review, _) => {
                if let Some(session) = self.to_review().map(|session| session.id.clone()) {
                    self.follow(Step::Plan(Request::Review { session, approve: true }));
                }
            }
            (Action::Writes, Ok(session)) => self.survey(session),
            (Action::Rollback, Ok(session)) => {
                self.follow(Step::Plan(Request::Rollback { session }));
            }
            (Action::Details, Ok(session)) => {
                if !self.lists.select_session(&session) {
                    self.lists.set_filter(Panel::Sessions, "");
                    self.lists.select_session(&session);
                }
                self.open(Page::Details);
            }
            (Action::Details, Err(obstacle)) => self.say(Role::Warning, obstacle),
            (Action::Evidence, _) => match self.evidence() {
                Some(entry) => self.open(Page::Entry(Box::new(Reader::new(entry)))),
                None => self.say(Role::Warning, "no detection points to the traffic on screen".to_owned()),
            },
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

    /// The entry that shows the selected session's worst detection.
    fn evidence(&self) -> Option<&Entry> {
        let session = self.target().ok().filter(|session| self.lists.watched() == Some(&session.id))?;
        let id = session.findings.first()?.detection.evidence?;
        self.lists.entries()?.iter().find(|entry| entry.id == id)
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
            (Action::Back, panel) if self.lists.filter(panel).is_set() => self.lists.set_filter(panel, ""),
            (Action::Back, _) => {
                self.lists.step(Panel::Traffic, Action::Last);
                (self.panel, self.is_zoomed) = (Panel::Sessions, false);
            }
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
        match step {
            Step::Stay => {}
            Step::Plan(request) => {
                self.tickets += 1;
                let ticket = Ticket(self.tickets);
                self.dialog = Some(Dialog::planning(ticket, &request));
                self.effects.push(Effect::Plan(ticket, request));
            }
            Step::Run(effect) => self.effects.push(effect),
            Step::Close(notice) => {
                self.dialog = None;
                if let Some((role, text)) = notice {
                    self.say(role, text);
                }
            }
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
