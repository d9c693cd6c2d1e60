//! The keys of a session's timeline, and the key that compares runs.

use super::Console;
use crate::console::keymap::Action;
use crate::console::message::{Compared, Effect};
use crate::console::reader::Reader;
use crate::console::screen::{Page, Panel, Screen};
use crate::console::timeline::TimelinePane;
use crate::domain::view::comparison::run::last_success;
use crate::domain::view::summary::Summary;
use crate::domain::view::timeline::row::Content;

impl Console {
    /// Keeps the timeline to the session whose page is open.
    pub(super) fn follow_story(&mut self) {
        let story = self.lists.detail().and_then(|detail| detail.story.clone());
        let session = self.lists.watched().and_then(|id| self.lists.snapshot.session(id)).cloned();
        match session.filter(|_| matches!(self.screen.base(), Screen::Session)) {
            Some(session) => self.lists.timeline.show(&session, story),
            None => self.lists.timeline = TimelinePane::new(),
        }
    }

    /// Handles an action that concerns a timeline or a comparison. Returns whether it did.
    pub(super) fn browse_history(&mut self, action: Action) -> bool {
        let is_on_page = matches!(self.screen, Screen::Session);
        let pane = &mut self.lists.timeline;
        match action {
            Action::Compare => self.runs_to_compare().into_iter().for_each(|runs| self.compare(runs)),
            Action::Timeline if is_on_page => (pane.is_alone, pane.gives_way) = (!pane.is_alone, false),
            Action::Timeline => {
                let Ok(session) = self.target().map(|session| session.id.clone()) else { return false };
                self.reveal(&session);
                self.switch(Panel::Sessions);
                self.screen = Screen::Session;
                (self.lists.timeline.is_alone, self.lists.timeline.gives_way) = (true, false);
            }
            _ if !is_on_page => return false,
            Action::Next | Action::Previous => (pane.is_alone, pane.gives_way) = (false, !pane.gives_way),
            // These belong to the traffic, so they bring it up.
            Action::Filter | Action::Follow | Action::Routine => {
                (pane.is_alone, pane.gives_way) = (false, true);
                return false;
            }
            _ if !pane.has_keys() => return false,
            Action::Back if pane.is_alone => pane.is_alone = false,
            Action::Back => self.switch(Panel::Sessions),
            Action::Open => self.open_row(),
            Action::Up | Action::Down | Action::PageUp | Action::PageDown | Action::First | Action::Last => {
                pane.list.step(action);
            }
            _ => return false,
        }
        true
    }

    fn open_row(&mut self) {
        let Some(row) = self.lists.timeline.selected() else { return };
        match &row.content {
            Content::Entry(entry) => self.screen.open(Page::Entry(Box::new(Reader::new(entry)))),
            Content::Job { id, .. } => {
                let machine = self.lists.watched().and_then(|run| run.machine());
                let (job, key) = (machine.map_or(id.clone(), |machine| id.on(&machine)), row.key);
                match self.lists.snapshot.session(&job) {
                    Some(_) => self.reveal(&job),
                    None => self.screen.open(Page::Step(key)),
                }
            }
            _ => self.screen.open(Page::Step(row.key)),
        }
    }

    /// The two marked sessions, or else the one in view and its job's last success; or why there are none.
    pub(super) fn runs_to_compare(&self) -> Result<Compared, String> {
        let mut marked: Vec<&Summary> = self.lists.marked_sessions().collect();
        marked.sort_by_key(|session| session.started_at);
        if let ([earlier, later], Screen::Overview(Panel::Sessions)) = (marked.as_slice(), &self.screen) {
            return Ok(Compared { baseline: Some(earlier.id.clone()), run: later.id.clone() });
        }
        let (run, snapshot) = (self.target()?, &self.lists.snapshot);
        let baseline = last_success(run, snapshot.sessions.iter().map(AsRef::as_ref)).map(|it| it.id.clone());
        match baseline {
            // A fleet's snapshot has only its recent sessions, so its machines are asked.
            _ if snapshot.machines.is_some() => Ok(Compared { baseline: None, run: run.id.clone() }),
            Some(_) => Ok(Compared { baseline, run: run.id.clone() }),
            None => {
                let mark = self.keymap.key(Action::Mark);
                Err(format!("no other run of {} has succeeded; to compare any two, mark them with {mark}", run.job))
            }
        }
    }

    pub(super) fn compare(&mut self, runs: Compared) {
        self.lists.select_session(&runs.run);
        self.effects.push(Effect::Compare(runs.clone()));
        self.screen.open(Page::Comparison { runs, found: None });
    }
}
