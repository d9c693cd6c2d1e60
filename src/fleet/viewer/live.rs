//! The console's snapshots of a fleet: the mirror, plus what is selected, which is fetched from its machine.
//!
//! What was fetched lives in memory only, and only while its machine goes on confirming it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::usage::Older;
use super::{Fleet, Shared};
use crate::domain::id::{Fingerprint, MachineId, SessionId};
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::detail::SessionDetail;
use crate::domain::view::jobs::JobView;
use crate::domain::view::servers::ServerView;
use crate::domain::view::snapshot::{Snapshot, ViewRequest};
use crate::fleet::message::{Details, Question};
use crate::query::AnyQuery;
use crate::query::servers::Overview;

/// The shortest time between two snapshots.
const PACE: Duration = Duration::from_millis(100);
/// The wait before a first fetch, so that moving the cursor past a row sends no request.
const SETTLE: Duration = Duration::from_millis(40);
const DETAILS_EVERY: Duration = Duration::from_millis(500);
const BODY_EVERY: Duration = Duration::from_secs(2);
/// The overview is fetched rarely, since it asks every machine.
const OVERVIEW_EVERY: Duration = Duration::from_secs(5);
const ORDERS_EVERY: Duration = Duration::from_secs(2);

/// How often the members' digests are compared. A request is sent only for a new digest.
const RECALL_EVERY: Duration = Duration::from_secs(1);

/// Adds what was fetched to a snapshot.
type Addition = Box<dyn Fn(&mut Snapshot) + Send>;
type Slot = Arc<Mutex<Option<Addition>>>;

impl Fleet {
    /// Calls back when something changed, and once a second. It stops when the sender is dropped.
    pub fn follow(&self, on_snapshot: impl Fn(Snapshot) + Send + 'static) -> watch::Sender<ViewRequest> {
        let (view_request, shared) = (watch::Sender::new(ViewRequest::default()), self.shared.clone());
        let slots = [
            self.keep_fetching(
                &view_request,
                DETAILS_EVERY,
                |it| Some((it.session.clone()?, it.wants_detail)),
                details,
            ),
            self.keep_fetching(&view_request, BODY_EVERY, |it| it.remote.incident.clone(), body),
            self.keep_fetching(&view_request, OVERVIEW_EVERY, |it| it.remote.overview.then_some(()), overview),
            self.keep_fetching(&view_request, OVERVIEW_EVERY, |it| Some(it.wants_groups), usage),
            self.keep_fetching(&view_request, ORDERS_EVERY, |_| Some(()), stored_orders),
        ];
        let (viewer, fleet) = (view_request.subscribe(), shared.clone());
        self.runtime.spawn(async move {
            while viewer.has_changed().is_ok() {
                tokio::time::sleep(RECALL_EVERY).await;
                fleet.recall_machines().await;
            }
        });
        let viewer = view_request.subscribe();
        self.runtime.spawn(async move {
            while viewer.has_changed().is_ok() {
                let mut snapshot = shared.snapshot();
                for slot in &slots {
                    if let Some(add) = &*slot.lock() {
                        add(&mut snapshot);
                    }
                }
                on_snapshot(snapshot);
                tokio::time::sleep(PACE).await;
                let until_next_second = Duration::from_millis(1000 - shared.now().0.rem_euclid(1000).unsigned_abs());
                _ = tokio::time::timeout(until_next_second, shared.changed.notified()).await;
            }
        });
        view_request
    }

    /// Fetches one thing again and again for as long as it is wanted. `Kept` lasts from one fetch to the next.
    fn keep_fetching<Wanted, Kept, Fetch>(
        &self,
        view_request: &watch::Sender<ViewRequest>,
        every: Duration,
        wanted_by: fn(&ViewRequest) -> Option<Wanted>,
        fetch: fn(Arc<Shared>, Wanted, Option<Kept>) -> Fetch,
    ) -> Slot
    where
        Wanted: Clone + PartialEq + Send + Sync + 'static,
        Kept: Send + 'static,
        Fetch: Future<Output = anyhow::Result<(Addition, Kept)>> + Send + 'static,
    {
        let (slot, shared, mut view_request) = (Slot::default(), self.shared.clone(), view_request.subscribe());
        let filled = slot.clone();
        self.runtime.spawn(async move {
            loop {
                let wanted = wanted_by(&view_request.borrow_and_update());
                let fetching = async {
                    let (Some(wanted), mut kept) = (&wanted, None) else {
                        filled.lock().take();
                        return std::future::pending::<()>().await;
                    };
                    tokio::time::sleep(SETTLE).await;
                    loop {
                        let addition = match fetch(shared.clone(), wanted.clone(), kept.take()).await {
                            Ok((addition, next)) => {
                                kept = Some(next);
                                addition
                            }
                            Err(error) => problem(&error),
                        };
                        *filled.lock() = Some(addition);
                        shared.changed.notify_one();
                        tokio::time::sleep(every).await;
                    }
                };
                let is_over = async { view_request.wait_for(|now| wanted_by(now) != wanted).await.is_err() };
                tokio::select! {
                    () = fetching => {}
                    is_over = is_over => if is_over { return },
                }
            }
        });
        slot
    }
}

