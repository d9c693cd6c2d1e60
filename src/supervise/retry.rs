//! Jobs that go on from an earlier session: its one retry, or a resumed run.

use std::ffi::OsString;

use anyhow::{Context as _, ensure};

use super::Job;
use super::brief::{self, Brief};
use crate::domain::event::{Actor, Event, Recovery, RecoveryRequest, Without};
use crate::domain::id::SessionId;
use crate::domain::verdict::Verdict;
use crate::recorder::Recorder;
use crate::store::launch::Attempt;
use crate::store::{self, Context, SessionDir};

impl Job {
    /// One fresh attempt on half the limits, briefed with what the first had done by its end.
    pub fn retry_of(
        context: &Context,
        original: &SessionId,
        command: Vec<OsString>,
        done_when: Option<String>,
    ) -> anyhow::Result<Job> {
        let dir = context.state.existing(original)?;
        let session = dir.load()?;
        let request = session
            .recovery
            .clone()
            .with_context(|| format!("nobody asked to recover {original}; use `mcpops recover`"))?;
        let first = Attempt::of(&dir, session.opening.tenant.as_ref());
        let edited = std::fs::read_to_string(first.instructions(request.sender)).ok();
        let instructions = edited.unwrap_or_else(|| brief::retry_instructions(original, &session, request.without));
        Ok(Job {
            id: request.session,
            tenant: session.opening.tenant.clone(),
            policy: session.policy().halved(),
            metered: session.opening.metered,
            command,
            recovery: Some(Recovery {
                of: original.clone(),
                without: request.without,
                image_tools: session.image_tools.iter().cloned().collect(),
                image_tool_patterns: context.config.recovery.image_tools.patterns.clone(),
            }),
            brief: Some(Brief::new(context, &instructions, &dir, &session)),
            done_when,
            auto_recover: false,
            task: Some(first.task(request.sender)).filter(|task| task.exists()),
        })
    }

    pub fn resuming(self, context: &Context, earlier: &SessionId) -> anyhow::Result<Job> {
        let dir = context.state.existing(earlier)?;
        let session = dir.load()?;
        ensure!(!store::is_live(&session), "{earlier} is still running; kill it before you resume it");
        let tenant = self.tenant.or(session.opening.tenant.clone());
        if let Some(theirs) = session.opening.tenant.as_ref().filter(|theirs| Some(*theirs) != tenant.as_ref()) {
            anyhow::bail!(
                "{earlier} worked for {theirs}, so its brief must not go to another tenant's run; drop --tenant"
            );
        }
        let brief = Brief::new(context, &brief::resume_instructions(earlier, &session), &dir, &session);
        Ok(Job { tenant, brief: Some(brief), ..self })
    }
}

pub fn next_id(original: &SessionDir) -> SessionId {
    original.state.unused_id(original.id.as_str(), "-retry")
}

/// The operator who has killed this retry by killing its first attempt. Call it only once the retry's journal is open,
/// since a later kill finds the retry itself.
pub fn killer_of(retry: &Recorder) -> Option<Actor> {
    let original = retry.read(|session| Some(session.opening.recovery.as_ref()?.of.clone()))?;
    retry.dir.state.session(&original).load().ok()?.retry_killer().cloned()
}

/// Claims the session's one retry, and returns its id. `None` when someone else was first, or when operators have
/// killed the session more often than `kills_seen`.
pub fn request(recorder: &Recorder, without: Without, kills_seen: usize) -> Option<SessionId> {
    let session = next_id(&recorder.dir);
    let verdict = recorder.record(Event::RecoveryRequested(RecoveryRequest {
        session: session.clone(),
        without,
        sender: recorder.writer(),
        kills_seen,
    }));
    let taken = (verdict == Verdict::Accepted).then_some(session);
    taken.inspect(|id| recorder.dir.state.mark_used(recorder.dir.id.as_str(), "-retry", id))
}
