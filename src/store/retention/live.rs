//! Keeps live sessions within the bounds, and from pushing out the past ones.
//!
//! When the directory is too large, live sessions may keep half of its size limit.

use std::collections::{BTreeMap, BinaryHeap};

use super::excerpts::Excerpts;
use super::ledger::Ledger;
use super::sessions::SILENCE;
use super::survey::Footprint;
use super::{Cause, Pass, Removed, is_too_old};
use crate::domain::id::SessionId;
use crate::domain::state::session::Session;
use crate::store::{Context, SessionDir, liveness};

/// A session always keeps its newest excerpts, up to the size limit divided by this.
const KEPT_SHARE: u64 = 1024;

struct Live {
    dir: SessionDir,
    excerpts: Excerpts,
    cause: Cause,
}

impl Pass {
    /// Removes excerpts that are too old, then those that take live sessions past half of the size limit. Returns the
    /// bytes that are still past that half. No past session is removed to make up for those.
    pub(super) fn trim_live(
        &mut self,
        context: &Context,
        ledger: &Ledger,
        sessions: &BTreeMap<SessionId, Footprint>,
    ) -> u64 {
        let (mut all, mut live_bytes) = (Vec::new(), 0_u64);
        for (id, seen) in sessions {
            let dir = context.state.session(id);
            let Some(session) = outline_if_live(&dir, ledger, *seen) else { continue };
            live_bytes += seen.bytes;
            if self.is_over() || session.opened_at.is_some_and(|at| is_too_old(context, ledger, at)) {
                match Excerpts::of(&dir) {
                    Ok(excerpts) => all.push(Live { dir, excerpts, cause: Cause::Age }),
                    Err(error) => self.problems.push(format!("cannot read the excerpts of {id}: {error}")),
                }
            }
        }
        for Live { excerpts, .. } in &mut all {
            while excerpts.give_up_oldest(|at, _| is_too_old(context, ledger, at)).is_some() {}
        }
        let bound = self.max_bytes.unwrap_or(u64::MAX);
        let excess = self.bytes_after.saturating_sub(bound).min(live_bytes.saturating_sub(bound / 2));
        let too_old: u64 = all.iter().map(|live| live.excerpts.marked.bytes).sum();
        take_from_largest(&mut all, excess.saturating_sub(too_old), bound / KEPT_SHARE);

        for Live { dir, excerpts, cause } in all.into_iter().filter(|live| live.excerpts.marked.bytes > 0) {
            if let Err(error) = if self.dry_run { Ok(()) } else { excerpts.remove(&dir) } {
                self.problems.push(format!("cannot remove the oldest excerpts of {}: {error}", dir.id));
                continue;
            }
            let Footprint { bytes, changed } = excerpts.marked;
            self.bytes_after = self.bytes_after.saturating_sub(bytes);
            live_bytes = live_bytes.saturating_sub(bytes);
            self.excerpts.push(Removed { id: dir.id.to_string(), bytes, changed, cause });
        }
        live_bytes.saturating_sub(bound / 2)
    }
}

/// The outline of a session that is live or may go on.
pub fn outline_if_live(dir: &SessionDir, ledger: &Ledger, seen: Footprint) -> Option<Session> {
    let may_be_live = dir.is_marked_live() || ledger.age(seen.changed) < SILENCE;
    may_be_live.then(|| dir.outline().ok()).flatten().filter(liveness::goes_on)
}

/// Marks `wanted` bytes for removal, each piece from the session that then has the most. Each keeps at least `floor`.
fn take_from_largest(all: &mut [Live], mut wanted: u64, floor: u64) {
    let mut by_size: BinaryHeap<_> = all.iter().map(|live| live.excerpts.kept_bytes).zip(0..).collect();
    while wanted > 0
        && let Some((_, index)) = by_size.pop()
    {
        let live: &mut Live = &mut all[index];
        if let Some(bytes) = live.excerpts.give_up_oldest(|_, left| left >= floor) {
            (wanted, live.cause) = (wanted.saturating_sub(bytes), Cause::Size);
            by_size.push((live.excerpts.kept_bytes, index));
        }
    }
}
