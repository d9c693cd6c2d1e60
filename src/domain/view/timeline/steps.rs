//! Collects a session's steps from its records: each call with its reply, each turn once, and each decision.

use std::collections::{BTreeSet, HashMap};

use super::row::{Notice, NoticeKind, Totals, is_failure};
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::reviews::Ruling;
use crate::domain::event::usage::Turn;
use crate::domain::event::{Actor, Call, Event, NoteKind, Outcome, Record, Reply, RunOutcome};
use crate::domain::id::{EntryId, Fingerprint, TenantId};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::verdict::Verdict;
use crate::domain::view::traffic::Item;

/// The requests other than tool calls that are an agent's work.
const WORK: [&str; 2] = ["resources/read", "prompts/get"];
/// The requests that are shown only if they fail, since the agent then lacks the server's tools.
const SET_UP: [&str; 2] = ["initialize", "tools/list"];

#[derive(Clone, Debug)]
pub struct Step {
    pub at: Time,
    pub what: What,
    /// The sub-agent that a hook named.
    pub subagent: Option<Fingerprint>,
    /// Only a transcript has the step, and with it its excerpts.
    pub is_transcribed: bool,
    /// A serious detection names the step as its evidence.
    pub is_evidence: bool,
    /// The session has counted the step as an error.
    is_error: bool,
    /// Why a guard refused the call.
    pub refusal: Option<Box<str>>,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every step is traffic")]
pub enum What {
    Traffic(EntryId, Item),
    Notice(Box<Notice>),
    /// A hook's record of a call that a tap has recorded too.
    Replaced,
}

impl Step {
    pub fn call(&self) -> Option<(&Call, Option<&Reply>)> {
        if let What::Traffic(_, Item::Call(call, reply)) = &self.what { Some((call, reply.as_ref())) } else { None }
    }

    pub fn is_shown(&self) -> bool {
        match &self.what {
            What::Traffic(_, item @ Item::Call(call, _)) => is_work(call) || is_failure(item),
            What::Traffic(..) | What::Notice(_) => true,
            What::Replaced => false,
        }
    }

    pub fn totals(&self) -> Totals {
        let (mut totals, mut is_trouble) = (Totals::default(), self.is_evidence);
        match &self.what {
            What::Traffic(_, Item::Turn(turn)) => (totals.turns, totals.cost) = (1, turn.cost),
            What::Traffic(_, Item::Note(_)) => is_trouble = true,
            What::Traffic(_, item) => {
                (totals.calls, totals.failures) = (matches!(item, Item::Call(..)).into(), is_failure(item).into());
                totals.refusals =
                    matches!(item, Item::Call(_, Some(reply)) if reply.outcome == Outcome::Refused).into();
                totals.errors = self.is_error.into();
            }
            What::Notice(notice) => is_trouble = notice.severity > Severity::Info,
            What::Replaced => {}
        }
        Totals { signs_of_trouble: (is_trouble || totals.failures > 0).into(), ..totals }
    }
}

/// Whether the agent asked for it, as opposed to its host setting up a server.
pub fn is_work(call: &Call) -> bool {
    call.role.is_tool() || WORK.contains(&call.name.as_str())
}

#[derive(Clone, Debug, Default)]
pub struct Steps {
    /// In the order of their records, which is not quite that of their times.
    pub all: Vec<Step>,
    /// The earliest time of a step that is new or has changed. Whoever lays the steps out clears it.
    pub changed_from: Option<Time>,
    /// Set once a hook has named a sub-agent.
    pub has_subagents: bool,
    /// The tenants of the calls.
    pub tenants: BTreeSet<TenantId>,
    /// Whether the records that are seen from now on come from a transcript.
    pub is_transcribed: bool,
    /// The steps of the calls that have no reply yet.
    open: HashMap<EntryId, usize>,
    tasks: HashMap<EntryId, usize>,
    /// The step of each of the session's turns.
    turns: Vec<usize>,
    detections: usize,
    /// The step that the current record has added or changed.
    changed: Option<usize>,
    /// The session's errors after the last record.
    errors: u64,
}

impl Steps {
    /// Notes a record that the session has just applied.
    pub fn see(&mut self, record: &Record, verdict: &Verdict, session: &Session) {
        let at = record.at;
        self.changed = None;
        match &record.event {
            Event::Call(call) | Event::Waiting(call) => self.begin(at, call, verdict, session),
            Event::Reply(reply) => self.open.remove(&reply.id).into_iter().for_each(|step| self.answer(step, reply)),
            Event::TaskStarted(id) => self.tasks.extend(self.open.remove_entry(id)),
            Event::TaskEnded(reply) => {
                self.tasks.remove(&reply.id).into_iter().for_each(|step| self.answer(step, reply));
            }
            Event::TapLeft(writer) => {
                for (id, step) in self.open.extract_if(|id, _| id.writer() == *writer).collect::<Vec<_>>() {
                    if self.all[step].call().is_some_and(|(call, reply)| is_work(call) && reply.is_none()) {
                        self.answer(step, &Reply::without_result(id, Outcome::Lost, 0));
                    }
                }
            }
            Event::Observed(observed) => _ = self.push_call(at, &observed.0, Some(observed.1.clone()), session),
            Event::Turn(turn) => self.spend(turn, session),
            Event::ModelError(error) if !session.sources.is_echo(error) => {
                self.push(at, What::Traffic(error.id, Item::ModelError(error.clone())));
            }
            Event::Note(note) if note.kind == NoteKind::ServerExit && session.killed.is_none() => {
                self.push(at, What::Traffic(note.id, Item::Note(note.clone())));
            }
            // An unreadable record has no time.
            event => notice_of(event, session).into_iter().for_each(|notice| {
                self.push(if at == Time::default() { session.written_at } else { at }, What::Notice(Box::new(notice)));
            }),
        }
        let is_error = session.errors.total > std::mem::replace(&mut self.errors, session.errors.total);
        if let Some(step) = self.changed.filter(|_| is_error) {
            self.all[step].is_error = true;
        }
        // The guards of an observed session leave no records, so detections are taken from the session.
        while let Some((at, detection)) = session.detections.get(self.detections) {
            self.detections += 1;
            self.detect(*at, detection);
        }
    }

