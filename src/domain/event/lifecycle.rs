//! The records of how a session starts, is joined, is retried and ends.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::call::is_default;
use super::policy::Policy;
use super::tool::ToolRef;
use crate::domain::id::{EntryId, Fingerprint, Name, ProcessId, SessionId, TenantId, WriterId};
use crate::domain::money::Usd;
use crate::domain::time::Time;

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
