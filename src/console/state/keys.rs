//! What a key does: it goes to a dialog, a text field, a page or a list.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use strum::VariantArray;

use super::Console;
use crate::console::clipboard::Clip;
use crate::console::commands::CommandPalette;
use crate::console::field::Field;
use crate::console::keymap::{Action, Mode};
use crate::console::message::{Effect, Ticket};
use crate::console::reader::Reader;
use crate::console::screen::{Page, Panel, Screen};
use crate::console::theme::Role;
use crate::domain::id::SessionId;
use crate::domain::view::incident::Incident;
use crate::domain::view::traffic::Side;

impl Console {
    pub(super) fn input(&mut self, event: &Event, seen: Option<Ticket>) {
        let mode = match &self.dialog {
            Some(dialog) => dialog.mode(),
            None if let Some(search) = self.shown_search() => search.mode(),
            None if self.palette.is_some() || self.prompt.is_some() || self.search().is_some() => Mode::Type,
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
        if self.palette.is_some() && !matches!(action, Some(Action::Quit | Action::Suspend)) {
            return self.type_command(action, event);
        }
        if !self.search_input(action, event) {
            self.dispatch(mode, action, event, seen);
            self.return_to_search(action);
        }
    }

    fn dispatch(&mut self, mode: Mode, action: Option<Action>, event: &Event, seen: Option<Ticket>) {
        if let (Some(Page::Entry(reader)), None) = (self.screen.page_mut(), &self.dialog)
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

    /// Handles a key in the command palette. A chosen command does exactly what its key does.
    fn type_command(&mut self, action: Option<Action>, event: &Event) {
        let Some(palette) = &mut self.palette else { return };
        match action {
            None => palette.edit(event),
            Some(Action::Back) => self.palette = None,
            Some(Action::Open | Action::NewLine) => {
                if let Some(chosen) = palette.matches.selected().map(|command| command.action) {
                    self.palette = None;
                    self.dispatch(Mode::Browse, Some(chosen), event, None);
                }
            }
            Some(Action::Next) => palette.matches.step(Action::Down),
            Some(Action::Previous) => palette.matches.step(Action::Up),
            Some(motion) => palette.matches.step(motion),
        }
    }

    fn type_filter(&mut self, action: Option<Action>, event: &Event) {
        let Some(prompt) = &mut self.prompt else { return };
        match action {
            None => {
                prompt.edit(event);
                self.lists.set_filter(self.screen.panel(), &prompt.text());
            }
            Some(Action::Back) => {
                self.prompt = None;
                self.lists.set_filter(self.screen.panel(), "");
            }
            Some(Action::Open | Action::NewLine) if self.lists.filter(self.screen.panel()).mistake().is_some() => {}
            Some(Action::Open | Action::NewLine) => self.prompt = None,
            Some(motion) => self.lists.step(self.screen.panel(), motion),
        }
    }

    fn browse(&mut self, action: Action) {
        self.notice = None;
        if let Some(obstacle) = self.obstacle(action) {
            return self.say(Role::Warning, obstacle);
        }
        if let Some(view) = Panel::VARIANTS.iter().copied().find(|view| view.action() == action) {
            return self.switch(view);
        }
        if self.browse_history(action) {
            return;
        }
        let target = self.target().map(|session| session.id.clone());
        match (action, target) {
            _ if action.changes_things() => self.act(action),
            (Action::Writes, Ok(session)) => self.survey(session),
            (Action::Details, Ok(session)) => {
                self.reveal(&session);
                self.chosen_finding = 0;
                self.screen.open(Page::Details);
            }
            (Action::Details, Err(_)) => self.screen.open(Page::Row),
            (Action::Next | Action::Previous, Ok(_)) if matches!(self.screen.page(), Some(Page::Details)) => {
                let findings = self.target().map_or(1, |session| session.findings.len().max(1));
                self.chosen_finding += if action == Action::Next { 1 } else { findings - 1 };
            }
            (Action::Evidence, Ok(session)) => self.seek_evidence(&session),
            (Action::LastResult, _) if let Some(outcome) = self.last_outcome.clone() => {
                self.screen.open(Page::Outcome(outcome));
            }
            (Action::Help, _) if matches!(self.screen.page(), Some(Page::Help)) => self.screen.close_page(),
            (Action::Help, _) => self.screen.open(Page::Help),
            (Action::Follow, _) if self.screen.page().is_none() => self.lists.toggle_follow(),
            (Action::Routine, _) => self.lists.toggle_routine(),
            (Action::Commands, _) => self.palette = Some(CommandPalette::new(|it| self.obstacle(it).is_none())),
            (Action::GroupBy | Action::Shorter | Action::Longer, _) => self.lists.adjust_charts(action),
            (Action::Search, _) => self.open_search(),
            (Action::Copy, _) => self.copy(),
            (Action::Problems, _) => self.screen.open(Page::Problems),
            _ => match &self.screen {
                Screen::Page { .. } if action == Action::Back => self.screen.close_page(),
                Screen::Page { scroll, .. } => scroll.step(action),
                _ => self.navigate(action),
            },
        }
    }

    /// The search of a call's page, while it is being typed.
    pub fn search(&self) -> Option<&Field> {
        if let Some(Page::Entry(reader)) = self.screen.page() { reader.prompt.as_ref() } else { None }
    }

    fn copy(&mut self) {
        if let Ok((clip, words)) = self.clip() {
            self.effects.push(Effect::Copy(clip));
            self.say(Role::Info, words);
        }
    }

    /// What the copy key would take and say, or why it would take nothing.
    pub(super) fn clip(&self) -> Result<(Clip, String), String> {
        match (self.screen.page(), self.lists.entry()) {
            (Some(Page::Entry(reader)), _) => Clip::of(&reader.entry, reader.side),
            (None, Some(entry)) if self.screen.panel() == Panel::Traffic => {
                Clip::of(entry, Side::Response).or_else(|_| Clip::of(entry, Side::Request))
            }
            _ => Err("select a call in the traffic to copy it".to_owned()),
        }
    }

    fn navigate(&mut self, action: Action) {
        match (action, self.screen.panel()) {
            (Action::Next | Action::Previous, _) if matches!(self.screen, Screen::List(_)) => {
                self.switch_to_neighbour(action)
            }
            (Action::Next, Panel::Sessions) | (Action::Previous, Panel::Incidents)
                if self.lists.session().is_some() =>
            {
                self.screen = Screen::Overview(Panel::Traffic);
            }
            (Action::Next, Panel::Incidents) | (Action::Previous, Panel::Traffic | Panel::Incidents) => {
                self.screen = Screen::Overview(Panel::Sessions);
            }
            (Action::Next | Action::Previous, _) => self.screen = Screen::Overview(Panel::Incidents),
            (Action::Filter, panel) => self.prompt = Some(Field::line(self.lists.filter(panel).text())),
            (Action::Back, panel) if self.lists.has_marks(panel) => self.lists.step(panel, action),
            (Action::Back, panel) if self.lists.filter(panel).is_set() => self.lists.set_filter(panel, ""),
            (Action::Back, _) => self.switch(Panel::Sessions),
            (Action::Open, Panel::Servers | Panel::Tenants | Panel::Audit | Panel::Jobs) => self.screen.open(Page::Row),
            (Action::Open, Panel::Sessions) if self.lists.session().is_some() => {
                self.screen = Screen::Session;
            }
            (Action::Open, Panel::Traffic) => {
                if let Some(entry) = self.lists.entry() {
                    self.screen.open(Page::Entry(Box::new(Reader::new(entry))));
                }
            }
            (Action::Open, Panel::Incidents) => {
                if let Some(incident) = self.lists.incident() {
                    self.screen.open(Page::Incident(Box::new(incident.clone())));
                }
            }
            (motion, panel) => self.lists.step(panel, motion),
        }
    }

    fn survey(&mut self, session: SessionId) {
        let subject = match self.screen.page() {
            Some(Page::Writes { subject, .. }) => subject.clone(),
            _ => self.incident().map_or(session.to_string(), Incident::name),
        };
        self.effects.push(Effect::Survey(subject.clone()));
        self.screen.open(Page::Writes { subject, session, radius: None });
    }
}
