//! Follows where each excerpt of a session lies, so that any can be read without keeping its text in memory.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::{Excerpt, MAX_LINE_BYTES, excerpt_files};
use crate::domain::id::EntryId;
use crate::domain::view::traffic::Side;
use crate::log::OrLog;
use crate::store::SessionDir;
use crate::store::lines::{Cursor, skip_hole};
use crate::wire::json::Json;

#[derive(Clone, Copy, Default)]
struct Place {
    start: u64,
    /// Zero for a side that has no excerpt.
    length: u32,
    file: u32,
}

#[derive(Default)]
pub struct Places {
    /// Each file, with its identity and how far it has been read. None is kept open, since a purge may delete it.
    files: Vec<(PathBuf, u64, Cursor)>,
    /// The place of each entry's request and response.
    places: HashMap<EntryId, [Place; 2]>,
}

impl Places {
    /// Notes the excerpts that are new. Returns whether there were any.
    pub fn catch_up(&mut self, dir: &SessionDir) -> bool {
        let mut has_news = false;
        for path in excerpt_files(dir) {
            let Ok((metadata, file)) = File::open(&path).and_then(|file| Ok((file.metadata()?, file))) else {
                continue;
            };
            let is_it = |(known, inode, cursor): &(PathBuf, u64, Cursor)| {
                *known == path && *inode == metadata.ino() && cursor.offset <= metadata.len()
            };
            let number = self.files.iter().position(is_it).unwrap_or_else(|| {
                self.files.push((path, metadata.ino(), Cursor { offset: skip_hole(&file, 0) }));
                self.files.len() - 1
            });
            let read = self.files[number].2.read_with_offsets(&file, metadata.len(), MAX_LINE_BYTES, |start, line| {
                if let Some((line, (id, side))) = line.and_then(|line| Some((line, entry_of(line)?))) {
                    let place = Place { start, length: line.len() as u32, file: number as u32 };
                    self.places.entry(id).or_default()[side as usize] = place;
                    has_news = true;
                }
            });
            read.or_log("read excerpts");
        }
        has_news
    }

    /// Returns what reads an excerpt's text. That is `None` if there is none, or it has been purged or removed since.
    pub fn reader(&self) -> impl FnMut(EntryId, Side) -> Option<String> {
        let mut open: Option<(u32, File)> = None;
        move |id, side| {
            let place = Some(self.places.get(&id)?[side as usize]).filter(|place| place.length > 0)?;
            if open.as_ref().is_none_or(|(number, _)| *number != place.file) {
                open = Some((place.file, File::open(&self.files[place.file as usize].0).ok()?));
            }
            let mut line = vec![0; place.length as usize];
            open.as_ref()?.1.read_exact_at(&mut line, place.start).ok()?;
            let excerpt: Excerpt<'_> = serde_json::from_slice(&line).ok()?;
            ((excerpt.id, excerpt.side) == (id, side)).then(|| excerpt.text.into_owned())
        }
    }
}

/// The entry and the side of an excerpt's line. They come first in it, so its text is not scanned.
fn entry_of(line: &[u8]) -> Option<(EntryId, Side)> {
    let mut members = Json::unchecked(line).members();
    let id = members.find(|(key, _)| key.is_text("id"))?.1.number()?;
    let side = members.find(|(key, _)| key.is_text("side"))?.1;
    Some((EntryId(id), if side.is_text("request") { Side::Request } else { Side::Response }))
}
