//! Lets one process go on reading a conversation where another stopped.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Part, Storage, Transcript};
use crate::domain::id::Fingerprint;
use crate::store::lines::Cursor;

/// How far each file of a conversation has been read. It holds no payloads.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    main: Option<PathBuf>,
    files: Vec<Place>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Place {
    path: PathBuf,
    offset: u64,
    stamp: (u64, u64, i64, i64),
    tail_hash: Fingerprint,
    parser: Value,
}

impl Transcript {
    pub fn bookmark(&self) -> Bookmark {
        let place = |(path, part): (&PathBuf, &Part)| Place {
            path: path.clone(),
            offset: part.cursor.offset,
            stamp: part.stamp,
            tail_hash: part.tail_hash,
            parser: part.parser.memory(),
        };
        let files = self.parts.iter().filter(|(_, part)| part.cursor.offset > 0).map(place).collect();
        Bookmark { main: self.main.clone(), files }
    }

    /// A file whose parser cannot go on is read from its start.
    pub fn resume(&mut self, bookmark: Bookmark) {
        let Storage::Files(host) = self.storage else { return };
        self.main = bookmark.main;
        for Place { path, offset, stamp, tail_hash, parser } in bookmark.files {
            let mut part = Part::new(host, &self.link.home, &path);
            if part.parser.recall(parser).is_some() {
                (part.cursor, part.stamp, part.tail_hash) = (Cursor { offset }, stamp, tail_hash);
            }
            self.parts.insert(path, part);
        }
    }

    /// Adds the conversation's own file, which then need not be searched for.
    pub fn add_main(&mut self, path: PathBuf) {
        self.main = Some(path.clone());
        self.add(path);
    }

    /// Whether some file with rows in it is yet to be read from its start.
    pub fn has_new_file(&self) -> bool {
        let has_rows = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() > 0);
        self.parts.iter().any(|(path, part)| part.cursor.offset == 0 && has_rows(path))
    }
}
