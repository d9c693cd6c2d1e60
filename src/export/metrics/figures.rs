//! The metrics. Every label is from a closed set or from the config but `server`, which is capped. None names a
//! session or a tenant.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use super::configured;
use super::families::{Labels, counter, gauge, only};
use super::tally::Tally;
use crate::domain::event::detection::Severity;
use crate::domain::id::Name;
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::domain::view::incident::Incident;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::summary::{Coverage, State, Summary};
use crate::export::traces::Health;
use crate::fleet::member::Member;
use crate::store::clock;

const COUNTERS: [(&str, &str); 9] = [
    ("tool_calls", "Tool calls admitted"),
    ("errors", "Tool and model errors"),
    ("cost_dollars", "Model spending, as far as it is known"),
    ("tokens", "Model tokens"),
    ("kills", "Sessions killed"),
    ("job_runs", "Runs that ended with a known outcome"),
    ("dropped_records", "Records that could not be written or read"),
    ("server_calls", "Tool calls that a server answered, or died during"),
    ("server_errors", "Tool calls to a server that failed"),
];

pub struct Figures {
    tally: Mutex<Tally>,
    member: Option<Arc<Member>>,
    traces: Option<Arc<Health>>,
}

impl Figures {
    pub fn new(member: Option<Arc<Member>>, traces: Option<Arc<Health>>) -> Figures {
        Figures { tally: Mutex::new(Tally::new(clock::now())), member, traces }
    }

    pub fn note(&self, snapshot: &Arc<Snapshot>) {
        self.tally.lock().note(snapshot);
    }

    pub(super) fn registry(&self, scraper: Option<IpAddr>) -> Registry {
        let mut registry = Registry::with_prefix("mcpops");
        let mut tally = self.tally.lock();
        let totals = tally.scrape(scraper);
        for (name, help) in COUNTERS {
            let totals = totals.iter().filter(|((series, _), _)| *series == name);
            let labels =
                |label: &Option<(_, Name)>| label.iter().map(|(key, value)| (*key, value.to_string())).collect();
            counter(&mut registry, name, help, totals.map(|((_, label), total)| (labels(label), *total)));
        }
        let snapshot = tally.snapshot.clone();
        // Before the first snapshot nothing is known, and a zero would say that all is well.
        if snapshot.now != Time::default() {
            sessions(&mut registry, &snapshot);
            trouble(&mut registry, &snapshot);
            configured::jobs(&mut registry, &snapshot.jobs);
            configured::budgets(&mut registry, &snapshot.budgets);
            let failing = snapshot
                .servers
                .iter()
                .map(|server| (vec![("server", tally.label_of(&server.name).into())], f64::from(server.status().1)));
            gauge(&mut registry, "server_failing", "Blocked, denied, drifted or rate-limited", failing);
        }
        let age = clock::now().since(snapshot.now.max(tally.since)).as_secs_f64();
        gauge(&mut registry, "feed_age_seconds", "How old these figures are", only(age));
        if let Some(health) = self.member.as_ref().map(|member| &member.health) {
            let is_current = health.is_current.load(Ordering::Relaxed);
            gauge(
                &mut registry,
                "fleet_current",
                "Whether the fleet has this machine's summaries",
                only(is_current.into()),
            );
            let skipped = [("malformed", &health.malformed), ("newer", &health.newer)]
                .map(|(cause, total)| (vec![("cause", cause.to_owned())], total.load(Ordering::Relaxed) as f64));
            counter(&mut registry, "fleet_skipped_messages", "Requests that could not be read", skipped);
        }
        if let Some(health) = &self.traces {
            let is_failing = health.is_failing.load(Ordering::Relaxed);
            gauge(&mut registry, "traces_failing", "Whether the last export of spans failed", only(is_failing.into()));
            let spans = [("sent", &health.sent), ("rejected", &health.rejected)]
                .map(|(result, total)| (vec![("result", result.to_owned())], total.load(Ordering::Relaxed) as f64));
            counter(&mut registry, "spans", "Spans that the receiver of traces answered for", spans);
        }
        registry
    }
}

fn sessions(registry: &mut Registry, snapshot: &Snapshot) {
    let live = || snapshot.sessions.iter().filter(|session| session.is_live);
    let having = |condition: &dyn Fn(&Summary) -> bool| live().filter(|session| condition(session)).count() as f64;
    let kinds = [State::Running, State::Held, State::Killed].into_iter().flat_map(|state| {
        [Coverage::Supervised, Coverage::Tapped, Coverage::Observed].map(|coverage| {
            let labels = vec![("state", state.as_str().to_owned()), ("coverage", coverage.as_str().to_owned())];
            (labels, having(&|session| (session.state, session.coverage) == (state, coverage)))
        })
    });
    gauge(registry, "sessions", "Live sessions", kinds);
    let mut count = |name, help, condition: fn(&Summary) -> bool| gauge(registry, name, help, only(having(&condition)));
    count("sessions_without_cost", "Live sessions whose cost is unknown", |session| session.cost.is_none());
    count("ceilings_unenforced", "Live sessions with a ceiling that nothing enforces", |it| !it.is_ceiling_enforced());
    count("reviews_pending", "Writes that wait for a person", |session| session.has_pending_review);
    let dollars = |cost: Option<Cost>| cost.map(|cost| (Labels::new(), cost.amount.dollars()));
    gauge(registry, "burn_dollars", "Spent in the last minute; absent while unknown", dollars(snapshot.burn()));
    gauge(
        registry,
        "spent_today_dollars",
        "Spent since local midnight; absent while unknown",
        dollars(snapshot.spent_today),
    );
}

fn trouble(registry: &mut Registry, snapshot: &Snapshot) {
    let running = snapshot.sessions.iter().filter(|session| session.is_live && session.state != State::Killed);
    let faults = running.flat_map(|session| &session.findings).filter(|finding| finding.active).map(|finding| {
        let (kind, severity) = (finding.detection.kind.as_str(), finding.detection.severity.as_str());
        (vec![("kind", kind.to_owned()), ("severity", severity.to_owned())], 1.0)
    });
    gauge(registry, "detections", "Active detections of live sessions", faults);
    let open = || snapshot.incidents.iter().filter(|incident| incident.is_open());
    let by_severity = |is_counted: fn(&Incident) -> bool| {
        [Severity::Info, Severity::Warning, Severity::Critical].map(|severity| {
            let total = open().filter(|incident| incident.level() == severity && is_counted(incident)).count();
            (vec![("severity", severity.as_str().to_owned())], total as f64)
        })
    };
    gauge(registry, "incidents_open", "Open incidents", by_severity(|_| true));
    let unacknowledged = by_severity(|it| it.status != "acknowledged" && it.silenced_until.is_none());
    gauge(
        registry,
        "incidents_unacknowledged",
        "Open incidents that nobody has acknowledged or silenced",
        unacknowledged,
    );
    gauge(
        registry,
        "incidents_silenced",
        "Open incidents that are silenced",
        by_severity(|it| it.silenced_until.is_some()),
    );
    gauge(registry, "silences", "Silences in force", only(snapshot.silences.len() as f64));
    gauge(registry, "problems", "Things that cannot be read or watched", only(snapshot.problems.len() as f64));
}
