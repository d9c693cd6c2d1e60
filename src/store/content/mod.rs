//! A session's payloads, filed by tenant, so that a purge can erase them without rewriting a journal.

mod error_text;
pub mod naming;
mod places;
mod writer;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::error_text::{error_text, message_with_words};
pub use self::places::Places;
pub use self::writer::Writer;
use super::lines::Cursor;
use super::tenant_name::{folder_name, tenant_of_folder};
use super::{SessionDir, files};
use crate::domain::id::{EntryId, Fingerprint, TenantId};
use crate::domain::time::Time;
use crate::domain::view::traffic::Side;
use crate::log::OrLog;
use crate::wire::excerpt;

pub const EXCERPTS: &str = "excerpts.jsonl";
const ORIGINAL_PREFIX: &str = "original-";
const RESULT_PREFIX: &str = "result-";
pub(super) const MAX_LINE_BYTES: usize = 16 * excerpt::MAX_BYTES;

/// The folder of one tenant's content in one session.
pub fn folder(dir: &SessionDir, tenant: Option<&TenantId>) -> PathBuf {
    dir.content().join(tenant.map_or("no-tenant".to_owned(), folder_name))
}

pub fn folders(dir: &SessionDir) -> Vec<PathBuf> {
    files::names(&dir.content()).unwrap_or_default().iter().map(|name| dir.content().join(name)).collect()
}

/// The file of excerpts of each tenant that has one.
pub fn excerpt_files(dir: &SessionDir) -> Vec<PathBuf> {
    folders(dir).iter().map(|folder| folder.join(EXCERPTS)).filter(|path| path.is_file()).collect()
}

/// The tenants that have content in this session.
pub fn tenants(dir: &SessionDir) -> impl Iterator<Item = TenantId> + use<> {
    files::names(&dir.content()).unwrap_or_default().into_iter().filter_map(|name| tenant_of_folder(&name))
}

/// Saves the original of a replaced block. It is named by its content, so a tool that repeats itself costs one file.
pub fn save_original(
    dir: &SessionDir,
    tenant: Option<&TenantId>,
    bytes: &[u8],
    extension: &str,
) -> io::Result<PathBuf> {
    let name = format!("{ORIGINAL_PREFIX}{:016x}.{extension}", Fingerprint::of(bytes).0);
    let path = std::path::absolute(folder(dir, tenant).join(name))?;
    files::create_once(&path, bytes).map(|_| path)
}

/// Saves the whole of a call's result that was cut.
pub fn save_result(
    dir: &SessionDir,
    tenant: Option<&TenantId>,
    call: EntryId,
    whole: impl io::Read,
    extension: &str,
) -> io::Result<PathBuf> {
    let path = std::path::absolute(folder(dir, tenant).join(format!("{RESULT_PREFIX}{:x}.{extension}", call.0)))?;
    files::replace_from(&path, whole).map(|()| path)
}

/// The saved results in one tenant's folder.
pub fn result_files(folder: &Path) -> Vec<PathBuf> {
    let names = files::names(folder).unwrap_or_default();
    names.iter().filter(|name| name.starts_with(RESULT_PREFIX)).map(|name| folder.join(name)).collect()
}

/// The call whose result a file of [`result_files`] holds.
pub fn call_of_result(file: &Path) -> Option<EntryId> {
    u64::from_str_radix(file.file_stem()?.to_str()?.strip_prefix(RESULT_PREFIX)?, 16).ok().map(EntryId)
}

/// The saved originals in one tenant's folder.
pub fn original_files(folder: &Path) -> Vec<PathBuf> {
    let names = files::names(folder).unwrap_or_default();
    names.iter().filter(|name| name.starts_with(ORIGINAL_PREFIX)).map(|name| folder.join(name)).collect()
}

#[derive(Serialize, Deserialize)]
pub struct Excerpt<'a> {
    pub id: EntryId,
    pub side: Side,
    pub text: Cow<'a, str>,
    /// When it was written. Older versions did not store this.
    pub at: Option<Time>,
}

/// Follows the excerpts of all of a session's tenants.
#[derive(Default)]
pub struct Reader {
    open: HashMap<PathBuf, (File, Cursor)>,
}

impl Reader {
    /// Whether something that was read has been purged since.
    pub fn is_outdated(&self) -> bool {
        self.open.values().any(|(file, _)| files::is_deleted(file))
    }

    /// Visits what is new, skipping all but the last `max_bytes` of each file.
    pub fn read(&mut self, dir: &SessionDir, max_bytes: u64, mut visit: impl FnMut(Excerpt<'_>)) {
        for folder in folders(dir) {
            if !self.open.contains_key(&folder)
                && let Ok(file) = File::open(folder.join(EXCERPTS))
            {
                self.open.insert(folder, (file, Cursor::default()));
            }
        }
        for (file, cursor) in self.open.values_mut() {
            let end = file.metadata().map_or(0, |metadata| metadata.len());
            cursor.offset = cursor.offset.max(end.saturating_sub(max_bytes));
            let read = cursor.read(file, end, MAX_LINE_BYTES, |line| {
                if let Some(excerpt) = line.and_then(|line| serde_json::from_slice(line).ok()) {
                    visit(excerpt);
                }
            });
            read.or_log("read excerpts");
        }
    }
}
