//! Lists and reads the files in which hosts keep transcripts. Each is read as a series of rows of JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use walkdir::WalkDir;

use crate::config::bounded::{self, MIB};
use crate::store::lines::Cursor;
use crate::wire::json::Json;

/// The limit of one row. Images are inline, so rows of 10 MB do occur.
pub const MAX_ROW_BYTES: usize = 64 << 20;
const MAX_FIRST_ROW_BYTES: u64 = MIB;
const MAX_DOCUMENT_BYTES: u64 = 256 * MIB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// JSON lines, to which the host appends.
    Lines,
    /// JSON lines, compressed with zstd.
    Compressed,
    /// One object with a list of `messages`, which the host writes anew at each change.
    Document,
}

impl Format {
    /// `None` for a file that is no transcript.
    pub fn of(path: &Path) -> Option<Format> {
        // Hosts keep many other `.json` files among their transcripts.
        let is_chat = || path.ancestors().skip(1).take(2).any(|folder| folder.ends_with("chats"));
        match path.file_name()?.as_encoded_bytes() {
            name if name.ends_with(b".jsonl") || name == b"calls.jsonl.record" => Some(Format::Lines),
            name if name.ends_with(b".jsonl.zst") => Some(Format::Compressed),
            name if name.ends_with(b".json") && is_chat() => Some(Format::Document),
            _ => None,
        }
    }
}

/// The transcripts at any depth, and what could not be listed. A missing folder is empty.
pub fn files_below(folder: &Path) -> impl Iterator<Item = Result<PathBuf, String>> + use<> {
    WalkDir::new(folder).follow_links(true).into_iter().filter_map(|entry| match entry {
        Ok(entry) => (entry.file_type().is_file() && Format::of(entry.path()).is_some()).then(|| Ok(entry.into_path())),
        Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => None,
        Err(error) => Some(Err(format!("cannot read transcripts: {error}"))),
    })
}

/// A file's first row, or the start of a document. `None` until the row is whole.
pub fn first_row(path: &Path) -> Option<Vec<u8>> {
    read_first_row(path).ok().flatten()
}

/// Why the start of a file cannot be read, if it cannot.
pub fn problem_with(path: &Path) -> Option<String> {
    read_first_row(path).err().map(|error| format!("cannot read {}: {error}", path.display()))
}

fn read_first_row(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut row = Vec::new();
    if Format::of(path) == Some(Format::Document) {
        File::open(path)?.take(MAX_FIRST_ROW_BYTES).read_to_end(&mut row)?;
        return Ok(Some(row.trim_ascii_start().to_vec()));
    }
    text_of(path)?.take(MAX_FIRST_ROW_BYTES).read_until(b'\n', &mut row)?;
    Ok((row.ends_with(b"\n") || is_whole(&row)).then_some(row))
}

/// Visits every whole row of a file. A document is a row itself, and so is each of its messages.
pub fn each_row(path: &Path, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let Some(Format::Document) = Format::of(path) else {
        return each_line(path, |row| {
            visit(row);
            ControlFlow::<()>::Continue(())
        })
        .map(drop);
    };
    let text = bounded::read(path, MAX_DOCUMENT_BYTES)?;
    let document = Json::parse(&text).ok_or_else(|| io::Error::other("it is not whole JSON"))?;
    visit(document.bytes());
    document.get("messages").into_iter().flat_map(Json::elements).for_each(|message| visit(message.bytes()));
    Ok(())
}

/// Visits the whole rows of a file of lines, until `visit` breaks with a value.
pub fn each_line<T>(path: &Path, mut visit: impl FnMut(&[u8]) -> ControlFlow<T>) -> io::Result<Option<T>> {
    let (mut text, mut row) = (text_of(path)?, Vec::new());
    while text.by_ref().take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut row)? > 0 {
        if row.len() > MAX_ROW_BYTES && !row.ends_with(b"\n") {
            return Err(io::Error::other(format!("it has a row of over {} MiB", MAX_ROW_BYTES >> 20)));
        }
        if (row.ends_with(b"\n") || is_whole(&row))
            && let ControlFlow::Break(found) = visit(row.trim_ascii())
        {
            return Ok(Some(found));
        }
        row.clear();
    }
    Ok(None)
}

/// Takes the row between the cursor and `end`, if it lacks only its line ending, as archiving tools leave it.
pub fn take_last_row(file: &File, cursor: &mut Cursor, end: u64) -> io::Result<Option<Vec<u8>>> {
    let length = usize::try_from(end.saturating_sub(cursor.offset)).unwrap_or(usize::MAX);
    if length == 0 || length > MAX_ROW_BYTES {
        return Ok(None);
    }
    let mut row = vec![0; length];
    let read = file.read_at(&mut row, cursor.offset)?;
    Ok((read == length && is_whole(&row)).then(|| {
        cursor.offset = end;
        row
    }))
}

/// Whether the bytes are one complete object. That is never the start of a longer row, so there is no need to wait.
fn is_whole(row: &[u8]) -> bool {
    row.trim_ascii_end().ends_with(b"}") && Json::parse(row).is_some_and(Json::is_object)
}

/// A file's text, decompressed if need be.
pub fn text_of(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let file = BufReader::new(File::open(path)?);
    Ok(match Format::of(path) {
        Some(Format::Compressed) => Box::new(BufReader::new(Frames(Some(frame(file)?)))),
        _ => Box::new(file),
    })
}

type Frame = StreamingDecoder<BufReader<File>, FrameDecoder>;

fn frame(file: BufReader<File>) -> io::Result<Frame> {
    StreamingDecoder::new(file).map_err(|_| io::Error::other("it is not valid zstd"))
}

/// The text of all the frames of a zstd file. A decoder stops at the end of its own frame.
struct Frames(Option<Frame>);

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(current) = &mut self.0 {
            match current.read(buffer)? {
                0 if !buffer.is_empty() => {}
                read => return Ok(read),
            }
            if let Some(mut rest) = self.0.take().map(Frame::into_inner)
                && !rest.fill_buf()?.is_empty()
            {
                self.0 = Some(frame(rest)?);
            }
        }
        Ok(0)
    }
}
