//! The one place that decides whether a page is due, and on which route.

use super::{agent, silencing};
use crate::config::Route;
use crate::domain::event::detection::Severity;
use crate::domain::view::paging::{Due, LIFETIME, Page, Signal, Updates};
use crate::domain::view::silence::Silence;
use crate::store::incident_record::Record;
use crate::store::{Context, clock, pages};

pub struct Schedule {
    /// What is still to be sent, and when.
    pub due: Vec<Due>,
    /// Nothing more can ever be sent for this page, so it can leave the spool.
    pub is_finished: bool,
    /// The silence that keeps a page or an escalation back, which is then not in `due`.
    pub silence: Option<Silence>,
}

pub fn of(context: &Context, page: &Page) -> Schedule {
    let (paging, now) = (&context.config.paging, clock::now());
    // A file that cannot be read leaves the incident open.
    let record = Record::read(context, &page.notice.id).ok();
    let status = record.as_ref().map_or(Signal::Trigger, Record::status);
    let routes: Vec<Updates> = paging.routes.iter().map(Route::updates).collect();
    let mut due = pages::unsent(context, page, status);
    // Only pages are silenced. A route that was paged still hears of an acknowledgement or a resolution.
    if status == Signal::Trigger
        && !due.is_empty()
        && let Some(silence) = silencing::covering(context, &page.notice.id)
    {
        return Schedule { due: Vec::new(), is_finished: false, silence: Some(silence) };
    }
    if status == Signal::Trigger && page.attempts.is_empty() {
        let first_at = agent::settled_by(context, &page.notice, record.as_ref());
        due.iter_mut().for_each(|due| due.at = due.at.max(first_at.unwrap_or(due.at)));
    }
    // Where sessions share an incident, or its record cannot be written, only the spool keeps it from being paged
    // again. A warning may yet become critical.
    let is_needed = page.notice.is_shared
        || record.is_none()
        || page.notice.severity < Severity::Critical
        || routes.iter().enumerate().any(|(route, updates)| page.is_told(route, *updates, Signal::Resolve));
    let is_over = status == Signal::Resolve || record.is_none() && now.since(page.notice.time) >= LIFETIME;
    Schedule { is_finished: due.is_empty() && !routes.is_empty() && (is_over || !is_needed), due, silence: None }
}
