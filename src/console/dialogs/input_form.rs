//! The step before a plan, for actions that need words or figures from the operator.

use crossterm::event::Event;

use crate::console::field::Field;
use crate::console::keymap::Action;
use crate::domain::id::{self, Name, SessionId};
use crate::domain::money::Usd;
use crate::domain::text::duration;
use crate::domain::time::Minutes;
use crate::domain::view::budget::BudgetView;
use crate::domain::view::incident::Incident;
use crate::domain::view::plan::{Containment, Handling, Limit, NewLimits, Request};
use crate::domain::view::silence::{self, Silence, Terms};
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;

const TEXT_ROWS: u16 = 3;

/// The fields of the limits that are offered only for a session that has them.
const TURNS: &str = "Cap on model turns, in all, or off";
const MINUTES: &str = "Time limit in minutes, in all, or off";
const BURN_RATE: &str = "Burn rate in dollars a minute, or off";

pub struct InputForm {
    /// Such as "extend nightly".
    pub subject: String,
    pub preface: Vec<String>,
    pub blanks: Vec<Blank>,
    pub focus: usize,
    pub complaint: Option<String>,
    topic: Topic,
}

pub struct Blank {
    pub label: &'static str,
    pub field: Field,
    pub rows: u16,
}

/// The form's action and its targets. They are fixed when the form opens, since the lists may change meanwhile.
#[derive(PartialEq)]
enum Topic {
    Extend(Vec<SessionId>),
    /// The accounts to choose from.
    ExtendBudget(Vec<Name>),
    Block {
        sessions: Vec<SessionId>,
        tools: Vec<Name>,
        blocked: Vec<Name>,
    },
    Note(Vec<String>),
    Resolve(Vec<String>),
    /// The ids of the silences in force.
    Silence(Vec<String>),
}

fn line(label: &'static str, text: &str) -> Blank {
    Blank { label, field: Field::line(text), rows: 1 }
}

fn text_area(label: &'static str) -> Blank {
    Blank { label, field: Field::multiline(), rows: TEXT_ROWS }
}

fn ids(sessions: &[&Summary]) -> Vec<SessionId> {
    sessions.iter().map(|session| session.id.clone()).collect()
}

fn named(sessions: &[&Summary]) -> String {
    match sessions {
        [session] => session.id.to_string(),
        _ => format!("{} sessions", sessions.len()),
    }
}

impl InputForm {
    fn new(subject: String, preface: Vec<String>, blanks: Vec<Blank>, topic: Topic) -> InputForm {
        InputForm { subject, preface, blanks, focus: 0, complaint: None, topic }
    }

    pub fn extend(sessions: &[&Summary]) -> InputForm {
        let limits = |session: &&Summary| format!("{} has {}.", session.id, session.policy.limits_in_words());
        let mut preface: Vec<String> = sessions.iter().map(limits).collect();
        preface.push("An empty field keeps its limit. With all empty, all are doubled.".to_owned());
        let mut blanks =
            vec![line("Cap on tool calls, in all, or off", ""), line("Cost ceiling in dollars, or off", "")];
        let policies = || sessions.iter().map(|session| &session.policy);
        blanks.extend(policies().any(|policy| policy.max_turns.is_some()).then(|| line(TURNS, "")));
        blanks.extend(policies().any(|policy| policy.max_minutes.is_some()).then(|| line(MINUTES, "")));
        blanks.extend(policies().any(|policy| policy.burn_rate.is_some()).then(|| line(BURN_RATE, "")));
        InputForm::new(format!("extend {}", named(sessions)), preface, blanks, Topic::Extend(ids(sessions)))
    }

    pub fn extend_budget(suggested: &BudgetView, all: &[BudgetView]) -> InputForm {
        let preface =
            vec!["The new limit lasts until the window ends. With none given, the limit is doubled.".to_owned()];
        let blanks = vec![line("The budget", &suggested.target()), line("Its new limit in dollars", "")];
        let targets = all.iter().filter(|row| !row.is_unused()).map(|row| row.target().into()).collect();
        InputForm::new("extend a budget".to_owned(), preface, blanks, Topic::ExtendBudget(targets))
    }

