//! The records of a session's journal. They hold facts only: ids, sizes, codes and fingerprints, never payloads.
//!
//! These shapes are a stored format. A new field needs a default, and no name may change.

mod account;
mod actor;
pub mod budgets;
mod call;
pub mod contract;
pub mod detection;
pub mod effect;
pub mod group;
pub mod health;
pub mod hook;
pub mod images;
mod lifecycle;
pub mod policy;
pub mod reviews;
pub mod tenancy;
mod tool;
pub mod usage;

use serde::{Deserialize, Serialize};

pub use self::actor::Actor;
use self::budgets::BudgetStatus;
pub use self::call::{
    ArgumentSignature, Call, Cause, Images, Note, NoteKind, Outcome, Reply, Role, TextSize, plain_name,
};
use self::contract::ServerFaults;
use self::detection::Detection;
use self::hook::{Activity, HookFired};
use self::images::ImageEvent;
pub use self::lifecycle::{
    Checkpoint, Ending, Identity, Limits, Link, NotStarted, Opening, Parent, Recovery, RecoveryRequest, RunOutcome,
    Tap, Without,
};
use self::reviews::{Decision, Judgement};
use self::tenancy::TenantFault;
pub use self::tool::ToolRef;
use self::usage::{Compaction, ModelError, Turn};
use super::id::{EntryId, Name, ProcessId, SessionId, TenantId, WriterId};
use super::time::Time;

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
    /// Opens the session. Only the first such record counts.
    Opened(Box<Opening>),
    AgentStarted(ProcessId),
    TapJoined(Tap),
    /// A server's process, recorded so that a kill can find it if its tap dies first.
    ServerStarted(ProcessId),
    ServerStopped(ProcessId),
    /// The version that a server reports, or else the one that its command line names.
    ServerVersion {
        server: Name,
        version: Name,
    },
    TapLeft(WriterId),
    /// The tap moved to another session, and its host process now belongs to that one.
    TapMoved(WriterId),
    /// The tap has begun to serve other sessions too.
    TapShared(WriterId),
    /// A job was named under this run.
    JobNamed,
    /// A later request gave the job's run or tenant. It sets only what the job lacks.
    Assigned {
        parent: Option<Parent>,
        tenant: Option<TenantId>,
        /// The job's policy from here on, if it gains a run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        policy: Option<Box<policy::Policy>>,
    },
    Linked(Link),
    HookFired(HookFired),
    /// A hook saw the conversation's activity change.
    Activity(Activity),
    /// A hook saw its host leave the conversation, by exiting or by clearing it.
    HostLeft,
    /// A host has resumed the conversation after every process of it had gone. Its counts and limits go on.
    Resumed,
    /// A request. One that had to wait is recorded again each time it tries to go ahead.
    Call(Call),
    /// A call that is queued behind other waiting calls.
    Waiting(Call),
    Reply(Reply),
    /// The server reported progress on this call. Only some of its reports are recorded.
    Progressed(EntryId),
    /// This call runs as a task. Its `Reply` only announces the task, and no guard takes that for its result.
    TaskStarted(EntryId),
    /// The final result of a task, under the id of the call that began it.
    TaskEnded(Reply),
    /// A finished call that was read from a transcript. It counts only if no tap or hook saw it.
    Observed(Box<(Call, Reply)>),
    Note(Note),
    Image(Box<ImageEvent>),
    Turn(Turn),
    ModelError(ModelError),
    /// The host replaced the conversation's history with a summary. The record's time is when that happened.
    Compacted(Compaction),
    /// The meter refused a model request, because the session has taken all its turns.
    TurnRefused,
    /// How the session's budgets stand from here on.
    Budgets(Box<BudgetStatus>),
    /// A budget refused a model request, a turn or the agent's start. Only the first such refusal is recorded.
    BudgetRefused,
    /// A budget refused a request of one of this run's jobs.
    JobRefused,
    /// A guard found a fault. The first record of each fault wins, and its writer files the incident.
    Detected(Box<Detection>),
    /// The fence: from here on every call is refused. The first one wins.
    Killed(Actor),
    /// An operator's `kill` of a supervised session, which also ends its retry. The kill within a recovery has none.
    KillRequested(Actor),
    /// Calls and metered requests wait from here on, until a release.
    Held(Actor),
    /// Ends a hold, and the refusals that the loop and tenant guards keep up until a release.
    Released(Actor),
    /// An operator blocked a tool, named as `tool` or `server/tool`.
    Blocked(Name),
    Unblocked(Name),
    /// New limits. No other record changes them.
    Extended(Limits),
    Checkpoint(Checkpoint),
    TenantFault(Box<TenantFault>),
    ServerFaults(Box<ServerFaults>),
    /// A person's decision on the write under review. Only the first decision counts.
    Reviewed(Decision),
    /// The write under review is for a tenant that is now retired. The session's next write opens a new review.
    ReviewWithdrawn(EntryId),
    Judged(Judgement),
    /// A request for a retry. The first one wins, so two operators start one retry. A request that was planned before
    /// the latest kill loses.
    RecoveryRequested(RecoveryRequest),
    /// This retry died before its first call or model response, so the session may be recovered again.
    RecoveryLapsed(SessionId),
    /// The session that this one retries was moved to a new id.
    OriginalRenamed(SessionId),
    /// Retention has removed the excerpts that were written up to this time.
    ExcerptsRemoved(Time),
    /// A writer could not record this many records.
    Gap(u64),
    Ended(Ending),
}
