//! `watch`: what an open console would see to, and the timers of pages, with nobody there.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context as _;

use super::paging;
use crate::domain::snapshot::Snapshot;
use crate::feed::{Filing, Live};
use crate::process::{Inbox, Signal};
use crate::store::{self, Context};

const TICK: Duration = Duration::from_millis(250);

/// Runs until it is told to end. `say` prints one line for the log.
pub fn run(context: &Context, say: fn(String)) -> anyhow::Result<()> {
    let state = context.state.path().display();
    let claim = store::watch::claim(&context.state).with_context(|| format!("cannot write in {state}"))?;
    let _claim = claim.with_context(|| format!("another `mcpops watch` already runs for {state}"))?;
    let mut inbox = Inbox::catching(&[Signal::TERM, Signal::INT, Signal::HUP])?;

    let latest: Arc<Mutex<Option<Snapshot>>> = Arc::default();
    let feed = latest.clone();
    // The feed also files the incidents of sessions that only their transcript shows.
    let _live = Live::start(context, Filing::Incidents, move |snapshot| {
        *feed.lock().unwrap_or_else(PoisonError::into_inner) = Some(snapshot)
    });
    let pager = context.clone();
    // A slow pager must not delay the rest.
    std::thread::spawn(move || {
        loop {
            paging::sweep(&pager, &say);
            std::thread::sleep(TICK);
        }
    });
    say(format!("watching {state}"));

    let mut told = BTreeSet::new();
    while inbox.wait(TICK).is_empty() {
        let Some(snapshot) = latest.lock().unwrap_or_else(PoisonError::into_inner).take() else { continue };
        let open = snapshot.incidents.iter().filter(|incident| incident.is_open());
        let news: BTreeSet<String> = open
            .map(|incident| format!("{} incident {}: {}", incident.severity, incident.id, incident.title))
            .chain(snapshot.problems)
            .collect();
        news.difference(&told).cloned().for_each(say);
        told = news;
    }
    Ok(())
}
