//! Whether an incident would reach a person.

use super::{Finding, Setup};
use crate::config::Route;
use crate::domain::text::count;
use crate::domain::view::paging::{Delivery, Signal};
use crate::store::pages::Spooled;
use crate::store::watch;

pub fn routes(setup: &Setup) -> Vec<Finding> {
    let (context, routes) = (&setup.context, &setup.context.config.paging.routes);
    if routes.is_empty() {
        return vec![Finding::ok("routes", "none; incidents show in the console and the inbox only")];
    }
    let kinds: Vec<&str> = routes.iter().map(Route::kind).collect();
    let mut findings =
        vec![Finding::ok("routes", format_args!("{}; `mcpops doctor --test-page` tries them", kinds.join(", then ")))];
    let is_unsent = |spooled: &Spooled| {
        let mut triggers = spooled.page.attempts.iter().filter(|attempt| attempt.signal == Signal::Trigger).peekable();
        triggers.peek().is_some() && triggers.all(|attempt| attempt.result != Delivery::Sent)
    };
    let unsent = Spooled::all(&context.state).filter(is_unsent).count() as u64;
    if unsent > 0 {
        findings.push(Finding::fail(
            "spool",
            format_args!("{} reached nobody so far", count(unsent, "page")),
            "see the incident's timeline for the cause",
        ));
    }
    findings
}

pub fn watcher(setup: &Setup) -> Vec<Finding> {
    match watch::missed(&setup.context) {
        Some(missed) => vec![Finding::warn(
            "mcpops watch",
            format_args!("it is not running, so {missed}"),
            "run it as a service; deploy/mcpops-watch@.service is a systemd unit for it",
        )],
        None if watch::is_running(&setup.context.state) => vec![Finding::ok("mcpops watch", "it is running")],
        None => Vec::new(),
    }
}
