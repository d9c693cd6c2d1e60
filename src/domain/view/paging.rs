//! When a page is due on which route. Routes are tried in order, until somebody acknowledges.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cost::Cost;
use crate::domain::event::detection::Severity;
use crate::domain::event::policy::Response;
use crate::domain::id::{Name, RunId};
use crate::domain::time::{Time, rfc3339};

/// After this many failures the next route is paged too, while this one is still tried.
const FAILURES_BEFORE_NEXT: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// No page is sent this long after its fault or the end of its silence, since it would only confuse its reader.
pub const LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The content of a page. It holds no payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub id: String,
    pub title: String,
    #[serde(with = "rfc3339")]
    pub time: Time,
    pub severity: Severity,
    pub category: Name,
    pub machine: Name,
    pub session: Option<Name>,
    pub server: Option<Name>,
    pub tool: Option<Name>,
    pub tenant: Option<Name>,
    pub symptom: String,
    pub advice: String,
    pub job: Option<Name>,
    pub run_id: Option<RunId>,
    /// What the session had spent by the time of the fault.
    pub cost: Option<Cost>,
    pub error_class: Option<Name>,
    pub error_code: Option<Name>,
    /// The traffic entry whose excerpt is the error's text, in decimal.
    pub error_entry: Option<Name>,
    /// What the guard does about the fault.
    pub response: Option<Response>,
    /// Any number of sessions may meet the fault.
    #[serde(rename = "shared", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}

impl Notice {
    pub fn new(id: String, title: String, time: Time, severity: Severity, category: Name) -> Notice {
        let (machine, session, server, tool, tenant, symptom, advice) = Default::default();
        let (job, run_id, cost, error_class, error_code, error_entry, response, is_shared) = Default::default();
        Notice {
            id,
            title,
            time,
            severity,
            category,
            machine,
            session,
            server,
            tool,
            tenant,
            symptom,
            advice,
            job,
            run_id,
            cost,
            error_class,
            error_code,
            error_entry,
            response,
            is_shared,
        }
    }
}

/// What a route is told after it was paged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Updates {
    None,
    Resolution,
    /// It keeps an alert for each incident, and ignores news of one that it does not have.
    All,
}

/// An incident's status, and the message that tells a route of it. The variants are in the order in which they happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Trigger,
    Acknowledge,
    Resolve,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub at: Time,
    pub route: usize,
    pub signal: Signal,
    pub result: Delivery,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// Recorded before a request is made. If no result follows, the sender died while it waited for the answer.
    Started,
    Sent,
    /// The route refused the page, and trying again would not help.
    Rejected(String),
    Failed {
        cause: String,
        retry_after_ms: Option<u64>,
        /// The request went out and no answer came, so the route may have it.
        #[serde(default)]
        is_unanswered: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Page {
    pub notice: Notice,
    pub attempts: Vec<Attempt>,
    /// The attempts that were made while the incident was only a warning.
    pub earlier: Vec<Attempt>,
    /// The latest end of a silence that kept the page back.
    pub silenced_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    pub at: Time,
    pub route: usize,
    pub signal: Signal,
    /// The page is sent only if nobody has acknowledged the incident by then.
    pub is_escalation: bool,
}

impl Page {
    pub fn new(notice: Notice) -> Page {
        Page { notice, attempts: Vec::new(), earlier: Vec::new(), silenced_until: None }
    }

    /// Starts the page again with a notice of higher severity. Any other notice is ignored.
    pub fn raise(&mut self, notice: Notice) {
        if notice.severity > self.notice.severity {
            self.notice = notice;
            self.earlier.append(&mut self.attempts);
        }
    }

    /// Adds an attempt. A result takes the place of its start, and so stays with the notice that it was made for.
    pub fn add(&mut self, attempt: Attempt) {
        let is_start = |known: &&mut Attempt| {
            (known.route, known.signal, &known.result) == (attempt.route, attempt.signal, &Delivery::Started)
        };
        let start = self.earlier.iter_mut().chain(&mut self.attempts).rev().find(is_start);
        match start.filter(|_| attempt.result != Delivery::Started) {
            Some(start) => *start = attempt,
            None => self.attempts.push(attempt),
        }
    }

    /// Whether the route is to be told of this status, since it may have been paged.
    pub fn is_told(&self, route: usize, updates: Updates, status: Signal) -> bool {
        let may_have_arrived = |attempt: &Attempt| match attempt.result {
            Delivery::Started | Delivery::Sent => true,
            Delivery::Failed { is_unanswered, .. } => is_unanswered || updates == Updates::All,
            Delivery::Rejected(_) => false,
        };
        let is_trigger = |attempt: &&Attempt| (attempt.route, attempt.signal) == (route, Signal::Trigger);
        (updates == Updates::All || updates == Updates::Resolution && status == Signal::Resolve)
            && self.earlier.iter().chain(&self.attempts).filter(is_trigger).any(may_have_arrived)
    }

    /// Whether any attempt has ended, well or badly.
    pub fn has_result(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.result != Delivery::Started)
    }

    /// Whether any route has taken the page.
    pub fn is_delivered(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.signal == Signal::Trigger && attempt.result == Delivery::Sent)
    }

    /// What is still to be sent, and when. `routes` has what each route is told after it was paged.
    pub fn schedule(&self, status: Signal, routes: &[Updates], escalate_after: Duration, now: Time) -> Vec<Due> {
        let mut due = Vec::new();
        let mut turn = Some((self.notice.time.min(now), false));
        for (route, updates) in routes.iter().enumerate() {
            let triggers = self.tried(route, Signal::Trigger);
            if status == Signal::Trigger
                && now.since(self.notice.time.max(self.silenced_until.unwrap_or_default())) < LIFETIME
            {
                let (at, is_escalation) = match (next_try(&triggers), turn) {
                    (Some(Some(retry)), _) => (Some(retry), false),
                    (Some(None), _) | (None, None) => (None, false),
                    (None, Some((at, is_escalation))) => (Some(at), is_escalation),
                };
                due.extend(at.map(|at| Due { at, route, signal: Signal::Trigger, is_escalation }));
            } else if status != Signal::Trigger && self.is_told(route, *updates, status) {
                let tried = self.tried(route, status);
                let at = next_try(&tried)
                    .unwrap_or(Some(now))
                    .filter(|_| tried.first().is_none_or(|first| now.since(first.at) < LIFETIME));
                due.extend(at.map(|at| Due { at, route, signal: status, is_escalation: false }));
            }
            turn = self.turn_after(&triggers, escalate_after);
        }
        due
    }

    /// When the route after this one is paged, and whether that is an escalation.
    fn turn_after(&self, triggers: &[&Attempt], escalate_after: Duration) -> Option<(Time, bool)> {
        let last = triggers.last()?;
        let given_up = triggers.get(FAILURES_BEFORE_NEXT - 1).filter(|attempt| attempt.result != Delivery::Sent);
        match (given_up, &last.result) {
            (Some(attempt), _) => Some((attempt.at, false)),
            (None, Delivery::Rejected(_)) => Some((last.at, false)),
            (None, _) => (self.notice.severity == Severity::Critical).then(|| (triggers[0].at + escalate_after, true)),
        }
    }

    fn tried(&self, route: usize, signal: Signal) -> Vec<&Attempt> {
        self.attempts.iter().filter(|attempt| (attempt.route, attempt.signal) == (route, signal)).collect()
    }
}

