//! A dangerous action as a value: it is requested, planned, shown, confirmed, and only then run.
//!
//! These shapes travel between the machines of a fleet. A new field needs a default, and no name may change.

use serde::{Deserialize, Serialize};

use super::order::{Selector, Stop};
use super::silence::Terms;
use crate::domain::event::Without;
use crate::domain::id::{Fingerprint, MachineId, Name, SessionId, TenantId};
use crate::domain::money::Usd;
use crate::domain::time::{Minutes, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// `tracked` also edits the host configs that git tracks.
    Install {
        tracked: bool,
        hooks: bool,
    },
    Uninstall {
        tracked: bool,
    },
    Kill {
        session: SessionId,
        reach: Reach,
    },
    /// Kills the processes that dead sessions have left running.
    KillOrphans,
    /// Retries a session. `task` replaces what the first attempt read on stdin.
    Recover {
        session: SessionId,
        /// `None` asks for the retry that fits the session's fault. A plan that can run names one.
        without: Option<Without>,
        task: Option<String>,
        instructions: Instructions,
    },
    /// Starts a past run, or a job with a `rerun` command, again.
    Rerun {
        session: SessionId,
    },
    Contain {
        session: SessionId,
        how: Containment,
    },
    /// Gives a standing order, or with no `stop` lifts one.
    Order {
        /// The selector in words, after `MACHINE/` in a fleet.
        name: String,
        selector: Selector,
        stop: Option<Stop>,
        /// The sessions that were held by name or by a guard stay held. It is set for a release that reaches a machine
        /// late, since nobody has seen those sessions in a plan.
        #[serde(default)]
        keeps_holds: bool,
    },
    Review {
        session: SessionId,
        approve: bool,
    },
    /// Raises a budget's account, named as `NAME` or `NAME:KEY`, until its window ends. With no `limit` it is doubled.
    ExtendBudget {
        budget: String,
        limit: Option<Usd>,
    },
    LiftGate {
        server: Name,
        tool: String,
    },
    Rollback {
        session: SessionId,
    },
    Incident {
        id: String,
        how: Handling,
    },
    /// Sets a silence, or with no `terms` ends one.
    Silence {
        /// Empty in the request for a new silence. Its plan has the id.
        id: String,
        terms: Option<Terms>,
    },
    /// Checks one server, or all that the config can reach.
    Preflight {
        server: Option<Name>,
    },
    AcceptDrift {
        server: Name,
    },
    /// The same action on each of several sessions.
    Several(Vec<Request>),
    /// What `Several` becomes in a plan: the parts that were shown, and the machines that it cannot cover.
    Planned {
        parts: Vec<Plan>,
        unreached: Vec<Unreached>,
    },
    /// An action on all the sessions that match something, such as a tenant, on whichever machine they are.
    FleetWide(Box<Request>),
    Purge {
        tenant: TenantId,
        scope: PurgeScope,
    },
    Reinstate {
        tenant: TenantId,
    },
    /// Takes a silent machine out of the fleet. A plan holds its latest join, so that a later one brings it back.
    RetireMachine {
        machine: MachineId,
        joined_at: Time,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PurgeScope {
    /// The tenant is not retired: only its caches are cleared.
    pub is_flush: bool,
    /// The further names of the tenant that the operator accepted.
    pub aliases: Vec<TenantId>,
    /// In a plan: what an index suggests as further aliases.
    pub offered: Vec<TenantId>,
    /// In a plan: how many entries it found.
    pub entries: u64,
    /// In a plan: the entries that may be another owner's. Planning again keeps the choice made for each.
    #[serde(default)]
    pub uncertain: Vec<Uncertain>,
    /// Makes the plan include every uncertain entry that it lists.
    #[serde(default)]
    pub include_uncertain: bool,
    /// Also erases the host transcripts that are wholly the tenant's.
    #[serde(default)]
    pub transcripts: bool,
    /// In a plan: how many such transcripts it found.
    #[serde(default)]
    pub erasable_transcripts: u64,
    /// The wizard has asked about the uncertain entries and the transcripts, and must not ask again.
    #[serde(skip)]
    pub is_decided: bool,
    /// In a fleet's plan: what each machine that answered has planned against.
    #[serde(skip)]
    pub machines: Vec<(MachineId, Fingerprint)>,
}

impl PurgeScope {
    /// The operator's choices, without the findings of an earlier plan.
    pub fn without_findings(&self) -> PurgeScope {
        PurgeScope {
            offered: Vec::new(),
            entries: 0,
            uncertain: Vec::new(),
            erasable_transcripts: 0,
            machines: Vec::new(),
            ..self.clone()
        }
    }
}

/// A cache entry that matches the tenant, but may be another owner's. It stays unless it is included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Uncertain {
    /// Identifies the entry within its machine.
    pub key: Fingerprint,
    #[serde(skip)]
    pub machine: Option<MachineId>,
    pub cache: String,
    pub entry: String,
    pub reason: String,
    /// The start of the entry's content, where its name says too little. It never goes into a receipt.
    pub preview: Option<String>,
    pub is_included: bool,
}

impl Uncertain {
    pub fn in_words(&self) -> String {
        let preview = self.preview.as_ref().map(|preview| format!(": {preview}")).unwrap_or_default();
        format!("{}: {}{preview}", self.entry, self.reason)
    }
}

/// A machine or a session that an action does not reach, so that work there may go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct Unreached {
    /// The name of the machine, or of the session.
    pub machine: String,
    /// The reason, as a sentence that has that name.
    pub cause: String,
}

