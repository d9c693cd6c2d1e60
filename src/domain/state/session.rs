//! The state of one session. Only `Session::apply`, in the engine, builds it from the journal's records.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::budgets::Budgets;
use super::context::ContextUse;
use super::conversation::Conversation;
use super::denials::Denials;
use super::errors::Errors;
use super::hooks::Hooks;
use super::images::ImageLog;
use super::large_results::LargeResults;
use super::pending::Pending;
use super::progress::Progress;
use super::repeats::Repeats;
use super::reviews::ReviewState;
use super::servers::ServerUse;
use super::sources::Sources;
use super::spend::Spend;
use super::tenancy::TenantRecord;
use super::tool_calls::ToolCalls;
use crate::domain::event::Parent;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::policy::Policy;
use crate::domain::event::usage::{Source, Turn};
use crate::domain::event::{Actor, Call, Ending, Event, Identity, Link, Opening, RecoveryRequest, Tap, ToolRef};
use crate::domain::id::{EntryId, Name, ProcessId};
use crate::domain::money::Usd;
use crate::domain::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub opening: Opening,
    pub opened_at: Option<Time>,
    pub active_at: Time,
    /// The latest time of any record.
    pub written_at: Time,
    pub agent: Option<ProcessId>,
    pub taps: Vec<Tap>,
    /// The tap that joined last, which may have left since.
    pub last_tap: Option<ProcessId>,
    pub hosts: BTreeSet<ProcessId>,
    pub servers: BTreeSet<ProcessId>,
    pub links: Vec<Link>,
    /// It is a run under which jobs were named.
    pub has_jobs: bool,
    pub sources: Sources,
    pub hooks: Hooks,
    /// The session's id was a guess, and its taps have moved to the session that their host named.
    pub is_superseded: bool,
    /// The admitted MCP tool calls.
    pub iterations: u64,
    /// The admitted calls of the host's own tools.
    pub builtin_calls: u64,
    pub pending: BTreeMap<EntryId, Pending>,
    /// Calls that run as tasks, and have no final result yet.
    pub tasks: BTreeMap<EntryId, Pending>,
    /// Calls that are not admitted yet.
    pub waiting: BTreeMap<EntryId, Call>,
    pub held: Option<(Time, Actor)>,
    pub blocked: BTreeSet<Name>,
    pub progress: Progress,
    pub tenancy: TenantRecord,
    pub reviews: ReviewState,
    pub server_faults: BTreeMap<Name, Vec<Detection>>,
    pub server_versions: BTreeMap<Name, Name>,
    pub server_use: BTreeMap<Name, ServerUse>,
    /// Refusals that count toward a kill.
    pub refusals: u64,
    /// When the last refusal allowed before a kill came, and from which guard.
    pub refusals_spent: Option<(Time, Kind)>,
    pub is_over_cap: bool,
    pub repeats: Repeats,
    pub tool_calls: ToolCalls,
    pub spend: Spend,
    pub spent_before_idle: Usd,
    pub allowance: Allowance,
    pub budgets: Budgets,
    pub context: ContextUse,
    pub large_results: LargeResults,
    pub errors: Errors,
    pub denials: Denials,
    pub conversation: Conversation,
    pub images: ImageLog,
    pub image_tools: BTreeSet<ToolRef>,
    pub detections: Vec<(Time, Detection)>,
    pub killed: Option<(Time, Actor)>,
    /// The operators who have asked for a kill, in order.
    pub kill_requests: Vec<Actor>,
    pub recovery: Option<RecoveryRequest>,
    pub ended: Option<(Time, Ending)>,
    /// The recovery that had been requested when the session ended. The supervisor starts that one; a later request is
    /// started by its sender.
    pub recovery_at_end: Option<RecoveryRequest>,
    /// Records that were never written, or cannot be read.
    pub dropped: u64,
    pub excerpts_removed_through: Option<Time>,
    /// How many records have been applied. It orders calls and replies without a clock.
    pub(in crate::domain) position: i64,
}

impl Session {
    pub fn policy(&self) -> &Policy {
        &self.opening.policy
    }

