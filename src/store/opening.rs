//! Starting or joining a session, when several processes may want the same id at once.

use std::fs;
use std::io;

use super::journal::{self, Fold, Journal};
use super::{Context, SessionDir, clock, files, incidents, is_live, liveness};
use crate::domain::event::Parent;
use crate::domain::event::policy::Policy;
use crate::domain::event::{Event, Identity, Opening, Record};
use crate::domain::id::{SessionId, TenantId};
use crate::domain::state::session::Session;
use crate::log::OrLog;

/// What to do when the id already has a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// Refuse a live one, and set an ended one aside.
    Never,
    /// Join a live one, and set an ended one aside.
    WhileLive,
    /// Join a live one, and resume an ended one.
    Resuming,
    Always,
}

impl Reuse {
    /// How a tap or a hook joins. A run's or conversation's id is unique. Any other id may have been used before, by
    /// an unrelated session.
    pub fn of(identity: Identity) -> Reuse {
        match identity {
            Identity::Run => Reuse::Always,
            Identity::Host => Reuse::Resuming,
            Identity::Job | Identity::Explicit | Identity::Ancestor => Reuse::WhileLive,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("session `{0}` is still running; choose another --session, or kill that one first")]
    Live(SessionId),
    #[error(
        "session `{id}` belongs to {}, and this tap is for {}; give each tenant its own --session",
        in_words(.theirs),
        in_words(.ours)
    )]
    OtherTenant { id: SessionId, theirs: Option<TenantId>, ours: Option<TenantId> },
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn in_words(tenant: &Option<TenantId>) -> String {
    tenant.as_ref().map_or("no tenant".to_owned(), |tenant| format!("tenant {tenant}"))
}

/// Whether two tenants are the same, once aliases are resolved.
pub fn is_same_tenant(context: &Context, one: Option<&TenantId>, other: Option<&TenantId>) -> bool {
    let [one, other] = [one, other].map(|tenant| Some(context.config.tenants.canonical(tenant?.as_str())));
    one == other
}

/// Fails if a tap that comes with these events must stay out of the session.
///
/// A guessed session does not show that two taps do the same work, so they share it only if both have the same tenant
/// or none.
pub fn check_tenant(context: &Context, dir: &SessionDir, session: &Session, events: &[Event]) -> Result<(), OpenError> {
    let (Some(Event::Opened(opening)), Some(_)) = (events.first(), session.opened_at) else { return Ok(()) };
    let (theirs, ours) = (&session.opening.tenant, &opening.tenant);
    let must_match = opening.identity == Identity::Ancestor || theirs.is_some() && ours.is_some();
    if must_match && !is_same_tenant(context, theirs.as_ref(), ours.as_ref()) {
        return Err(OpenError::OtherTenant { id: dir.id.clone(), theirs: theirs.clone(), ours: ours.clone() });
    }
    Ok(())
}

/// Folds the journal and appends `events`, the first of which opens the session if it is new.
pub fn open(
    context: &Context,
    dir: &SessionDir,
    reuse: Reuse,
    events: &[Event],
) -> Result<(Journal, Session), OpenError> {
    let is_hook = matches!(events.first(), Some(Event::Opened(opening)) if opening.is_from_hook);
    let fold = if is_hook { Fold::Recent } else { Fold::Whole };
    loop {
        let file = files::open_append(&dir.journal())?;
        files::lock_briefly(&file);
        if !files::is_at(&file, &dir.journal()) {
            continue;
        }
        let (mut journal, mut session) = (Journal::cached(file, &dir.path(), fold), Session::default());
        journal.catch_up(&mut session)?;
        let is_taken = session.opened_at.is_some();
        let joiner = if let Some(Event::Opened(opening)) = events.first() { Some(opening) } else { None };
        let reuse = match joiner.filter(|joiner| session.opening.is_of_other_run(joiner)) {
            // Each run's jobs start afresh. Taps that an operator gave one `--session` still meet in it.
            Some(joiner) if joiner.identity == Identity::Job || !is_live(&session) => Reuse::Never,
            _ => reuse,
        };
        if is_taken && matches!(reuse, Reuse::Never | Reuse::WhileLive) {
            if !(if reuse == Reuse::Never { is_live(&session) } else { liveness::goes_on(&session) }) {
                set_aside(context, dir, &session)?;
                continue;
            }
            if reuse == Reuse::Never {
                return Err(OpenError::Live(dir.id.clone()));
            }
        }
        check_tenant(context, dir, &session, events)?;
        if is_taken && reuse == Reuse::Resuming && !is_live(&session) && !liveness::stays_killed(&session) {
            tracing::debug!(session = %dir.id, "resuming an ended session");
            journal.append(&Record::new(clock::now(), Event::Resumed), &mut session)?;
        }
        if let Some(assigned) = joiner.and_then(|joiner| assignment(context, &session, joiner)) {
            journal.append(&Record::new(clock::now(), assigned), &mut session)?;
        }
        let is_first_tap = session.opening.is_from_hook && !is_hook;
        for event in &events[usize::from(is_taken && !is_first_tap)..] {
            journal.append(&Record::new(clock::now(), event.clone()), &mut session)?;
        }
        dir.mark_live()?;
        journal.file.unlock()?;
        if journal.is_far_past_cache() {
            journal::refresh_soon(&dir.path());
        }
        return Ok((journal, session));
    }
}

