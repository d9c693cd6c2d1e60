//! The jobs' records, one small file each. A job has one only if the config expects it, it has had trouble, or
//! retention has removed one of its runs.
//!
//! A record holds times, the ids of incidents and the job's tenant, and no payload. A damaged one is reported,
//! and starts afresh.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::job_incidents::is_open;
use super::{Context, SessionDir, StateDir, clock, files};
use crate::domain::event::RunOutcome;
use crate::domain::id::{Fingerprint, SessionId, TenantId};
use crate::domain::state::job::{JobKey, JobRecord};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::log::OrLog;

/// The job that has this name and works for this tenant, which may be given by an alias.
pub fn key(context: &Context, name: &SessionId, tenant: Option<&TenantId>) -> JobKey {
    let tenant = tenant.and_then(|tenant| context.config.tenants.names_of(tenant).into_iter().next());
    JobKey { name: name.clone(), tenant }
}

/// The job that the session is a run of.
pub fn key_of(context: &Context, dir: &SessionDir, session: &Session) -> JobKey {
    key(context, &dir.job(session), session.opening.tenant.as_ref())
}

pub fn folder(state: &StateDir) -> PathBuf {
    state.path().join("jobs")
}

/// The tenant follows a comma, which no name can hold. It is hashed, since the two may not fit in a file's name.
fn path(state: &StateDir, job: &JobKey) -> PathBuf {
    let tenant = job.tenant.as_ref().map(|tenant| format!(",{:016x}", Fingerprint::of(tenant.as_str()).0));
    folder(state).join(format!("{}{}.json", job.name, tenant.unwrap_or_default()))
}

/// The job's path, and then those that it had under its tenant's aliases, before the config listed them.
pub(super) fn paths(context: &Context, job: &JobKey) -> Vec<PathBuf> {
    let names = job.tenant.iter().flat_map(|tenant| context.config.tenants.names_of(tenant));
    let others = names.filter(|name| job.tenant.as_ref() != Some(name));
    let others = others.map(|name| JobKey { name: job.name.clone(), tenant: Some(name) });
    std::iter::once(job.clone()).chain(others).map(|key| path(&context.state, &key)).collect()
}

pub fn read(context: &Context, job: &JobKey) -> JobRecord {
    let stored = paths(context, job).into_iter().filter_map(|path| files::read_json(&path).ok());
    JobRecord { tenant: job.tenant.clone(), ..stored.reduce(JobRecord::joined).unwrap_or_default() }
}

/// The path of each record, with its job's name.
fn list(state: &StateDir) -> Vec<(PathBuf, SessionId)> {
    let entry = |file: &String| {
        let name = file.strip_suffix(".json")?.split(',').next()?.parse().ok()?;
        Some((folder(state).join(file), name))
    };
    files::finished_names(&folder(state)).unwrap_or_default().iter().filter_map(entry).collect()
}

pub fn all(context: &Context) -> BTreeMap<JobKey, JobRecord> {
    let mut all = BTreeMap::<JobKey, JobRecord>::new();
    for (path, name) in list(&context.state) {
        let Ok(record) = files::read_json::<JobRecord>(&path) else { continue };
        let known = all.entry(key(context, &name, record.tenant.as_ref())).or_default();
        *known = std::mem::take(known).joined(record);
    }
    all
}

/// Each record that cannot be read, by its job's name, with what that means. With `only`, just that name's are read.
pub fn damage(state: &StateDir, only: Option<&SessionId>) -> Vec<(SessionId, String)> {
    let damaged = |(path, name): (PathBuf, SessionId)| {
        let error = files::read_json::<JobRecord>(&path).err().filter(|it| it.kind() != io::ErrorKind::NotFound)?;
        let lost = "its last success, recent stops and any restart loop are forgotten";
        Some((name, format!("{} cannot be read ({error}), so {lost}", path.display())))
    };
    list(state).into_iter().filter(|(_, name)| only.is_none_or(|only| only == name)).filter_map(damaged).collect()
}

