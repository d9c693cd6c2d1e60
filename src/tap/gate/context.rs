//! What every check of the gate shares: the server's name and settings, the sessions, and the tap's notes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::debug;

use super::flight::Origin;
use crate::config;
use crate::domain::event::{Event, Note, NoteKind};
use crate::domain::id::{EntryId, Name};
use crate::domain::view::traffic::Side;
use crate::recorder::SessionRouter;

/// Keeps a server that floods its output from filling the disk. Further notes are only counted.
const MAX_NOTES_PER_TICK: u64 = 100;

pub struct TapContext {
    pub server: Name,
    pub router: SessionRouter,
    notes_this_tick: AtomicU64,
}

impl TapContext {
    pub fn new(server: Name, router: SessionRouter) -> Arc<TapContext> {
        Arc::new(TapContext { server, router, notes_this_tick: AtomicU64::new(0) })
    }

    pub fn settings(&self) -> &config::Server {
        self.router.context.config.server(&self.server)
    }

    /// Runs an inspector. If it panics, this records a gap and returns `None`.
    pub fn contained<T>(&self, inspector: impl FnOnce() -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(inspector)).ok();
        if result.is_none() {
            _ = catch_unwind(AssertUnwindSafe(|| self.router.own().record(Event::Gap(1))));
        }
        result
    }

    pub fn note(&self, kind: NoteKind, size: usize, text: &str) {
        self.note_for(None, kind, size, text);
    }

    /// Records a note under the session and tenant of `origin`. Returns its id, or `None` if it was dropped.
    pub(super) fn note_for(&self, origin: Option<&Origin>, kind: NoteKind, size: usize, text: &str) -> Option<EntryId> {
        let is_limited =
            matches!(kind, NoteKind::Notification | NoteKind::NotProtocol | NoteKind::Irregular | NoteKind::Replaced);
        if is_limited && self.notes_this_tick.fetch_add(1, Ordering::Relaxed) >= MAX_NOTES_PER_TICK {
            return None;
        }
        let recorder = origin.map_or_else(|| self.router.own(), |origin| origin.recorder.clone());
        let id = recorder.next_entry();
        debug!(session = %recorder.dir.id, kind = kind.as_str(), size, entry = id.0, "noted");
        recorder.excerpt(id, Side::Response, origin.and_then(|origin| origin.call.tenant.as_ref()), text);
        recorder.record(Event::Note(Note { id, server: self.server.clone(), kind, size: size as u64 }));
        Some(id)
    }

    /// Records how many notes were dropped since the last tick.
    pub fn record_dropped_notes(&self) {
        let dropped = self.notes_this_tick.swap(0, Ordering::Relaxed).saturating_sub(MAX_NOTES_PER_TICK);
        if dropped > 0 {
            self.router.own().record(Event::Gap(dropped));
        }
    }
}
