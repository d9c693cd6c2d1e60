//! Lists and reads the files of JSON lines in which hosts keep transcripts.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::store::lines::Cursor;

/// The limit of one row. Images are inline, so rows of 10 MB do occur.
pub const MAX_ROW_BYTES: usize = 64 << 20;
const MAX_FIRST_ROW_BYTES: u64 = 1 << 20;

/// The files of JSON lines at any depth, and what could not be listed. A missing folder is empty.
pub fn files_below(folder: &Path) -> impl Iterator<Item = Result<PathBuf, String>> + use<> {
    WalkDir::new(folder).follow_links(true).into_iter().filter_map(|entry| match entry {
        Ok(entry) => {
            let is_wanted = entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end == "jsonl");
            is_wanted.then(|| Ok(entry.into_path()))
        }
        Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => None,
        Err(error) => Some(Err(format!("cannot read transcripts: {error}"))),
    })
}

/// A file's first row. `None` until the row has its line ending.
pub fn first_row(path: &Path) -> Option<Vec<u8>> {
    use io::{BufRead, Read};
    let mut row = Vec::new();
    io::BufReader::new(File::open(path).ok()?.take(MAX_FIRST_ROW_BYTES)).read_until(b'\n', &mut row).ok()?;
    row.ends_with(b"\n").then_some(row)
}

/// Visits every whole row of a file.
pub fn each_row(path: &Path, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    Cursor::default().read(&File::open(path)?, u64::MAX, MAX_ROW_BYTES, |row| row.into_iter().for_each(&mut visit))
}
