//! One row of a timeline, and its words. Rows travel between the machines of a fleet, so no name may change.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::domain::event::Outcome;
use crate::domain::event::detection::Severity;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::event::usage::Source;
use crate::domain::id::{Fingerprint, Name, SessionId};
use crate::domain::money::Usd;
use crate::domain::text::{and_list, count};
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::domain::view::traffic::{Entry, Item};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// Identifies the row while the timeline grows. For a sub-agent it is that agent's id.
    pub key: Fingerprint,
    pub at: Time,
    /// The time of the last repeat.
    pub until: Time,
    /// How many sub-agents deep it lies.
    pub depth: u8,
    /// How many times it happened. `content` is the first of them.
    pub count: u64,
    /// Its place in a cycle of rows that repeat together, counted from 0, and the cycle's length.
    pub cycle: Option<(usize, usize)>,
    /// The cost of the turns that this row stands for. Over all rows it adds up to the session's cost.
    pub cost: Option<Cost>,
    pub is_first_trouble: bool,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// A call, a turn, a model error or a server's exit.
    Entry(Box<Entry>),
    Notice(Box<Notice>),
    /// The heading of a sub-agent's rows, with its prompt and the totals of those rows.
    Subagent {
        task: Option<String>,
        totals: Totals,
        subtotal: Option<Cost>,
    },
    /// A named job of a run. Its cost counts toward the run's.
    Job {
        id: SessionId,
        ending: String,
        totals: Totals,
    },
    /// The steps that a long timeline leaves out here.
    Omitted(Totals),
}

/// Something that happened other than traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    /// The kind of a detection, or the verb of an action as the audit log has it.
    pub name: Name,
    pub text: String,
    pub severity: Severity,
    /// The guard or the person that acted.
    pub by: Option<String>,
    /// The reason that an operator gave.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    Prompt,
    Answer,
    Guard,
    Operator,
    End,
    #[serde(other)]
    Note,
}

impl Notice {
    pub fn new(kind: NoticeKind, name: &str, text: impl Into<String>) -> Notice {
        Notice { kind, name: name.into(), text: text.into(), severity: Severity::Info, by: None, reason: None }
    }
}

/// The sums over some steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub cost: Usd,
    pub calls: u32,
    pub turns: u32,
    /// The calls and model requests that the session counts as errors.
    pub errors: u32,
    /// The calls that a guard refused.
    pub refusals: u32,
    /// The steps that [went wrong](is_failure) in any way, errors and refusals among them.
    pub failures: u32,
    /// Errors, serious detections and their evidence, and a failed ending.
    pub signs_of_trouble: u32,
}

impl Add for Totals {
    type Output = Totals;

    fn add(self, other: Totals) -> Totals {
        Totals {
            cost: self.cost + other.cost,
            calls: self.calls.saturating_add(other.calls),
            turns: self.turns.saturating_add(other.turns),
            errors: self.errors.saturating_add(other.errors),
            refusals: self.refusals.saturating_add(other.refusals),
            failures: self.failures.saturating_add(other.failures),
            signs_of_trouble: self.signs_of_trouble + other.signs_of_trouble,
        }
    }
}

impl Sub for Totals {
    type Output = Totals;

    fn sub(self, other: Totals) -> Totals {
        Totals {
            cost: self.cost - other.cost,
            calls: self.calls - other.calls,
            turns: self.turns - other.turns,
            errors: self.errors - other.errors,
            refusals: self.refusals - other.refusals,
            failures: self.failures - other.failures,
            signs_of_trouble: self.signs_of_trouble - other.signs_of_trouble,
        }
    }
}

