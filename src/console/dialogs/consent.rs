//! A plan on screen, and the consent that it asks for.

use crossterm::event::Event;

use super::choices::Choices;
use crate::console::field::Field;
use crate::console::keymap::{Action, Mode};
use crate::console::list::Scroll;
use crate::domain::event::Without;
use crate::domain::view::plan::{Consent, Instructions, Plan, Reach, Request};

pub struct Question {
    pub plan: Plan,
    pub form: Form,
    /// Why the operator's last answer was not accepted.
    pub complaint: Option<String>,
}

pub enum Form {
    Buttons {
        is_on_confirm: bool,
    },
    Typed {
        expected: String,
        name: Field,
        reason: Field,
        is_on_reason: bool,
    },
    /// A failed check, or aliases to adopt or decline, before any confirmation.
    Offer,
    /// What a purge erases only on request.
    Choices(Choices),
    Task(Field),
    Brief(Field),
}

pub enum Answer {
    Yes { reason: Option<String> },
    No,
    PlanAgain(Request),
}

impl Question {
    pub fn new(plan: Plan) -> Question {
        let has_offer =
            matches!(&plan.request, Request::Purge { scope, .. } if !scope.offered.is_empty() && !scope.is_decided);
        let form = if has_offer { Form::Offer } else { Question::form_of(&plan) };
        Question { plan, form, complaint: None }
    }

    fn form_of(plan: &Plan) -> Form {
        match plan.consent.clone() {
            Consent::Blocked { .. } => Form::Offer,
            Consent::Yes => Form::Buttons { is_on_confirm: false },
            Consent::Typed(expected) => Choices::of(&plan.request).map_or_else(
                || Form::Typed { expected, name: Field::line(""), reason: Field::line(""), is_on_reason: false },
                Form::Choices,
            ),
            Consent::Task => Form::Task(Field::multiline()),
        }
    }

    pub fn mode(&self) -> Mode {
        match self.form {
            Form::Buttons { .. } | Form::Offer | Form::Choices(_) => Mode::Answer,
            Form::Typed { .. } | Form::Task(_) | Form::Brief(_) => Mode::Type,
        }
    }

    /// The same action done the other way, if it has one, and the words for its key.
    pub fn other_mode(&self) -> Option<(Request, &'static str)> {
        if let Consent::Blocked { remedy: Some(remedy) } = &self.plan.consent {
            let words = if matches!(**remedy, Request::Recover { .. }) { "it is fixed" } else { "kill its sessions" };
            return Some(((**remedy).clone(), words));
        }
        let mut request = self.plan.request.clone();
        let words;
        match &mut request {
            Request::Kill { reach: reach @ Reach::ShortOfHost, .. } => {
                (*reach, words) = (Reach::Host, "end the host too")
            }
            Request::Kill { reach: reach @ Reach::Host, .. } => (*reach, words) = (Reach::Session, "spare the host"),
            Request::Recover { without, .. } => {
                (*without, words) = match without {
                    Some(Without::Tool(_)) => (Some(Without::Nothing), "keep the tool"),
                    Some(Without::Nothing) | None => (Some(Without::ImageTools), "no images"),
                    Some(Without::ImageTools) => (Some(Without::Mcp), "no MCP"),
                    Some(Without::Mcp) => (None, "keep MCP"),
                }
            }
            Request::Review { approve, .. } => {
                (*approve, words) = (!*approve, if *approve { "reject instead" } else { "approve instead" })
            }
            Request::Purge { scope, .. } if !scope.offered.is_empty() => {
                scope.aliases.append(&mut scope.offered);
                words = "adopt as aliases";
            }
            _ => return None,
        }
        Some((request, words))
    }

    pub fn input(&mut self, action: Option<Action>, event: &Event, scroll: &Scroll) -> Option<Answer> {
        self.complaint = None;
        match (&mut self.form, action) {
            (Form::Buttons { .. }, Some(Action::Confirm))
            | (Form::Buttons { is_on_confirm: true }, Some(Action::Open)) => {
                return Some(Answer::Yes { reason: None });
            }
            (Form::Buttons { .. }, Some(Action::Open)) => return Some(Answer::No),
            (Form::Offer, Some(Action::Open)) => self.form = Question::form_of(&self.plan),
            (Form::Choices(choices), _) => return choices.input(action?).map(Answer::PlanAgain),
            (Form::Buttons { .. } | Form::Offer, Some(Action::OtherMode)) => {
                return Some(Answer::PlanAgain(self.other_mode()?.0));
            }
            (Form::Buttons { .. }, Some(Action::EditBrief)) => {
                if let Request::Recover { instructions, .. } = &self.plan.request {
                    let mut field = Field::multiline();
                    field.edit(&Event::Paste(instructions.text().to_owned()));
                    self.form = Form::Brief(field);
                }
            }
            (Form::Brief(field), Some(Action::Open)) => {
                let mut request = self.plan.request.clone();
                if let Request::Recover { instructions, .. } = &mut request {
                    match field.text() {
                        text if text.is_empty() => *instructions = Instructions::STANDARD,
                        text if text != instructions.text() => *instructions = Instructions::Edited(text),
                        _ => {}
                    }
                }
                return Some(Answer::PlanAgain(request));
            }
            (
                Form::Buttons { is_on_confirm: is_on_second } | Form::Typed { is_on_reason: is_on_second, .. },
                Some(Action::Next | Action::Previous),
            ) => *is_on_second = !*is_on_second,
            (Form::Typed { expected, name, reason, is_on_reason }, Some(Action::Open)) => {
                if name.text() == *expected {
                    return Some(Answer::Yes { reason: Some(reason.text()).filter(|reason| !reason.is_empty()) });
                }
                *is_on_reason = false;
                self.complaint = Some(format!("That does not match. Type exactly: {expected}"));
            }
            (Form::Typed { reason, is_on_reason: true, .. }, None) => reason.edit(event),
            (Form::Typed { name, .. }, None) => name.edit(event),
            (Form::Task(field), Some(Action::Open)) if field.text().is_empty() => {
                self.complaint = Some("The retry needs a task. Type or paste it.".to_owned());
            }
            (Form::Task(field), Some(Action::Open)) => {
                let mut request = self.plan.request.clone();
                if let Request::Recover { task, .. } = &mut request {
                    // An agent that reads a line needs its ending.
                    *task = Some(field.text() + "\n");
                }
                return Some(Answer::PlanAgain(request));
            }
            (Form::Task(field) | Form::Brief(field), None | Some(Action::NewLine | Action::Up | Action::Down)) => {
                field.edit(event)
            }
            (_, Some(motion)) => scroll.step(motion),
            (Form::Buttons { .. } | Form::Offer, None) => {}
        }
        None
    }
}
