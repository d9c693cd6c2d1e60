//! Follows the fleet's traffic, for `mcpops tail`: asks each session's machine for its latest, and keeps what is new.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Fleet;
use crate::domain::id::{EntryId, Name, SessionId};
use crate::domain::view::filter::Filter;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;
use crate::fleet::message::{Details, Question};
use crate::history::follow::RECENT_SESSIONS;

const POLL: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Followed {
    stamp: Option<Name>,
    /// The entries of the last answer, and whether each has been shown.
    seen: BTreeMap<EntryId, bool>,
    /// The summary at the time of the last answer.
    summary: Option<Arc<Summary>>,
}

impl Fleet {
    /// Passes each poll's new entries to `show`, until the named session ends. With `is_once` it polls one time.
    pub fn tail(
        &self,
        session: Option<&SessionId>,
        filter: Option<&Filter>,
        is_once: bool,
        note: impl Fn(&str),
        mut show: impl FnMut(Vec<(&SessionId, Entry)>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let (mut followed, mut noted) = (BTreeMap::<SessionId, Followed>::new(), BTreeSet::new());
        // The text after a colon can hold an age, which changes at each poll.
        let mut note_once = |problem: &str| {
            if noted.insert(problem.split(':').next().map(str::to_owned)) {
                note(problem);
            }
        };
        for poll in 0.. {
            let snapshot = self.snapshot();
            for problem in &snapshot.problems {
                note_once(problem);
            }
            let named = session.map(|id| (id, snapshot.session(id)));
            // A session that has only just started may not be published yet, so it gets a few more polls.
            let is_last = is_once || named.is_some_and(|(_, it)| it.map_or(poll > 2, |session| !session.is_live));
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
                match self.traffic(id, &mut known.stamp) {
                    Ok(entries) => {
                        known.summary = summary.cloned();
                        let tenant = summary.and_then(|session| session.tenant.as_ref());
                        let passes =
                            |entry: &Entry| filter.is_none_or(|it| it.passes_under(tenant, entry, snapshot.now));
                        let news = entries.map(|entries| known.news(id, &entries, is_last, &note)).unwrap_or_default();
                        ready.extend(news.into_iter().filter(passes).map(|entry| (id, entry)));
                    }
                    Err(error) if named.is_some() && (poll == 0 || is_last) => return Err(error),
                    Err(error) => note_once(&format!("{error:#}")),
                }
            }
            show(ready)?;
            if is_last {
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// A session's latest traffic, or `None` if its stamp is still `seen`. Updates `seen`.
    fn traffic(&self, session: &SessionId, seen: &mut Option<Name>) -> anyhow::Result<Option<Arc<Vec<Entry>>>> {
        let (machine, _) = self.locate(session.as_str(), false)?;
        let question = Question::Details { session: session.local(), with_detail: false, seen: seen.clone() };
        let Details { stamp, traffic, .. } = self.runtime.block_on(self.shared.ask(&machine, question))?;
        *seen = Some(stamp);
        Ok(traffic)
    }
}

impl Followed {
    fn news(&mut self, id: &SessionId, entries: &[Entry], is_last: bool, note: impl Fn(&str)) -> Vec<Entry> {
        if !self.seen.is_empty() && entries.first().is_some_and(|first| !self.seen.contains_key(&first.id)) {
            note(&format!("some traffic of {id} may be missing here; `mcpops --fleet export {id}` has it all"));
        }
        let is_ready = |entry: &Entry| is_last || !entry.is_pending();
        let news = entries.iter().filter(|entry| is_ready(entry) && self.seen.get(&entry.id) != Some(&true));
        let news = news.cloned().collect();
        self.seen = entries.iter().map(|entry| (entry.id, is_ready(entry))).collect();
        news
    }
}