/// The time of the next retry: `None` before the first attempt, and `Some(None)` once there is nothing more to try.
fn next_try(attempts: &[&Attempt]) -> Option<Option<Time>> {
    let last = attempts.last()?;
    let retry_after_ms = match last.result {
        Delivery::Failed { retry_after_ms, .. } => retry_after_ms,
        Delivery::Started => None,
        Delivery::Sent | Delivery::Rejected(_) => return Some(None),
    };
    let backoff = Duration::from_secs(1 << (attempts.len() - 1).min(16));
    Some(Some(
        last.at
            + retry_after_ms.map_or(backoff, Duration::from_millis).clamp(Duration::from_millis(100), LONGEST_PAUSE),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: Delivery = Delivery::Failed { cause: String::new(), retry_after_ms: None, is_unanswered: false };

    /// Each attempt and each result is (second, route).
    fn due(severity: Severity, status: Signal, attempts: &[(i64, usize, Delivery)]) -> Vec<(i64, usize)> {
        let notice = Notice::new(String::new(), String::new(), Time(0), severity, Name::default());
        let attempt = |(second, route, result): &(i64, usize, Delivery)| Attempt {
            at: Time(second * 1000),
            route: *route,
            signal: Signal::Trigger,
            result: result.clone(),
        };
        let page = Page { attempts: attempts.iter().map(attempt).collect(), ..Page::new(notice) };
        let routes = [Updates::None, Updates::All, Updates::Resolution];
        let schedule = page.schedule(status, &routes, Duration::from_secs(600), Time(9_000));
        schedule.iter().map(|due| (due.at.0 / 1000, due.route)).collect()
    }

    #[test]
    fn only_a_critical_page_that_nobody_acknowledges_escalates() {
        let sent = [(0, 0, Delivery::Sent)];
        assert_eq!(due(Severity::Critical, Signal::Trigger, &[]), [(0, 0)]);
        assert_eq!(due(Severity::Critical, Signal::Trigger, &sent), [(600, 1)]);
        assert_eq!(due(Severity::Critical, Signal::Acknowledge, &sent), []);
        assert_eq!(due(Severity::Warning, Signal::Trigger, &sent), []);
    }

    #[test]
    fn a_failing_route_backs_off_and_hands_on() {
        assert_eq!(due(Severity::Warning, Signal::Trigger, &[(0, 0, FAILED), (1, 0, FAILED)]), [(3, 0)]);
        assert_eq!(
            due(Severity::Warning, Signal::Trigger, &[(0, 0, FAILED), (1, 0, FAILED), (3, 0, FAILED)]),
            [(7, 0), (3, 1)]
        );
        assert_eq!(due(Severity::Warning, Signal::Trigger, &[(2, 0, Delivery::Rejected(String::new()))]), [(2, 1)]);
    }

    #[test]
    fn only_a_route_that_keeps_state_and_was_paged_hears_of_the_end() {
        assert_eq!(
            due(Severity::Critical, Signal::Resolve, &[(0, 0, Delivery::Sent), (5, 1, Delivery::Sent)]),
            [(9, 1)]
        );
        assert_eq!(due(Severity::Critical, Signal::Resolve, &[(0, 0, Delivery::Sent)]), []);
    }

    #[test]
    fn a_resolution_goes_to_each_route_that_may_have_the_page() {
        let unanswered = Delivery::Failed { cause: String::new(), retry_after_ms: None, is_unanswered: true };
        let told = |route, result| !due(Severity::Critical, Signal::Resolve, &[(0, route, result)]).is_empty();
        let results = [Delivery::Sent, Delivery::Started, unanswered, FAILED, Delivery::Rejected(String::new())];
        assert_eq!(results.clone().map(|result| told(1, result)), [true, true, true, true, false]);
        assert_eq!(results.map(|result| told(2, result)), [true, true, true, false, false]);
        assert_eq!(due(Severity::Critical, Signal::Acknowledge, &[(0, 2, Delivery::Sent)]), []);
    }
}
