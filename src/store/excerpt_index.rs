//! Finds any excerpt of a session by its entry, in bounded memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension};

use super::SessionDir;
use super::content::{self, Excerpt, MAX_LINE_BYTES};
use super::lines::Cursor;
use crate::domain::id::EntryId;
use crate::domain::view::traffic::Side;

const MAX_OPEN_FILES: usize = 64;
/// Past 32 MiB the table spills into a temporary file. It holds offsets only, never an excerpt's text.
const SCHEMA: &str = "PRAGMA cache_size = -32768; PRAGMA journal_mode = OFF; BEGIN;
    CREATE TABLE places (entry, is_response, file, start, length, PRIMARY KEY (entry, is_response)) WITHOUT ROWID";

pub struct ExcerptIndex {
    places: Connection,
    paths: Vec<PathBuf>,
    open: HashMap<u32, File>,
}

impl ExcerptIndex {
    pub fn of(dir: &SessionDir) -> anyhow::Result<ExcerptIndex> {
        // The empty name makes a private database, which is deleted when it is closed.
        let (places, paths) = (Connection::open("")?, content::excerpt_files(dir));
        places.execute_batch(SCHEMA)?;
        let mut insert = places.prepare("INSERT OR REPLACE INTO places VALUES (?, ?, ?, ?, ?)")?;
        for (path, number) in paths.iter().zip(0_u32..) {
            let Some(file) = open_unless_purged(path)? else { continue };
            let mut failure = None;
            Cursor::default().read_with_offsets(&file, file.metadata()?.len(), MAX_LINE_BYTES, |start, line| {
                let line = line.unwrap_or_default();
                if let Ok(Excerpt { id, side, .. }) = serde_json::from_slice(line) {
                    let (entry, is_response) = key(id, side);
                    let row = (entry, is_response, number, start.cast_signed(), line.len() as u32);
                    failure = failure.take().or_else(|| insert.execute(row).err());
                }
            })?;
            failure.map_or(Ok(()), Err)?;
        }
        drop(insert);
        Ok(ExcerptIndex { places, paths, open: HashMap::new() })
    }

    /// An excerpt's text. `None` if there is none, or it has been purged or removed since the index was made.
    pub fn text(&mut self, id: EntryId, side: Side) -> anyhow::Result<Option<String>> {
        let query = "SELECT file, start, length FROM places WHERE entry = ? AND is_response = ?";
        let place = self.places.prepare_cached(query)?.query_row(key(id, side), |row| row.try_into()).optional()?;
        let Some((number, start, length)): Option<(u32, i64, u32)> = place else { return Ok(None) };
        if self.open.len() >= MAX_OPEN_FILES {
            self.open.clear();
        }
        let file = match self.open.entry(number) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => match open_unless_purged(&self.paths[number as usize])? {
                Some(file) => slot.insert(file),
                None => return Ok(None),
            },
        };
        let mut line = vec![0; length as usize];
        match file.read_exact_at(&mut line, start.cast_unsigned()) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        let excerpt = serde_json::from_slice::<Excerpt<'_>>(&line).ok();
        Ok(excerpt.filter(|found| (found.id, found.side) == (id, side)).map(|found| found.text.into_owned()))
    }
}

fn key(id: EntryId, side: Side) -> (i64, bool) {
    (id.0.cast_signed(), side == Side::Response)
}

fn open_unless_purged(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
