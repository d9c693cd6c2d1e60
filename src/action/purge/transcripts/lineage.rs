//! Finds every conversation that holds a tenant's data: those of its sessions, those with a call for it, and their forks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use anyhow::Context as _;

use super::runs;
use crate::action::purge::Subject;
use crate::domain::event::{Event, Link, Record};
use crate::domain::id::{Fingerprint, SessionId, TenantId};
use crate::domain::time::Time;
use crate::host::{TranscriptIndex, marks};
use crate::store::Context;
use crate::store::purges::past_links;
use crate::store::receipts::{Mark, Marks};

/// How many of a conversation's turns are marked. The first may be a side request, which a fork does not copy.
const MARKED_TURNS: usize = 3;

const REMOVED: &str = "retention has removed its session, so it is not known to be wholly this tenant's";
const FORKED: &str = "it is a fork of a conversation that the tenant had a part in";
const CALLED: &str = "it holds a call for the tenant, and no session says that it is wholly this tenant's";

#[derive(Default)]
pub struct Lineage {
    /// The conversations that a session of the tenant had a part in, and their forks.
    own: BTreeMap<SessionId, Member>,
    /// The conversations that only hold a call for the tenant, and their forks.
    calling: BTreeMap<SessionId, Member>,
    /// The sessions whose journals link one of `own`.
    pub sessions: BTreeSet<SessionId>,
    /// The marks by which a later fork is recognised.
    pub marks: Marks,
    /// Why some conversations may have been missed.
    pub problems: Vec<String>,
}

struct Member {
    link: Link,
    /// Why its transcript stays, if no journal ties it to the tenant.
    reason: &'static str,
    /// When the tenant's part in it began.
    since: Time,
    /// The times of the sessions that were started for the tenant, in it or in the conversation that it was forked from.
    spans: Vec<RangeInclusive<Time>>,
}

impl Lineage {
    /// Reads every journal and transcript. Call it before anything is erased.
    pub fn read(context: &Context, subject: &Subject) -> Lineage {
        let mut lineage = Lineage::default();
        // If the journals cannot be read, the step for transcripts fails and says why.
        let past = past_links::read(&context.state)
            .with_context(|| format!("cannot read {}", past_links::path(&context.state).display()))
            .inspect_err(|error| lineage.problems.push(format!("{error:#}")));
        let is_subject = |tenant: &TenantId| subject.names.contains(tenant);
        for past in past.into_iter().flatten().filter(|past| past.tenants.iter().any(is_subject)) {
            lineage.add(past.link, past.span, past.tenant.as_ref().is_some_and(is_subject));
        }
        let must_read = !lineage.own.is_empty() || runs::may_involve_any(&context.state, subject).unwrap_or(true);
        let linked = if must_read { runs::all(&context.state, subject).unwrap_or_default() } else { BTreeMap::new() };
        for run in linked.values().flatten().filter(|run| run.involves_subject) {
            lineage.add(run.link.clone(), run.span.clone(), run.tenant.as_ref().is_some_and(is_subject));
        }

        let mut index = TranscriptIndex::new(&context.config.prices);
        index.only_counts = true;
        for member in lineage.own.values() {
            index.add_home(&member.link);
        }
        index.list();
        index.read(&index.conversations.keys().cloned().collect());
        lineage.problems.extend(index.unlisted().cloned());

        lineage.marks.own = add_forks(&mut lineage.own, &index);
        for (id, conversation) in index.conversations.iter().filter(|(id, _)| !lineage.own.contains_key(*id)) {
            if let Some(since) = first_turn_for(subject, index.records(id)) {
                let member = Member { link: conversation.link().clone(), reason: CALLED, since, spans: Vec::new() };
                lineage.calling.insert(id.clone(), member);
            }
        }
        lineage.marks.calling = add_forks(&mut lineage.calling, &index);
        lineage.calling.retain(|id, _| !lineage.own.contains_key(id));
        let sharing = lineage.own.keys().filter_map(|id| linked.get(id)).flatten();
        lineage.sessions = sharing.map(|run| run.dir.id.clone()).collect();
        lineage
    }