    fn begin(&mut self, at: Time, call: &Call, verdict: &Verdict, session: &Session) {
        if !is_work(call) && !SET_UP.contains(&call.name.as_str()) {
            return;
        }
        let known = self.open.get(&call.id).copied();
        let step = known.unwrap_or_else(|| self.push_call(at, call, None, session));
        if known.is_none() && session.hooks.host.is_some() {
            let is_same = |step: &usize| self.all[*step].call().is_some_and(|(hooked, _)| call.takes_over(hooked));
            if let Some(hooked) = self.open.values().copied().filter(is_same).min() {
                self.open.retain(|_, step| *step != hooked);
                self.all[step].subagent = self.all[hooked].subagent;
                self.change(hooked).what = What::Replaced;
            }
        }
        self.open.insert(call.id, step);
        if let Verdict::Refused(refusal) = verdict {
            self.answer(step, &Reply::without_result(call.id, Outcome::Refused, 0));
            self.all[step].refusal = Some(refusal.sentence.as_str().into());
        }
    }

    fn push_call(&mut self, at: Time, call: &Call, reply: Option<Reply>, session: &Session) -> usize {
        let step = self.push(at, What::Traffic(call.id, Item::Call(call.clone(), reply)));
        let is_main = |agent: &Fingerprint| {
            let mut mains = session.links.iter().map(|link| agent_id(link.conversation.as_str(), ""));
            session.links.is_empty() || mains.any(|main| main == *agent)
        };
        self.all[step].subagent = call.agent.filter(|agent| !is_main(agent));
        self.tenants.extend(call.tenant.clone());
        self.has_subagents |= self.all[step].subagent.is_some();
        step
    }

    fn answer(&mut self, step: usize, reply: &Reply) {
        if let What::Traffic(_, Item::Call(_, slot)) = &mut self.change(step).what {
            *slot = Some(reply.clone());
        }
    }

    /// Takes the turn as the session has merged it from all its sources, so that the costs add up to the session's.
    fn spend(&mut self, reported: &Turn, session: &Session) {
        let Some(index) = session.spend.position(reported) else { return };
        let (at, turn) = &session.spend.turns()[index];
        match self.turns.get(index).copied() {
            Some(step) => {
                if let What::Traffic(_, item) = &mut self.change(step).what {
                    *item = Item::Turn(turn.clone());
                }
            }
            None => {
                let step = self.push(*at, What::Traffic(turn.id, Item::Turn(turn.clone())));
                self.turns.push(step);
            }
        }
    }

