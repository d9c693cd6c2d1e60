//! The records of a session's journal. They hold facts only: ids, sizes, codes and fingerprints, never payloads.
//!
//! These shapes are a stored format. A new field needs a default, and no name may change.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::contract::ServerFaults;
use super::detection::{Detection, Kind};
use super::id::{EntryId, Fingerprint, Name, ProcessId, SessionId, TenantId, WriterId};
use super::images::ImageEvent;
use super::money::Usd;
use super::policy::Policy;
use super::reviews::{Decision, Judgement};
use super::tenancy::{Tenancy, TenantFault};
use super::time::Time;
use super::usage::{ErrorClass, ModelError, Turn};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "v")]
    pub version: u32,
    pub at: Time,
    #[serde(rename = "e")]
    pub event: Event,
}

impl Record {
    pub fn new(at: Time, event: Event) -> Record {
        Record { version: FORMAT_VERSION, at, event }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first one wins.
    Opened(Box<Opening>),
    AgentStarted(ProcessId),
    TapJoined(Tap),
    /// Kept so that the server can be found if its tap dies first.
    ServerStarted(ProcessId),
    ServerStopped(ProcessId),
    TapLeft(WriterId),
    /// The tap went on to another session, and took its host with it.
    TapMoved(WriterId),
    /// The tap has begun to serve other sessions too.
    TapShared(WriterId),
    Linked(Link),
    /// A host has resumed the conversation after every process of it had gone. Its counts and limits go on.
    Resumed,
    /// A call that was told to wait is recorded again when it tries again.
    Call(Call),
    /// A call that queues behind others that wait.
    Waiting(Call),
    Reply(Reply),
    /// This call runs as a task. Its `Reply` only announces the task, and no guard takes that for its result.
    TaskStarted(EntryId),
    /// The final result of a task, under the id of the call that began it.
    TaskEnded(Reply),
    /// A finished call that a transcript tells of. It counts only if no tap saw it.
    Observed(Box<(Call, Reply)>),
    Note(Note),
    Image(Box<ImageEvent>),
    Turn(Turn),
    ModelError(ModelError),
    /// The first one for each fault wins, and its writer files the incident.
    Detected(Box<Detection>),
    /// The fence: from here on every call is refused. The first one wins.
    Killed(Actor),
    /// An operator's `kill` of a supervised session, which also ends its retry. The kill within a recovery has none.
    KillRequested(Actor),
    /// Calls and metered requests wait from here on.
    Held(Actor),
    /// Ends a hold, and lifts what the guards have latched.
    Released(Actor),
    /// A tool, as `tool` or `server/tool`.
    Blocked(Name),
    Unblocked(Name),
    /// The only way that limits change.
    Extended(Limits),
    Checkpoint(Checkpoint),
    TenantFault(Box<TenantFault>),
    ServerFaults(Box<ServerFaults>),
    /// The first one wins.
    Reviewed(Decision),
    /// The write under review is for a tenant that is now retired. The session's next write opens a new review.
    ReviewWithdrawn(EntryId),
    Judged(Judgement),
    /// The first one wins, so two operators start one retry. One that has missed a kill loses.
    RecoveryRequested(RecoveryRequest),
    /// The session that this one retries was moved to a new id.
    OriginalRenamed(SessionId),
    /// Retention has removed the excerpts that were written up to this time.
    ExcerptsRemoved(Time),
    /// A writer could not record this many records.
    Gap(u64),
    Ended(Ending),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// Tells this run from any other that had, or will have, the same session id.
    pub run: Fingerprint,
    pub identity: Identity,
    /// The agent's program, without its path or arguments.
    pub program: Option<Name>,
    pub directory: Option<PathBuf>,
    /// The config file of the `run`, which its taps read too.
    pub config: Option<PathBuf>,
    pub tenant: Option<TenantId>,
    pub policy: Policy,
    pub supervisor: Option<ProcessId>,
    pub metered: bool,
    pub recovery: Option<Recovery>,
    /// A tap waits here until its host names the real session.
    pub is_provisional: bool,
}

/// A host's own conversation, whose transcript belongs to this session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub host: Name,
    pub conversation: SessionId,
    /// The host's folder, such as `~/.claude`.
    pub home: PathBuf,
    /// Earlier rows are from before this session, as when a `run` resumes a conversation.
    pub since: Time,
}

/// The rule that gave a session its id, strongest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// A request named it: one job of several that share their servers.
    Job,
    #[default]
    Explicit,
    Run,
    Host,
    Ancestor,
}

/// What makes a session a retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub of: SessionId,
    pub without: Without,
    /// Tools that the first attempt saw return an image.
    pub image_tools: Vec<ToolRef>,
    /// Glob patterns for tools that are taken to return images.
    pub image_tool_patterns: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Without {
    #[default]
    ImageTools,
    Mcp,
}

impl Without {
    pub fn in_words(self) -> &'static str {
        match self {
            Without::ImageTools => "without image tools",
            Without::Mcp => "without MCP tools",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ToolRef {
    pub server: Name,
    pub tool: Name,
}

impl std::fmt::Display for ToolRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.server, self.tool)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tap {
    pub writer: WriterId,
    pub server: Name,
    pub process: ProcessId,
    pub host: Option<ProcessId>,
    /// It serves other sessions too, so a kill refuses its calls and leaves its processes alone.
    #[serde(default)]
    pub is_shared: bool,
    /// Where a proxy listens; in its own session only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub max_iterations: Option<u64>,
    pub max_cost: Option<Usd>,
}

/// How far a session had got. The excerpt of the last result is under `entry`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub iteration: u64,
    pub tool: ToolRef,
    pub entry: EntryId,
}

