//! `mcpops watch`: files incidents, sends and escalates pages, serves metrics, exports traces and joins the
//! fleet, with no console open.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

use super::metrics::{self, Figures};
use super::paging;
use super::traces::{Exporter, Health};
use crate::domain::id::RunId;
use crate::domain::view::snapshot::Snapshot;
use crate::fleet::member::Member;
use crate::history::{Audience, Live};
use crate::process::{Inbox, Signal};
use crate::recorder;
use crate::store::{self, Context};

const TICK: Duration = Duration::from_millis(250);

/// Runs until it is told to end. `say` prints one line for the log.
pub fn run(context: &Context, metrics: Option<SocketAddr>, say: fn(String)) -> anyhow::Result<()> {
    let (feed, snapshots) = watch::channel(Arc::<Snapshot>::default());
    let member = Member::configure(context, snapshots.clone())?.map(Arc::new);
    let state = context.state.path().display();
    let claim = store::watch::claim(&context.state).with_context(|| format!("cannot write in {state}"))?;
    let _claim = claim.with_context(|| format!("another `mcpops watch` already runs for {state}"))?;
    let mut inbox = Inbox::catching(&[Signal::TERM, Signal::INT, Signal::HUP])?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;

    let traces = context.config.otlp.as_ref().map(|_| Arc::<Health>::default());
    let figures = metrics.map(|_| Arc::new(Figures::new(member.clone(), traces.clone())));
    if let Some((address, figures)) = metrics.zip(figures.clone()) {
        let listener = runtime.block_on(TcpListener::bind(address));
        let listener = listener.with_context(|| format!("cannot serve the metrics on {address}"))?;
        say(format!("metrics on http://{}/metrics", listener.local_addr()?));
        runtime.spawn(metrics::serve(listener, figures));
    }
    let _live = Live::start(context, Audience::Watch, move |snapshot| {
        let snapshot = Arc::new(snapshot);
        if let Some(figures) = &figures {
            figures.note(&snapshot);
        }
        feed.send_replace(snapshot);
    });
    let exporter = traces.and_then(|health| Exporter::start(context, snapshots.clone(), health, say));
    let pager = context.clone();
    // A slow pager must not delay the rest.
    std::thread::spawn(move || {
        loop {
            paging::sweep(&pager, &say);
            std::thread::sleep(TICK);
        }
    });
    let (stop, stopped) = oneshot::channel::<()>();
    let membership = member.clone().map(|member| runtime.spawn(member.run(stopped)));
    say(format!("watching {state}"));

    let (mut told, mut judged) = (BTreeSet::new(), BTreeSet::new());
    while inbox.wait(TICK).is_empty() {
        let snapshot = snapshots.borrow().clone();
        judged = report_lost_runs(context, &snapshot, &judged);
        let open = snapshot.incidents.iter().filter(|incident| incident.is_open());
        let news: BTreeSet<String> = open
            .map(|incident| format!("{} incident {}: {}", incident.severity, incident.id, incident.title))
            .chain(snapshot.problems.iter().cloned())
            .chain(member.as_ref().and_then(|member| member.standing()))
            .collect();
        for line in news.difference(&told) {
            say(line.clone());
        }
        told = news;
    }
    drop(stop);
    if let Some(exporter) = exporter {
        exporter.finish();
    }
    membership.map(|membership| runtime.block_on(membership)).transpose()?;
    runtime.shutdown_background();
    Ok(())
}

/// Files `job_failed` for the runs whose supervisors died. Returns the runs with no outcome that need no further look.
fn report_lost_runs(context: &Context, snapshot: &Snapshot, judged: &BTreeSet<RunId>) -> BTreeSet<RunId> {
    let unknown = snapshot.jobs.iter().flat_map(|job| &job.runs).filter(|run| !run.is_live && run.outcome.is_none());
    let settled = unknown.filter(|run| judged.contains(&run.run_id) || recorder::report_if_lost(context, &run.id));
    settled.map(|run| run.run_id.clone()).collect()
}
