//! When a page is due on which route. Routes are tried in order, until somebody acknowledges.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::domain::event::detection::Severity;
use crate::domain::id::Name;
use crate::domain::time::{Time, rfc3339};

/// After this many failures the next route is paged too, while this one is still tried.
const FAILURES_BEFORE_NEXT: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// No page is sent after this long, since it would only confuse its reader.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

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
    Sent,
    /// The route refused the page, and trying again would not help.
    Rejected(String),
    Failed {
        cause: String,
        retry_after_ms: Option<u64>,
    },
}

#[derive(Clone, Debug)]
pub struct Page {
    pub notice: Notice,
    pub attempts: Vec<Attempt>,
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
    /// What is still to be sent, and when. `keeps_state` says of each route whether it is told of acknowledgements and
    /// resolutions.
    pub fn schedule(&self, status: Signal, keeps_state: &[bool], escalate_after: Duration, now: Time) -> Vec<Due> {
        let mut due = Vec::new();
        let mut turn = Some((self.notice.time.min(now), false));
        for (route, keeps_state) in keeps_state.iter().enumerate() {
            let triggers = self.tried(route, Signal::Trigger);
            if status == Signal::Trigger && now.since(self.notice.time) < LIFETIME {
                let (at, is_escalation) = match (next_try(&triggers), turn) {
                    (Some(Some(retry)), _) => (Some(retry), false),
                    (Some(None), _) | (None, None) => (None, false),
                    (None, Some((at, is_escalation))) => (Some(at), is_escalation),
                };
                due.extend(at.map(|at| Due { at, route, signal: Signal::Trigger, is_escalation }));
            } else if status != Signal::Trigger
                && *keeps_state
                && triggers.iter().any(|attempt| attempt.result == Delivery::Sent)
            {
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
    let Delivery::Failed { retry_after_ms, .. } = last.result else { return Some(None) };
    let backoff = Duration::from_secs(1 << (attempts.len() - 1).min(16));
    Some(Some(
        last.at
            + retry_after_ms.map_or(backoff, Duration::from_millis).clamp(Duration::from_millis(100), LONGEST_PAUSE),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: Delivery = Delivery::Failed { cause: String::new(), retry_after_ms: None };

    /// Each attempt and each result is (second, route).
    fn due(severity: Severity, status: Signal, attempts: &[(i64, usize, Delivery)]) -> Vec<(i64, usize)> {
        let (id, title, category, machine, symptom, advice) = Default::default();
        let notice = Notice {
            id,
            title,
            time: Time(0),
            severity,
            category,
            machine,
            session: None,
            server: None,
            tool: None,
            tenant: None,
            symptom,
            advice,
        };
        let attempt = |(second, route, result): &(i64, usize, Delivery)| Attempt {
            at: Time(second * 1000),
            route: *route,
            signal: Signal::Trigger,
            result: result.clone(),
        };
        let page = Page { notice, attempts: attempts.iter().map(attempt).collect() };
        let schedule = page.schedule(status, &[false, true, false], Duration::from_secs(600), Time(9_000));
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
}
