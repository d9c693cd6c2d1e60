//! Which tenants took part in the conversations of sessions that retention has removed.
//!
//! A host may keep a transcript for much longer than mcpops keeps the journal. Without this list, a later purge could
//! not tell that the transcript is the tenant's. It holds ids and times, and no payloads.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::event::Link;
use crate::domain::id::TenantId;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::store::lines::{self, Cursor};
use crate::store::{SessionDir, StateDir, content, files};

const MAX_LINE_BYTES: usize = 1 << 20;

/// A removed session's part in one conversation.
#[derive(Serialize, Deserialize)]
pub struct PastLink {
    pub link: Link,
    /// The tenant that the session was started for.
    pub tenant: Option<TenantId>,
    /// That tenant, those that the session called for, and those whose replies it got.
    pub tenants: BTreeSet<TenantId>,
    pub span: RangeInclusive<Time>,
}

pub fn path(state: &StateDir) -> PathBuf {
    state.path().join("conversations.jsonl")
}

/// Lists the conversations of a session that is about to be removed. `changed` is the time of its last change.
pub fn remember(dir: &SessionDir, session: &Session, changed: Time) -> io::Result<()> {
    let tenants: BTreeSet<TenantId> = session.tenants_served().chain(content::tenants(dir)).collect();
    if tenants.is_empty() || session.links.is_empty() {
        return Ok(());
    }
    let file = files::open_append(&path(&dir.state))?;
    let (start, end) = (session.opened_at.unwrap_or_default(), session.ended.as_ref().map_or(changed, |(at, _)| *at));
    for link in &session.links {
        let (tenant, span) = (session.opening.tenant.clone(), start.max(link.since)..=end);
        lines::append(
            &file,
            &PastLink { link: link.clone(), tenant, tenants: tenants.clone(), span },
            &mut Vec::new(),
        )?;
    }
    Ok(())
}

pub fn read(state: &StateDir) -> io::Result<Vec<PastLink>> {
    let file = match File::open(path(state)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        file => file?,
    };
    let mut all = Vec::new();
    Cursor::default().read(&file, u64::MAX, MAX_LINE_BYTES, |line| {
        all.extend(line.and_then(|line| serde_json::from_slice::<PastLink>(line).ok()));
    })?;
    Ok(all)
}

/// Drops the conversations that their host no longer keeps.
pub fn trim(state: &StateDir, mut is_kept: impl FnMut(&Link) -> bool) -> io::Result<()> {
    // A retention pass holds this lock while it adds to the list.
    let lock = File::open(state.path())?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let (kept, gone): (Vec<_>, Vec<_>) = read(state)?.into_iter().partition(|past| is_kept(&past.link));
    if gone.is_empty() {
        return Ok(());
    }
    let mut text = Vec::new();
    for past in &kept {
        serde_json::to_writer(&mut text, past)?;
        text.push(b'\n');
    }
    files::replace(&path(state), &text)
}
