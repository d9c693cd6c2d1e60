//! Follows one conversation and its sub-agents, in their files or in their host's database.

mod bookmark;
pub mod dialogue;
pub mod heading;

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use self::bookmark::Bookmark;
use super::database::Follower;
use super::interface::{Database, Transcripts};
use super::jsonl::{self, Format, MAX_ROW_BYTES};
use super::rows::{Parser, Rows};
use crate::domain::event::{Link, ToolRef};
use crate::domain::id::Fingerprint;
use crate::domain::text;
use crate::domain::time::Time;
use crate::store::lines::Cursor;
use crate::wire::json::Json;

/// After a search for the main file that took a millisecond or more, the next one waits this many times as long.
const SEARCH_BACKOFF: u32 = 100;

struct Part {
    parser: Box<dyn Parser>,
    cursor: Cursor,
    /// The inode, length and time of change at the last read.
    stamp: (u64, u64, i64, i64),
    /// A hash of the last bytes before the cursor. It tells a file that grew from one that was rewritten.
    tail_hash: Fingerprint,
    unreadable_rows: u64,
    failure: Option<io::Error>,
}

impl Part {
    fn new(host: &dyn Transcripts, home: &Path, file: &Path) -> Part {
        let (cursor, stamp, tail_hash) = Default::default();
        Part { parser: host.parser(home, file), cursor, stamp, tail_hash, unreadable_rows: 0, failure: None }
    }

    /// Reads the new rows. Returns whether the file was replaced, and so read from its start.
    fn read(&mut self, path: &Path, fresh: impl Fn() -> Part, out: &mut Rows<'_>) -> io::Result<bool> {
        let metadata = fs::metadata(path)?;
        let stamp = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        // Opening a pipe would block.
        if stamp == self.stamp || !metadata.is_file() {
            return Ok(false);
        }
        let file = File::open(path)?;
        let is_appended_to = Format::of(path) == Some(Format::Lines);
        let has_grown = || is_appended_to && stamp.0 == self.stamp.0 && tail_hash(&file, self.cursor) == self.tail_hash;
        let is_replaced = self.cursor.offset > 0 && !has_grown();
        if is_replaced {
            *self = fresh();
        }
        let mut visit = |row: Option<&[u8]>| {
            let is_read = row.map(<[u8]>::trim_ascii).is_some_and(|row| {
                let is_whole = row.ends_with(b"}") && Json::unchecked(row).is_object();
                row.is_empty() || is_whole && self.parser.read(row, out).is_some()
            });
            self.unreadable_rows += u64::from(!is_read);
        };
        if is_appended_to {
            self.cursor.read(&file, metadata.len(), MAX_ROW_BYTES, &mut visit)?;
            if let Some(row) = jsonl::take_last_row(&file, &mut self.cursor, metadata.len())? {
                visit(Some(&row));
            }
        } else {
            self.cursor.offset = metadata.len();
            jsonl::each_row(path, |row| visit(Some(row)))?;
        }
        (self.stamp, self.tail_hash) = (stamp, tail_hash(&file, self.cursor));
        Ok(is_replaced)
    }
}

fn tail_hash(file: &File, cursor: Cursor) -> Fingerprint {
    let mut bytes = [0; 512];
    let length = cursor.offset.min(bytes.len() as u64);
    let read = file.read_exact_at(&mut bytes[..length as usize], cursor.offset - length);
    read.map(|()| Fingerprint::of(bytes)).unwrap_or_default()
}

enum Storage {
    Files(&'static dyn Transcripts),
    /// A conversation in a database has no parts.
    Database(Follower),
}

pub struct Transcript {
    pub link: Link,
    storage: Storage,
    parts: BTreeMap<PathBuf, Part>,
    main: Option<PathBuf>,
    next_search: Option<Instant>,
    /// Files that could have been its sub-agents', but belong to other conversations.
    unrelated: HashSet<PathBuf>,
}

impl Transcript {
    /// `None` if the host is unknown or keeps no transcripts.
    pub fn new(link: Link) -> Option<Transcript> {
        Some(match super::named(&link.host)?.database() {
            Some(host) => Transcript::in_database(host, link),
            None => Transcript::of(super::transcripts_of(&link)?, link),
        })
    }

    pub(super) fn of(host: &'static dyn Transcripts, link: Link) -> Transcript {
        Transcript::stored_in(Storage::Files(host), link)
    }

    pub(super) fn in_database(host: &'static dyn Database, link: Link) -> Transcript {
        Transcript::stored_in(Storage::Database(Follower::new(host, &link)), link)
    }

    fn stored_in(storage: Storage, link: Link) -> Transcript {
        Transcript { storage, link, parts: BTreeMap::new(), main: None, next_search: None, unrelated: HashSet::new() }
    }

    /// The calls that have no result in what has been read.
    pub fn unanswered(&self) -> impl Iterator<Item = (Time, ToolRef)> {
        self.parts.values().flat_map(|part| part.parser.unanswered())
    }

    pub fn rewind(&mut self) {
        let Storage::Files(host) = self.storage else { return };
        for (path, part) in &mut self.parts {
            *part = Part::new(host, &self.link.home, path);
        }
    }

