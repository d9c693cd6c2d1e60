//! Whether an incident would reach a person.

use super::{Finding, Setup};
use crate::config::Route;
use crate::domain::text::count;
use crate::domain::view::paging::{Delivery, Signal};
use crate::export::paging;
use crate::store::pages::Spooled;
use crate::store::{Context, clock, incidents, watch};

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
        triggers.peek().is_some()
            && spooled.page.has_result()
            && triggers.all(|attempt| attempt.result != Delivery::Sent)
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

/// Sends a test page on every route.
pub fn test_pages(context: &Context) -> Vec<Finding> {
    let (symptom, advice) = ("Someone ran `mcpops doctor --test-page`.".to_owned(), "Nothing is wrong.".to_owned());
    let notice = incidents::notice(
        format!("test-{}", clock::now().0),
        "a test page from mcpops".to_owned(),
        paging::TEST_CATEGORY,
        symptom,
        advice,
    );
    let try_route = |(index, route): (usize, &Route)| {
        let name = format!("route {} ({})", index + 1, route.kind());
        match paging::deliver(route, &paging::Message::new(context, &notice, Signal::Trigger, false)) {
            Delivery::Sent | Delivery::Started => Finding::ok(name, "it took the test page"),
            Delivery::Rejected(cause) | Delivery::Failed { cause, .. } => {
                Finding::fail(name, cause, "check its address and its key")
            }
        }
    };
    let findings = match &context.config.paging.routes[..] {
        [] => {
            vec![Finding::fail("test page", "there is no route to send it on", "add [[paging.routes]] to the config")]
        }
        routes => routes.iter().enumerate().map(try_route).collect(),
    };
    findings.into_iter().map(|finding| Finding { check: "paging", ..finding }).collect()
}