    fn add(&mut self, link: Link, span: RangeInclusive<Time>, was_started_for_subject: bool) {
        let (id, since) = (link.conversation.clone(), *span.start());
        let member = self.own.entry(id).or_insert(Member { link, reason: REMOVED, since, spans: Vec::new() });
        member.since = member.since.min(since);
        member.spans.extend(was_started_for_subject.then_some(span));
    }

    /// The conversations whose transcripts must not be quoted.
    pub fn conversations(&self) -> Vec<SessionId> {
        self.own.keys().cloned().collect()
    }

    /// The times of the sessions that were started for the tenant, in a conversation or in its ancestors.
    pub fn spans(&self, conversation: &SessionId) -> &[RangeInclusive<Time>] {
        self.own.get(conversation).map(|member| member.spans.as_slice()).unwrap_or_default()
    }

    /// Every conversation, with the reason why its transcript stays if no journal ties it to the tenant.
    pub(super) fn links(&self) -> impl Iterator<Item = (&Link, &'static str)> {
        self.own.values().chain(self.calling.values()).map(|member| (&member.link, member.reason))
    }
}

/// Adds the members' forks, and the forks of those. Returns the marks of all.
fn add_forks(members: &mut BTreeMap<SessionId, Member>, index: &TranscriptIndex) -> BTreeMap<Fingerprint, Time> {
    let (mut all, mut due) = (BTreeMap::new(), Vec::from_iter(members.keys().cloned()));
    while !due.is_empty() {
        let mut parents = HashMap::new();
        for id in std::mem::take(&mut due) {
            let since = members[&id].since;
            parents.extend(marks_of(&id, since, index).into_iter().map(|mark| (mark.fingerprint, (id.clone(), since))));
        }
        for (id, conversation) in &index.conversations {
            let copied_from = |mark: &Mark| {
                parents.get(&mark.fingerprint).filter(|(parent, since)| parent != id && mark.at >= *since)
            };
            let Some((parent, _)) = conversation.heading.marks.iter().find_map(copied_from) else { continue };
            let since = index.records(id).next().map_or(Time(i64::MAX), |first| first.at);
            let spans = Vec::from_iter(members[parent].spans.iter().filter(|span| *span.start() <= since).cloned());
            let fork = members.entry(id.clone()).or_insert_with(|| {
                due.push(id.clone());
                Member { link: conversation.link().clone(), reason: FORKED, since, spans: Vec::new() }
            });
            fork.spans.extend(spans);
        }
        all.extend(parents.into_iter().map(|(mark, (_, since))| (mark, since)));
    }
    all
}

/// The marks that a fork has if it was made after `since`. A fork copies from the conversation's start, or from a
/// compaction.
fn marks_of(id: &SessionId, since: Time, index: &TranscriptIndex) -> Vec<Mark> {
    let records = || index.all_records(id).iter().filter(|record| record.at >= since);
    let turns = records().filter(|record| matches!(record.event, Event::Turn(_))).take(MARKED_TURNS);
    let compactions = records().filter(|record| matches!(record.event, Event::Compacted(_)));
    turns.chain(compactions).filter_map(marks::of_record).chain([marks::of_conversation(id.as_str(), since)]).collect()
}

/// The time of the last turn before the first call for the subject. `None` if there is no such call.
fn first_turn_for<'a>(subject: &Subject, records: impl Iterator<Item = &'a Record>) -> Option<Time> {
    let mut last_turn = Time::default();
    for record in records {
        match &record.event {
            Event::Turn(_) => last_turn = record.at,
            Event::Observed(observed) if observed.0.tenant.as_ref().is_some_and(|it| subject.names.contains(it)) => {
                return Some(last_turn);
            }
            _ => {}
        }
    }
    None
}
