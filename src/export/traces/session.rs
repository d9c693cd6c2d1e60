//! Reads one session, and queues those of its spans that are final and were not sent before.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use super::conventions;
use super::draft::{Draft, ROOT, Trace};
use super::queue::Queue;
use super::spans::{SETTLING, Spans};
use crate::domain::event::Event;
use crate::domain::id::Fingerprint;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::summary::Summary;
use crate::history::sessions::Sessions;

/// A span that ends further in the future than this has a wrong clock's time, and is not waited for.
const MAX_CLOCK_LEAD: Duration = Duration::from_mins(1);

pub struct Reading<'a, 'config> {
    queue: &'a mut Queue<'config>,
    trace: Trace,
    sent: HashSet<Fingerprint>,
    now: Time,
    /// Spans that ended before this are left out, since it is no longer known whether they were sent.
    forgotten_before: Time,
    /// The earliest start and the latest end of any span.
    extent: Option<(Time, Time)>,
    /// When the first of the spans that were held back is final.
    due: Option<Time>,
}

impl<'a, 'config> Reading<'a, 'config> {
    pub fn new(queue: &'a mut Queue<'config>, summary: &Summary, now: Time, forgotten_before: Time) -> Self {
        let trace = Trace::of(summary);
        Reading { sent: queue.progress.of(trace.key), queue, trace, now, forgotten_before, extent: None, due: None }
    }

    /// Whether the session was over, and wholly sent, when it had this stamp.
    pub fn is_complete(&self, stamp: Fingerprint) -> bool {
        self.sent.contains(&stamp)
    }

    /// Queues the spans. Returns when to read the session again even if it does not change.
    pub fn run(mut self, sessions: &Sessions, summary: &Summary, stamp: Fingerprint) -> io::Result<Option<Time>> {
        let (mut spans, mut is_ours) = (Spans::default(), true);
        let session = sessions.replay(&summary.id, &mut |step| {
            // Another run may have taken the session's id since the summary was made.
            if matches!(step.record.event, Event::Opened(_)) {
                is_ours = step.session.run_id(&summary.id) == summary.run_id;
            }
            for draft in spans.of_step(step).into_iter().filter(|_| is_ours) {
                self.offer(draft, step.session);
            }
        })?;
        let Some(session) = session.filter(|_| is_ours) else { return Ok(Some(self.now + SETTLING)) };
        for draft in spans.rest(&session, !summary.is_live) {
            self.offer(draft, &session);
        }
        if !summary.is_live && self.due.is_none() {
            self.close(summary, &session);
            if self.due.is_none() {
                self.mark(stamp);
            }
        }
        Ok(self.due)
    }

    /// Offers the root span. A span cannot change, so a session that went on after that gets one with its new totals.
    fn close(&mut self, summary: &Summary, session: &Session) {
        let end = summary.ended_at.map_or(session.written_at, |ended| ended.max(summary.active_at));
        let (first, last) = self.extent.unwrap_or((end, end));
        // With no record of its end, it may only be between two runs of a server.
        let final_at = if summary.ended_at.is_some() { Time::default() } else { session.written_at + SETTLING };
        let resumed = conventions::resumed(summary).final_at(final_at);
        if self.sent.contains(&ROOT) {
            return self.offer(resumed, session);
        }
        self.offer(
            conventions::root(summary, first.min(summary.started_at), last.max(end)).final_at(final_at),
            session,
        );
        if self.due.is_none() {
            self.mark(resumed.key);
        }
    }

    fn offer(&mut self, draft: Draft, session: &Session) {
        let (start, end) = (draft.start, draft.end());
        // A span's end has a fraction of a millisecond, which the root must cover too.
        let past_end = end + Duration::from_millis(1);
        self.extent =
            Some(self.extent.map_or((start, past_end), |(first, last)| (first.min(start), last.max(past_end))));
        if end < self.forgotten_before || self.sent.contains(&draft.key) {
            return;
        }
        if draft.final_at > self.now && end.since(self.now) < MAX_CLOCK_LEAD {
            self.due = Some(self.due.map_or(draft.final_at, |due| due.min(draft.final_at)));
        } else {
            self.sent.insert(draft.key);
            self.queue.push(self.trace.key, draft.key, self.trace.span(conventions::in_conversation(draft, session)));
        }
    }

    fn mark(&mut self, key: Fingerprint) {
        if self.sent.insert(key) {
            self.queue.progress.add(self.trace.key, key);
        }
    }
}