    /// The processes of the taps that serve this session alone.
    pub fn own_taps(&self) -> impl Iterator<Item = ProcessId> {
        self.taps.iter().filter(|tap| !tap.is_shared).map(|tap| tap.process)
    }

    /// The operator whose kill came after the recovery, and so applies to the retry.
    pub fn retry_killer(&self) -> Option<&Actor> {
        self.kill_requests.get(self.recovery.as_ref()?.kills_seen)
    }

    /// Whether its hooks keep a kill or a hold in force when the host resumes the conversation. An operator can then
    /// act on it at any time, and lift a kill.
    pub fn outlasts_host(&self) -> bool {
        self.hooks.host.is_some() && self.opening.supervisor.is_none()
    }

    /// Whether a kill only refuses its requests, since the processes that serve it serve others too. An operator can
    /// lift such a kill.
    pub fn is_shared(&self) -> bool {
        let has_only_shared_taps = !self.taps.is_empty() && self.own_taps().next().is_none();
        let is_shared = self.opening.identity == Identity::Job || has_only_shared_taps;
        is_shared && self.opening.supervisor.is_none() && self.ended.is_none()
    }

    /// The run of a killed job, if that run is over. A killed job's end is recorded only when its run ends.
    pub fn ended_run_if_killed(&self) -> Option<&Parent> {
        self.opening.parent.as_ref().filter(|_| self.killed.is_some() && self.ended.is_some())
    }

    /// The hook's record of the call that a tap now records, whether that is admitted or waits.
    pub fn taken_over_by(&self, call: &Call) -> Option<&Call> {
        self.hooks.host.as_ref()?;
        let mut open = self.pending.values().map(|pending| &pending.call).chain(self.waiting.values());
        open.find(|hooked| call.takes_over(hooked))
    }

    /// Forgets the old turns and ids, which are all that grows with the session. Verdicts on new records stay the same.
    pub fn abridge(&mut self) {
        self.sources.abridge();
        self.spend.abridge();
    }

    pub fn has_detected(&self, fault: &Detection) -> bool {
        self.detections.iter().any(|(_, known)| known.is_same_fault(fault))
    }

    /// Whether applying the event would add anything. Some events are reported repeatedly, or by more than one source.
    pub fn is_news(&self, event: &Event) -> bool {
        match event {
            Event::Linked(link) => !self.links.iter().any(|known| known.conversation == link.conversation),
            Event::Assigned { parent, tenant, .. } => {
                parent.is_some() && self.opening.parent.is_none() || tenant.is_some() && self.opening.tenant.is_none()
            }
            Event::TenantFault(fault) => self.tenancy.is_news(fault),
            Event::ServerFaults(told) => {
                self.server_faults.get(&told.server).map_or(&[][..], Vec::as_slice) != told.faults
            }
            Event::ServerVersion { server, version } => self.server_versions.get(server) != Some(version),
            Event::Budgets(status) => !self.budgets.status.is_like(status),
            Event::BudgetRefused => self.budgets.status.refuses() && !self.budgets.has_refused_model,
            Event::Reviewed(_) => self.reviews.pending_review().is_some(),
            Event::HookFired(fired) => self.hooks.is_news(fired),
            Event::Call(call) if call.hooked => !self.pending.contains_key(&call.id) && !self.sources.is_counted(call),
            Event::Observed(observed) => self.sources.is_new_call(&observed.0) || self.sources.is_new_denial(observed),
            Event::Turn(turn) => turn.source != Source::Transcript || self.spend.is_news(turn),
            Event::Compacted(compaction) => self.sources.is_new_compaction(compaction),
            Event::ModelError(error) => self.sources.is_new_error(error),
            _ => true,
        }
    }

    /// The agent's own model responses, which leaves out the judge's.
    pub fn agent_turns(&self) -> impl Iterator<Item = &Turn> {
        self.spend.turns().iter().map(|(_, turn)| turn).filter(|turn| turn.source != Source::Judge)
    }

    /// The cost that counts against the ceiling.
    pub fn budget_spent(&self) -> Usd {
        self.spend.cost - self.spent_before_idle
    }
}
