//! The counters of what the sessions have done since `watch` started.
//!
//! Sums over the sessions would fall when one is removed or repriced, so each run's highest figures are kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::domain::event::RunOutcome;
use crate::domain::id::{Name, SessionId};
use crate::domain::time::Time;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::Summary;

const MAX_SERVERS: usize = 50;
const OTHER_SERVERS: &str = "(other)";
/// Activity that first appears this long after it happened is not counted. It is old activity under a new id, as when
/// retention removes a journal and its rows go to their conversation.
const NEWS_FOR: Duration = Duration::from_mins(10);
/// The counters that can grow with no activity of the session, so that the time of their growth is unknown.
const UNDATED: [&str; 3] = ["kills", "job_runs", "dropped_records"];
const TOKEN_KINDS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];
const MAX_SCRAPERS: usize = 64;

/// A counter's name, and its one label if it has one.
pub type Series = (&'static str, Option<(&'static str, Name)>);

pub struct Tally {
    pub since: Time,
    pub snapshot: Arc<Snapshot>,
    totals: BTreeMap<Series, f64>,
    /// The series that each scraper has been shown.
    shown: HashMap<Option<IpAddr>, BTreeSet<Series>>,
    /// The runs that were counted, by id and start time.
    counted: HashMap<(SessionId, Time), Counted>,
    /// The first servers seen, which get labels of their own.
    servers: Vec<Name>,
}

struct Counted {
    summary: Arc<Summary>,
    highest: BTreeMap<Series, f64>,
    seen_at: Time,
}

impl Tally {
    pub fn new(since: Time) -> Tally {
        let plain = ["tool_calls", "errors", "cost_dollars", "dropped_records"].map(|name| (name, None));
        let outcomes = [RunOutcome::Succeeded, RunOutcome::Failed, RunOutcome::Stopped].map(RunOutcome::as_str);
        let labelled: [(_, _, &[&str]); 3] = [
            ("kills", "by", &["guard", "operator"]),
            ("tokens", "kind", &TOKEN_KINDS),
            ("job_runs", "outcome", &outcomes),
        ];
        let labelled = labelled
            .into_iter()
            .flat_map(|(name, label, values)| values.iter().map(move |value| (name, Some((label, Name::new(value))))));
        let totals = plain.into_iter().chain(labelled).map(|series| (series, 0.0)).collect();
        let (snapshot, shown, counted, servers) = Default::default();
        Tally { since, snapshot, totals, shown, counted, servers }
    }

    /// The counters to show a scraper. A series that has appeared since its last scrape shows as 0 this once, since
    /// `increase()` takes a series' first sample as its starting point.
    pub fn scrape(&mut self, scraper: Option<IpAddr>) -> BTreeMap<Series, f64> {
        if self.shown.len() >= MAX_SCRAPERS && !self.shown.contains_key(&scraper) {
            self.shown.clear();
        }
        let before = self.shown.insert(scraper, self.totals.keys().cloned().collect());
        let is_new = |series| before.as_ref().is_some_and(|before| !before.contains(series));
        self.totals.iter().map(|(series, total)| (series.clone(), if is_new(series) { 0.0 } else { *total })).collect()
    }

    pub fn note(&mut self, snapshot: &Arc<Snapshot>) {
        let (horizon, seen_at) = (self.since.max(self.snapshot.now - NEWS_FOR), snapshot.now);
        for server in snapshot.servers.iter() {
            let label = Some(("server", self.label_of(&server.name)));
            for name in ["server_calls", "server_errors"] {
                self.totals.entry((name, label.clone())).or_default();
            }
        }
        for summary in &snapshot.sessions {
            let run = (summary.id.clone(), summary.started_at);
            // A session that was idle since before `watch` started may still be killed, or end.
            let is_past = !summary.is_live && summary.active_at < self.since && summary.ended_at < Some(self.since);
            if is_past && !self.counted.contains_key(&run) {
                continue;
            }
            let mut highest = match self.counted.get_mut(&run) {
                Some(same) if Arc::ptr_eq(&same.summary, summary) => {
                    same.seen_at = seen_at;
                    continue;
                }
                Some(counted) => std::mem::take(&mut counted.highest),
                None if summary.started_at < horizon => self.series_of(summary),
                None => self.under_old_id(summary).map(|counted| counted.highest.clone()).unwrap_or_default(),
            };
            for (series, value) in self.series_of(summary) {
                let is_news = summary.active_at >= horizon || UNDATED.contains(&series.0);
                let before = highest.entry(series.clone()).or_default();
                *self.totals.entry(series).or_default() += if is_news { (value - *before).max(0.0) } else { 0.0 };
                *before = before.max(value);
            }
            self.counted.insert(run, Counted { summary: summary.clone(), highest, seen_at });
        }
        // A session can be missing from a snapshot or two, as while it is moved.
        self.counted.retain(|_, counted| counted.seen_at >= horizon.min(seen_at));
        self.snapshot = snapshot.clone();
    }

