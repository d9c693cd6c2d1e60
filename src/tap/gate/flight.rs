//! A request that the gate has received, with its session and its tenant.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Instant;

use tracing::debug;

use super::via::Via;
use crate::domain::event::group::ErrorDetail;
use crate::domain::event::tenancy::{Problem, TenantFault};
use crate::domain::event::{Call, Event, Images, Outcome, Reply, RunOutcome, TextSize};
use crate::domain::guard;
use crate::domain::id::{Fingerprint, TenantId};
use crate::domain::verdict::Refusal;
use crate::domain::view::traffic::Side;
use crate::recorder::Recorder;
use crate::wire::mcp::ReturnAddress;

#[derive(Clone)]
pub struct InFlight {
    /// The recorder of the request's session.
    pub recorder: Arc<Recorder>,
    pub call: Call,
    pub asked: Asked,
    pub via: Via,
    /// How its job has ended, if the request says that it is the job's last.
    pub job_outcome: Option<RunOutcome>,
    /// The refusal of a request whose tenant or outcome is not valid.
    pub bad_name: Option<Refusal>,
    /// For a stashed write: where its reply goes, so that the item is read again before the agent continues.
    pub reply_to: Option<SyncSender<Vec<u8>>>,
    pub since: Instant,
    /// How many times the server has asked this call for input.
    pub round: u32,
    /// The task that it asks about.
    pub task: Option<Fingerprint>,
    /// The cursor of the page that it asks for.
    pub cursor: Option<Fingerprint>,
    /// How to answer it. `None` for a request of the server, which the tap never answers.
    pub address: Option<ReturnAddress>,
    /// The `_meta` of a tool call that names its protocol version there. Cancelling its task must repeat that version.
    pub meta: Option<Arc<[u8]>>,
    /// The start of its arguments, which an error may quote.
    pub arguments: Arc<[u8]>,
    /// Until when further reports of its progress need no record.
    pub progress_recorded_until: Option<Instant>,
}

impl InFlight {
    pub fn new(recorder: Arc<Recorder>, call: Call, asked: Asked, via: Via) -> InFlight {
        let (reply_to, round, task, cursor, address, meta, arguments, progress_recorded_until) = Default::default();
        InFlight {
            recorder,
            call,
            asked,
            via,
            job_outcome: None,
            bad_name: None,
            reply_to,
            since: Instant::now(),
            round,
            task,
            cursor,
            address,
            meta,
            arguments,
            progress_recorded_until,
        }
    }

    pub fn micros(&self) -> u64 {
        self.since.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
    }

    /// Logs what became of the request. `why` must not quote a payload, which a refusal's sentence may do.
    pub fn log(&self, decision: &str, why: Option<&str>) {
        let Call { id, server, name, role, .. } = &self.call;
        let (tool, method) = if role.is_tool() { (Some(name.as_str()), None) } else { (None, Some(name.as_str())) };
        debug!(session = %self.recorder.dir.id, %server, tool, method, entry = id.0, why, "{decision}");
    }

    /// Records that the request ended without a reply.
    pub fn end(&self, outcome: Outcome, reason: &str) {
        self.end_with(outcome, reason, ErrorDetail::default());
    }

    fn end_with(&self, outcome: Outcome, reason: &str, error: ErrorDetail) {
        self.log("ended without a reply", Some(outcome.as_str()));
        self.excerpt(Side::Response, reason);
        self.recorder
            .record(Event::Reply(Reply { error, ..Reply::without_result(self.call.id, outcome, self.micros()) }));
    }

    /// The answer that tells the client of a refusal.
    pub fn answer(&self, refusal: &Refusal) -> Option<Vec<u8>> {
        self.address.as_ref().map(|address| address.refusal(&refusal.sentence))
    }

    /// Records that its server has gone, and returns the answer for the client.
    pub fn lose(&self, cause: &str, loss: Loss) -> Option<Vec<u8>> {
        let fence = self.recorder.read(guard::refuse_killed);
        let sentence = fence.as_ref().map_or(cause, |refusal| &refusal.sentence);
        let error = ErrorDetail { is_outage: loss == Loss::ServerFailed, ..ErrorDetail::default() };
        self.end_with(Outcome::Lost, sentence, error);
        self.address
            .as_ref()
            .map(|address| if fence.is_some() { address.refusal(sentence) } else { address.failure(sentence) })
    }

    /// Stores the text of the request or reply. Call it before recording, so that a reader of the record finds the
    /// text.
    pub fn excerpt(&self, side: Side, text: &str) {
        // A retired tenant's text is never stored: it could land under another tenant, such as the session's.
        if matches!(self.asked.problem, Some(Problem::RetiredRequest(_))) {
            return;
        }
        self.recorder.excerpt(self.call.id, side, self.call.tenant.as_ref(), text);
    }
}

/// Why a call lost its server.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The server exited or could not be reached, while its client waited.
    ServerFailed,
    /// The client or mcpops may have ended the connection.
    Closed,
}

/// What of a result reached the agent.
#[derive(Default)]
pub struct Delivered {
    pub images: Option<Images>,
    pub text: Option<TextSize>,
}

/// The call that a message's content belongs to.
#[derive(Clone)]
pub struct Origin {
    pub recorder: Arc<Recorder>,
    pub call: Call,
    pub asked: Asked,
    pub task: Option<Task>,
}

#[derive(Clone, Copy)]
pub struct Task {
    pub key: Fingerprint,
    /// The number of the iteration that began the task.
    pub call_number: u64,
}

impl Origin {
    pub fn of(flight: &InFlight) -> Origin {
        Origin { recorder: flight.recorder.clone(), call: flight.call.clone(), asked: flight.asked.clone(), task: None }
    }

    /// The tenant that the call is for.
    pub fn owner(&self) -> Option<&TenantId> {
        self.call.tenant.as_ref().or(self.recorder.tenant.as_ref())
    }

    /// Records a fault of the tenant check, unless the session has it already.
    pub fn report(&self, problem: Problem) {
        debug!(session = %self.recorder.dir.id, entry = self.call.id.0, "the tenant check found a fault");
        let fault = TenantFault { entry: self.call.id, tool: self.call.tool(), problem };
        self.recorder.record_if_news(Event::TenantFault(Box::new(fault)));
    }

    /// The number of the call's iteration. It is known only until the reply is recorded.
    pub fn call_number(&self) -> Option<u64> {
        let pending = || self.recorder.read(|session| session.pending.get(&self.call.id).map(|call| call.number));
        self.task.map(|task| task.call_number).or_else(pending).filter(|_| self.call.role.is_tool())
    }
}

/// What the tenant check found in a request.
#[derive(Clone, Default)]
pub struct Asked {
    /// The ids that its reply may be for. Empty when it is for no tenant.
    pub tenants: Vec<String>,
    /// The tenant that its content is stored under, if that is not the session's.
    pub owner: Option<TenantId>,
    pub problem: Option<Problem>,
}

impl Asked {
    /// The problem, if it is one that refuses the request.
    pub fn fault(&self) -> Option<&Problem> {
        self.problem.as_ref().filter(|problem| !matches!(problem, Problem::RetiredMention(_)))
    }
}
