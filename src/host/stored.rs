//! The hosts' transcripts as they are stored, listed without reading any.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::database::{Catalog, LATELY};
use super::interface::{Database, Transcripts};
use super::jsonl::{self, files_below};
use super::transcript::Transcript;
use crate::domain::id::SessionId;
use crate::domain::time::Time;
use crate::store::clock;

/// One file of a conversation, or one conversation in a database.
pub enum Stored {
    File { host: &'static dyn Transcripts, home: Arc<Path>, path: PathBuf },
    InDatabase { host: &'static dyn Database, path: PathBuf, id: SessionId, created: Time, modified: Time },
}

impl Stored {
    /// Every transcript on this machine, and what could not be listed.
    pub fn all() -> (Vec<Stored>, Vec<String>) {
        let (mut all, mut problems) = (Vec::new(), Vec::new());
        for (host, home) in super::with_transcripts().filter_map(|host| Some((host, Arc::<Path>::from(host.home()?)))) {
            for found in host.roots(&home).iter().flat_map(|root| files_below(root)) {
                match found {
                    Ok(path) => all.push(Stored::File { host, home: home.clone(), path }),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        for mut catalog in super::with_databases().filter_map(Catalog::of) {
            for listed in catalog.changed() {
                let (host, path) = (catalog.host, catalog.path.clone());
                let (id, created, modified) = (listed.id, listed.created, listed.modified + LATELY);
                all.push(Stored::InDatabase { host, path, id, created, modified });
            }
            problems.extend(catalog.problem);
        }
        (all, problems)
    }

    pub fn path(&self) -> &Path {
        let (Stored::File { path, .. } | Stored::InDatabase { path, .. }) = self;
        path
    }

    /// When it was created, and a time that none of its rows is later than.
    pub fn times(&self) -> io::Result<(Time, Time)> {
        if let Stored::InDatabase { created, modified, .. } = self {
            return Ok((*created, *modified));
        }
        let metadata = self.path().metadata()?;
        let modified = metadata.modified()?;
        Ok((clock::time_of(metadata.created().unwrap_or(modified)), clock::time_of(modified)))
    }

    /// The JSON of a file, decompressed if need be. `None` for a conversation in a database.
    pub fn bytes(&self) -> io::Result<Option<impl Read + use<>>> {
        matches!(self, Stored::File { .. }).then(|| jsonl::text_of(self.path())).transpose()
    }

    /// It may have to read a file's first row.
    pub fn conversation(&self) -> Option<SessionId> {
        match self {
            Stored::File { host, home, path } => host.conversation_of(home, path),
            Stored::InDatabase { id, .. } => Some(id.clone()),
        }
    }

    /// A reader of this part of the conversation alone.
    pub fn open(&self, conversation: SessionId) -> Transcript {
        match self {
            Stored::File { host, home, path } => {
                let mut transcript = Transcript::of(*host, host.link(home.to_path_buf(), conversation));
                transcript.add(path.clone());
                transcript
            }
            Stored::InDatabase { host, path, .. } => {
                Transcript::in_database(*host, host.link(path.clone(), conversation))
            }
        }
    }
}
