//! Runs queries, and the few reads that are streams or come from the fleet's bucket.

use std::io;
use std::sync::Arc;

use super::Backend;
use crate::domain::id::SessionId;
use crate::domain::view::filter::Filter;
use crate::domain::view::snapshot::{Snapshot, ViewRequest};
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::Entry;
use crate::history::evidence::{self, Evidence};
use crate::history::follow::Follower;
use crate::history::{Audience, Live};
use crate::query::evidence::EvidenceOf;
use crate::query::sessions::{self, AllSessions};
use crate::query::{Listed, Lookup, Query};
use crate::store::purges::Purges;

/// Tells the source of snapshots what the console shows. The snapshots stop when this is dropped.
pub type ViewSender = Box<dyn Fn(ViewRequest)>;

type Entries = Box<dyn Iterator<Item = anyhow::Result<Entry>>>;

impl Backend {
    pub fn ask<Q: Query>(&self, query: &Q) -> anyhow::Result<Listed<Q::Answer>> {
        match self {
            Backend::Local { context, .. } => query.run(context),
            Backend::Fleet(fleet) => Ok(fleet.ask(query)),
        }
    }

    pub fn look_up<L: Lookup>(&self, lookup: &L) -> anyhow::Result<L::Answer> {
        match self {
            Backend::Local { context, .. } => lookup.run(context),
            Backend::Fleet(fleet) => fleet.look_up(lookup),
        }
    }

    /// A message for each receipt of this machine that cannot be read, and so hides the text of all transcripts.
    pub fn unreadable_receipts(&self) -> Vec<String> {
        match self {
            Backend::Local { context, .. } => Purges::read(context).problems.clone(),
            Backend::Fleet(_) => Vec::new(),
        }
    }

    /// At least the live sessions, or `with_ended` all of them. A fleet's live sessions come from the bucket, which
    /// still lists those of a dead machine.
    pub fn sessions(&self, with_ended: bool) -> anyhow::Result<Listed<Vec<Arc<Summary>>>> {
        let fleet = match self {
            Backend::Local { context, .. } if with_ended => return AllSessions.run(context),
            Backend::Local { context, .. } => return Ok(sessions::maybe_live(context)),
            Backend::Fleet(fleet) => fleet,
        };
        let Snapshot { mut sessions, mut problems, .. } = fleet.snapshot();
        if with_ended {
            let mut asked = fleet.ask(&AllSessions);
            asked.problems.retain(|problem| !problems.contains(problem));
            problems.extend(asked.problems);
            sessions = asked.all;
        }
        // A silent machine's sessions are listed, and marked as stale.
        Ok(Listed { is_incomplete: false, ..Listed::from_fleet(sessions, problems) })
    }

    /// A session's evidence. On this machine its traffic is streamed, so it may be of any size.
    pub fn evidence(&self, id: &SessionId) -> anyhow::Result<Evidence<Entries>> {
        Ok(match self {
            Backend::Local { context, .. } => {
                let Evidence { session, incidents, audit, traffic } = evidence::of(context, id)?;
                Evidence { session, incidents, audit, traffic: Box::new(traffic) }
            }
            Backend::Fleet(fleet) => {
                let Evidence { session, incidents, audit, traffic } = fleet.look_up(&EvidenceOf(id.clone()))?;
                Evidence { session, incidents, audit, traffic: Box::new(traffic.into_iter().map(Ok)) }
            }
        })
    }

    /// Passes new traffic to `show`, until the named session ends. With `is_once` it shows only what is there now.
    pub fn tail(
        &self,
        session: Option<&SessionId>,
        filter: Option<&Filter>,
        is_once: bool,
        note: impl Fn(&str),
        show: impl FnMut(Vec<(&SessionId, Entry)>) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let context = match self {
            Backend::Local { context, .. } => context,
            Backend::Fleet(fleet) => return fleet.tail(session, filter, is_once, note, show),
        };
        let mut follower = Follower::new(context.state.clone(), &context.config, session.cloned());
        for problem in follower.sessions.all_problems() {
            note(problem);
        }
        if !follower.open_tails()? {
            let next = if is_once { "" } else { "; waiting for one" };
            note(&format!("no sessions in {}{next}", context.state.path().display()));
        }
        Ok(follower.run(filter, is_once, show)?)
    }

    /// Calls back with a new snapshot after each change, and once a second.
    pub fn follow(&self, on_snapshot: impl Fn(Snapshot) + Send + 'static) -> ViewSender {
        match self {
            Backend::Local { context, is_read_only } => {
                let audience = if *is_read_only { Audience::Viewer } else { Audience::Operator };
                let live = Live::start(context, audience, on_snapshot);
                Box::new(move |view_request| live.want(view_request))
            }
            Backend::Fleet(fleet) => {
                let live = fleet.follow(on_snapshot);
                Box::new(move |view_request| _ = live.send(view_request))
            }
        }
    }
}
