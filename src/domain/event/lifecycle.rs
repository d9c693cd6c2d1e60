//! The records of how a session starts, is joined, is retried and ends.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::call::is_default;
use super::policy::Policy;
use super::tool::ToolRef;
use crate::domain::id::{EntryId, Fingerprint, Name, ProcessId, SessionId, TenantId, WriterId};
use crate::domain::money::Usd;
use crate::domain::time::{Minutes, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// Tells this run from any other that had, or will have, the same session id.
    pub run: Fingerprint,
    /// The name that was given to the job, which stays when the session is renamed. Absent if the id was made up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<SessionId>,
    pub identity: Identity,
    /// The `run` under which this job was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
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
    /// The session is temporary: a tap records in it until its host names the real session.
    pub is_provisional: bool,
    /// A hook opened the session, with defaults. The first tap to join sets its policy and its tenant.
    #[serde(skip_serializing_if = "is_default")]
    pub is_from_hook: bool,
}

impl Opening {
    /// Whether it is one of the sessions that share a tap or a meter: a named job, or a listener's own, which has no
    /// program. No process is its alone, so it cannot be restarted.
    pub fn is_job(&self) -> bool {
        self.supervisor.is_none() && self.identity.is_job(self.program.is_some())
    }

    /// Whether both are jobs of a run, and not of the same one.
    pub fn is_of_other_run(&self, other: &Opening) -> bool {
        self.parent.as_ref().zip(other.parent.as_ref()).is_some_and(|(ours, theirs)| ours.run != theirs.run)
    }
}

/// The run that a named job belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    /// The run's id when the job began. A later run may have taken it since.
    pub id: SessionId,
    /// The run's [`Opening::run`].
    pub run: Fingerprint,
}

/// A host's own conversation, whose transcript belongs to this session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub host: Name,
    pub conversation: SessionId,
    /// The host's folder, such as `~/.claude`.
    pub home: PathBuf,
    /// Transcript rows before this time are not this session's, as when a `run` resumes a conversation.
    pub since: Time,
}

/// The rule that gave a session its id, strongest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// A request named the session: it is one job of several that share their servers.
    Job,
    #[default]
    Explicit,
    Run,
    Host,
    Ancestor,
}

impl Identity {
    /// See [`Opening::is_job`].
    pub fn is_job(self, has_program: bool) -> bool {
        match self {
            Identity::Job => true,
            Identity::Explicit | Identity::Ancestor => !has_program,
            Identity::Run | Identity::Host => false,
        }
    }
}

/// The settings of a session that retries another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub of: SessionId,
    pub without: Without,
    /// Tools that the first attempt saw return an image.
    pub image_tools: Vec<ToolRef>,
    /// Glob patterns for tools that are taken to return images.
    pub image_tool_patterns: Vec<String>,
}

/// What a retry may not use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Without {
    ImageTools,
    Mcp,
    /// The tool of a loop or an error storm.
    Tool(ToolRef),
    Nothing,
}

impl Without {
    pub fn in_words(&self) -> String {
        match self {
            Without::ImageTools => "without image tools".to_owned(),
            Without::Mcp => "without MCP tools".to_owned(),
            Without::Tool(tool) => format!("without {tool}"),
            Without::Nothing => "with all its tools".to_owned(),
        }
    }

    /// Whether the retry is kept from every image, as the cure for a corrupted conversation.
    pub fn drops_images(&self) -> bool {
        matches!(self, Without::ImageTools | Without::Mcp)
    }

    pub fn is_tool(&self, server: &str, tool: &str) -> bool {
        matches!(self, Without::Tool(blocked) if blocked.server == server && blocked.tool == tool)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tap {
    pub writer: WriterId,
    pub server: Name,
    pub process: ProcessId,
    pub host: Option<ProcessId>,
    /// The tap serves other sessions too, so a kill refuses this session's calls and leaves the tap's processes alone.
    #[serde(default)]
    pub is_shared: bool,
    /// The port on which a proxy listens. It is set only in the proxy's own session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The tenant that the tap works for. A session with no tenant may have taps for several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<TenantId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub max_iterations: Option<u64>,
    pub max_cost: Option<Usd>,
    pub max_turns: Option<u64>,
    pub max_minutes: Option<Minutes>,
    pub burn_rate: Option<Usd>,
}

/// How far a session had got. The excerpt of the last result is under `entry`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub iteration: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub builtin_calls: u64,
    pub tool: ToolRef,
    pub entry: EntryId,
}

impl Checkpoint {
    /// The calls so far, MCP and built-in.
    pub fn calls(&self) -> u64 {
        self.iteration + self.builtin_calls
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecoveryRequest {
    pub session: SessionId,
    pub without: Without,
    /// Who asked. It tells this request's task and instructions from those of a request made at the same time.
    #[serde(default)]
    pub sender: WriterId,
    /// How many kills had been requested when the recovery was planned. Any further one ends the retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kills_seen: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// The exit status as a shell reports it: for a signal, 128 plus its number.
    pub status: Option<i32>,
    pub survivors: Vec<ProcessId>,
    /// Whether `--done-when` held. Absent for a run without that flag.
    pub goal_met: Option<bool>,
    /// How the run turned out. If absent, it follows from the other fields and the guards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<RunOutcome>,
    /// Why the agent was never started, if it was not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_started: Option<NotStarted>,
}

/// How a run turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunOutcome {
    Succeeded,
    /// The agent exited with an error, missed its `--done-when`, or could not be started.
    Failed,
    /// A guard or a person stopped it.
    Stopped,
}

impl RunOutcome {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Why `run` did not start its agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotStarted {
    /// The program is missing, or cannot be executed.
    Program,
    Preflight,
    /// The job's previous run is still going.
    StillRunning,
    RestartLoop,
    Budget,
    /// Anything else, such as a meter that cannot be set up.
    #[serde(other)]
    Setup,
}

impl NotStarted {
    /// The words that follow "it was not started, since".
    pub fn in_words(self) -> &'static str {
        match self {
            NotStarted::Program => "its program could not be run",
            NotStarted::Preflight => "its pre-flight failed",
            NotStarted::StillRunning => "the previous run was still going",
            NotStarted::RestartLoop => "the job is in a restart loop",
            NotStarted::Budget => "a budget was spent",
            NotStarted::Setup => "it could not be set up",
        }
    }
}
