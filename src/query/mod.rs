//! What the read commands ask, one file for each. A query reads one machine's files. A command or the console runs it
//! directly, or sends it to the fleet, whose members run it.

pub mod audit;
pub mod backtest;
pub mod budgets;
pub mod evidence;
pub mod incident;
pub mod incidents;
pub mod jobs;
pub mod report;
pub mod reviews;
pub mod search;
pub mod servers;
pub mod sessions;
pub mod silences;
pub mod story;
pub mod summary;
pub mod tenants;
mod wire_form;
pub mod writes;

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::wire_form::AnyQuery;
use crate::domain::id::MachineId;
use crate::domain::view::snapshot::Snapshot;
use crate::history::sessions::Sessions;
use crate::store::Context;

/// The largest answer that a machine sends: half of what NATS queues for one client before it drops that client.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;

/// A read that every machine answers.
pub trait Query {
    type Answer: Serialize + DeserializeOwned;

    fn run(&self, context: &Context) -> anyhow::Result<Listed<Self::Answer>>;

    fn wire_form(&self) -> AnyQuery;

    /// Joins the machines' answers, and puts each machine's name into its ids.
    fn merge(&self, parts: Vec<(MachineId, Self::Answer)>) -> Self::Answer;

    /// Adds what the machines that did not answer last published to the merged answer.
    fn add_published(_all: &mut Self::Answer, _fleet: &Snapshot, _silent: &BTreeSet<MachineId>) {}

    /// Parses a machine's reply to `wire_form`.
    fn decode(reply: &[u8]) -> serde_json::Result<Listed<Self::Answer>> {
        serde_json::from_slice(reply)
    }
}

/// A read about one session or incident, which only the machine that holds it answers.
pub trait Lookup {
    type Answer: Serialize + DeserializeOwned;
    /// Whether `subject` may be the id of an incident, which needs no `MACHINE/` if only one machine has it.
    const MAY_NAME_INCIDENT: bool = false;

    /// The name that the user gave.
    fn subject(&self) -> &str;

    fn run(&self, context: &Context) -> anyhow::Result<Self::Answer>;

    /// `local_name` is the subject without its `MACHINE/`.
    fn wire_form(&self, local_name: &str) -> AnyQuery;

    /// Puts the machine's name into the ids of its answer.
    fn on(answer: Self::Answer, _machine: &MachineId) -> Self::Answer {
        answer
    }
}

/// The answer to a query, and what is missing from it.
#[derive(Serialize, Deserialize)]
pub struct Listed<T> {
    pub all: T,
    /// What could not be read, and the machines that did not answer.
    pub problems: Vec<String>,
    /// Warnings that are not sent with the answer, since a machine's heartbeat carries them to the fleet.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Whether the problems are serious enough to fail a command that promises a complete result.
    #[serde(skip)]
    pub is_incomplete: bool,
    /// What was read, for the message that says that nothing was found there.
    #[serde(skip)]
    pub place: String,
}

impl<T> Listed<T> {
    pub fn whole(all: T) -> Listed<T> {
        Listed { all, problems: Vec::new(), warnings: Vec::new(), is_incomplete: false, place: String::new() }
    }

    /// The fleet's answer, which any problem makes incomplete.
    pub fn from_fleet(all: T, problems: Vec<String>) -> Listed<T> {
        let is_incomplete = !problems.is_empty();
        let place = if is_incomplete { "the part of the fleet that answered" } else { "the fleet" };
        Listed { problems, is_incomplete, place: place.to_owned(), ..Listed::whole(all) }
    }

    /// An answer that was read from these sessions. A transcript that cannot be read does not make it incomplete.
    fn from_sessions(all: T, sessions: &Sessions) -> Listed<T> {
        Listed {
            problems: sessions.all_problems().cloned().collect(),
            is_incomplete: !sessions.problems.is_empty(),
            ..Listed::whole(all)
        }
    }
}

/// The rows of all machines, in the order of the machines.
pub fn rows<T>(parts: Vec<(MachineId, Vec<T>)>, on: impl Fn(T, &MachineId) -> T) -> Vec<T> {
    let mut all = Vec::new();
    for (machine, rows) in parts {
        all.extend(rows.into_iter().map(|row| on(row, &machine)));
    }
    all
}
