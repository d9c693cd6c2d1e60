//! Whether one session may go, and removing it so that nobody ever sees half of it.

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
use crate::store::{
    Context, SessionDir, StateDir, content, files, incidents, is_live, layout, liveness, opening, stash,
};

/// Whatever the settings.
const STASH_LIFE: Duration = Duration::from_hours(30 * 24);
/// The processes of another container look dead from here, so a session that has not signed off gets this long.
pub const SILENCE: Duration = Duration::from_hours(1);
/// No session's id starts with a dot, so readers pass over these.
const DOOMED: &str = ".pruned-";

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

/// A session that may go. While this is held, nobody can join it or roll it back.
pub struct Expired {
    dir: SessionDir,
    seen: Footprint,
    _locks: [Option<File>; 2],
}

/// `must_lock` is false for a look that changes nothing, which must not get in anybody's way.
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
    // One huge live session must not cost the person on call the evidence of this night's page.
    if cause == Cause::Size && has_open_incident(context, &session) {
        return Ok(Err(KeepReason::OpenIncident));
    }
    Ok(Ok(Expired { dir, seen, _locks: locks }))
}

/// A supervisor that is about to retry reads it, and a detached retry writes its output there.
fn is_in_use(dir: &SessionDir, session: &Session) -> bool {
    let retry = session.recovery.as_ref().and_then(|request| dir.state.session(&request.session).load().ok());
    liveness::goes_on(session)
        || session.opening.supervisor.is_some_and(process::is_alive)
        || retry.as_ref().is_some_and(is_live)
}

fn has_open_incident(context: &Context, session: &Session) -> bool {
    let mut ids = session.detections.iter().map(|(at, fault)| incidents::id_of(session, *at, fault));
    ids.any(|id| Record::read(context, &id).is_ok_and(|record| record.status() != Signal::Resolve))
}

impl Expired {
    /// Returns false if it has changed since the survey, and so stays.
    pub fn remove(self, context: &Context) -> io::Result<bool> {
        let Expired { dir, seen, _locks: locks } = self;
        let is_as_seen = |folder: &Path| footprint(folder).is_ok_and(|now| now.changed == seen.changed);
        if !is_as_seen(&dir.path()) {
            return Ok(false);
        }
        let doomed = dir.state.sessions().join(format!("{DOOMED}{}", dir.id));
        fs::rename(dir.path(), &doomed)?;
        // Those who wait for a lock give up after a while, so a pass that was stopped here may have moved a new run.
        if !is_as_seen(&doomed) {
            let aside = || dir.state.session(&dir.state.take_unused_id(dir.id.as_str(), ".")).path();
            return fs::rename(&doomed, dir.path()).or_else(|_| fs::rename(&doomed, aside())).map(|()| false);
        }
        drop(locks);
        finish(context, &doomed).map(|()| true)
    }
}

/// The folders that a pass was killed in the middle of removing. They may still hold tenants' content.
pub fn leftovers(state: &StateDir) -> Vec<PathBuf> {
    let names = files::names(&state.sessions()).unwrap_or_default();
    names.iter().filter(|name| name.starts_with(DOOMED)).map(|name| state.sessions().join(name)).collect()
}

/// Each step may be done twice.
pub fn finish(context: &Context, doomed: &Path) -> io::Result<()> {
    let id = doomed.file_name().and_then(|name| name.to_str()?.strip_prefix(DOOMED)?.parse().ok());
    if let Some(dir) = id.map(|id| context.state.session(&id)) {
        dir.unmark_unless(|| dir.exists());
        if let Ok(session) = layout::load(doomed) {
            // Its id is free again, and nothing must seem to be about the run that takes it.
            opening::follow_move(context, &dir, &session, SessionId::derived(dir.id.as_str(), ".pruned"))
                .or_log("update a pruned session's retry");
        }
    }
    fs::remove_dir_all(doomed)
}
