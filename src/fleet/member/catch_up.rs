//! Carries out the fleet's stored orders and silences that this machine was not asked for, as when it was offline.
//!
//! Each takes the same path as a request, and is audited under its id. An id that the audit log has is never carried
//! out again, so an order that a person has lifted on this machine stays lifted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Member, orders, takes_actions};
use crate::action::{Act, Asker, is_named_by};
use crate::domain::id::Name;
use crate::domain::time::Time;
use crate::domain::view::order::Stop;
use crate::domain::view::plan::Request;
use crate::domain::view::silence::Terms;
use crate::fleet::link::{Denied, Link};
use crate::fleet::stored::{Entry, StoredActions};
use crate::store::{self, Context, audit, clock};

/// The pause after NATS has denied the read. The server logs each denial.
const AFTER_DENIAL: Duration = Duration::from_secs(60);

impl Member {
    /// Looks for new stored actions for ever, at once and then once for each heartbeat.
    pub(super) async fn follow_stored_actions(self: &Arc<Self>, link: &Link, every: Duration) {
        let (mut stored, mut settled, mut has_work) = (StoredActions::default(), HashSet::new(), false);
        loop {
            let read = stored.refresh(link).await;
            // The publisher reports an outage.
            let denial = read.as_ref().err().filter(|error| error.is::<Denied>());
            let pause = if denial.is_some() { AFTER_DENIAL } else { every };
            *self.health.stored_problem.lock() =
                denial.map(|error| format!("it cannot get the orders and silences that it missed: {error}"));
            has_work |= !matches!(read, Ok(false));
            let (context, broken) = self.current();
            let may_act = takes_actions(&context) && !self.health.is_yielding.load(Ordering::Relaxed);
            if has_work && read.is_ok() && may_act {
                let mut series: Vec<Vec<Entry>> = stored.by_key(&context.config).into_values().collect();
                series.retain(|entries| entries.last().is_some_and(|last| !settled.contains(&last.action.id)));
                let (member, total) = (self.clone(), series.len());
                let done = tokio::task::spawn_blocking(move || member.catch_up(&context, broken.is_some(), &series));
                let done = done.await.unwrap_or_default();
                has_work = done.len() < total;
                settled.extend(done);
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Carries out what is due of each series. Returns the ids of those that need no further look.
    fn catch_up(&self, context: &Context, has_broken_config: bool, series: &[Vec<Entry>]) -> Vec<Name> {
        if series.is_empty() {
            return Vec::new();
        }
        // A kill or hold goes ahead without an audit log, as it does when it is asked for.
        let log = audit::read(&context.state).map(|(entries, _)| entries).unwrap_or_default();
        let audited: HashMap<Name, Time> = log.into_iter().filter_map(|it| Some((it.request?, it.time))).collect();
        let carry_out = |entries: &[Entry]| {
            let Entry { action, by, .. } = entries.last()?;
            let Some(request) = still_due(context, entries, &audited) else { return Some(action.id.clone()) };
            if has_broken_config && !request.is_urgent() {
                return None;
            }
            let asker = Asker { person: by.name().clone(), request: action.id.clone() };
            let is_settled = match orders::plan(self, asker, &request) {
                // An action that fails, as on a full disk, is tried again unless the audit log has it by then.
                Ok((operator, plan)) => operator.execute(&plan, action.reason.as_deref(), &mut |_| {}).is_ok(),
                // There is nothing to do, as for the end of a silence that this machine never had.
                Err(error) => {
                    tracing::debug!(request = %action.id, "passed over a stored action: {error:#}");
                    true
                }
            };
            is_settled.then(|| action.id.clone())
        };
        let settle = |entries: &Vec<Entry>| {
            if let Some(through_release) = release_before_hold(context, entries, &audited) {
                carry_out(through_release)?;
            }
            carry_out(entries)
        };
        series.iter().filter_map(settle).collect()
    }
}

/// The entries up to the last release, if a hold is due where a kill still stands. A hold cannot replace a kill, so the
/// release between them must be carried out first.
fn release_before_hold<'a>(
    context: &Context,
    entries: &'a [Entry],
    audited: &HashMap<Name, Time>,
) -> Option<&'a [Entry]> {
    let Request::Order { selector, stop: Some(Stop::Hold), .. } = still_due(context, entries, audited)? else {
        return None;
    };
    let orders = store::orders::all(&context.state).ok()?;
    let is_killed = orders.iter().any(|order| order.stop == Stop::Kill && is_named_by(context, order, &selector));
    let release =
        entries.iter().rposition(|entry| matches!(entry.action.request, Request::Order { stop: None, .. }))?;
    is_killed.then(|| &entries[..=release])
}

/// What the last of an order's or a silence's entries asks of this machine now, if anything.
fn still_due(context: &Context, entries: &[Entry], audited: &HashMap<Name, Time>) -> Option<Request> {
    let last = entries.last().filter(|last| !audited.contains_key(&last.action.id))?;
    match last.action.request.clone() {
        Request::Silence { id, terms: Some(Terms { filter, duration }) } => {
            let left = duration.saturating_sub(clock::now().since(last.at)).as_secs();
            (left > 0)
                .then(|| Request::Silence { id, terms: Some(Terms { filter, duration: Duration::from_secs(left) }) })
        }
        Request::Order { name, selector, stop: None, .. } => {
            // An order that was given here after the release stays, unless it was itself one of the earlier entries.
            let taken_at = entries.iter().filter_map(|entry| audited.get(&entry.action.id).copied());
            let latest = taken_at.fold(last.at, Time::max);
            let orders = store::orders::all(&context.state).unwrap_or_default();
            let has_later = orders.iter().any(|order| is_named_by(context, order, &selector) && order.time > latest);
            (!has_later).then_some(Request::Order { name, selector, stop: None, keeps_holds: true })
        }
        request => Some(request),
    }
}