fn problem(error: &anyhow::Error) -> Addition {
    let words = format!("{error:#}");
    Box::new(move |snapshot| {
        // A stale machine is listed already.
        if !snapshot.problems.iter().any(|known| known.split(':').next() == words.split(':').next()) {
            snapshot.problems.push(format!("cannot fetch the details of the selected row: {words}"));
        }
    })
}

async fn details(
    fleet: Arc<Shared>,
    (id, with_detail): (SessionId, bool),
    last: Option<Details>,
) -> anyhow::Result<(Addition, Details)> {
    let seen = last.as_ref().map(|last| last.stamp.clone());
    let question = Question::Details { session: id.local(), with_detail, seen };
    let mut details: Details = fleet.ask(&id.machine().context("it names no machine")?, question).await?;
    if let Some(last) = last.filter(|last| last.stamp == details.stamp) {
        (details.traffic, details.detail) = (last.traffic, details.detail.or(last.detail));
    }
    let detail = details.detail.as_deref().map(|it| Arc::new(SessionDetail { session: id.clone(), ..it.clone() }));
    let traffic = details.traffic.clone().map(|entries| (id, entries));
    let add = move |snapshot: &mut Snapshot| (snapshot.traffic, snapshot.detail) = (traffic.clone(), detail.clone());
    Ok((Box::new(add), details))
}

async fn body(
    fleet: Arc<Shared>,
    (machine, key): (MachineId, Fingerprint),
    _: Option<()>,
) -> anyhow::Result<(Addition, ())> {
    let body: Arc<str> = fleet.ask(&machine, Question::Incident(key)).await?;
    let add = move |snapshot: &mut Snapshot| {
        let incidents = Arc::make_mut(&mut snapshot.incidents).iter_mut();
        for incident in incidents.filter(|it| it.key == key && it.machine.as_ref() == Some(&machine)) {
            incident.body = body.clone();
        }
    };
    Ok((Box::new(add), ()))
}

async fn usage(fleet: Arc<Shared>, with_groups: bool, older: Option<Older>) -> anyhow::Result<(Addition, Older)> {
    let (usage, older) = fleet.usage(with_groups, older).await;
    let usage = Arc::new(usage);
    Ok((Box::new(move |snapshot: &mut Snapshot| snapshot.usage = Some(usage.clone())), older))
}

async fn stored_orders(fleet: Arc<Shared>, (): (), _: Option<()>) -> anyhow::Result<(Addition, ())> {
    let stored = fleet.stored_orders().await;
    Ok((Box::new(move |snapshot: &mut Snapshot| fleet.add_unpublished(&mut snapshot.orders, &stored)), ()))
}

async fn overview(fleet: Arc<Shared>, (): (), _: Option<()>) -> anyhow::Result<(Addition, ())> {
    let ask = |machine: MachineId| {
        let fleet = fleet.clone();
        async move { fleet.ask::<Overview>(&machine, Question::Query(AnyQuery::Overview)).await }
    };
    let (mut all, mut problems) = (Overview::default(), Vec::new());
    for (machine, answer) in fleet.with_each(ask).await {
        let Ok(Overview { servers, jobs, tenants, standings, audit }) =
            answer.inspect_err(|it| problems.push(problem(it)))
        else {
            continue;
        };
        let in_fleet = |audited: AuditedAction| AuditedAction {
            number: Fingerprint::of(machine.as_str()).and(Fingerprint(audited.number)).0,
            target: machine.name_of(&audited.target),
            machine: machine.as_str().into(),
            ..audited
        };
        all.servers.extend(servers.into_iter().map(|server| server.on(&machine)));
        all.jobs.extend(jobs.into_iter().map(|job| job.on(&machine)));
        all.audit.extend(audit.into_iter().map(in_fleet));
        all.tenants.extend(tenants);
        for (tenant, standing) in standings {
            all.standings.entry(tenant).or_default().merge(standing);
        }
    }
    all.servers.sort_by_key(ServerView::rank);
    all.audit.sort_by_key(|audited| audited.time);
    all.jobs.sort_by_cached_key(JobView::rank);
    let (servers, jobs, audit) = (Arc::new(all.servers), Arc::new(all.jobs), Arc::new(all.audit));
    let add = move |snapshot: &mut Snapshot| {
        (snapshot.servers, snapshot.audit, snapshot.standings) =
            (servers.clone(), audit.clone(), all.standings.clone());
        snapshot.jobs = jobs.clone();
        snapshot.tenants.extend(all.tenants.iter().cloned());
        for add in &problems {
            add(snapshot);
        }
    };
    Ok((Box::new(add), ()))
}