impl Totals {
    /// As in "3 calls, 2 turns, 1 error and 1 refusal".
    pub fn in_words(&self) -> String {
        let others = [(self.turns, "turn"), (self.errors, "error"), (self.refusals, "refusal")]
            .into_iter()
            .filter(|(amount, _)| *amount > 0);
        let parts: Vec<String> =
            [(self.calls, "call")].into_iter().chain(others).map(|(amount, noun)| count(amount.into(), noun)).collect();
        and_list(&parts.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

/// Whether a call failed, was refused or came back for the wrong tenant, or a model request failed.
pub fn is_failure(item: &Item) -> bool {
    match item {
        Item::Call(_, Some(reply)) => {
            matches!(reply.outcome, Outcome::Error(_) | Outcome::Refused | Outcome::Withheld | Outcome::Lost)
                || reply.tenancy == Tenancy::Mismatched
        }
        Item::ModelError(_) => true,
        Item::Call(_, None) | Item::Note(_) | Item::Turn(_) => false,
    }
}

/// The text of a result or an error, without the JSON around it.
pub fn reply_text(excerpt: &str) -> String {
    let reply: serde_json::Value = serde_json::from_str(excerpt).unwrap_or_default();
    let paths = ["/content/0/text", "/0/text", "/message", "/error", ""];
    paths.iter().find_map(|path| reply.pointer(path)?.as_str()).unwrap_or(excerpt).to_owned()
}

impl Row {
    /// A row that happened once, outside any sub-agent.
    pub fn single(key: Fingerprint, at: Time, content: Content) -> Row {
        Row { key, at, until: at, depth: 0, count: 1, cycle: None, cost: None, is_first_trouble: false, content }
    }

    pub fn of_notice(at: Time, notice: Notice) -> Row {
        let key = Fingerprint::of(&notice.name).and(Fingerprint(at.0 as u64)).and(Fingerprint::of(&notice.text));
        Row::single(key, at, Content::Notice(Box::new(notice)))
    }

    pub fn entry(&self) -> Option<&Entry> {
        if let Content::Entry(entry) = &self.content { Some(entry) } else { None }
    }

    /// What sort of row it is, as `--json` names it.
    pub fn kind(&self) -> &'static str {
        match &self.content {
            Content::Entry(entry) => match entry.item {
                Item::Call(..) => "call",
                Item::Turn(_) => "turn",
                Item::ModelError(_) => "model_error",
                Item::Note(_) => "server_exit",
            },
            Content::Notice(notice) => notice.kind.into(),
            Content::Subagent { .. } => "subagent",
            Content::Job { .. } => "job",
            Content::Omitted(_) => "omitted",
        }
    }

    /// A call's tool, or else a word or two for the sort of row.
    pub fn label(&self) -> String {
        match &self.content {
            Content::Entry(entry) => match &entry.item {
                Item::Call(call, _) if call.builtin => call.name.to_string(),
                Item::Call(call, _) => call.tool().to_string(),
                Item::Turn(turn) if turn.source == Source::Judge => "judge".to_owned(),
                Item::Turn(_) => "turn".to_owned(),
                Item::ModelError(_) => "model".to_owned(),
                Item::Note(note) => note.server.to_string(),
            },
            Content::Subagent { .. } => "sub-agent".to_owned(),
            Content::Omitted(_) => "…".to_owned(),
            Content::Notice(_) | Content::Job { .. } => self.kind().to_owned(),
        }
    }

    /// The label after the marks of its depth and its cycle.
    pub fn indented_label(&self) -> String {
        let bracket = match self.cycle {
            None => "",
            Some((0, _)) => "╭ ",
            Some((place, length)) if place + 1 == length => "╰ ",
            Some(_) => "│ ",
        };
        format!("{}{bracket}{}", "  ".repeat(self.depth.into()), self.label())
    }

    /// A call's arguments, an error's words, or what happened. It is outside text, and not yet safe to print.
    pub fn detail(&self) -> String {
        match &self.content {
            Content::Entry(entry) => match (&entry.item, &entry.response) {
                // The reply is another tenant's.
                (Item::Call(..), _) if entry.tenancy() == Some(Tenancy::Mismatched) => {
                    format!("answered for another tenant  {}", entry.gist())
                }
                (Item::Call(..), Some(reply)) if is_failure(&entry.item) => {
                    format!("{}  {}", reply_text(reply), entry.gist()).trim().to_owned()
                }
                (Item::Turn(turn), _) if self.count > 1 => turn.model.to_string(),
                (Item::Turn(turn), _) => {
                    format!("{} in, {} out, {}", turn.tokens.sent(), turn.tokens.output, turn.model)
                }
                (Item::ModelError(error), None) => format!("{}{}", entry.gist(), error.class.as_str()),
                _ => entry.gist(),
            },
            Content::Notice(notice) => match &notice.reason {
                Some(reason) => format!("{}: {reason}", notice.text),
                None => notice.text.clone(),
            },
            Content::Subagent { task, totals, subtotal } => {
                let cost = subtotal.map(|cost| format!(" for {cost}")).unwrap_or_default();
                let task = task.as_ref().map(|task| format!(": {task}")).unwrap_or_default();
                format!("{}{cost}{task}", totals.in_words())
            }
            Content::Job { id, ending, totals } => format!("{id}: {ending}; {}", totals.in_words()),
            Content::Omitted(totals) => format!("{} not shown", totals.in_words()),
        }
    }

    /// How a call or a model request ended. `None` for any other row.
    pub fn outcome(&self) -> Option<&'static str> {
        self.entry()?.outcome_in_words()
    }
}

impl Entry {
    /// How it ended, for people. `None` for a turn.
    pub fn outcome_in_words(&self) -> Option<&'static str> {
        match self.item {
            Item::Turn(_) => None,
            Item::Note(_) => Some("exited"),
            _ if self.outcome() == Some("ok") && is_failure(&self.item) => Some("wrong tenant"),
            _ => self.outcome(),
        }
    }
}
