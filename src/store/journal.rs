//! One session's journal. It is never locked for writing and never synced: its order alone decides.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

pub use super::cache::Fold;
use super::cache::{Cache, SAVE_EVERY_BYTES};
use super::lines::{self, Cursor};
use super::outline;
pub use super::records::{read, read_ahead};
use crate::domain::event::Record;
use crate::domain::state::session::Session;
use crate::domain::verdict::Verdict;
use crate::log::OrLog;

pub const JOURNAL: &str = "journal.jsonl";
/// The recent fold is saved again once the journal has grown by this much.
const SAVE_RECENT_EVERY_BYTES: u64 = 8 * 1024;

/// How far a journal has been folded, and how. It stays valid while the file is closed.
#[derive(Clone)]
pub struct Place {
    pub cursor: Cursor,
    pub fold: Fold,
    /// The session's folder.
    folder: Arc<Path>,
    /// The offset of the saved fold that reading started from.
    restored_at: u64,
}

pub struct Journal {
    pub file: Arc<File>,
    pub place: Place,
    buffer: Vec<u8>,
}

impl Journal {
    /// A journal that is not read yet. Its first read starts from the fold that is saved in the session's folder, if
    /// that is usable.
    pub fn cached(file: impl Into<Arc<File>>, session_folder: &Path, fold: Fold) -> Journal {
        let place = Place { cursor: Cursor::default(), fold, folder: session_folder.into(), restored_at: 0 };
        Journal::at(file.into(), place)
    }

    /// A journal whose session is already folded up to `place`.
    pub fn at(file: Arc<File>, place: Place) -> Journal {
        Journal { file, place, buffer: Vec::with_capacity(512) }
    }

    pub fn catch_up(&mut self, session: &mut Session) -> io::Result<()> {
        let end = self.file.metadata()?.len();
        self.fold_to(end, session)
    }

    /// Replaces an outline with the whole session.
    pub fn complete(&mut self, session: &mut Session) -> io::Result<()> {
        if self.place.fold == Fold::Outline {
            let mut journal = Journal::cached(self.file.clone(), &self.place.folder, Fold::Whole);
            let mut whole = Session::default();
            journal.catch_up(&mut whole)?;
            (*self, *session) = (journal, whole);
        }
        Ok(())
    }

    /// Appends the record, then folds the file up to the end of it.
    pub fn append(&mut self, record: &Record, session: &mut Session) -> io::Result<Verdict> {
        let length = lines::append(&self.file, record, &mut self.buffer)?;
        let end = (&*self.file).stream_position()?;
        // However many writers there are, exactly one record crosses each multiple.
        if (end - length) / SAVE_EVERY_BYTES != end / SAVE_EVERY_BYTES {
            refresh_soon(&self.place.folder);
        }
        // The newline that starts this record also ends a torn record before it.
        let ours = end - length + 1;
        if self.place.cursor.offset + 1 < ours {
            self.fold_to(ours, session)?;
        }
        self.place.cursor.offset = end;
        Ok(session.apply(record))
    }

    /// Whether so much was read beyond the saved fold that a new one is overdue.
    pub fn is_far_past_cache(&self) -> bool {
        self.place.cursor.offset - self.place.restored_at >= 2 * SAVE_EVERY_BYTES
    }

    /// Saves the fold. Nothing but `catch_up` and `abridge` may have changed the session.
    pub fn save(&self, session: &Session) -> io::Result<()> {
        self.cache().map_or(Ok(()), |cache| cache.save(&self.file, self.place.cursor.offset, session))
    }

    /// The saved fold to start from, and its offset. The whole fold can stand in for the recent one.
    fn saved(&self, end: u64) -> Option<(Session, u64)> {
        let read = |fold| Cache::of(&self.place.folder, fold)?.read(&self.file, end);
        read(self.place.fold).or_else(|| (self.place.fold == Fold::Recent).then(|| read(Fold::Whole))?)
    }

    fn cache(&self) -> Option<Cache> {
        Cache::of(&self.place.folder, self.place.fold)
    }

    fn fold_to(&mut self, end: u64, session: &mut Session) -> io::Result<()> {
        // A session that is not empty at the start holds records that could not be written, and must keep them.
        if self.place.cursor.offset == 0
            && let Some((saved, offset)) = self.saved(end)
            && *session == Session::default()
        {
            (*session, self.place.cursor.offset, self.place.restored_at) = (saved, offset, offset);
        }
        match self.place.fold {
            Fold::Outline => outline::fold(&self.file, &mut self.place.cursor, end, session),
            Fold::Whole | Fold::Recent => {
                read(&self.file, &mut self.place.cursor, end, |record| _ = session.apply(record))
            }
        }
    }
}

/// The folders of the sessions whose folds wait to be saved; `None` while no thread is saving.
static QUEUE: Mutex<Option<BTreeSet<PathBuf>>> = Mutex::new(None);
static QUEUE_EMPTIED: Condvar = Condvar::new();

/// Waits for the folds that are being saved, in a process that would otherwise exit first. The wait is bounded, since
/// any saved fold may be missing.
pub fn finish_saving() {
    QUEUE_EMPTIED.wait_while_for(&mut QUEUE.lock(), |queue| queue.is_some(), Duration::from_secs(1));
}

/// Brings a session's saved folds up to date on another thread, which shares no lock with a call.
pub fn refresh_soon(session_folder: &Path) {
    let next = move || {
        let mut queue = QUEUE.lock();
        let folder = queue.as_mut()?.pop_first();
        queue.take_if(|_| folder.is_none());
        QUEUE_EMPTIED.notify_all();
        folder
    };
    let work = move || {
        for folder in std::iter::from_fn(next) {
            for fold in [Fold::Outline, Fold::Whole] {
                _ = std::panic::catch_unwind(|| refresh(&folder, fold).or_log("save a fold"));
            }
        }
    };
    let mut queue = QUEUE.lock();
    if queue.is_some() || std::thread::Builder::new().spawn(work).is_ok() {
        queue.get_or_insert_default().insert(session_folder.to_owned());
    }
}

fn refresh(session_folder: &Path, fold: Fold) -> io::Result<()> {
    let file = File::open(session_folder.join(JOURNAL))?;
    let length = file.metadata()?.len();
    if Cache::of(session_folder, fold).is_some_and(|cache| cache.is_due(length)) {
        let (mut journal, mut session) = (Journal::cached(file, session_folder, fold), Session::default());
        journal.catch_up(&mut session)?;
        journal.save(&session)?;
    }
    Ok(())
}

/// Brings a session's recent fold up to date, if the journal has grown enough.
pub fn refresh_recent(session_folder: &Path) -> io::Result<()> {
    let file = File::open(session_folder.join(JOURNAL))?;
    let saved_at = Cache::of(session_folder, Fold::Recent).and_then(|cache| cache.offset()).unwrap_or(0);
    if file.metadata()?.len().abs_diff(saved_at) >= SAVE_RECENT_EVERY_BYTES {
        let (mut journal, mut session) = (Journal::cached(file, session_folder, Fold::Recent), Session::default());
        journal.catch_up(&mut session)?;
        session.abridge();
        journal.save(&session)?;
    }
    Ok(())
}
