//! Waits for pages before a process exits. A container ends with its pid 1, and takes every detached sender with it.

use std::time::{Duration, Instant};

use super::{POLL, schedule, send, silencing};
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::view::paging::{Due, Signal};
use crate::log::OrLog;
use crate::process::{self, Inbox};
use crate::store::pages::{self, Spooled};
use crate::store::{Context, clock, watch};

/// The longest wait where the container may end with us. `docker stop` sends KILL 10 s after TERM.
const LONG_WAIT: Duration = Duration::from_secs(7);
/// In that wait, when a page that no route has taken goes to all the other routes at once.
const ALL_ROUTES_AFTER: Duration = Duration::from_secs(5);
/// The longest wait anywhere else, for a page's first attempt. A service manager may end the sender too.
const SHORT_WAIT: Duration = Duration::from_millis(1500);
/// How many processes may stand between pid 1 and us, such as a shell and `timeout` below tini.
const MAX_WRAPPERS: usize = 2;

/// Gives the pages of this process a bounded time to go out. `say` prints one line for the operator.
pub fn finish(say: &dyn Fn(String)) {
    let Some(context) = pages::awaited().filter(|context| !context.config.paging.routes.is_empty()) else { return };
    let (start, is_in_container) = (Instant::now(), may_end_container());
    let limit = if is_in_container { LONG_WAIT } else { SHORT_WAIT };
    let deadline = clock::now() + limit;
    let waiting = || -> Vec<Spooled> {
        Spooled::all(&context.state).filter(|it| is_awaited(context, it, deadline, is_in_container)).collect()
    };
    // A tap or a hook leaves the wait to the supervisor above it.
    let is_outermost = || !process::ancestors().any(|ancestor| ancestor.is_mcpops());
    if is_in_container && is_outermost() {
        leave_silenced(context, say);
    }
    if waiting().is_empty() || !is_outermost() {
        return;
    }
    // A kill may have ended the tap that was about to start the sender.
    pages::start_sender(context).or_log("start a sender");
    // TERM is caught and ignored, since it is what starts the end of a container.
    let Ok(mut inbox) = Inbox::catching(&[process::Signal::TERM, process::Signal::INT]) else { return };
    let mut other_routes = None;
    loop {
        let left = waiting();
        let is_sending = other_routes.iter().flatten().any(|it: &std::thread::JoinHandle<()>| !it.is_finished());
        if left.is_empty() && !is_sending {
            return;
        }
        if start.elapsed() >= limit || inbox.wait(POLL / 4).iter().any(|it| it.signal == process::Signal::INT) {
            for spooled in left.iter().filter(|spooled| is_in_container && !spooled.page.is_delivered()) {
                say(format!("WARNING: no route has taken the page of incident {}", spooled.page.notice.id));
            }
            return;
        }
        if start.elapsed() >= ALL_ROUTES_AFTER {
            other_routes
                .get_or_insert_with(|| left.iter().flat_map(|it| try_other_routes(context, it)).collect::<Vec<_>>());
        }
    }
}

/// Marks the pages that a silence keeps back, so that they are not too old to send when it ends, and says how they
/// will be sent.
fn leave_silenced(context: &Context, say: &dyn Fn(String)) {
    let mut total = 0;
    for spooled in Spooled::all(&context.state).filter(|spooled| !spooled.page.is_delivered()) {
        let schedule = schedule::of(context, &spooled.page);
        if schedule.silence.is_some() {
            total += 1;
            spooled.claim().iter_mut().for_each(|spooled| silencing::note(context, &schedule, spooled, &|_| {}));
        }
    }
    if total > 0 && !watch::is_running(&context.state) {
        let (pages, state) = (count(total, "page"), context.state.path().display());
        say(format!("a silence keeps back {pages}, which a later mcpops will send if {state} is kept"));
    }
}

/// Whether we are pid 1, or so close below it that it may exit when we do.
fn may_end_container() -> bool {
    let mut above = process::ancestors().take(MAX_WRAPPERS + 1);
    // The parent of pid 1 is outside its namespace, and reads as 0.
    process::parent_id() <= 1 || above.any(|ancestor| ancestor.id.pid == 1)
}

fn is_awaited(context: &Context, spooled: &Spooled, deadline: Time, is_in_container: bool) -> bool {
    let page = &spooled.page;
    if !is_in_container {
        let is_fresh = clock::now().since(page.notice.time) < LONG_WAIT;
        return is_fresh && !page.has_result() && !schedule::of(context, page).due.is_empty();
    }
    // One route is enough to reach a person, and a page that none has taken is awaited however far off its retry is.
    let is_wanted = |due: &Due| match due.signal {
        Signal::Trigger => {
            !page.is_delivered() && (due.at <= deadline || clock::now().since(page.notice.time) < LONG_WAIT * 2)
        }
        Signal::Acknowledge | Signal::Resolve => due.at <= deadline,
    };
    schedule::of(context, page).due.iter().any(is_wanted)
}

/// Sends the page on each route that has not been tried. Its sender is busy with a route that does not answer.
fn try_other_routes(context: &Context, spooled: &Spooled) -> Vec<std::thread::JoinHandle<()>> {
    let page = &spooled.page;
    let is_firing = schedule::of(context, page).due.iter().any(|due| due.signal == Signal::Trigger);
    let is_untried = |route: &usize| is_firing && page.attempts.iter().all(|attempt| attempt.route != *route);
    let start = |route| {
        let (context, mut own) = (context.clone(), spooled.reopen()?);
        let due = Due { at: clock::now(), route, signal: Signal::Trigger, is_escalation: false };
        std::thread::Builder::new().spawn(move || send(&context, &mut own, due, &|_| {})).ok()
    };
    (0..context.config.paging.routes.len()).filter(is_untried).filter_map(start).collect()
}
