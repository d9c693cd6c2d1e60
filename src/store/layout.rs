//! Where everything lies in the state directory.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::journal::{Fold, JOURNAL, Journal};
use super::{clock, files, is_live, lines};
use crate::config::ConfigError;
use crate::domain::event::{Event, Opening, Record};
use crate::domain::id::{ProcessId, SessionId};
use crate::domain::state::session::Session;
use crate::domain::text::nearest;
use crate::log::OrLog;
use crate::process::{self, Process};

/// How far into a journal its opening is looked for.
const MAX_OPENING_BYTES: u64 = 1 << 20;
pub const SUPERVISOR_MARK: &str = "supervised";
/// How the name of a folder with a run's injected hooks starts.
pub const HOOKS_PREFIX: &str = "mcpops-hooks-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateDir(PathBuf);

impl AsRef<Path> for StateDir {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl StateDir {
    pub fn new(path: PathBuf) -> StateDir {
        StateDir(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A warning if the disk is full. A tap cannot record its gap until there is room, so until then nothing else shows
    /// it.
    pub fn full_disk_warning(&self) -> Option<String> {
        let disk = rustix::fs::statvfs(&self.0).ok()?;
        // A filesystem with no fixed number of blocks or files reports none.
        let is_full = disk.f_blocks > 0 && disk.f_bavail == 0 || disk.f_files > 0 && disk.f_favail == 0;
        is_full.then(|| format!("the disk of {} is full, so the figures may be too low", self.0.display()))
    }

    pub fn sessions(&self) -> PathBuf {
        self.0.join("sessions")
    }

    /// The folder with an empty file for each session that may be live, so that finding them reads no past session.
    pub fn live(&self) -> PathBuf {
        self.0.join("live")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.0.join("audit.jsonl")
    }

    pub fn descendant_lists(&self) -> PathBuf {
        self.0.join("processes")
    }

    pub fn delegated_calls(&self) -> PathBuf {
        self.0.join("errands")
    }

    pub fn last_good_configs(&self) -> PathBuf {
        self.0.join("configs")
    }

    pub fn session(&self, id: &SessionId) -> SessionDir {
        SessionDir { state: self.clone(), id: id.clone() }
    }

    pub fn session_ids(&self) -> io::Result<Vec<SessionId>> {
        ids_in(&self.sessions())
    }

    pub fn maybe_live_ids(&self) -> io::Result<Vec<SessionId>> {
        ids_in(&self.live())
    }

    /// A session that someone named, or an error that helps them name it.
    pub fn existing(&self, id: &SessionId) -> anyhow::Result<SessionDir> {
        if id.machine().is_some() {
            return Err(ConfigError::new(format_args!("{id} names a session of a fleet; add --fleet")).into());
        }
        let dir = self.session(id);
        if dir.exists() {
            return Ok(dir);
        }
        let known = self.session_ids()?;
        let hint = match nearest(id.as_str(), known.iter().map(SessionId::as_str)) {
            Some(closest) if strsim::jaro_winkler(id.as_str(), closest) > 0.8 => format!("did you mean `{closest}`?"),
            _ => "`mcpops sessions --all` lists them".to_owned(),
        };
        anyhow::bail!("there is no session `{id}` in {}; {hint}", self.0.display())
    }
}

pub fn load(session_folder: &Path) -> io::Result<Session> {
    let mut session = Session::default();
    let file = File::open(session_folder.join(JOURNAL))?;
    Journal::cached(file, session_folder, Fold::Whole).catch_up(&mut session)?;
    Ok(session)
}

/// What a file or folder that belongs to a process is called.
pub fn name_of(process: ProcessId) -> String {
    format!("{}-{}", process.pid, process.started)
}

pub fn process_named(name: &str) -> Option<ProcessId> {
    let (pid, started) = name.split_once('-')?;
    Some(ProcessId { pid: pid.parse().ok()?, started: started.parse().ok()? })
}

fn ids_in(folder: &Path) -> io::Result<Vec<SessionId>> {
    Ok(files::names(folder)?.iter().filter_map(|name| name.parse().ok()).collect())
}

#[derive(Clone, Debug)]
pub struct SessionDir {
    pub state: StateDir,
    pub id: SessionId,
}

impl SessionDir {
    pub fn path(&self) -> PathBuf {
        self.state.sessions().join(self.id.as_str())
    }

    pub fn journal(&self) -> PathBuf {
        self.path().join(JOURNAL)
    }

    pub fn content(&self) -> PathBuf {
        self.path().join("content")
    }

    /// Opens the files by which a tap finds its supervisor's session, even if no variable is passed on. The supervisor
    /// keeps them open. The memfd also holds the limits, in case the journal cannot be written.
    pub fn mark_supervised(&self, opening: &Opening) -> [Option<File>; 2] {
        let memfd = serde_json::to_vec(&(self.state.path(), &self.id, opening)).ok();
        [
            files::open_append(&self.path().join(SUPERVISOR_MARK)).inspect(files::lock_briefly).ok(),
            memfd.and_then(|bytes| process::memfd::hold_up(&bytes)),
        ]
    }

    /// Whether a supervisor holds the lock on its mark. Unlike its pid, that shows from another pid namespace too.
    pub fn is_supervised(&self) -> bool {
        let mark = File::open(self.path().join(SUPERVISOR_MARK));
        mark.is_ok_and(|mark| matches!(mark.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
    }

    /// The session that this process supervises, if it is a `run`.
    pub fn supervised_by(process: &Process, our_state: Option<&StateDir>) -> Option<(SessionDir, Opening)> {
        // Only the open files of mcpops processes are inspected.
        if !process.is_mcpops() {
            return None;
        }
        let candidates = match process::open_files(process.id.pid) {
            Some(files) => files.iter().filter_map(|path| SessionDir::from_supervisor_mark(path)).collect(),
            None => our_state.map(|state| {
                state.maybe_live_ids().unwrap_or_default().iter().map(|id| state.session(id)).collect::<Vec<_>>()
            })?,
        };
        let recorded = candidates.into_iter().find_map(|dir| {
            let session = dir.recent().ok().filter(|session| session.ended.is_none())?;
            (session.opening.supervisor == Some(process.id)).then_some((dir, session.opening))
        });
        recorded.or_else(|| SessionDir::from_memfd(process))
    }

    fn from_memfd(process: &Process) -> Option<(SessionDir, Opening)> {
        let (state, id, opening) = serde_json::from_slice(&process::memfd::read(process.id.pid)?).ok()?;
        let dir = StateDir(state).session(&id);
        let has_ended = dir.recent().is_ok_and(|session| session.ended.is_some());
        (!has_ended).then_some((dir, opening))
    }

    fn from_supervisor_mark(path: &Path) -> Option<SessionDir> {
        let folder = path.parent().filter(|_| path.ends_with(SUPERVISOR_MARK))?;
        let state = StateDir(folder.parent()?.parent()?.to_owned());
        Some(state.session(&folder.file_name()?.to_str()?.parse().ok()?))
    }

    pub fn exists(&self) -> bool {
        self.journal().exists()
    }

    pub fn load(&self) -> io::Result<Session> {
        load(&self.path())
    }

    /// The session as it was opened, which takes one short read.
    pub fn opened(&self) -> io::Result<Session> {
        let (mut session, file) = (Session::default(), File::open(self.journal())?);
        let lines = BufReader::new(file.take(MAX_OPENING_BYTES)).split(b'\n').map_while(Result::ok);
        let mut records = lines.filter_map(|line| serde_json::from_slice::<Record>(&line).ok());
        if let Some(opening) = records.find(|record| matches!(record.event, Event::Opened(_))) {
            session.apply(&opening);
        }
        Ok(session)
    }

    /// The session, perhaps without its old turns. Where hooks write, it is quick to read at any length.
    pub fn recent(&self) -> io::Result<Session> {
        let mut session = Session::default();
        Journal::cached(File::open(self.journal())?, &self.path(), Fold::Recent).catch_up(&mut session)?;
        Ok(session)
    }

    /// The session without its traffic, which is quick to read at any length. Its counts and costs may be missing.
    pub fn outline(&self) -> io::Result<Session> {
        let mut journal = Journal::cached(File::open(self.journal())?, &self.path(), Fold::Outline);
        let mut session = Session::default();
        journal.catch_up(&mut session)?;
        // The outline is saved, since an action reads its target several times and the session's writers may be of
        // another build.
        if journal.is_far_past_cache() {
            journal.save(&session).or_log("save an outline");
        }
        // An outline's time of last activity may be too early. If that decides liveness, the whole journal is folded.
        let if_active = || {
            let mut active = session.clone();
            active.active_at = clock::now();
            active
        };
        if !is_live(&session) && is_live(&if_active()) {
            journal.complete(&mut session)?;
        }
        Ok(session)
    }

    /// Appends a record whose verdict nobody needs. Returns the journal's file.
    pub fn append_unfolded(&self, event: Event) -> io::Result<File> {
        let file = File::options().append(true).open(self.journal())?;
        lines::append(&file, &Record::new(clock::now(), event), &mut Vec::new())?;
        Ok(file)
    }

    fn live_mark(&self) -> PathBuf {
        self.state.live().join(self.id.as_str())
    }

    pub fn is_marked_live(&self) -> bool {
        self.live_mark().exists()
    }

    /// Marks the session as possibly live. Call it after the record that makes it live.
    pub fn mark_live(&self) -> io::Result<()> {
        files::open_append(&self.live_mark()).map(drop)
    }

    /// Removes the live mark, and restores it if `is_live` then says so. In this order a tap that joins meanwhile keeps
    /// its mark.
    pub fn unmark_unless(&self, is_live: impl FnOnce() -> bool) {
        if fs::remove_file(self.live_mark()).is_ok() && is_live() {
            self.mark_live().or_log("restore the live mark");
        }
    }
}
