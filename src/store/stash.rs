//! What each stashed write replaced. It is kept whole and synced, under the tenant that was written to.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lines::{self, Cursor};
use super::{SessionDir, content, files};
use crate::domain::id::{EntryId, Name, TenantId};
use crate::domain::time::Time;

pub const FILE: &str = "stash.jsonl";

/// The values of an item's fields, by the write argument that sets each.
pub type Fields = Map<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Before {
    pub id: EntryId,
    pub at: Time,
    pub server: Name,
    pub write: Name,
    pub read: Name,
    /// The write's own.
    pub arguments: Map<String, Value>,
    pub read_arguments: Map<String, Value>,
    /// Where each field lies in the read's result.
    pub paths: Vec<(String, String)>,
    pub fields: Fields,
    /// The read's result, as it came.
    pub result: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Before(Box<Before>),
    /// What a read gave right after the write.
    After {
        id: EntryId,
        fields: Fields,
        failed: bool,
    },
    Restored(EntryId),
}

/// One write that can be undone.
#[derive(Clone, Debug)]
pub struct Stashed {
    pub before: Before,
    /// Absent when the tap died, or could not read, after the write.
    pub after: Option<Fields>,
    pub is_restored: bool,
    pub file: PathBuf,
}

pub fn path(dir: &SessionDir, tenant: Option<&TenantId>) -> PathBuf {
    content::folder(dir, tenant).join(FILE)
}

/// A `Before` is on the disk when this returns. A rollback can do without the other lines.
pub fn append(path: &Path, line: &Line) -> io::Result<()> {
    let is_new = !path.exists();
    if is_new && !matches!(line, Line::Before(_)) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "the stash was purged"));
    }
    let file = files::open_append(path)?;
    lines::append(&file, line, &mut Vec::new())?;
    if matches!(line, Line::Before(_)) {
        file.sync_data()?;
    }
    // A new file is durable only once the folders that lead to it are: tenant, content, session, sessions.
    path.ancestors().skip(1).take(if is_new { 4 } else { 0 }).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// A session's stashed writes, oldest first, without those that failed and changed nothing.
pub fn of_session(dir: &SessionDir) -> io::Result<Vec<Stashed>> {
    let mut all = Vec::new();
    for path in content::folders(dir).iter().map(|folder| folder.join(FILE)).filter(|path| path.exists()) {
        all.extend(read(&path)?);
    }
    all.sort_by_key(|stashed| stashed.before.at);
    Ok(all)
}

pub fn read(path: &Path) -> io::Result<Vec<Stashed>> {
    let (mut stashed, mut index) = (Vec::<Option<Stashed>>::new(), HashMap::new());
    // A torn `Before` was never followed by its write, so a line that cannot be read loses nothing.
    Cursor::default().read(&File::open(path)?, u64::MAX, usize::MAX, |line| {
        match line.and_then(|line| serde_json::from_slice(line).ok()) {
            Some(Line::Before(before)) => {
                index.insert(before.id, stashed.len());
                stashed.push(Some(Stashed {
                    before: Before { result: String::new(), ..*before },
                    after: None,
                    is_restored: false,
                    file: path.to_owned(),
                }));
            }
            Some(Line::After { id, fields, failed }) => {
                if let Some(slot) = index.get(&id).map(|at| &mut stashed[*at]) {
                    slot.take_if(|write| failed && write.before.fields == fields);
                    slot.iter_mut().for_each(|write| write.after = Some(fields.clone()));
                }
            }
            Some(Line::Restored(id)) => index
                .get(&id)
                .and_then(|at| stashed[*at].as_mut())
                .into_iter()
                .for_each(|write| write.is_restored = true),
            None => {}
        }
    })?;
    Ok(stashed.into_iter().flatten().collect())
}
