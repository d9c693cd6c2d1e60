//! Retention: past sessions and resolved incidents go when they are too old, or the state directory is too large.
//! A live session loses its oldest excerpts instead.
//!
//! It removes only the kinds of file that it names, so whatever else is stored, now or later, is kept.

mod excerpts;
mod groups;
pub(super) mod ledger;
mod live;
mod schedule;
mod sessions;
mod survey;

use std::fs::{self, File, TryLockError};
use std::path::Path;

use anyhow::{Context as _, bail};
use serde::Serialize;

use self::ledger::Ledger;
pub use self::schedule::start_if_due;
use self::sessions::KeepReason;
pub use self::sessions::leftovers;
use self::survey::{Footprint, Survey};
use super::budgets::repair;
use super::incident_record::Record;
use super::{
    Context, StateDir, audit, budgets, delegated_calls, descendants, files, incidents, is_live, jobs, pages,
    removed_jobs,
};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::domain::text::{bytes, count};
use crate::domain::time::{Time, rfc3339};
use crate::domain::view::paging::Signal;
use crate::log::OrLog;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Age,
    Size,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub id: String,
    pub bytes: u64,
    #[serde(with = "rfc3339")]
    pub changed: Time,
    pub cause: Cause,
}

#[derive(Debug, Serialize)]
pub struct Spared {
    pub id: SessionId,
    pub bytes: u64,
    pub reason: KeepReason,
}

/// What one pass did, or would do.
#[derive(Debug, Default, Serialize)]
pub struct Pass {
    pub dry_run: bool,
    pub max_bytes: Option<u64>,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub sessions: Vec<Removed>,
    pub incidents: Vec<Removed>,
    /// The live sessions that lose their oldest excerpts, each with the size of those and the time of the newest.
    pub excerpts: Vec<Removed>,
    pub spared: Vec<Spared>,
    pub problems: Vec<String>,
    /// The budgets' ledger has been checked against the journals in this pass.
    #[serde(skip)]
    has_kept_charges: bool,
}

/// What a pass would remove. It changes nothing.
pub fn preview(context: &Context) -> Pass {
    Pass::run(context, &mut Ledger::current(&context.state), true)
}

/// Runs a pass and audits it. `is_automatic` says that no person asked for it.
pub fn prune(context: &Context, is_automatic: bool) -> anyhow::Result<Pass> {
    let (state, path) = (&context.state, context.state.path().display());
    if !state.path().exists() {
        return Ok(Pass { dry_run: false, ..preview(context) });
    }
    // The folder is its own lock, since a full disk has no room for a new file.
    let lock = File::open(state.path()).with_context(|| format!("cannot read {path}"))?;
    if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        bail!("another `mcpops prune` is at work in {path}; try again when it is done");
    }
    let stuck = remove_leftovers(context);
    let mut ledger = Ledger::current(state);
    let mut pass = Pass::run(context, &mut ledger, false);
    pass.problems.extend(stuck);
    if is_inside(state, &jobs::folder(state)) {
        jobs::remove_spent(context, |changed| is_too_old(context, &ledger, changed));
    }
    if !pass.sessions.is_empty() && is_inside(state, &removed_jobs::folder(state)) {
        removed_jobs::remove_spent(state);
    }
    if is_inside(state, &budgets::ledger_path(state))
        && let Err(error) = repair::trim(state, |time| ledger.age(time))
    {
        pass.problems.push(format!("cannot trim {}: {error}", budgets::ledger_path(state).display()));
    }
    if let Err(error) = ledger.save(state) {
        pass.problems.push(format!("cannot write {}: {error}", Ledger::path(state).display()));
    }
    if !pass.sessions.is_empty() || !pass.incidents.is_empty() || !pass.excerpts.is_empty() {
        let mut entry = audit::Entry::intent("prune", &path.to_string(), None, "");
        entry.guard = is_automatic.then(|| "retention".into());
        if let Err(error) = entry.outcome(pass.problems.is_empty(), &pass.in_words()).append(state) {
            pass.problems.push(format!("this is missing from the audit log: {error}"));
        }
    }
    Ok(pass)
}