    pub fn add(&mut self, path: PathBuf) {
        let Storage::Files(host) = self.storage else { return };
        self.parts.entry(path).or_insert_with_key(|path| Part::new(host, &self.link.home, path));
    }

    /// Makes the next `find_files` search, however long the last search took.
    pub fn end_backoff(&mut self) {
        self.next_search = None;
    }

    /// Looks for files that have appeared.
    pub fn find_files(&mut self) {
        let Storage::Files(host) = self.storage else { return };
        let Link { home, conversation, .. } = self.link.clone();
        let start = Instant::now();
        if self.main.is_none() && self.next_search.is_none_or(|due| start >= due) {
            self.main = host.locate(&home, &conversation);
            let took = start.elapsed();
            self.next_search = (took.as_millis() > 0).then(|| start + took * SEARCH_BACKOFF);
        }
        let Some(main) = self.main.clone() else { return };
        for path in host.subagent_files(&main, &conversation) {
            if !self.parts.contains_key(&path) && !self.unrelated.contains(&path) {
                match host.conversation_of(&home, &path) {
                    Some(found) if found == conversation => self.add(path),
                    Some(_) => _ = self.unrelated.insert(path),
                    None => {}
                }
            }
        }
        self.add(main);
    }

    /// Adds the new rows to `out`, oldest first. Returns whether a file was replaced, and so read from its start.
    pub fn read(&mut self, out: &mut Rows<'_>) -> bool {
        let host = match &mut self.storage {
            Storage::Files(host) => *host,
            Storage::Database(follower) => {
                follower.read(out);
                return false;
            }
        };
        let mut was_replaced = false;
        for (path, part) in &mut self.parts {
            if let Some(dialogue) = &mut out.dialogue {
                dialogue.speaker = None;
            }
            let read = part.read(path, || Part::new(host, &self.link.home, path), out);
            was_replaced |= read.as_ref().is_ok_and(|is_replaced| *is_replaced);
            part.failure = read.err().filter(|error| error.kind() != io::ErrorKind::NotFound);
        }
        if self.parts.len() > 1 {
            out.rows.sort_by_key(|row| row.record.at);
        }
        was_replaced
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.parts.keys()
    }

    /// Whether any of its files, or its database, is there.
    pub fn exists(&self) -> bool {
        matches!(self.storage, Storage::Database(_)) && self.link.home.exists()
            || self.files().any(|file| file.exists())
    }

    /// The rows that could not be read. The rest of a file that failed counts as one.
    pub fn unreadable_rows(&self) -> u64 {
        if let Storage::Database(follower) = &self.storage {
            return follower.unreadable_rows;
        }
        self.parts.values().map(|part| part.unreadable_rows + u64::from(part.failure.is_some())).sum()
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let of_database = if let Storage::Database(follower) = &self.storage { follower.problem() } else { None };
        let of_files = self.parts.iter().filter_map(|(path, part)| match (&part.failure, part.unreadable_rows) {
            (Some(error), _) => Some(format!("cannot read {}: {error}", path.display())),
            (None, 0) => None,
            (None, rows) => Some(format!("skipped {} in {}", text::count(rows, "unreadable row"), path.display())),
        });
        of_files.chain(of_database)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::domain::event::Event;
    use crate::domain::time::Time;
    use crate::host::Pricer;

    #[test]
    fn a_file_that_appears_during_the_backoff_is_found_once_that_is_ended() {
        let home = tempfile::tempdir().unwrap();
        let conversation = "talk".parse().unwrap();
        let link = Link { host: "claude".into(), conversation, home: home.path().into(), since: Time::default() };
        let mut transcript = Transcript::new(link).unwrap();
        transcript.next_search = Some(Instant::now() + Duration::from_secs(3600));
        fs::create_dir_all(home.path().join("projects/p")).unwrap();
        fs::write(home.path().join("projects/p/talk.jsonl"), "").unwrap();
        transcript.find_files();
        assert_eq!(transcript.main, None);
        transcript.end_backoff();
        transcript.find_files();
        assert!(transcript.main.is_some());
    }

    #[test]
    fn every_host_reports_a_compaction() {
        for (host, members) in [
            ("claude", r#""type":"system","subtype":"compact_boundary""#),
            ("codex", r#""type":"compacted","payload":{}"#),
            ("gemini", r#""type":"user","content":[{"text":"<state_snapshot>so far"}]"#),
        ] {
            let (home, pricer) = (tempfile::tempdir().unwrap(), Pricer::new(&Default::default()));
            let file = home.path().join("talk.jsonl");
            fs::write(&file, format!("{{\"timestamp\":\"2026-03-02T12:00:00Z\",{members}}}\n")).unwrap();
            let link = Link {
                host: host.into(),
                conversation: "talk".parse().unwrap(),
                home: home.path().into(),
                since: Time(0),
            };
            let (mut transcript, mut out) = (Transcript::new(link).unwrap(), Rows::new(&pricer, false));
            transcript.add(file);
            transcript.read(&mut out);
            assert!(matches!(&out.rows[..], [row] if matches!(row.record.event, Event::Compacted(_))), "{host}");
        }
    }
}
