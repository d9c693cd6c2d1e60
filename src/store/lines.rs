//! Files of JSON lines that several processes append to while others follow them.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use serde::Serialize;

const CHUNK: usize = 64 * 1024;

/// Appends one value with one write, so that concurrent writers never interleave. Returns its length.
///
/// It starts with a newline, so a torn write before it cannot damage it.
pub fn append(mut file: &File, value: &impl Serialize, buffer: &mut Vec<u8>) -> io::Result<u64> {
    buffer.clear();
    buffer.push(b'\n');
    serde_json::to_writer(&mut *buffer, value)?;
    buffer.push(b'\n');
    match file.write(buffer)? {
        written if written == buffer.len() => Ok(written as u64),
        _ => Err(io::ErrorKind::StorageFull.into()),
    }
}

/// The first offset from `offset` on that is not in a hole, which retention may leave. It moves the file's position.
pub fn skip_hole(file: &File, offset: u64) -> u64 {
    rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)).unwrap_or(offset)
}

/// How far a file has been read. A last line with no newline yet waits for the next read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub offset: u64,
}

impl Cursor {
    /// Visits each new whole line before `end`. One longer than `max_line` is visited as `None`.
    pub fn read(
        &mut self,
        file: &File,
        end: u64,
        max_line: usize,
        mut visit: impl FnMut(Option<&[u8]>),
    ) -> io::Result<()> {
        self.read_with_offsets(file, end, max_line, |_, line| visit(line))
    }

    /// As `read`, with the offset at which each line starts.
    pub fn read_with_offsets(
        &mut self,
        file: &File,
        end: u64,
        max_line: usize,
        mut visit: impl FnMut(u64, Option<&[u8]>),
    ) -> io::Result<()> {
        let (mut buffer, mut position, mut is_too_long) = (Vec::new(), self.offset, false);
        while position < end {
            let kept = buffer.len();
            buffer.resize(kept + usize::try_from(end - position).map_or(CHUNK, |left| left.min(CHUNK)), 0);
            let read = file.read_at(&mut buffer[kept..], position)?;
            if read == 0 {
                break;
            }
            buffer.truncate(kept + read);
            let mut start = 0;
            for found in memchr::memchr_iter(b'\n', &buffer[kept..]) {
                let line = &buffer[start..kept + found];
                if std::mem::take(&mut is_too_long) || line.len() > max_line {
                    visit(self.offset, None);
                } else if !line.is_empty() {
                    visit(self.offset, Some(line));
                }
                start = kept + found + 1;
                self.offset = position + found as u64 + 1;
            }
            position += read as u64;
            is_too_long |= buffer.len() - start > max_line;
            buffer.drain(..if is_too_long { buffer.len() } else { start });
            if is_too_long {
                position = skip_hole(file, position);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn lines_do_not_depend_on_how_reads_are_split(
            lengths in prop::collection::vec(prop_oneof![0..20_usize, 60_000..140_000_usize], 0..6),
            mut ends in prop::collection::vec(0..300_000_u64, 0..6),
        ) {
            const MAX_LINE: usize = 100_000;
            let mut file = tempfile::tempfile().unwrap();
            for length in &lengths {
                writeln!(file, "{}", "x".repeat(*length)).unwrap();
            }
            write!(file, "unfinished").unwrap();
            ends.sort_unstable();
            let (mut cursor, mut seen) = (Cursor::default(), Vec::new());
            for end in ends.into_iter().chain([u64::MAX]) {
                cursor.read(&file, end, MAX_LINE, |line| seen.push(line.map(<[u8]>::len))).unwrap();
            }
            let expected = lengths.iter().filter(|length| **length > 0).map(|length| (*length <= MAX_LINE).then_some(*length));
            prop_assert_eq!(seen, expected.collect::<Vec<_>>());
        }
    }
}