/// The last change of the newest removed session. Figures that reach back this far are incomplete.
pub fn removed_through(state: &StateDir) -> Option<Time> {
    Ledger::read(state).removed_through
}

/// Removes the files that killed processes left behind. Returns a message for each that could not be removed.
fn remove_leftovers(context: &Context) -> Vec<String> {
    let state = &context.state;
    if is_inside(state, &state.descendant_lists()) {
        descendants::remove_spent(state);
    }
    if is_inside(state, &state.delegated_calls()) {
        delegated_calls::remove_spent(state);
    }
    let failure = |folder: &Path| {
        Some(format!("cannot remove {}: {}", folder.display(), sessions::finish(context, folder).err()?))
    };
    leftovers(state).iter().filter(|folder| is_inside(state, folder)).filter_map(|folder| failure(folder)).collect()
}

/// Whether the path leads below the state directory, and through no link.
fn is_inside(state: &StateDir, path: &Path) -> bool {
    let expected = path.strip_prefix(state.path()).ok().zip(state.path().canonicalize().ok());
    expected.is_some_and(|(below, root)| path.canonicalize().is_ok_and(|real| real == root.join(below)))
}

impl Pass {
    fn run(context: &Context, ledger: &mut Ledger, dry_run: bool) -> Pass {
        let Survey { bytes, sessions, problems } = Survey::of(&context.state);
        let max_bytes = context.config.retention.max_bytes();
        let mut pass =
            Pass { dry_run, max_bytes, bytes_before: bytes, bytes_after: bytes, problems, ..Pass::default() };
        pass.remove_incidents(context, ledger);
        let mut oldest_first = Vec::from_iter(sessions.clone());
        oldest_first.sort_by_key(|(_, seen)| seen.changed);
        let too_old = oldest_first.partition_point(|(_, seen)| is_too_old(context, ledger, seen.changed));
        let remove = |pass: &mut Pass, ledger: &mut Ledger, (id, seen): &(SessionId, Footprint), cause| {
            if let Err(error) = pass.remove_session(context, ledger, id, *seen, cause) {
                pass.problems.push(format!("cannot remove session {id}: {error}"));
            }
        };
        for session in &oldest_first[..too_old] {
            remove(&mut pass, ledger, session, Cause::Age);
        }
        let live_excess = pass.trim_live(context, ledger, &sessions);
        for session @ (id, seen) in &oldest_first[too_old..] {
            let is_over = |bound| pass.bytes_after.saturating_sub(live_excess) > bound;
            if max_bytes.is_some_and(is_over) {
                remove(&mut pass, ledger, session, Cause::Size);
            } else if pass.is_over() && live::outline_if_live(&context.state.session(id), ledger, *seen).is_some() {
                pass.spared.push(Spared { id: id.clone(), bytes: seen.bytes, reason: KeepReason::Live });
            }
        }
        for Removed { id, bytes, .. } in &pass.excerpts {
            let spared = pass.spared.iter_mut().filter(|spared| spared.id.as_str() == id);
            for spared in spared {
                spared.bytes = spared.bytes.saturating_sub(*bytes);
            }
        }
        pass
    }

    fn remove_session(
        &mut self,
        context: &Context,
        ledger: &mut Ledger,
        id: &SessionId,
        seen: Footprint,
        cause: Cause,
    ) -> std::io::Result<()> {
        let keep_reason = match sessions::examine(context, ledger, id, (seen, cause), !self.dry_run)? {
            Ok(_) if self.dry_run => None,
            Ok(expired) => {
                if !self.has_kept_charges {
                    self.has_kept_charges = repair::keep_charges(&context.state, seen.changed);
                }
                // The ledger is saved first, in case this process is killed. A full disk must not stop the removal.
                ledger.removed_through = ledger.removed_through.max(Some(seen.changed));
                ledger.save(&context.state).or_log("save the retention ledger");
                (!expired.remove(context)?).then_some(KeepReason::Live)
            }
            Err(keep_reason) => Some(keep_reason),
        };
        let Footprint { bytes, changed } = seen;
        tracing::debug!(session = %id, bytes, ?cause, ?keep_reason, "retention examined a session");
        match keep_reason {
            Some(reason) => self.spared.push(Spared { id: id.clone(), bytes, reason }),
            None => {
                self.bytes_after = self.bytes_after.saturating_sub(bytes);
                self.sessions.push(Removed { id: id.to_string(), bytes, changed, cause });
            }
        }
        Ok(())
    }