    fn detect(&mut self, at: Time, detection: &Detection) {
        // A write that waits for its review is routine.
        let severity = if detection.kind == Kind::Review { Severity::Info } else { detection.severity };
        let is_named = |step: &Step| matches!(step.what, What::Traffic(id, _) if Some(id) == detection.evidence);
        if severity > Severity::Info
            && detection.evidence.is_some()
            && let Some(step) = self.all.iter().rposition(is_named)
        {
            self.change(step).is_evidence = true;
        }
        let kind = detection.kind.as_str();
        let notice = Notice::new(NoticeKind::Guard, kind, format!("{}: {}", kind.replace('_', " "), detection.message));
        self.push(at, What::Notice(Box::new(Notice { severity, ..notice })));
    }

    fn push(&mut self, at: Time, what: What) -> usize {
        let is_transcribed = self.is_transcribed;
        self.all.push(Step {
            at,
            what,
            subagent: None,
            is_transcribed,
            is_evidence: false,
            is_error: false,
            refusal: None,
        });
        self.change(self.all.len() - 1);
        self.all.len() - 1
    }

    fn change(&mut self, step: usize) -> &mut Step {
        self.changed = Some(step);
        let step = &mut self.all[step];
        self.changed_from = Some(self.changed_from.map_or(step.at, |from| from.min(step.at)));
        step
    }
}

/// The id that hooks record for an agent. `subagent` is empty for the conversation's own.
pub fn agent_id(conversation: &str, subagent: &str) -> Fingerprint {
    Fingerprint::of(conversation).and(Fingerprint::of(subagent))
}

fn notice_of(event: &Event, session: &Session) -> Option<Notice> {
    let done_by = |verb, past: &str, actor: &Actor| {
        let is_guard = !actor.is_person();
        let kind = if is_guard { NoticeKind::Guard } else { NoticeKind::Operator };
        let is_stop = matches!(verb, "kill" | "reject") || verb == "hold" && is_guard;
        let severity = if is_stop { Severity::Critical } else { Severity::Info };
        Notice { by: Some(actor.name()), severity, ..Notice::new(kind, verb, format!("{past} by {}", actor.by())) }
    };
    let warning = |notice| Notice { severity: Severity::Warning, ..notice };
    let of_operator = |verb, text: String| Notice::new(NoticeKind::Operator, verb, text);
    Some(match event {
        Event::Killed(actor) => done_by("kill", "killed", actor),
        Event::Held(actor) => done_by("hold", "held", actor),
        Event::Released(actor) => done_by("release", "released", actor),
        Event::Reviewed(decision) if decision.approved => done_by("approve", "write approved", &decision.by),
        Event::Reviewed(decision) => done_by("reject", "write rejected", &decision.by),
        Event::Blocked(tool) => of_operator("block", format!("blocked {tool}")),
        Event::Unblocked(tool) => of_operator("unblock", format!("unblocked {tool}")),
        Event::Extended(_) => of_operator("extend", format!("limits set to {}", session.policy().limits_in_words())),
        Event::RecoveryRequested(request) => {
            of_operator("recover", format!("retried as {}, {}", request.session, request.without.in_words()))
        }
        Event::Judged(judgement) if judgement.ruling == Ruling::Fail => {
            warning(Notice::new(NoticeKind::Guard, "judge", format!("the judge failed a write of {}", judgement.tool)))
        }
        Event::TurnRefused => warning(Notice::new(NoticeKind::Guard, "refuse", "refused a model request")),
        Event::Compacted(_) => Notice::new(NoticeKind::Note, "compaction", "the host compacted the conversation"),
        Event::Resumed => Notice::new(NoticeKind::Note, "resume", "the host resumed the conversation"),
        Event::Gap(lost) => Notice::new(NoticeKind::Note, "gap", format!("{} lost here", count(*lost, "record"))),
        Event::Ended(ending) => {
            let status = ending.status.map(|status| format!(" with status {status}")).unwrap_or_default();
            let goal = if ending.goal_met == Some(false) { "; its goal was not met" } else { "" };
            let outcome = session.outcome(false);
            let text = match ending.not_started {
                Some(cause) => format!("not started, since {}", cause.in_words()),
                None => format!("{}{status}{goal}", outcome.map_or("ended", RunOutcome::as_str)),
            };
            let notice = Notice::new(NoticeKind::End, "end", text);
            if outcome.is_some_and(|outcome| outcome != RunOutcome::Succeeded) { warning(notice) } else { notice }
        }
        _ => return None,
    })
}
