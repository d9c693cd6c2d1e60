//! Answers the fleet's questions from this machine's files, as they are now. So a purge leaves no copy to ask for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use parking_lot::Mutex;

use super::Member;
use crate::domain::id::{Name, SessionId};
use crate::domain::text::prefix;
use crate::fleet::message::{Details, Question, Reply, fresh_id};
use crate::history::detail::DetailCache;
use crate::history::sessions::Sessions;
use crate::history::traffic::Latest;
use crate::store::{Context, clock};

/// How long a session's traffic stays cached. A viewer asks for it twice a second.
const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_BODY_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct QueryHandler(Mutex<Option<Open>>);

struct Open {
    sessions: Sessions,
    viewed: HashMap<SessionId, Viewed>,
}

struct Viewed {
    traffic: Latest,
    stamp: Name,
    detail_cache: Option<DetailCache>,
    at: Instant,
}

impl QueryHandler {
    pub fn answer(&self, member: &Member, question: Question) -> Reply {
        let (context, snapshot) = (&member.current().0, member.snapshots.borrow().clone());
        match question {
            Question::Details { session, with_detail, seen } => {
                Reply::of(self.details(context, &session, with_detail, seen))
            }
            Question::Incident(key) => {
                let incident = snapshot.incidents.iter().find(|incident| incident.key == key);
                Reply::of(incident.map(|it| prefix(&it.body, MAX_BODY_BYTES)).context("that incident is gone"))
            }
            Question::Machines => Reply::of(member.known_machines()),
            Question::Live => Reply::of(Ok(Vec::from_iter(snapshot.sessions.iter().filter(|it| it.is_live)))),
            Question::Ping => Reply::of(Ok(())),
            Question::Query(query) => Reply::of(query.answer(context, &member.machine, &snapshot)),
        }
    }

    fn details(
        &self,
        context: &Context,
        id: &SessionId,
        with_detail: bool,
        seen: Option<Name>,
    ) -> anyhow::Result<Details> {
        let (mut open, now) = (self.0.lock(), clock::now());
        let Open { sessions, viewed } = open.get_or_insert_with(|| Open {
            sessions: Sessions::new(context.state.clone(), &context.config),
            viewed: HashMap::new(),
        });
        sessions.reread(id, now);
        if with_detail {
            sessions.read_runs_and_jobs(now);
        }
        if sessions.get(id).is_none() {
            context.state.existing(id)?;
        }
        let (traffic, before, detail_cache) = match viewed.remove(id) {
            Some(Viewed { traffic, stamp, detail_cache, .. }) => {
                let entries = traffic.entries.clone();
                (Some(traffic), Some((entries, stamp)), detail_cache)
            }
            None => (None, None, None),
        };
        let traffic = Latest::of(id, sessions, traffic)?;
        let detail_of = |cache: &Option<DetailCache>| cache.as_ref().map(|cache| cache.detail.clone());
        let last_detail = detail_of(&detail_cache);
        let detail_cache = if with_detail { DetailCache::of(id, sessions, detail_cache) } else { detail_cache };
        let detail = detail_of(&detail_cache);
        let is_same_detail = detail.as_ref().map(Arc::as_ptr) == last_detail.as_ref().map(Arc::as_ptr);
        let stamp = before.filter(|(entries, _)| is_same_detail && Arc::ptr_eq(entries, &traffic.entries));
        let stamp = stamp.map_or_else(fresh_id, |(_, stamp)| stamp);
        let is_news = seen.as_ref() != Some(&stamp);
        let details = Details {
            traffic: is_news.then(|| traffic.entries.clone()),
            detail: detail.filter(|_| with_detail && is_news),
            stamp: stamp.clone(),
        };
        viewed.insert(id.clone(), Viewed { traffic, stamp, detail_cache, at: Instant::now() });
        Ok(details)
    }

    /// Drops the cached sessions that no viewer has asked for lately.
    pub fn tidy(&self) {
        if let Some(mut open) = self.0.try_lock() {
            open.take_if(|open| {
                open.viewed.retain(|_, viewed| viewed.at.elapsed() < KEPT_FOR);
                open.viewed.is_empty()
            });
        }
    }
}