/// The record that gives a named job the run or the tenant that it lacks, if `joiner` knows one.
fn assignment(context: &Context, session: &Session, joiner: &Opening) -> Option<Event> {
    let is_job = session.opening.identity == Identity::Job || session.opening.parent.is_some();
    let run = joiner.parent.as_ref().filter(|_| is_job && session.opening.parent.is_none());
    let policy = run.map(|run| Box::new(policy_in_run(context, session, run, &joiner.policy)));
    let assigned = Event::Assigned { parent: joiner.parent.clone(), tenant: joiner.tenant.clone(), policy };
    (is_job && session.is_news(&assigned)).then_some(assigned)
}

/// The policy of a job that began outside its run. It takes the run's whole, unless it has limits of its own or has
/// counts from before the run. The run's spending is bounded either way.
fn policy_in_run(context: &Context, job: &Session, run: &Parent, runs: &Policy) -> Policy {
    let own = job.policy();
    let is_new = || context.state.session(&run.id).outline().is_ok_and(|run| run.opened_at <= job.opened_at);
    if own.max_iterations.is_none() && own.max_cost.is_none() && is_new() {
        runs.clone()
    } else {
        own.or_model_limits(runs)
    }
}

/// Moves a killed job whose run is over to a numbered id, so that its next request starts a new session. It does
/// nothing if another session than `job` has the id by now.
pub fn free_name(context: &Context, dir: &SessionDir, job: &Session) -> io::Result<()> {
    let file = fs::File::open(dir.journal())?;
    files::lock_briefly(&file);
    let is_same = files::is_at(&file, &dir.journal()) && dir.outline()?.opening.run == job.opening.run;
    if is_same { set_aside(context, dir, job) } else { Ok(()) }
}

/// Moves an ended run to a numbered id, which frees its own.
fn set_aside(context: &Context, dir: &SessionDir, session: &Session) -> io::Result<()> {
    let kept = context.state.session(&context.state.take_unused_id(dir.id.as_str(), "."));
    tracing::debug!(session = %dir.id, kept_as = %kept.id, "setting an ended run aside");
    fs::rename(dir.path(), kept.path())?;
    follow_move(context, dir, session, kept.id)
}

/// Points the incidents and the retry of the session that was in `dir` at its new id.
pub fn follow_move(context: &Context, dir: &SessionDir, session: &Session, new: SessionId) -> io::Result<()> {
    incidents::follow_rename(context, session, &dir.id, &new);
    let retry = session.recovery.as_ref().map(|request| context.state.session(&request.session));
    let Some(retry) = retry.filter(SessionDir::exists) else { return Ok(()) };
    let changed = retry.journal().metadata()?.modified()?;
    let journal = retry.append_unfolded(Event::OriginalRenamed(new))?;
    // The record is not activity of the retry, so it must not reset the retry's age for retention.
    journal.set_modified(changed).or_log("restore a journal's time");
    Ok(())
}
