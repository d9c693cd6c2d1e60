//! What each stashed write replaced. It is kept whole and synced, under the tenant that was written to.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lines::{self, Cursor};
use super::tenants::Retirement;
use super::{SessionDir, content, files};
use crate::domain::id::{EntryId, Name, ProcessId, TenantId};
use crate::domain::time::Time;

pub const FILE: &str = "stash.jsonl";

/// The values of an item's fields, by the write argument that sets each.
pub type Fields = Map<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Before {
    pub id: EntryId,
    pub at: Time,
    /// The tap that forwards the write. Absent in the stashes of version 0.1.
    pub tap: Option<ProcessId>,
    pub server: Name,
    pub write: Name,
    pub read: Name,
    /// The arguments of the write.
    pub arguments: Map<String, Value>,
    pub read_arguments: Map<String, Value>,
    /// Where each field lies in the read's result.
    pub paths: Vec<(String, String)>,
    pub fields: Fields,
    /// The read's result, as it came.
    pub result: String,
}

/// What the tap learned of a write's end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    /// The server answered with an error. It may have changed the item first.
    Failed,
    /// Its task was cancelled.
    Cancelled,
    /// No reply came, or the reply reports a timeout.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ended {
    pub id: EntryId,
    pub at: Time,
    pub ending: Ending,
    /// The fields that a read gave right after the write, if that read succeeded.
    pub fields: Option<Fields>,
    /// Whether the write's own result holds the same values as `fields`.
    pub is_echoed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Before(Box<Before>),
    /// The server runs the write as a task.
    Task(EntryId),
    Ended(Ended),
    /// What version 0.1 stored in place of `Ended`.
    After {
        id: EntryId,
        fields: Fields,
        failed: bool,
    },
    Restored(EntryId),
    /// A rollback wrote the old values back, and then read these.
    Mismatch {
        id: EntryId,
        fields: Fields,
    },
}

/// One write that can be undone.
#[derive(Clone, Debug)]
pub struct Stashed {
    pub before: Before,
    pub is_task: bool,
    /// How the write ended. Absent while it is in flight, and if its tap died meanwhile.
    pub ended: Option<Ended>,
    pub mismatch: Option<Fields>,
    pub is_restored: bool,
    pub file: PathBuf,
}

pub fn path(dir: &SessionDir, tenant: Option<&TenantId>) -> PathBuf {
    content::folder(dir, tenant).join(FILE)
}

/// Whether this stash file of the session is that of a retired tenant.
pub fn is_retired(dir: &SessionDir, file: &Path, retired: &[Retirement]) -> bool {
    retired.iter().flat_map(Retirement::names).any(|name| path(dir, Some(name)) == file)
}

/// Appends a line. A `Before` is synced before this returns. No other line creates the file, so a purged stash stays
/// gone.
pub fn append(path: &Path, line: &Line) -> io::Result<()> {
    if !matches!(line, Line::Before(_)) {
        return lines::append(&File::options().append(true).open(path)?, line, &mut Vec::new()).map(drop);
    }
    let is_new = !path.exists();
    let file = files::open_append(path)?;
    lines::append(&file, line, &mut Vec::new())?;
    file.sync_data()?;
    // A new file is durable only once the folders that lead to it are: tenant, content, session, sessions.
    path.ancestors().skip(1).take(if is_new { 4 } else { 0 }).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// A session's stashed writes, oldest first, without those that failed and changed nothing.
pub fn of_session(dir: &SessionDir) -> io::Result<Vec<Stashed>> {
    let mut all = Vec::new();
    for folder in content::folders(dir) {
        match read(&folder.join(FILE)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            stashed => all.extend(stashed?),
        }
    }
    all.sort_by_key(|stashed| stashed.before.at);
    Ok(all)
}

fn read(path: &Path) -> io::Result<Vec<Stashed>> {
    let (mut stashed, mut index) = (Vec::<Stashed>::new(), HashMap::new());
    // A torn `Before` was never followed by its write, so a line that cannot be read loses nothing.
    Cursor::default().read(&File::open(path)?, u64::MAX, usize::MAX, |line| {
        let Some(line) = line.and_then(|line| serde_json::from_slice(line).ok()) else { return };
        let id = match line {
            Line::Before(before) => {
                index.insert(before.id, stashed.len());
                let (before, file) = (Before { result: String::new(), ..*before }, path.to_owned());
                let write = Stashed { before, is_task: false, ended: None, mismatch: None, is_restored: false, file };
                return stashed.push(write);
            }
            Line::Task(id) | Line::Restored(id) | Line::Ended(Ended { id, .. }) => id,
            Line::After { id, .. } | Line::Mismatch { id, .. } => id,
        };
        let Some(write) = index.get(&id).map(|at| &mut stashed[*at]) else { return };
        match line {
            Line::Before(_) => {}
            Line::Task(_) => write.is_task = true,
            Line::Ended(ended) => write.ended = Some(ended),
            Line::After { fields, failed, .. } => {
                let ending = if failed { Ending::Failed } else { Ending::Succeeded };
                write.ended = Some(Ended { id, at: write.before.at, ending, fields: Some(fields), is_echoed: false });
            }
            Line::Restored(_) => write.is_restored = true,
            Line::Mismatch { fields, .. } => write.mismatch = Some(fields),
        }
    })?;
    stashed.retain(|Stashed { before, ended, .. }| {
        ended
            .as_ref()
            .is_none_or(|ended| ended.ending != Ending::Failed || ended.fields.as_ref() != Some(&before.fields))
    });
    Ok(stashed)
}
