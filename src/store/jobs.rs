//! The jobs' records, one small file each. Only a job that the config expects, or that has had trouble, has one.
//!
//! A record holds times and the ids of incidents, and nothing of a tenant's. A damaged one starts afresh.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::incident_record::Record;
use super::{Context, SessionDir, StateDir, clock, files, resolution};
use crate::domain::event::RunOutcome;
use crate::domain::id::SessionId;
use crate::domain::state::job::JobRecord;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::paging::Signal;
use crate::log::OrLog;

pub fn folder(state: &StateDir) -> PathBuf {
    state.path().join("jobs")
}

fn path(state: &StateDir, job: &SessionId) -> PathBuf {
    folder(state).join(format!("{job}.json"))
}

pub fn read(state: &StateDir, job: &SessionId) -> JobRecord {
    files::read_json(&path(state, job)).unwrap_or_default()
}

pub fn all(state: &StateDir) -> BTreeMap<SessionId, JobRecord> {
    let names = files::finished_names(&folder(state)).unwrap_or_default();
    let jobs = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse::<SessionId>().ok());
    jobs.map(|job| (job.clone(), read(state, &job))).collect()
}

/// Reads, changes and writes a record under a lock. The change runs even if the disk fails, so that a full disk cannot
/// silence the incident that it files.
pub fn update<T>(state: &StateDir, job: &SessionId, change: impl FnOnce(&mut JobRecord) -> T) -> (T, io::Result<()>) {
    let _lock = lock(state);
    let before = read(state, job);
    let mut record = before.clone();
    let result = change(&mut record);
    let save = || files::replace(&path(state, job), &serde_json::to_vec(&record)?);
    (result, if record == before { Ok(()) } else { save() })
}

fn lock(state: &StateDir) -> io::Result<File> {
    files::create_dir(&folder(state))?;
    File::open(folder(state)).inspect(files::lock_briefly)
}

pub fn is_in_restart_loop(context: &Context, job: &SessionId) -> bool {
    read(&context.state, job).is_in_restart_loop(context.config.job(job).loop_rule(), clock::now())
}

/// Notes the session's success, if it is a named job's, and resolves the incidents of that job's earlier runs.
pub fn note_if_succeeded(context: &Context, dir: &SessionDir, session: &Session) {
    if let Some((at, _)) = &session.ended
        && session.is_named(&dir.id)
        && session.outcome(false) == Some(RunOutcome::Succeeded)
    {
        note_success(context, &dir.job(session), *at);
    }
}

pub fn note_success(context: &Context, job: &SessionId, at: Time) {
    if !context.config.jobs.contains_key(job) && !path(&context.state, job).exists() {
        return;
    }
    let (cured, saved) = update(&context.state, job, |record| record.note_success(at));
    saved.or_log("save a job's success");
    for id in cured {
        resolution::cure(context, &id, &format!("a run of {job} succeeded"))
            .map(drop)
            .or_log("resolve a job's incident");
    }
}

/// Whether an incident of a job is still to be resolved.
pub fn is_open(context: &Context, incident: &str) -> bool {
    Record::read(context, incident).is_ok_and(|record| record.status() != Signal::Resolve)
}

/// Removes the records that were last changed too long ago, unless the config lists the job or something is still open.
pub fn remove_spent(context: &Context, is_too_old: impl Fn(Time) -> bool) {
    for job in all(&context.state).into_keys().filter(|job| !context.config.jobs.contains_key(job)) {
        let (path, _lock) = (path(&context.state, &job), lock(&context.state));
        let changed = path.symlink_metadata().and_then(|file| file.modified()).map(clock::time_of);
        let record = read(&context.state, &job);
        let is_needed = record.restart_loop.is_some() || record.incidents.iter().any(|id| is_open(context, id));
        if changed.is_ok_and(&is_too_old) && !is_needed {
            fs::remove_file(path).or_log("remove a job's record");
        }
    }
}
