//! One session's journal. It is never locked for writing and never synced: its order alone decides.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use strum::VariantArray;

pub use super::cache::Fold;
use super::cache::{Cache, SAVE_EVERY_BYTES};
use super::lines::{self, Cursor};
use super::outline;
pub use super::records::read;
use crate::domain::event::Record;
use crate::domain::state::session::Session;
use crate::domain::verdict::Verdict;
use crate::log::OrLog;

pub const JOURNAL: &str = "journal.jsonl";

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

    /// Saves the fold. Nothing but `catch_up` may have changed the session.
    pub fn save(&self, session: &Session) -> io::Result<()> {
        self.cache().map_or(Ok(()), |cache| cache.save(&self.file, self.place.cursor.offset, session))
    }

    fn cache(&self) -> Option<Cache> {
        Cache::of(&self.place.folder, self.place.fold)
    }

    fn fold_to(&mut self, end: u64, session: &mut Session) -> io::Result<()> {
        // A session that is not empty at the start holds records that could not be written, and must keep them.
        if self.place.cursor.offset == 0
            && let Some((saved, offset)) = self.cache().and_then(|cache| cache.read(&self.file, end))
            && *session == Session::default()
        {
            (*session, self.place.cursor.offset, self.place.restored_at) = (saved, offset, offset);
        }
        match self.place.fold {
            Fold::Outline => outline::fold(&self.file, &mut self.place.cursor, end, session),
            Fold::Whole => read(&self.file, &mut self.place.cursor, end, |record| _ = session.apply(record)),
        }
    }
}

/// The folders of the sessions whose folds wait to be saved; `None` while no thread is saving.
static QUEUE: Mutex<Option<BTreeSet<PathBuf>>> = Mutex::new(None);

/// Brings a session's saved folds up to date on another thread, which shares no lock with a call.
pub fn refresh_soon(session_folder: &Path) {
    let next = move || {
        let mut queue = QUEUE.lock();
        let folder = queue.as_mut()?.pop_first();
        queue.take_if(|_| folder.is_none());
        folder
    };
    let work = move || {
        for folder in std::iter::from_fn(next) {
            for fold in Fold::VARIANTS {
                _ = std::panic::catch_unwind(|| refresh(&folder, *fold).or_log("save a fold"));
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
