//! Jobs that go on from an earlier session: its one retry, or a resumed run.

use std::ffi::OsString;

use anyhow::{Context as _, ensure};

use super::Job;
use super::brief::{self, Brief};
use crate::domain::event::usage::Source;
use crate::domain::event::{Actor, Event, Recovery, RecoveryRequest, Without};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::verdict::Verdict;
use crate::history::jobs::runs_of;
use crate::log::OrLog;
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
        let instructions = edited.unwrap_or_else(|| brief::retry_instructions(original, &session, &request.without));
        let (drops_images, patterns) = (request.without.drops_images(), &context.config.recovery.image_tools.patterns);
        Ok(Job {
            id: request.session,
            name: session.is_named(original).then(|| dir.job(&session)),
            tenant: session.opening.tenant.clone(),
            policy: session.policy().halved(),
            metered: session.opening.metered,
            hooks: !first.load().is_ok_and(|launch| launch.no_hooks),
            command,
            options: None,
            recovery: Some(Recovery {
                of: original.clone(),
                without: request.without,
                image_tools: session.image_tools.iter().filter(|_| drops_images).cloned().collect(),
                image_tool_patterns: patterns.iter().filter(|_| drops_images).cloned().collect(),
            }),
            brief: Some(Brief::new(context, &instructions, &dir, &session)),
            done_when,
            auto_recover: false,
            task: Some(first.task(request.sender)).filter(|task| task.exists()),
        })
    }

    pub fn resuming(self, context: &Context, earlier: &SessionId) -> anyhow::Result<Job> {
        let dir = context.state.existing(earlier)?;
        let dir = latest_started(context, dir)?;
        let (earlier, session) = (&dir.id, dir.load()?);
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

/// The session, or if its start was refused, the latest run of its job that has work to go on from.
fn latest_started(context: &Context, dir: SessionDir) -> anyhow::Result<SessionDir> {
    let was_refused = |session: &Session| session.ended.as_ref().is_some_and(|(_, end)| end.not_started.is_some());
    let session = dir.outline()?;
    if !was_refused(&session) {
        return Ok(dir);
    }
    let runs = runs_of(context, &store::jobs::key_of(context, &dir, &session))?;
    Ok(runs.into_iter().find(|(_, run)| !was_refused(run)).map_or(dir, |(started, _)| started))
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

/// Whether a retry has made a tool call or had a model response.
pub fn has_worked(retry: &Session) -> bool {
    retry.iterations + retry.builtin_calls > 0
        || retry.spend.turns().iter().any(|(_, turn)| turn.source != Source::Judge)
}

/// Whether a retry died before it worked, and so does not use up the recovery. One that succeeded unseen has done the
/// job, and an operator's kill must stand.
pub fn is_unused(retry: &Session) -> bool {
    let has_succeeded = retry.ended.as_ref().is_some_and(|(_, end)| end.goal_met.unwrap_or(end.status == Some(0)));
    let was_killed = retry.killed.as_ref().is_some_and(|(_, by)| by.is_person());
    retry.opening.recovery.is_some() && !(has_worked(retry) || has_succeeded || was_killed || store::is_live(retry))
}

/// The session's retry, if that is unused but still holds the recovery, as when its supervisor died with it.
pub fn unused_one(dir: &SessionDir, session: &Session) -> Option<SessionId> {
    let id = &session.recovery.as_ref()?.session;
    let retry = dir.state.session(id).load().ok()?;
    (retry.opening.recovery.as_ref()?.of == dir.id && is_unused(&retry)).then(|| id.clone())
}

/// Lets the original be recovered again. It does nothing once another retry has been requested.
pub fn give_back(original: &SessionDir, unused: &SessionId) {
    original.append_unfolded(Event::RecoveryLapsed(unused.clone())).map(drop).or_log("give a recovery back");
}
