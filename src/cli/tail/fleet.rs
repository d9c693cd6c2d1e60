//! `mcpops --fleet tail`: asks each session's machine for its latest traffic, and prints what is new.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Args, RECENT_SESSIONS, print};
use crate::cli::{Globals, output};
use crate::domain::id::{EntryId, Name, SessionId};
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;
use crate::fleet::Fleet;

const POLL: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Followed {
    stamp: Option<Name>,
    /// Those that the last answer held, and whether each is printed.
    seen: BTreeMap<EntryId, bool>,
    /// As it was at the last answer.
    summary: Option<Arc<Summary>>,
}

pub fn run(fleet: &Fleet, args: &Args, globals: &Globals) -> anyhow::Result<()> {
    let (mut followed, mut told) = (BTreeMap::<SessionId, Followed>::new(), BTreeSet::new());
    let mut tell =
        |problem: String| _ = told.insert(problem.split(':').next().map(str::to_owned)).then(|| output::note(problem));
    for poll in 0.. {
        let snapshot = fleet.snapshot();
        snapshot.problems.iter().cloned().for_each(&mut tell);
        let named = args.session.as_ref().map(|id| (id, snapshot.session(id)));
        // A session that has only just started may not be published yet, so it gets a few more looks.
        let is_last = args.no_follow || named.is_some_and(|(_, it)| it.map_or(poll > 2, |session| !session.is_live));
        let all = snapshot.sessions.iter().enumerate().filter(|(rank, session)| {
            let is_wanted = session.is_live || *rank < RECENT_SESSIONS || followed.contains_key(&session.id);
            let has_changed = followed.get(&session.id).is_none_or(|known| known.summary.as_ref() != Some(session));
            named.is_none() && is_wanted && has_changed && session.silent_since.is_none()
        });
        let asked: Vec<_> = all.map(|(_, session)| (&session.id, Some(session))).chain(named).collect();
        let mut ready = Vec::new();
        for (id, summary) in asked {
            let known = followed.entry(id.clone()).or_default();
            known.stamp.take_if(|_| is_last);
            match fleet.traffic(id, &mut known.stamp) {
                Ok(entries) => {
                    known.summary = summary.cloned();
                    let tenant = summary.and_then(|session| session.tenant.as_ref());
                    let passes =
                        |entry: &Entry| args.filter.iter().all(|it| it.passes_under(tenant, entry, snapshot.now));
                    let news = entries.map(|entries| known.news(id, &entries, is_last)).unwrap_or_default();
                    ready.extend(news.into_iter().filter(passes).map(|entry| (id, entry)));
                }
                Err(error) if named.is_some() && (poll == 0 || is_last) => return Err(error),
                Err(error) => tell(format!("{error:#}")),
            }
        }
        print(ready, globals)?;
        if is_last {
            break;
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

impl Followed {
    fn news(&mut self, id: &SessionId, entries: &[Entry], is_last: bool) -> Vec<Entry> {
        if !self.seen.is_empty() && entries.first().is_some_and(|first| !self.seen.contains_key(&first.id)) {
            output::note(format_args!(
                "some traffic of {id} may be missing here; `mcpops --fleet export {id}` has it all"
            ));
        }
        let is_ready = |entry: &Entry| is_last || !entry.is_pending();
        let news = entries.iter().filter(|entry| is_ready(entry) && self.seen.get(&entry.id) != Some(&true));
        let news = news.cloned().collect();
        self.seen = entries.iter().map(|entry| (entry.id, is_ready(entry))).collect();
        news
    }
}
