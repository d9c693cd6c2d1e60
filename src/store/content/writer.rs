//! Appends excerpts to their tenants' files.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use super::{EXCERPTS, Excerpt, folder, naming};
use crate::domain::id::{EntryId, TenantId};
use crate::domain::view::traffic::Side;
use crate::store::pool::Pooled;
use crate::store::tenants::{self, Retirement, Retirements};
use crate::store::{SessionDir, clock, files, lines};
use crate::wire::excerpt;

const MAX_OPEN_FILES: usize = 16;
/// Past this many, the oldest request is forgotten, and its reply is checked by its own text alone.
const MAX_OPEN_REQUESTS: usize = 1_024;

#[derive(Default)]
pub struct Writer {
    open: HashMap<Option<TenantId>, Pooled>,
    /// The unanswered requests that are for no tenant. The reply to one that names a retired tenant is not stored.
    requests: VecDeque<(EntryId, String)>,
    buffer: Vec<u8>,
}

impl Writer {
    /// Redacts and stores an excerpt; nothing else stores one. An excerpt that a retired tenant's purge would erase is
    /// left out.
    pub fn write(
        &mut self,
        dir: &SessionDir,
        retirements: &Retirements,
        tenant: Option<&TenantId>,
        (id, side): (EntryId, Side),
        raw: &str,
    ) -> io::Result<()> {
        let excerpt = Excerpt { id, side, text: excerpt::of_text(raw), at: Some(clock::now()) };
        let request = tenant.is_none().then(|| self.pair(&excerpt)).flatten();
        let belongs_to = |name: &TenantId| {
            let is_named = match side {
                Side::Request => tenant.is_none() && naming::in_request(&excerpt.text, name),
                Side::Response => naming::in_reply(&excerpt.text, name),
            };
            tenant == Some(name) || is_named || request.as_ref().is_some_and(|text| naming::in_request(text, name))
        };
        let is_retired = |retired: &[Retirement]| retired.iter().flat_map(Retirement::names).any(belongs_to);

        let before = retirements.now(&dir.state);
        if is_retired(&before) {
            return Ok(());
        }
        let key = tenant.cloned();
        if self.open.len() >= MAX_OPEN_FILES && !self.open.contains_key(&key) {
            self.open.clear();
        }
        let open = || files::open_append(&folder(dir, tenant).join(EXCERPTS));
        let file = match self.open.entry(key).or_default().get_or_open(open) {
            Err(error) if tenants::is_refusal(&error) => return Ok(()),
            file => file?,
        };
        let mut file = &*file;
        let length = lines::append(file, &excerpt, &mut self.buffer)?;

        // A whole purge may have run since the first check. A purge that this second check misses has not read the file
        // yet.
        let after = retirements.now(&dir.state);
        if Arc::ptr_eq(&before, &after) || !is_retired(&after) {
            return Ok(());
        }
        let (end, path) = (file.stream_position()?, folder(dir, tenant).join(EXCERPTS));
        match File::options().write(true).open(&path) {
            Ok(same) if files::is_at(file, &path) => files::blank(&same, end - length + 1..end - 1),
            _ => Ok(()),
        }
    }

    /// Remembers a request. For a reply, returns the text of its request.
    fn pair(&mut self, excerpt: &Excerpt<'_>) -> Option<String> {
        if excerpt.side == Side::Response {
            let index = self.requests.iter().rposition(|(id, _)| *id == excerpt.id)?;
            return self.requests.remove(index).map(|(_, text)| text);
        }
        if self.requests.len() >= MAX_OPEN_REQUESTS {
            self.requests.pop_front();
        }
        self.requests.push_back((excerpt.id, excerpt.text.to_string()));
        None
    }

    /// Closes purged files, whose bytes would otherwise stay on the disk.
    pub fn close_deleted(&mut self) {
        self.open.retain(|_, file| file.if_open().is_some_and(|file| !files::is_deleted(&file)));
    }
}
