//! Works through the spool of pages. Any number of processes may do so at once, since each page is claimed.

mod agent;
mod at_exit;
mod commands;
mod message;
mod routes;
mod schedule;
mod silencing;

use std::time::{Duration, Instant};

pub use self::at_exit::finish;
pub use self::message::{Message, TEST_CATEGORY};
pub use self::routes::deliver;
use crate::domain::view::paging::{Attempt, Delivery, Due, Signal};
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::pages::Spooled;
use crate::store::resolution::MCPOPS;
use crate::store::{Context, clock};

const POLL: Duration = Duration::from_millis(100);
/// After this, a detached sender leaves its retries to `watch` or to the next sender.
const SENDER_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// How many pages one sender works on at a time.
const MAX_AT_ONCE: usize = 16;

/// The work of a detached sender. It sends what is due and stays for retries. Later escalations are left to `watch`.
pub fn send_spooled(context: &Context) {
    send_due(context);
    while let Some(context) = silencing::wait_for_ends(context) {
        send_due(&context);
    }
}

fn send_due(context: &Context) {
    let start = Instant::now();
    let may_go_on = || start.elapsed() < SENDER_LIFETIME && context.state.path().exists();
    let see_through = |mut spooled: Spooled| {
        advance(context, &mut spooled, &|_| {});
        while has_work(context, &spooled) && may_go_on() {
            std::thread::sleep(POLL);
            advance(context, &mut spooled, &|_| {});
        }
    };
    // The spool is read again afterwards, since the sender of a resolution may have found its page claimed by this one.
    while may_go_on() {
        let mut waiting: Vec<Spooled> = Spooled::all(&context.state).filter(|it| has_work(context, it)).collect();
        // The newest page goes first, since this process was started for it.
        waiting.sort_by_key(|spooled| std::cmp::Reverse(spooled.page.notice.time));
        let claimed: Vec<Spooled> = waiting.into_iter().filter_map(Spooled::claim).take(MAX_AT_ONCE).collect();
        if claimed.is_empty() {
            return sweep_finished(context);
        }
        // Each page has a thread, so that a route that does not answer one delays no other.
        std::thread::scope(|scope| claimed.into_iter().for_each(|spooled| _ = scope.spawn(|| see_through(spooled))));
        std::thread::sleep(POLL);
    }
}

/// One pass over the pages that nobody else is sending.
pub fn sweep(context: &Context, say: &dyn Fn(String)) {
    let is_ready = |spooled: &Spooled| {
        let schedule = schedule::of(context, &spooled.page);
        schedule.is_finished
            || silencing::is_news(&schedule, spooled)
            || schedule.due.iter().any(|due| due.at <= clock::now())
    };
    for mut spooled in Spooled::all(&context.state).filter(is_ready).filter_map(Spooled::claim) {
        advance(context, &mut spooled, say);
    }
}

fn sweep_finished(context: &Context) {
    let is_finished = |spooled: &Spooled| schedule::of(context, &spooled.page).is_finished;
    let claimed = Spooled::all(&context.state).filter(is_finished).filter_map(Spooled::claim);
    claimed.filter(is_finished).for_each(|spooled| spooled.remove());
}

fn has_work(context: &Context, spooled: &Spooled) -> bool {
    let schedule = schedule::of(context, &spooled.page);
    silencing::is_news(&schedule, spooled)
        || schedule.due.iter().any(|due| !due.is_escalation || due.at <= clock::now())
}

/// Sends all that is due of a claimed page. Its messages go out one after another, so a resolution never overtakes its
/// trigger.
fn advance(context: &Context, spooled: &mut Spooled, say: &dyn Fn(String)) {
    loop {
        spooled.refresh();
        let schedule = schedule::of(context, &spooled.page);
        match schedule.due.iter().find(|due| due.at <= clock::now()) {
            Some(due) => send(context, spooled, *due, say),
            None if schedule.is_finished => return spooled.remove(),
            None => return silencing::note(context, &schedule, spooled, say),
        }
    }
}

fn send(context: &Context, spooled: &mut Spooled, due: Due, say: &dyn Fn(String)) {
    let route = &context.config.paging.routes[due.route];
    let message = Message::new(context, &spooled.page.notice, due.signal, due.is_escalation);
    let attempt = |result| Attempt { at: clock::now(), route: due.route, signal: due.signal, result };
    spooled.add(attempt(Delivery::Started)).or_log("record the start of a page");
    let result = deliver(route, &message);
    let is_same = |known: &Attempt| (known.route, known.signal, &known.result) == (due.route, due.signal, &result);
    let name = format!("route {} ({})", due.route + 1, route.kind());
    let news = match &result {
        _ if due.signal != Signal::Trigger || spooled.page.attempts.iter().any(is_same) => None,
        Delivery::Started => None,
        Delivery::Sent if due.is_escalation => Some(format!("nobody acknowledged, so escalated to {name}")),
        Delivery::Sent => Some(format!("paged {name}")),
        Delivery::Rejected(cause) => Some(format!("{name} rejected the page: {cause}")),
        Delivery::Failed { cause, .. } => Some(format!("{name} failed, and will be tried again: {cause}")),
    };
    let (id, is_sent) = (&message.notice.id, result == Delivery::Sent);
    if let Some(news) = news {
        say(format!("{id}: {news}"));
        Record::update(context, id, |record| record.log(MCPOPS, &news)).or_log("add a page to an incident's timeline");
    }
    tracing::debug!(incident = %id, route = due.route + 1, signal = ?due.signal, is_sent, "tried a page");
    if spooled.add(attempt(result)).is_err() && is_sent {
        spooled.remove();
    }
}