/// How far a kill goes when mcpops did not start the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Session,
    /// What `Session` becomes in a plan when its host could be ended too.
    ShortOfHost,
    Host,
}

/// The part of a brief that comes before the facts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instructions {
    /// Empty in a request. A plan holds the text, for the operator to edit.
    Standard(String),
    Edited(String),
}

impl Instructions {
    pub const STANDARD: Instructions = Instructions::Standard(String::new());

    pub fn text(&self) -> &str {
        let (Instructions::Standard(text) | Instructions::Edited(text)) = self;
        text
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Containment {
    Hold,
    Release,
    Block(Name),
    Unblock(Name),
    Extend(NewLimits),
}

/// Changes to a session's limits. An absent limit stays as it is, and with none given all are doubled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewLimits {
    pub max_iterations: Option<Limit<u64>>,
    pub max_cost: Option<Limit<Usd>>,
    pub max_turns: Option<Limit<u64>>,
    pub max_minutes: Option<Limit<Minutes>>,
    pub burn_rate: Option<Limit<Usd>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    Acknowledge,
    Note(String),
    Resolve { root_cause: Option<String>, remediation: Option<String> },
}

/// A new value for a limit. `None` switches the limit off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit<T>(pub Option<T>);

/// A limit between machines. One that is off cannot travel as null, which means that the limit stays as it is.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SentLimit<T> {
    Off,
    #[serde(untagged)]
    At(T),
}

impl<T: Serialize> Serialize for Limit<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().map_or(SentLimit::Off, SentLimit::At).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Limit<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Limit<T>, D::Error> {
        Ok(match SentLimit::deserialize(deserializer)? {
            SentLimit::Off => Limit(None),
            SentLimit::At(limit) => Limit(Some(limit)),
        })
    }
}

impl Containment {
    /// Whether it lets the agent do more, which the agent must never grant itself.
    pub fn loosens(&self) -> bool {
        !matches!(self, Containment::Hold | Containment::Block(_))
    }
}

impl Request {
    /// The one request, or several as one.
    pub fn each(requests: impl Iterator<Item = Request>) -> Request {
        <[Request; 1]>::try_from(requests.collect::<Vec<_>>()).map_or_else(Request::Several, |[only]| only)
    }