/// The job that has a record, and that a command names as `id`.
pub fn with_id(context: &Context, id: &SessionId) -> Option<JobKey> {
    all(context).into_keys().find(|job| job.id() == *id)
}

/// Reads, changes and writes a record under a lock. The change runs even if the disk fails, so that a full disk cannot
/// silence the incident that it files.
pub fn update<T>(context: &Context, job: &JobKey, change: impl FnOnce(&mut JobRecord) -> T) -> (T, io::Result<()>) {
    let _lock = lock(&context.state);
    let before = read(context, job);
    let mut record = before.clone();
    let result = change(&mut record);
    let save = || {
        files::replace(&path(&context.state, job), &serde_json::to_vec(&record)?)?;
        paths(context, job).iter().skip(1).filter(|path| path.exists()).try_for_each(fs::remove_file)
    };
    (result, if record == before { Ok(()) } else { save() })
}

fn lock(state: &StateDir) -> io::Result<File> {
    files::create_dir(&folder(state))?;
    File::open(folder(state)).inspect(files::lock_briefly)
}

pub fn is_in_restart_loop(context: &Context, job: &JobKey) -> bool {
    read(context, job).is_in_restart_loop(context.config.job(&job.name).loop_rule(), clock::now())
}

/// The jobs in a restart loop that `id` names: one as `NAME+TENANT`, or those of all tenants as `NAME`.
pub fn restart_loops_named(context: &Context, id: &SessionId) -> Vec<JobKey> {
    let is_wanted = |(job, record): &(JobKey, JobRecord)| {
        (job.name == *id || job.id() == *id)
            && record.is_in_restart_loop(context.config.job(&job.name).loop_rule(), clock::now())
    };
    let looping: Vec<JobKey> = all(context).into_iter().filter(is_wanted).map(|(job, _)| job).collect();
    looping.iter().find(|job| job.id() == *id).cloned().map_or(looping, |exact| vec![exact])
}

/// Notes how a named run ended before retention removes it, since an earlier run may outlast it.
pub fn note_removal(context: &Context, dir: &SessionDir, run: &Session) {
    let (job, is_supervised) = (key_of(context, dir, run), run.opening.supervisor.is_some());
    // A run whose supervisor died is reported as a failure.
    let outcome = run.outcome(false).or(is_supervised.then_some(RunOutcome::Failed));
    let ending = outcome.map(|outcome| (run.ended.as_ref().map_or(run.active_at, |(at, _)| *at), outcome));
    // An orchestrator may name thousands of jobs once each, so those get no new record.
    let is_remembered = || is_supervised || path(&context.state, &job).exists();
    if let Some(ending) = ending.filter(|_| run.is_named(&dir.id) && is_remembered()) {
        let note = |record: &mut JobRecord| {
            record.last_removed = record.last_removed.filter(|(at, _)| *at > ending.0).or(Some(ending))
        };
        update(context, &job, note).1.or_log("save how a job's run ended");
    }
}

/// Removes the records that were last changed too long ago, unless the config lists the job or something is still open.
pub fn remove_spent(context: &Context, is_too_old: impl Fn(Time) -> bool) {
    for (path, _) in list(&context.state).into_iter().filter(|(_, name)| !context.config.jobs.contains_key(name)) {
        let _lock = lock(&context.state);
        let changed = path.symlink_metadata().and_then(|file| file.modified()).map(clock::time_of);
        let record: JobRecord = files::read_json(&path).unwrap_or_default();
        let mut incidents = record.incidents.iter().chain(record.guard_incidents.iter().map(|(_, id)| id));
        if changed.is_ok_and(&is_too_old) && record.restart_loop.is_none() && !incidents.any(|id| is_open(context, id))
        {
            fs::remove_file(path).or_log("remove a job's record");
        }
    }
}