    /// Removes old resolved incidents. Size never removes one, since they are small and hold people's notes.
    fn remove_incidents(&mut self, context: &Context, ledger: &Ledger) {
        let (state, folder) = (&context.state, context.incidents_dir());
        if !self.dry_run && is_inside(state, &super::hit_log::marks(state)) {
            groups::remove_spent(context, |changed| is_too_old(context, ledger, changed));
        }
        let names = if is_inside(state, &folder) { files::names(&folder).unwrap_or_default() } else { Vec::new() };
        for id in names.iter().filter_map(|name| name.strip_suffix(".md")) {
            let path = incidents::path_of(context, id);
            let file = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
            let Some(seen) = file.as_ref().map(Footprint::of) else { continue };
            if !is_too_old(context, ledger, seen.changed) || !is_finished_with(context, id) {
                continue;
            }
            match if self.dry_run { Ok(()) } else { fs::remove_file(&path) } {
                Ok(()) => {
                    let Footprint { bytes, changed } = seen;
                    self.bytes_after = self.bytes_after.saturating_sub(bytes);
                    self.incidents.push(Removed { id: id.to_owned(), bytes, changed, cause: Cause::Age });
                }
                Err(error) => self.problems.push(format!("cannot remove {}: {error}", path.display())),
            }
        }
    }

    fn is_over(&self) -> bool {
        self.max_bytes.is_some_and(|bound| self.bytes_after > bound)
    }

    pub fn in_words(&self) -> String {
        let excerpts = match self.excerpts.len() as u64 {
            0 => String::new(),
            sessions => format!(", and the oldest excerpts of {}", count(sessions, "live session")),
        };
        format!(
            "{} {} and {}{excerpts}, which frees {} and leaves {}.",
            if self.dry_run { "Would remove" } else { "Removed" },
            count(self.sessions.len() as u64, "session"),
            count(self.incidents.len() as u64, "resolved incident"),
            bytes(self.bytes_before - self.bytes_after),
            bytes(self.bytes_after),
        )
    }

    /// Why the directory stays over its bound, if it does.
    pub fn excess(&self) -> Option<String> {
        let bound = self.max_bytes.filter(|_| self.is_over())?;
        let spared: u64 = self.spared.iter().map(|session| session.bytes).sum();
        let largest = match self.spared.iter().max_by_key(|session| session.bytes) {
            Some(Spared { id, bytes: size, reason }) if spared > self.bytes_after / 2 => {
                format!("its largest session is {id} ({}), and {}", bytes(*size), reason.in_words())
            }
            _ => "most of that is in files that are always kept, such as the audit log".to_owned(),
        };
        Some(format!("{} is kept, which is over the bound of {} MiB; {largest}", bytes(self.bytes_after), bound >> 20))
    }
}

fn is_too_old(context: &Context, ledger: &Ledger, changed: Time) -> bool {
    context.config.retention.max_age().is_some_and(|limit| ledger.age(changed) > limit)
}

/// Whether an incident is resolved and no longer needed. Without its file a spooled page would count as open, and a
/// live session would file it again.
fn is_finished_with(context: &Context, id: &str) -> bool {
    let Ok(record) = Record::read(context, id) else { return false };
    let session = record.field("session").and_then(|id| context.state.session(&id.parse().ok()?).load().ok());
    let has_detected = |session: &Session| incidents::ids_of(context, session, |_| true).iter().any(|own| own == id);
    record.field("id").as_deref() == Some(id)
        && record.status() == Signal::Resolve
        && !pages::is_spooled(&context.state, id)
        && !session.is_some_and(|session| is_live(&session) && has_detected(&session))
}
