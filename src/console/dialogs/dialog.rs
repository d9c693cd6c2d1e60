//! A dialog's stages. It holds the plan that it shows, and runs that plan whatever the lists do meanwhile.

use crossterm::event::Event;

use super::consent::{Answer, Form, Question};
use super::input_form::InputForm;
use super::tenant::Picker;
use crate::console::keymap::{Action, Mode};
use crate::console::list::Scroll;
use crate::console::message::{Effect, Ticket};
use crate::console::theme::Role;
use crate::domain::view::plan::{Outcome, Plan, Progress, PurgeScope, Request};
use crate::domain::view::snapshot::Snapshot;

pub struct Dialog {
    /// Absent until a plan has been asked for.
    pub ticket: Option<Ticket>,
    /// Such as "kill design-mockups".
    pub(super) subject: String,
    /// Whether it stays open to show a verified outcome. Any dialog closes once it has started a session.
    is_wizard: bool,
    pub(super) stage: Stage,
    pub(super) scroll: Scroll,
}

pub enum Stage {
    Choosing(Picker),
    Filling(InputForm),
    Planning,
    Asking(Box<Question>),
    Running(Option<Progress>),
    Done(Outcome),
}

/// What a dialog needs from the console.
pub enum Step {
    Stay,
    Plan(Request),
    Run(Effect),
    /// Closes the dialog, with a result line unless one was shown already.
    Close(Option<(Role, String)>),
}

impl Dialog {
    pub fn choose_tenant(snapshot: &Snapshot) -> Dialog {
        let stage = Stage::Choosing(Picker::new(snapshot));
        Dialog { ticket: None, subject: "purge a tenant".to_owned(), is_wizard: true, stage, scroll: Scroll::default() }
    }

    pub fn filling(input_form: InputForm) -> Dialog {
        let (subject, stage) = (input_form.subject.clone(), Stage::Filling(input_form));
        Dialog { ticket: None, subject, is_wizard: false, stage, scroll: Scroll::default() }
    }

    pub fn into_input_form(self) -> Option<InputForm> {
        if let Stage::Filling(input_form) = self.stage { Some(input_form) } else { None }
    }

    pub fn planning(ticket: Ticket, request: &Request) -> Dialog {
        Dialog {
            ticket: Some(ticket),
            subject: format!("{} {}", request.verb(), request.target()),
            is_wizard: matches!(
                request,
                Request::Purge { .. }
                    | Request::Recover { .. }
                    | Request::Rerun { .. }
                    | Request::Rollback { .. }
                    | Request::Preflight { .. }
            ),
            stage: Stage::Planning,
            scroll: Scroll::default(),
        }
    }

    pub fn mode(&self) -> Mode {
        match &self.stage {
            Stage::Choosing(_) | Stage::Filling(_) => Mode::Type,
            Stage::Asking(question) => question.mode(),
            Stage::Planning | Stage::Running(_) | Stage::Done(_) => Mode::Answer,
        }
    }

    /// The ticket of the plan that this dialog asks the operator to confirm.
    pub fn question(&self) -> Option<Ticket> {
        self.ticket.filter(|_| matches!(self.stage, Stage::Asking(_)))
    }

    pub fn planned(&mut self, plan: Result<Plan, String>) -> Step {
        match plan {
            Ok(plan) => self.stage = Stage::Asking(Box::new(Question::new(plan))),
            Err(error) => return Step::Close(Some((Role::Critical, format!("Cannot {}: {error}", self.subject)))),
        }
        Step::Stay
    }

    pub fn progressed(&mut self, progress: Progress) {
        self.stage = Stage::Running(Some(progress));
    }

    pub fn finished(&mut self, outcome: &Outcome) -> Step {
        if outcome.verified && (!self.is_wizard || outcome.started.is_some()) {
            return Step::Close(None);
        }
        (self.stage, self.scroll) = (Stage::Done(outcome.clone()), Scroll::default());
        Step::Stay
    }

    pub fn input(&mut self, action: Option<Action>, event: &Event, seen: Option<Ticket>) -> Step {
        let subject = &self.subject;
        match (&mut self.stage, action) {
            (Stage::Done(_), Some(Action::Back | Action::Open)) => Step::Close(None),
            (Stage::Running(_), Some(Action::Back)) => {
                Step::Close(Some((Role::Info, format!("Still running: {subject}. Its result will show here."))))
            }
            (Stage::Asking(question), Some(Action::Back)) if matches!(question.form, Form::Brief(_)) => {
                **question = Question::new(question.plan.clone());
                Step::Stay
            }
            (_, Some(Action::Back)) => self.cancel(),
            (Stage::Choosing(picker), _) => picker
                .input(action, event)
                .map_or(Step::Stay, |tenant| Step::Plan(Request::Purge { tenant, scope: PurgeScope::default() })),
            (Stage::Filling(input_form), _) if !matches!(action, Some(Action::PageUp | Action::PageDown)) => {
                input_form.input(action, event).map_or(Step::Stay, Step::Plan)
            }
            // Ignore keys that were typed or pasted before this plan was on screen.
            (Stage::Asking(_), _) if seen != self.ticket => Step::Stay,
            (Stage::Asking(question), _) => match (question.input(action, event, &self.scroll), seen) {
                (Some(Answer::No), _) => self.cancel(),
                (Some(Answer::PlanAgain(request)), _) => Step::Plan(request),
                (Some(Answer::Yes { reason }), Some(ticket)) => {
                    let plan = question.plan.clone();
                    self.stage = Stage::Running(None);
                    Step::Run(Effect::Execute { ticket, plan, reason })
                }
                _ => Step::Stay,
            },
            (_, Some(motion)) => {
                self.scroll.step(motion);
                Step::Stay
            }
            (_, None) => Step::Stay,
        }
    }

    fn cancel(&self) -> Step {
        Step::Close(Some((Role::Info, format!("Cancelled: did not {}.", self.subject))))
    }
}
