//! What a key does: it goes to a dialog, a text field, a page or a list.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::{Console, Page};
use crate::console::clipboard::Clip;
use crate::console::field::Field;
use crate::console::keymap::{Action, Mode};
use crate::console::lists::Panel;
use crate::console::message::{Effect, Ticket};
use crate::console::reader::Reader;
use crate::console::theme::Role;
use crate::domain::id::SessionId;
use crate::domain::view::incident::Incident;
use crate::domain::view::traffic::Side;

impl Console {
    pub(super) fn input(&mut self, event: &Event, seen: Option<Ticket>) {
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

    fn survey(&mut self, session: SessionId) {
        let subject = match &self.page {
            Some((Page::Writes { subject, .. }, _)) => subject.clone(),
            _ => self.incident().map_or(session.to_string(), Incident::name),
        };
        self.effects.push(Effect::Survey(subject.clone()));
        self.open(Page::Writes { subject, session, radius: None });
    }
}
