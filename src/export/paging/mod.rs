//! Works through the spool of pages. Any number of processes may do so at once, since each page is claimed.

mod routes;

use std::time::{Duration, Instant};

pub use self::routes::deliver;
use crate::config::Route;
use crate::domain::view::paging::{Attempt, Delivery, Due, Signal};
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::pages::Spooled;
use crate::store::{Context, clock};

const POLL: Duration = Duration::from_millis(100);
/// After this, a detached sender leaves its retries to `watch` or to the next sender.
const SENDER_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// The work of a detached sender. It sends what is due and stays for retries. Later escalations are left to `watch`.
pub fn send_spooled(context: &Context) {
    let start = Instant::now();
    let mut claimed: Vec<Spooled> =
        Spooled::all(&context.state).filter(|spooled| has_work(context, spooled)).filter_map(Spooled::claim).collect();
    // The newest page goes first, since this process was started for it.
    claimed.reverse();
    while !claimed.is_empty() && start.elapsed() < SENDER_LIFETIME && context.state.path().exists() {
        claimed.retain_mut(|spooled| {
            advance(context, spooled, &|_| {});
            has_work(context, spooled)
        });
        std::thread::sleep(if claimed.is_empty() { Duration::ZERO } else { POLL });
    }
}

/// One pass over the pages that nobody else is sending.
pub fn sweep(context: &Context, say: &dyn Fn(String)) {
    for mut spooled in Spooled::all(&context.state).filter_map(Spooled::claim) {
        advance(context, &mut spooled, say);
    }
}

fn has_work(context: &Context, spooled: &Spooled) -> bool {
    schedule(context, spooled).1.iter().any(|due| !due.is_escalation || due.at <= clock::now())
}

fn schedule(context: &Context, spooled: &Spooled) -> (Signal, Vec<Due>) {
    let paging = &context.config.paging;
    // Only a person ends a page: a file that cannot be read leaves it open.
    let status = Record::read(context, &spooled.page.notice.id).map_or(Signal::Trigger, |record| record.status());
    let keeps_state: Vec<bool> = paging.routes.iter().map(|route| matches!(route, Route::PagerDuty { .. })).collect();
    (
        status,
        spooled.page.schedule(status, &keeps_state, Duration::from_secs(paging.escalate_after_seconds), clock::now()),
    )
}

fn advance(context: &Context, spooled: &mut Spooled, say: &dyn Fn(String)) {
    let routes = &context.config.paging.routes;
    loop {
        let (status, schedule) = schedule(context, spooled);
        let Some(due) = schedule.iter().find(|due| due.at <= clock::now()) else {
            let awaits_resolution = status != Signal::Resolve
                && spooled
                    .page
                    .attempts
                    .iter()
                    .any(|attempt| matches!(routes.get(attempt.route), Some(Route::PagerDuty { .. })));
            if schedule.is_empty() && !awaits_resolution && !routes.is_empty() {
                spooled.remove();
            }
            return;
        };
        let (route, notice) = (&routes[due.route], &spooled.page.notice);
        let result = deliver(route, notice, due.signal, due.is_escalation);
        let is_news = !spooled
            .page
            .attempts
            .iter()
            .any(|known| (known.route, known.signal, &known.result) == (due.route, due.signal, &result));
        if is_news && due.signal == Signal::Trigger {
            let name = format!("route {} ({})", due.route + 1, route.kind());
            let what = match &result {
                Delivery::Sent if due.is_escalation => format!("nobody acknowledged, so escalated to {name}"),
                Delivery::Sent => format!("paged {name}"),
                Delivery::Rejected(cause) => format!("{name} rejected the page: {cause}"),
                Delivery::Failed { cause, .. } => format!("{name} failed, and will be tried again: {cause}"),
            };
            say(format!("{}: {what}", notice.id));
            Record::update(context, &notice.id, |record| record.log("mcpops", &what))
                .or_log("add a page to an incident's timeline");
        }
        let is_sent = result == Delivery::Sent;
        tracing::debug!(incident = %notice.id, route = due.route + 1, signal = ?due.signal, is_sent, "tried a page");
        if spooled.add(Attempt { at: clock::now(), route: due.route, signal: due.signal, result }).is_err() && is_sent {
            spooled.remove();
        }
    }
}
