//! Finds what a session stored of a tenant's conversation after it resumed or forked that for someone else.

use std::collections::HashSet;
use std::fs::File;

use anyhow::Context as _;

use crate::action::purge::remove;
use crate::action::purge::transcripts::Lineage;
use crate::domain::event::Event;
use crate::domain::id::EntryId;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::host;
use crate::store::content::Excerpt;
use crate::store::lines::Cursor;
use crate::store::{SessionDir, journal};

#[derive(Default)]
pub struct Copies {
    /// The entries that the session copied from the time of one of the tenant's sessions.
    entries: HashSet<EntryId>,
    /// If the session has no tenant: when its conversation became the tenant's.
    since: Option<Time>,
}

impl Copies {
    pub fn in_session(dir: &SessionDir, lineage: &Lineage) -> anyhow::Result<Copies> {
        if !lineage.sessions.contains(&dir.id) {
            return Ok(Copies::default());
        }
        let (mut session, mut rows) = (Session::default(), Vec::new());
        let read = File::open(dir.journal()).and_then(|file| {
            journal::read(&file, &mut Cursor::default(), u64::MAX, |record| {
                session.apply(record);
                let names_tenant = matches!(&record.event, Event::Observed(observed) if observed.0.tenant.is_some());
                rows.extend(host::entry_of(&record.event).filter(|_| !names_tenant).map(|entry| (record.at, entry)));
            })
        });
        remove::unless_gone(read).with_context(|| format!("cannot read {}", dir.journal().display()))?;
        let spans: Vec<_> = session.links.iter().flat_map(|link| lineage.spans(&link.conversation)).collect();
        rows.retain(|(at, _)| Some(*at) < session.opened_at && spans.iter().any(|span| span.contains(at)));
        Ok(Copies {
            entries: rows.into_iter().map(|(_, entry)| entry).collect(),
            since: spans.iter().map(|span| *span.start()).min().filter(|_| session.opening.tenant.is_none()),
        })
    }

    /// Whether an excerpt is the tenant's. `is_tenantless` says that it is filed under no tenant.
    pub fn holds(&self, excerpt: &Excerpt<'_>, is_tenantless: bool) -> bool {
        let is_later = |since| excerpt.at.is_none_or(|at| at >= since);
        self.entries.contains(&excerpt.id) || is_tenantless && self.since.is_some_and(is_later)
    }
}