    pub fn block(sessions: &[&Summary], suggested: &str) -> InputForm {
        let distinct = |names: std::collections::BTreeSet<Name>| Vec::from_iter(names);
        let used = sessions.iter().flat_map(|session| &session.tools).map(|(tool, _)| tool);
        let tools = distinct(used.map(|tool| tool.to_string().into()).collect());
        let blocked = distinct(sessions.iter().flat_map(|session| &session.blocked).cloned().collect());
        let lists = [("Called so far", &tools), ("Blocked, and allowed again if named", &blocked)];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let preface = lists.map(|(label, names)| format!("{label}: {}", names.join(", "))).collect();
        let blanks = vec![line("The tool, alone or as SERVER/TOOL", suggested)];
        let topic = Topic::Block { sessions: ids(sessions), tools, blocked };
        InputForm::new(format!("block a tool in {}", named(sessions)), preface, blanks, topic)
    }

    pub fn note(incidents: &[&Incident]) -> InputForm {
        InputForm::on_incidents("annotate", incidents, vec![text_area("A note for the timeline")], Topic::Note)
    }

    pub fn resolve(incidents: &[&Incident]) -> InputForm {
        let blanks = vec![text_area("Root cause (optional)"), text_area("Remediation (optional)")];
        InputForm::on_incidents("resolve", incidents, blanks, Topic::Resolve)
    }

    pub fn silence(suggested: &str, snapshot: &Snapshot) -> InputForm {
        let active = silence::distinct(&snapshot.silences);
        let describe = |Silence { id, filter, by, until, .. }: &Silence| {
            format!("{id}  {filter}  by {by}, {} left", duration(until.since(snapshot.now)))
        };
        let lead = if active.is_empty() { "No silence is in force." } else { "In force; give an id to end one:" };
        let preface = std::iter::once(lead.to_owned()).chain(active.iter().copied().map(describe)).collect();
        let blanks = vec![line("A filter of incidents, such as server:crm", suggested), line("For how long", "1h")];
        let topic = Topic::Silence(active.iter().map(|silence| silence.id.clone()).collect());
        InputForm::new("silence pages".to_owned(), preface, blanks, topic)
    }

    fn on_incidents(verb: &str, all: &[&Incident], blanks: Vec<Blank>, topic: fn(Vec<String>) -> Topic) -> InputForm {
        let subject = match all {
            [incident] => format!("{verb} {}", incident.name()),
            _ => format!("{verb} {} incidents", all.len()),
        };
        let titles = all.iter().map(|incident| incident.title.clone()).collect();
        InputForm::new(subject, titles, blanks, topic(all.iter().map(|incident| incident.name()).collect()))
    }

    /// Restores the text of an unfinished note or resolution for the same incidents.
    pub fn resuming(mut self, draft: Option<InputForm>) -> InputForm {
        let is_prose = matches!(self.topic, Topic::Note(_) | Topic::Resolve(_));
        if let Some(draft) = draft.filter(|draft| is_prose && draft.topic == self.topic) {
            self.blanks = draft.blanks;
        }
        self
    }

    pub fn hints(&self) -> Vec<(Action, &'static str)> {
        let is_last = self.focus + 1 == self.blanks.len();
        let mut hints = vec![(Action::Open, if is_last { "see the plan" } else { "next field" })];
        hints.extend(matches!(self.topic, Topic::Block { .. }).then_some((Action::Next, "next tool")));
        let chooses_budget = matches!(self.topic, Topic::ExtendBudget(_)) && self.focus == 0;
        hints.extend(chooses_budget.then_some((Action::Next, "next budget")));
        hints.extend((self.focus > 0).then_some((Action::Previous, "back up")));
        hints.extend((self.blanks[self.focus].rows > 1).then_some((Action::NewLine, "new line")));
        hints.push((Action::Back, "cancel"));
        hints
    }

