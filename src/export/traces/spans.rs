//! Turns one session's history into spans: one for each call, model response and decision, however many sources saw it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::conventions;
use super::draft::{Draft, key};
use crate::domain::event::usage::{Source, Turn};
use crate::domain::event::{Call, Event, Outcome, Reply, Role};
use crate::domain::id::EntryId;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;
use crate::history::Step;

/// How long a transcript's row waits. Meanwhile its response may grow, or a journal may claim it.
pub const SETTLING: Duration = Duration::from_secs(5);
/// How long a response with no final counts is taken to be streaming still.
const LONGEST_STREAM: Duration = Duration::from_mins(15);

/// A request with no result yet.
struct OpenCall {
    call: Call,
    since: Time,
}

/// What the fold does not keep of a model response.
struct Reports {
    /// The id of the first report by the best source. The span's id comes from it.
    entry: EntryId,
    is_metered: bool,
    start: Time,
    end: Time,
}

#[derive(Default)]
pub struct Spans {
    open: BTreeMap<EntryId, OpenCall>,
    /// In the order of the session's turns.
    responses: Vec<Reports>,
}

impl Spans {
    /// The spans that this record finishes. Model responses wait for `rest`, since later records may update them.
    pub fn of_step(&mut self, step: &Step<'_>) -> Vec<Draft> {
        let at = step.record.at;
        let finished = match &step.record.event {
            Event::Call(call) | Event::Waiting(call) => self.open(call, step),
            // The reply that only announces a task is not its result.
            Event::Reply(reply) if step.session.tasks.contains_key(&reply.id) => None,
            Event::Reply(reply) | Event::TaskEnded(reply) => self.open.remove(&reply.id).map(|it| it.end(reply, at)),
            Event::TapLeft(writer) => {
                let is_lost = |id: &EntryId, open: &mut OpenCall| {
                    id.writer() == *writer && !open.call.hooked && !step.session.tasks.contains_key(id)
                };
                let lost = |(id, open): (EntryId, OpenCall)| open.end(&Reply::without_result(id, Outcome::Lost, 0), at);
                return self.open.extract_if(.., is_lost).map(lost).collect();
            }
            Event::Observed(observed) => {
                let (call, reply) = &**observed;
                let open = OpenCall { call: call.clone(), since: at - Duration::from_micros(reply.micros) };
                Some(open.end(reply, at).final_at(settled(!call.hooked, at)))
            }
            Event::Turn(turn) => {
                self.note_report(turn, step);
                None
            }
            Event::ModelError(error) if step.session.sources.is_echo(error) => None,
            Event::ModelError(error) => {
                let final_at = settled(error.source == Source::Transcript, at);
                Some(conventions::model_error(error, at, step.session).final_at(final_at))
            }
            Event::Detected(found) => Some(conventions::detection(found, at)),
            _ => conventions::decision(step.record),
        };
        Vec::from_iter(finished)
    }

    /// Notes a request. Returns its span if a guard refuses it.
    fn open(&mut self, call: &Call, step: &Step<'_>) -> Option<Draft> {
        if call.role == Role::Routine || call.role == Role::FromServer && call.name == "ping" {
            return None;
        }
        // A tap takes over a hook's record of the same call, which may also be one that waits.
        let hooked = step.replaces.or_else(|| {
            step.session.hooks.host.as_ref()?;
            let is_dropped =
                |id: &EntryId| !step.session.pending.contains_key(id) && !step.session.waiting.contains_key(id);
            self.open
                .values()
                .map(|open| &open.call)
                .find(|it| call.takes_over(it) && is_dropped(&it.id))
                .map(|it| it.id)
        });
        let earlier = hooked.into_iter().chain([call.id]).filter_map(|id| self.open.remove(&id));
        let since = earlier.map(|open| open.since).fold(step.record.at, Time::min);
        if let Verdict::Refused(refusal) = &step.verdict {
            return Some(conventions::refused(
                conventions::call(call, since).lasting(step.record.at.since(since)),
                refusal,
            ));
        }
        self.open.insert(call.id, OpenCall { call: call.clone(), since });
        None
    }

    fn note_report(&mut self, turn: &Turn, step: &Step<'_>) {
        let (end, is_metered) = (step.record.at, turn.source != Source::Transcript);
        let start = end - Duration::from_millis(turn.latency_ms.unwrap_or(0));
        let report = Reports { entry: turn.id, is_metered, start, end };
        match step.session.spend.position(turn).and_then(|index| self.responses.get_mut(index)) {
            None => self.responses.push(report),
            Some(known) if known.is_metered == is_metered => known.end = known.end.max(end),
            Some(known) if is_metered => *known = report,
            Some(_) => {}
        }
    }

    /// The spans that only the whole history gives.
    pub fn rest(self, session: &Session, is_over: bool) -> impl Iterator<Item = Draft> {
        let responses = session.spend.turns().iter().zip(self.responses).map(move |((_, turn), reports)| {
            let wait = match turn.source {
                _ if turn.partial && !is_over => LONGEST_STREAM,
                Source::Transcript => SETTLING,
                Source::Meter | Source::Judge => Duration::ZERO,
            };
            conventions::turn(key("turn", reports.entry.0), turn, reports.start, session)
                .lasting(reports.end.since(reports.start))
                .final_at(reports.end + wait)
        });
        // What the guards find in a transcript is in no record.
        let detections =
            session.detections.iter().map(|(at, found)| conventions::detection(found, *at).final_at(*at + SETTLING));
        let unanswered = self.open.into_values().filter(move |_| is_over).map(|open| {
            conventions::unanswered(conventions::call(&open.call, open.since)).final_at(session.written_at + SETTLING)
        });
        responses.chain(detections).chain(unanswered)
    }
}

impl OpenCall {
    fn end(self, reply: &Reply, at: Time) -> Draft {
        let duration = at.since(self.since).max(Duration::from_micros(reply.micros));
        conventions::answered(conventions::call(&self.call, self.since).lasting(duration), &self.call, reply)
    }
}

/// When a record's span is final.
fn settled(is_from_transcript: bool, at: Time) -> Time {
    if is_from_transcript { at + SETTLING } else { Time::default() }
}
