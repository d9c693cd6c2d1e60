//! Removes the oldest excerpts and saved results of a live session.
//!
//! The start of each file of excerpts becomes a hole. Taps go on appending to it, and readers keep their offsets.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::survey::Footprint;
use crate::domain::event::Event;
use crate::domain::time::Time;
use crate::domain::view::traffic::Side;
use crate::process;
use crate::store::content::{self, Excerpt, MAX_LINE_BYTES};
use crate::store::lines::{self, Cursor};
use crate::store::{SessionDir, files};

/// A file is divided into at most this many pieces, of at least this size.
const MAX_PIECES: u64 = 256;
const MIN_PIECE_BYTES: u64 = 16 * 1024;

/// The end of a piece that is a whole file, which is removed instead of cut.
const WHOLE: u64 = u64::MAX;

/// Consecutive whole lines of one file.
struct Piece {
    file: PathBuf,
    end: u64,
    /// Its size on the disk.
    bytes: u64,
    /// None of its excerpts was written after this.
    written_by: Time,
}

/// The excerpts of all of a session's tenants, divided into those that are to go and those that stay.
pub struct Excerpts {
    /// The pieces that stay, oldest first.
    kept: VecDeque<Piece>,
    pub kept_bytes: u64,
    /// For each file, the offset before which everything is to go.
    cuts: BTreeMap<PathBuf, u64>,
    /// The size of what is to go, and the time of the newest of it.
    pub marked: Footprint,
}

impl Excerpts {
    pub fn of(dir: &SessionDir) -> io::Result<Excerpts> {
        let mut pieces = Vec::new();
        for path in content::excerpt_files(dir).iter().filter(|path| super::is_inside(&dir.state, path)) {
            match pieces_of(path) {
                // It was purged meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                found => pieces.extend(found?),
            }
        }
        for file in content::folders(dir).iter().flat_map(|folder| content::result_files(folder)) {
            if let Some(metadata) = file.symlink_metadata().ok().filter(|_| super::is_inside(&dir.state, &file)) {
                let Footprint { bytes, changed } = Footprint::of(&metadata);
                pieces.push(Piece { file, end: WHOLE, bytes, written_by: changed });
            }
        }
        pieces.sort_by_key(|piece| (piece.written_by, piece.end));
        let kept_bytes = pieces.iter().map(|piece| piece.bytes).sum();
        Ok(Excerpts { kept: pieces.into(), kept_bytes, cuts: BTreeMap::new(), marked: Footprint::default() })
    }

    /// Marks the oldest piece to go, if `may_go` accepts its time and the size that would be left. Returns its size.
    pub fn give_up_oldest(&mut self, may_go: impl FnOnce(Time, u64) -> bool) -> Option<u64> {
        let piece = self.kept.pop_front_if(|piece| may_go(piece.written_by, self.kept_bytes - piece.bytes))?;
        self.kept_bytes -= piece.bytes;
        self.marked = Footprint { bytes: self.marked.bytes + piece.bytes, changed: piece.written_by };
        self.cuts.insert(piece.file, piece.end);
        Some(piece.bytes)
    }

    /// Removes the marked pieces, and says so in the journal.
    pub fn remove(&self, dir: &SessionDir) -> io::Result<()> {
        let results: Vec<_> = self.cuts.iter().map(|(path, end)| cut(path, *end)).collect();
        // The record comes after the cuts, since a full disk has room for it only then.
        if results.iter().any(Result::is_ok) {
            dir.append_unfolded(Event::ExcerptsRemoved(self.marked.changed))?;
        }
        results.into_iter().collect()
    }
}

