//! Decides whether a session may be removed, and removes it so that no reader sees half of it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::Cause;
use super::ledger::Ledger;
use super::survey::{Footprint, footprint};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::view::paging::Signal;
use crate::log::OrLog;
use crate::process;
use crate::store::incident_record::Record;
use crate::store::jobs;
use crate::store::purges::past_links;
use crate::store::{
    Context, SessionDir, StateDir, content, files, incidents, is_live, job_incidents, layout, liveness, opening,
    removed_jobs, stash,
};

/// How long a stash keeps its session, whatever the settings.
const STASH_LIFE: Duration = Duration::from_hours(30 * 24);
/// How long a silent session with no recorded end counts as live. The processes of another container look dead from
/// here.
pub const SILENCE: Duration = Duration::from_hours(1);
/// The prefix of a session's folder while it is being removed. No id starts with a dot, so readers skip it.
const REMOVING: &str = ".pruned-";

/// Why a session stays although a bound would remove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KeepReason {
    Live,
    Stash,
    OpenIncident,
}

impl KeepReason {
    pub fn in_words(self) -> &'static str {
        match self {
            KeepReason::Live => "it is live, or may go on",
            KeepReason::Stash => "it has a stash under 30 days old",
            KeepReason::OpenIncident => "it has an open incident",
        }
    }
}

/// A session that may be removed. Its locks keep others from joining it or rolling it back.
pub struct Expired {
    dir: SessionDir,
    seen: Footprint,
    _locks: [Option<File>; 2],
}

/// Decides whether a session may be removed. `must_lock` is false for a dry run, which must not block anyone.
pub fn examine(
    context: &Context,
    ledger: &Ledger,
    id: &SessionId,
    (seen, cause): (Footprint, Cause),
    must_lock: bool,
) -> io::Result<Result<Expired, KeepReason>> {
    let dir = context.state.session(id);
    let locks = [dir.journal(), dir.content()].map(|path| must_lock.then(|| File::open(path).ok()).flatten());
    if locks.iter().flatten().any(|file| file.try_lock().is_err()) {
        return Ok(Err(KeepReason::Live));
    }
    let (session, has_journal) = match dir.load() {
        Err(error) if error.kind() == ErrorKind::NotFound => (Session::default(), false),
        session => (session?, true),
    };
    let is_silent = (dir.is_marked_live() || !has_journal) && ledger.age(seen.changed) < SILENCE;
    if is_silent || is_in_use(&dir, &session) {
        return Ok(Err(KeepReason::Live));
    }
    for folder in content::folders(&dir) {
        match folder.join(stash::FILE).metadata() {
            Ok(stash) if ledger.age(Footprint::of(&stash).changed) < STASH_LIFE => return Ok(Err(KeepReason::Stash)),
            Err(error) if ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
                return Err(error);
            }
            _ => {}
        }
    }
    // One huge live session must not push out the evidence of an open incident.
    if cause == Cause::Size && has_open_incident(context, &session) {
        return Ok(Err(KeepReason::OpenIncident));
    }
    if must_lock {
        // It may be its job's last success, from which the next is awaited.
        job_incidents::note_if_succeeded(context, &dir, &session);
        jobs::note_removal(context, &dir, &session);
    }
    Ok(Ok(Expired { dir, seen, _locks: locks }))
}

/// Whether the session goes on, or its folder is needed: a supervisor reads it to retry, and a detached retry writes
/// its output there.
fn is_in_use(dir: &SessionDir, session: &Session) -> bool {
    let retry = session.recovery.as_ref().and_then(|request| dir.state.session(&request.session).load().ok());
    liveness::goes_on(session)
        || session.opening.supervisor.is_some_and(process::is_alive)
        || retry.as_ref().is_some_and(is_live)
}

fn has_open_incident(context: &Context, session: &Session) -> bool {
    incidents::ids_of(context, session, |_| true)
        .iter()
        .any(|id| Record::read(context, id).is_ok_and(|record| record.status() != Signal::Resolve))
}

impl Expired {
    /// Removes the session. Returns false, and keeps it, if it has changed since the survey.
    pub fn remove(self, context: &Context) -> io::Result<bool> {
        let Expired { dir, seen, _locks: locks } = self;
        let is_as_seen = |folder: &Path| footprint(folder).is_ok_and(|now| now.changed == seen.changed);
        if !is_as_seen(&dir.path()) {
            return Ok(false);
        }
        // A failed write must not keep the session, since pruning is how a full disk is freed.
        layout::load(&dir.path())
            .and_then(|session| past_links::remember(&dir, &session, seen.changed))
            .or_log("list a pruned session's conversations");
        let renamed = dir.state.sessions().join(format!("{REMOVING}{}", dir.id));
        fs::rename(dir.path(), &renamed)?;
        // A writer waits for the lock only briefly, so if this pass was suspended it may have moved a new run.
        if !is_as_seen(&renamed) {
            let aside = || dir.state.session(&dir.state.take_unused_id(dir.id.as_str(), ".")).path();
            return fs::rename(&renamed, dir.path()).or_else(|_| fs::rename(&renamed, aside())).map(|()| false);
        }
        drop(locks);
        finish(context, &renamed).map(|()| true)
    }
}

/// The folders that a pass was killed in the middle of removing. They may still hold tenants' content.
pub fn leftovers(state: &StateDir) -> Vec<PathBuf> {
    let names = files::names(&state.sessions()).unwrap_or_default();
    names.iter().filter(|name| name.starts_with(REMOVING)).map(|name| state.sessions().join(name)).collect()
}

/// Finishes the removal of a renamed folder. It is safe to repeat.
pub fn finish(context: &Context, renamed: &Path) -> io::Result<()> {
    let id = renamed.file_name().and_then(|name| name.to_str()?.strip_prefix(REMOVING)?.parse().ok());
    if let Some(dir) = id.map(|id| context.state.session(&id)) {
        dir.unmark_unless(|| dir.exists());
        if let Ok(session) = layout::load(renamed) {
            removed_jobs::add(&context.state, &dir.id, &session, renamed).or_log("save a pruned job's totals");
            // The id is free again, so its incidents and retry must not point at the next run that takes it.
            opening::follow_move(context, &dir, &session, SessionId::derived(dir.id.as_str(), ".pruned"))
                .or_log("update a pruned session's retry");
        }
    }
    fs::remove_dir_all(renamed)
}