    /// The noun for the request's target, for messages about several requests.
    pub fn noun(&self) -> &'static str {
        match self {
            Request::Incident { .. } => "incident",
            Request::Order { .. } | Request::Silence { .. } => "machine",
            Request::Several(requests) => requests.first().map_or("session", Request::noun),
            Request::Planned { parts, .. } => parts.first().map_or("session", |part| part.request.noun()),
            _ => "session",
        }
    }

    /// Whether the action only stops an agent. Such an action goes ahead even when it cannot be audited.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Request::Kill { .. } | Request::KillOrphans | Request::Order { stop: Some(_), .. })
            || matches!(self, Request::Contain { how, .. } if !how.loosens())
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Request::Install { .. } => "install",
            Request::Uninstall { .. } => "uninstall",
            Request::Kill { .. } | Request::KillOrphans => "kill",
            Request::Recover { .. } => "recover",
            Request::Rerun { .. } => "rerun",
            Request::Contain { how: Containment::Hold, .. } => "hold",
            Request::Contain { how: Containment::Release, .. } => "release",
            Request::Contain { how: Containment::Block(_), .. } => "block",
            Request::Contain { how: Containment::Unblock(_), .. } => "unblock",
            Request::Contain { how: Containment::Extend(_), .. } => "extend",
            Request::Order { stop, .. } => stop.map_or("release", Stop::verb),
            Request::Review { approve: true, .. } => "approve",
            Request::Review { approve: false, .. } => "reject",
            Request::ExtendBudget { .. } => "extend",
            Request::LiftGate { .. } => "lift-gate",
            Request::Silence { terms: Some(_), .. } => "silence",
            Request::Silence { terms: None, .. } => "unsilence",
            Request::Rollback { .. } => "rollback",
            Request::Preflight { .. } => "preflight",
            Request::AcceptDrift { .. } => "accept",
            Request::Incident { how: Handling::Acknowledge, .. } => "acknowledge",
            Request::Incident { how: Handling::Note(_), .. } => "annotate",
            Request::Incident { how: Handling::Resolve { .. }, .. } => "resolve",
            Request::Several(requests) => requests.first().map_or("act on", Request::verb),
            Request::Planned { parts, .. } => parts.first().map_or("act on", |part| part.request.verb()),
            Request::FleetWide(request) => request.verb(),
            Request::Purge { scope, .. } if scope.is_flush => "flush",
            Request::Purge { .. } => "purge",
            Request::Reinstate { .. } => "reinstate",
            Request::RetireMachine { .. } => "retire",
        }
    }

    /// The one session that it acts on.
    pub fn session(&self) -> Option<&SessionId> {
        match self {
            Request::Kill { session, .. }
            | Request::Recover { session, .. }
            | Request::Contain { session, .. }
            | Request::Review { session, .. }
            | Request::Rerun { session }
            | Request::Rollback { session } => Some(session),
            _ => None,
        }
    }

    pub fn session_mut(&mut self) -> Option<&mut SessionId> {
        match self {
            Request::Kill { session, .. }
            | Request::Recover { session, .. }
            | Request::Contain { session, .. }
            | Request::Review { session, .. }
            | Request::Rerun { session }
            | Request::Rollback { session } => Some(session),
            _ => None,
        }
    }

    /// Whether a machine accepts the request from the fleet. Other requests change a machine's set-up, and must be run
    /// on it.
    pub fn can_travel(&self) -> bool {
        self.session().is_some()
            || matches!(
                self,
                Request::Incident { .. }
                    | Request::Preflight { server: Some(_) }
                    | Request::ExtendBudget { .. }
                    | Request::AcceptDrift { .. }
                    | Request::Silence { .. }
                    | Request::Order { .. }
                    | Request::Purge { .. }
                    | Request::RetireMachine { .. }
            )
    }

    pub fn target(&self) -> &str {
        match self {
            Request::Kill { session, .. }
            | Request::Recover { session, .. }
            | Request::Contain { session, .. }
            | Request::Review { session, .. }
            | Request::Rerun { session }
            | Request::Rollback { session } => session.as_str(),
            Request::KillOrphans => "orphans",
            Request::RetireMachine { machine, .. } => machine.as_str(),
            Request::LiftGate { tool, .. } => tool,
            Request::ExtendBudget { budget, .. } => budget,
            Request::Preflight { server } => server.as_deref().unwrap_or("all servers"),
            Request::AcceptDrift { server } => server,
            Request::Silence { id, terms: Some(terms) } if id.is_empty() => &terms.filter,
            Request::Incident { id, .. } | Request::Silence { id, .. } => id,
            Request::Order { name, .. } => name,
            Request::Several(_) | Request::Planned { .. } if self.noun() == "machine" => "several machines",
            Request::Several(_) | Request::Planned { .. } if self.noun() == "incident" => "several incidents",
            Request::Several(_) | Request::Planned { .. } => "several sessions",
            Request::FleetWide(request) => request.target(),
            Request::Install { .. } | Request::Uninstall { .. } => "host configs",
            Request::Purge { tenant, .. } | Request::Reinstate { tenant } => tenant.as_str(),
        }
    }
}

/// What the operator sees and confirms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub request: Request,
    /// Identifies what was planned against, so that the plan cannot run against anything else.
    pub target: Fingerprint,
    /// A question, such as "Kill design-mockups?".
    pub title: String,
    pub lines: Vec<Line>,
    pub consent: Consent,
}

/// What the operator must give before a plan runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    Yes,
    /// The operator must type exactly this text.
    Typed(String),
    /// The operator must give the task's text, and the request is then planned again with it.
    Task,
    /// A check failed, so the plan cannot run. `remedy` is an action that would make the check pass.
    Blocked {
        remedy: Option<Box<Request>>,
    },
}

/// One line of a plan or an outcome. It may hold outside text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Text(String),
    /// A member of the list that the text above introduces.
    Item(String),
    Warning(String),
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (lead, text) = match self {
            Line::Text(text) => ("", text),
            Line::Item(text) => ("  ", text),
            Line::Warning(text) => ("Warning: ", text),
        };
        write!(f, "{lead}{}", crate::domain::text::printable(text))
    }
}

/// Lists the first few, and counts the rest.
pub fn items(all: impl ExactSizeIterator<Item = String>, most: usize) -> Vec<Line> {
    let rest = all.len().saturating_sub(most);
    let more = (rest > 0).then(|| format!("and {rest} more"));
    all.take(most).chain(more).map(Line::Item).collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub step: String,
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The action ran, and checking afterwards found that it worked.
    pub verified: bool,
    /// One sentence for a result line.
    pub summary: String,
    pub lines: Vec<Line>,
    /// The session that the action started.
    pub started: Option<SessionId>,
}

impl Outcome {
    pub fn new(verified: bool, summary: String, lines: Vec<Line>) -> Outcome {
        Outcome { verified, summary, lines, started: None }
    }
}