/// Divides a file into pieces. It reads one line for each, so the cost does not depend on the file's size.
fn pieces_of(path: &Path) -> io::Result<Vec<Piece>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let (on_disk, start, length) = (Footprint::of(&metadata), lines::skip_hole(&file, 0), metadata.len());
    let data_bytes = length.saturating_sub(start);
    // A filesystem that compresses frees less than a piece's length.
    let share = (on_disk.bytes as f64 / data_bytes.max(1) as f64).min(1.0);
    let step = (data_bytes / MAX_PIECES).max(MIN_PIECE_BYTES);
    let mut written_by = time_of_last(&file, length)?.unwrap_or(on_disk.changed);
    let (mut pieces, mut end) = (Vec::new(), None);
    // The newest piece comes first, so that a line with no time takes the time of a later line.
    for index in (0..data_bytes.div_ceil(step)).rev() {
        let from = start + index * step;
        let Some((offset, at)) = (if index == 0 { Some((start, None)) } else { line_after(&file, from)? }) else {
            continue;
        };
        let end = end.replace(offset).unwrap_or(length);
        let bytes = (end.saturating_sub(offset) as f64 * share) as u64;
        // Only whole blocks can be freed, so a remainder of less than one is left.
        if offset < end && end - start >= metadata.blksize().min(MIN_PIECE_BYTES) * 2 {
            pieces.push(Piece { file: path.to_owned(), end, bytes, written_by });
        }
        written_by = written_by.min(at.unwrap_or(written_by));
    }
    Ok(pieces)
}

/// When the last excerpt was written, if it says so. The file's own time is later after a cut or a purge.
fn time_of_last(file: &File, length: u64) -> io::Result<Option<Time>> {
    let mut last = None;
    Cursor { offset: length.saturating_sub(MIN_PIECE_BYTES) }.read(file, length, MAX_LINE_BYTES, |line| {
        last = line.and_then(|line| serde_json::from_slice::<Excerpt<'_>>(line).ok()?.at);
    })?;
    Ok(last)
}

/// The start of the first line that begins after `from`, and when it was written if it says so.
fn line_after(file: &File, from: u64) -> io::Result<Option<(u64, Option<Time>)>> {
    let (mut found, end) = (None, from + 2 * MIN_PIECE_BYTES);
    Cursor { offset: from }.read_with_offsets(file, end, MAX_LINE_BYTES, |offset, line| {
        if offset > from && found.is_none() {
            let excerpt = line.and_then(|line| serde_json::from_slice::<Excerpt<'_>>(line).ok());
            found = Some((offset, excerpt.and_then(|excerpt| excerpt.at)));
        }
    })?;
    Ok(found)
}

/// Removes everything before `end`, which is the start of a line.
fn cut(path: &Path, end: u64) -> io::Result<()> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    if end == WHOLE {
        return std::fs::remove_file(path);
    }
    let metadata = file.metadata()?;
    // A purge has removed the file that was measured, and a tap has started another.
    if metadata.len() < end {
        return Ok(());
    }
    blank_replies_to_removed(&file, end, metadata.len())?;
    // The newline before `end` stays.
    let (last, block) = (end - 1, metadata.blksize().max(1));
    let whole_blocks = last / block * block;
    if whole_blocks > 0 {
        process::punch_hole(&file, whole_blocks)?;
    }
    // A purge could not recognize the rest of a line that the hole has cut.
    file.write_all_at(&vec![0; (last - whole_blocks) as usize], whole_blocks)
}

/// Blanks the replies after `end` whose requests lie before it. A purge finds some replies only by their requests.
fn blank_replies_to_removed(file: &File, end: u64, length: u64) -> io::Result<()> {
    let (mut cursor, mut unanswered, mut replies) = (Cursor::default(), HashSet::new(), Vec::new());
    let mut read_to = end;
    loop {
        cursor.read_with_offsets(file, read_to, MAX_LINE_BYTES, |offset, line| {
            let line = line.unwrap_or_default();
            let Ok(Excerpt { id, side, .. }) = serde_json::from_slice(line) else { return };
            if side == Side::Request {
                unanswered.extend((offset < end).then_some(id));
            } else if unanswered.remove(&id) && offset >= end {
                replies.push(offset..offset + line.len() as u64);
            }
        })?;
        if unanswered.is_empty() || read_to >= length {
            return replies.into_iter().try_for_each(|span| files::blank(file, span));
        }
        read_to += MAX_LINE_BYTES as u64;
    }
}