    /// Handles an input, and returns the request once the answers are complete and valid.
    pub fn input(&mut self, action: Option<Action>, event: &Event) -> Option<Request> {
        self.complaint = None;
        let (blanks, blank) = (self.blanks.len(), &mut self.blanks[self.focus]);
        match (action, &self.topic) {
            (Some(Action::Open), _) if self.focus + 1 == blanks => {
                return self.request().map_err(|complaint| self.complaint = Some(complaint)).ok();
            }
            (Some(Action::Next), Topic::Block { tools: names, .. } | Topic::ExtendBudget(names))
                if self.focus == 0 && !names.is_empty() =>
            {
                let typed = blank.field.text();
                let next = names.iter().position(|name| *name == typed).map_or(0, |index| index + 1);
                blank.field = Field::line(&names[next % names.len()]);
            }
            (Some(Action::Open | Action::Next), _) => self.focus = (self.focus + 1) % blanks,
            (Some(Action::Previous), _) => self.focus = (self.focus + blanks - 1) % blanks,
            (Some(Action::NewLine), _) if blank.rows > 1 => blank.field.edit(&Event::Paste("\n".to_owned())),
            (None | Some(Action::Up | Action::Down), _) => blank.field.edit(event),
            (Some(_), _) => {}
        }
        None
    }

    fn request(&self) -> Result<Request, String> {
        let answer = |index: usize| Some(self.blanks[index].field.text()).filter(|text| !text.is_empty());
        let contain = |sessions: &[SessionId], how: Containment| {
            Request::each(
                sessions.iter().map(|session| Request::Contain { session: session.clone(), how: how.clone() }),
            )
        };
        let handle = |ids: &[String], how: Handling| {
            Request::each(ids.iter().map(|id| Request::Incident { id: id.clone(), how: how.clone() }))
        };
        Ok(match &self.topic {
            Topic::Extend(sessions) => {
                let (number, dollars) = (|text: &str| text.parse::<u64>().ok(), "an amount of dollars, such as 0.50");
                let labelled = |label: &str| answer(self.blanks.iter().position(|blank| blank.label == label)?);
                let limits = NewLimits {
                    max_iterations: limit(answer(0), number, "a whole number of calls")?,
                    max_cost: limit(answer(1), Usd::parse, dollars)?,
                    max_turns: limit(labelled(TURNS), number, "a whole number of turns")?,
                    max_minutes: limit(labelled(MINUTES), Minutes::parse, Minutes::EXPECTED)?,
                    burn_rate: limit(labelled(BURN_RATE), Usd::parse, dollars)?,
                };
                contain(sessions, Containment::Extend(limits))
            }
            Topic::ExtendBudget(_) => {
                let parse = |text: String| Usd::parse(&text).ok_or(format!("{text} is not an amount of dollars."));
                let (budget, limit) = (answer(0).ok_or("Name the budget.")?, answer(1).map(parse).transpose()?);
                Request::ExtendBudget { budget, limit }
            }
            Topic::Block { sessions, blocked, .. } => {
                let tool = id::name(&answer(0).ok_or("Name the tool.")?);
                let how = if blocked.contains(&tool) { Containment::Unblock(tool) } else { Containment::Block(tool) };
                contain(sessions, how)
            }
            Topic::Silence(ids) => match answer(0).unwrap_or_default() {
                id if ids.contains(&id) => Request::Silence { id, terms: None },
                filter => {
                    silence::parse_filter(&filter)?;
                    let duration = silence::parse_duration(&answer(1).unwrap_or_default())?;
                    Request::Silence { id: String::new(), terms: Some(Terms { filter, duration }) }
                }
            },
            Topic::Note(ids) => handle(ids, Handling::Note(answer(0).ok_or("The note is empty.")?)),
            Topic::Resolve(ids) => handle(ids, Handling::Resolve { root_cause: answer(0), remediation: answer(1) }),
        })
    }
}

fn limit<T>(answer: Option<String>, parse: impl Fn(&str) -> Option<T>, kind: &str) -> Result<Option<Limit<T>>, String> {
    let read = |text: String| match parse(&text) {
        None if text != "off" => Err(format!("{text} is not {kind}, nor off.")),
        limit => Ok(Limit(limit)),
    };
    answer.map(read).transpose()
}