/// A request, in either direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: EntryId,
    pub server: Name,
    /// The tool, or for any other role the method.
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    #[serde(default)]
    pub size: u64,
    /// Of the canonical arguments.
    #[serde(default)]
    pub arguments: Fingerprint,
    #[serde(rename = "likeness", default, skip_serializing_if = "is_default")]
    pub signature: ArgumentSignature,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<TenantId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// Its tap has a reason of its own to refuse it, so it is no iteration.
    #[serde(default, skip_serializing_if = "is_default")]
    pub barred: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_waited: bool,
    /// Its tool is behind the review gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_review: bool,
}

/// What the loop guard knows of a call's arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArgumentSignature {
    /// Without the ignored ones, if it has any.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Option<Fingerprint>,
    /// One bit for each of the first words in their values.
    pub words: u64,
    /// It sends a shell nothing, or a sleep: the agent is waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub is_idle: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_cursor: bool,
}

impl Call {
    /// Whether this is its `tool` or its `server/tool`.
    pub fn is_named(&self, tool: &str) -> bool {
        tool == self.name || tool.split_once('/') == Some((&self.server, &self.name))
    }

    pub fn tool(&self) -> ToolRef {
        ToolRef { server: self.server.clone(), tool: self.name.clone() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A new tool call: the only role that counts as an iteration.
    #[default]
    Tool,
    /// A tool call that answers the server's request for input.
    Continuation,
    /// Any other request of the client.
    Request,
    /// A handshake, ping or subscription, which may fail or stay open in a healthy session.
    Routine,
    FromServer,
}

impl Role {
    pub fn is_tool(self) -> bool {
        matches!(self, Role::Tool | Role::Continuation)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: EntryId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    #[serde(default)]
    pub micros: u64,
    #[serde(default)]
    pub size: u64,
    /// Of the result or the error, with volatile fields masked. Zero when the server asked for input.
    #[serde(default)]
    pub result: Fingerprint,
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Option<Images>,
    /// Its text was cut inside a character, which model APIs reject.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lone_surrogate: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenancy: Tenancy,
}

impl Reply {
    /// A call that ended with no reply from its server.
    pub fn without_result(id: EntryId, outcome: Outcome, micros: u64) -> Reply {
        Reply {
            id,
            outcome,
            micros,
            size: 0,
            result: Fingerprint::default(),
            images: None,
            lone_surrogate: false,
            tenancy: Tenancy::Unverified,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    /// A JSON-RPC error, or a result flagged `isError`.
    Error(ErrorClass),
    /// We answered in the server's place.
    Refused,
    /// The server answered, and we kept its answer from the agent.
    Withheld,
    Cancelled,
    /// The server went away first.
    Lost,
    /// Relayed, but too large to inspect.
    Uninspected,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::Error(_) => "error",
            Outcome::Refused => "refused",
            Outcome::Withheld => "withheld",
            Outcome::Cancelled => "cancelled",
            Outcome::Lost => "lost",
            Outcome::Uninspected => "uninspected",
        }
    }
}

/// The images in one reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Images {
    pub count: u64,
    /// How many of them were replaced by text.
    pub replaced: u64,
    /// The declared type of the largest.
    pub media_type: Name,
    /// The decoded size of the largest.
    pub bytes: u64,
}

/// Traffic that is no request or reply. Its text is an excerpt under the same id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub id: EntryId,
    pub server: Name,
    pub kind: NoteKind,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    Stderr,
    Notification,
    /// A line that is not JSON-RPC.
    NotProtocol,
    /// A message past the inspection limit.
    Uninspected,
    /// Something that breaks the protocol's rules, such as an id that is already in use.
    Irregular,
    /// A binary block that the tap replaced with text.
    Replaced,
    ServerExit,
    /// Why a judge gave no verdict.
    Judge,
    /// How the cancellation of a killed session's task went.
    TaskCancel,
}

impl NoteKind {
    pub fn as_str(self) -> &'static str {
        match self {
            NoteKind::Stderr => "stderr",
            NoteKind::Notification => "notification",
            NoteKind::NotProtocol => "not_protocol",
            NoteKind::Uninspected => "uninspected",
            NoteKind::Irregular => "irregular",
            NoteKind::Replaced => "replaced",
            NoteKind::Judge => "judge",
            NoteKind::TaskCancel => "task_cancel",
            NoteKind::ServerExit => "server_exit",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Guard(Kind),
    Operator(Name),
}

impl Actor {
    pub fn name(&self) -> String {
        match self {
            Actor::Guard(_) => self.by(),
            Actor::Operator(user) => user.to_string(),
        }
    }

    /// Completes "killed by" and "held by".
    pub fn by(&self) -> String {
        match self {
            Actor::Guard(kind) => format!("the {} guard", kind.as_str()),
            Actor::Operator(user) => format!("operator {user}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveryRequest {
    pub session: SessionId,
    pub without: Without,
    /// Tells the winner's task and instructions from those of anyone who asked at the same time.
    #[serde(default)]
    pub sender: WriterId,
    /// How many kills had been requested when the recovery was planned. Any further one ends the retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kills_seen: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// As a shell reports it: 128 plus the number for a signal.
    pub status: Option<i32>,
    pub survivors: Vec<ProcessId>,
    /// Set when the run had a `--done-when`.
    pub goal_met: Option<bool>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