    /// What was counted for this run before `run --session` moved it from `ID` to `ID.N`.
    fn under_old_id(&self, summary: &Summary) -> Option<&Counted> {
        self.counted.get(&(summary.id.as_str().rsplit_once('.')?.0.parse().ok()?, summary.started_at))
    }

    fn series_of(&mut self, session: &Summary) -> BTreeMap<Series, f64> {
        let mut all = BTreeMap::from([
            (("tool_calls", None), session.iterations as f64),
            (("errors", None), session.errors as f64),
            (("cost_dollars", None), session.cost.map_or(0.0, |cost| cost.amount.dollars())),
            (("dropped_records", None), session.dropped_records as f64),
        ]);
        let mut add = |name, label, value: u64| *all.entry((name, Some(label))).or_default() += value as f64;
        if let Some(used) = session.tokens {
            let amounts = [used.input, used.output, used.cache_read, used.cache_write];
            for (kind, amount) in TOKEN_KINDS.into_iter().zip(amounts) {
                add("tokens", ("kind", kind.into()), amount);
            }
        }
        if let Some(actor) = &session.killed_by {
            let by = if actor.is_person() { "operator" } else { "guard" };
            add("kills", ("by", by.into()), 1);
        }
        if let Some(outcome) = session.outcome {
            add("job_runs", ("outcome", outcome.as_str().into()), 1);
        }
        for (server, used) in &session.server_use {
            add("server_calls", ("server", self.label_of(server)), used.calls);
            add("server_errors", ("server", self.label_of(server)), used.errors);
        }
        all
    }

    pub fn label_of(&mut self, server: &Name) -> Name {
        if self.servers.len() < MAX_SERVERS && !self.servers.contains(server) {
            self.servers.push(server.clone());
        }
        if self.servers.contains(server) { server.clone() } else { OTHER_SERVERS.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::state::session::Session;
    use crate::store::summarize;

    /// Sessions as id, first and last minute of activity, and calls.
    type Row = (&'static str, i64, i64, u64);

    fn calls_after(snapshots: &[(i64, &[Row])]) -> f64 {
        let (minute, mut tally) = (|minutes: i64| Time(minutes * 60_000), Tally::new(Time(1)));
        for (now, rows) in snapshots {
            let summary = |&(id, first, last, iterations): &Row| {
                let blank = summarize(&id.parse().unwrap(), &Session::default(), false, minute(*now));
                Arc::new(Summary { started_at: minute(first), active_at: minute(last), iterations, ..blank })
            };
            let sessions = rows.iter().map(summary).collect();
            tally.note(&Arc::new(Snapshot { now: minute(*now), sessions, ..Snapshot::default() }));
        }
        tally.totals[&("tool_calls", None)]
    }

    #[test]
    fn what_comes_back_under_another_name_is_not_counted_again() {
        let (job, talk) = (("job", 1, 2, 5), ("talk", 1, 1, 1));
        assert_eq!(calls_after(&[(2, &[job]), (3, &[]), (3, &[("job.1", 1, 2, 5), ("job", 3, 3, 1)])]), 6.0);
        assert_eq!(calls_after(&[(2, &[job]), (99, &[job]), (99, &[("talk", 1, 2, 5)])]), 5.0);
        assert_eq!(calls_after(&[(2, &[job, talk]), (99, &[job, talk]), (99, &[("talk", 1, 2, 6)])]), 6.0);
        assert_eq!(calls_after(&[(2, &[job]), (99, &[job]), (99, &[("job", 1, 99, 7)])]), 7.0);
    }
}
