//! The metrics. Every label is from a closed set but `server`, which is capped, and none names a session or a tenant.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::domain::detection::Severity;
use crate::domain::id::{Name, SessionId};
use crate::domain::snapshot::{Cost, Snapshot};
use crate::domain::summary::{Coverage, State, Summary};
use crate::domain::time::Time;
use crate::fleet::member::Member;
use crate::store::clock;

const MAX_SERVERS: usize = 50;
const OTHER_SERVERS: &str = "(other)";

type Labels = Vec<(&'static str, String)>;
/// A counter's name, and its one label if it has one.
type Series = (&'static str, Option<(&'static str, Name)>);

const COUNTERS: [(&str, &str); 8] = [
    ("tool_calls", "Tool calls admitted"),
    ("errors", "Tool and model errors"),
    ("cost_dollars", "Model spending, as far as it is known"),
    ("tokens", "Model tokens"),
    ("kills", "Sessions killed"),
    ("dropped_records", "Records that could not be written or read"),
    ("server_calls", "Tool calls that a server answered or died on"),
    ("server_errors", "Those of them that failed"),
];

pub struct Figures {
    tally: Mutex<Tally>,
    member: Option<Arc<Member>>,
}

struct Tally {
    since: Time,
    snapshot: Arc<Snapshot>,
    /// Each run's highest figures so far. Sums over the sessions would fall when one is removed or repriced.
    counted: HashMap<(SessionId, Time), Counted>,
    totals: BTreeMap<Series, f64>,
    /// The first ones seen, which keep their labels.
    servers: Vec<Name>,
}

struct Counted {
    summary: Arc<Summary>,
    highest: BTreeMap<Series, f64>,
}

impl Figures {
    pub fn new(member: Option<Arc<Member>>) -> Figures {
        let plain = ["tool_calls", "errors", "cost_dollars", "dropped_records"].map(|name| (name, None));
        let kills = ["guard", "operator"].map(|by| ("kills", Some(("by", by.into()))));
        let totals = plain.into_iter().chain(kills).map(|series| (series, 0.0)).collect();
        let tally = Tally {
            since: clock::now(),
            snapshot: Arc::default(),
            counted: HashMap::new(),
            totals,
            servers: Vec::new(),
        };
        Figures { tally: Mutex::new(tally), member }
    }

    pub fn note(&self, snapshot: &Arc<Snapshot>) {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner).note(snapshot);
    }

    pub(super) fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("mcpops");
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, help) in COUNTERS {
            let totals = tally.totals.iter().filter(|((series, _), _)| *series == name);
            let labels =
                |label: &Option<(_, Name)>| label.iter().map(|(key, value)| (*key, value.to_string())).collect();
            counter(&mut registry, name, help, totals.map(|((_, label), total)| (labels(label), *total)));
        }
        let snapshot = tally.snapshot.clone();
        // Before the first snapshot nothing is known, and a zero would say that all is well.
        if snapshot.now != Time::default() {
            sessions(&mut registry, &snapshot);
            trouble(&mut registry, &snapshot);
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
        registry
    }
}

impl Tally {
    fn note(&mut self, snapshot: &Arc<Snapshot>) {
        let (mut earlier, since) = (std::mem::take(&mut self.counted), self.since);
        for summary in snapshot.sessions.iter().filter(|session| session.is_live || session.active_at >= since) {
            let run = (summary.id.clone(), summary.started_at);
            let mut highest = match earlier.remove(&run) {
                Some(same) if Arc::ptr_eq(&same.summary, summary) => {
                    self.counted.insert(run, same);
                    continue;
                }
                Some(counted) => counted.highest,
                // What it did before `watch` started is not news, and neither is a past run under a new id.
                None if summary.started_at < since || self.was_renamed(summary) => self.series_of(summary),
                None => BTreeMap::new(),
            };
            for (series, value) in self.series_of(summary) {
                let before = highest.entry(series.clone()).or_default();
                *self.totals.entry(series).or_default() += (value - *before).max(0.0);
                *before = before.max(value);
            }
            self.counted.insert(run, Counted { summary: summary.clone(), highest });
        }
        self.snapshot = snapshot.clone();
    }

    /// `run --session` moves the last run of that id to `ID.N`.
    fn was_renamed(&self, summary: &Summary) -> bool {
        let stem = summary.id.as_str().rsplit_once('.').map(|(stem, _)| stem);
        self.snapshot.sessions.iter().any(|it| it.started_at == summary.started_at && Some(it.id.as_str()) == stem)
    }

    fn series_of(&mut self, session: &Summary) -> BTreeMap<Series, f64> {
        let mut all = BTreeMap::from([
            (("tool_calls", None), session.iterations as f64),
            (("errors", None), session.errors as f64),
            (("cost_dollars", None), session.cost.map_or(0.0, |cost| cost.amount.dollars())),
            (("dropped_records", None), session.dropped_records as f64),
        ]);
        let mut add = |name, label, value: u64| *all.entry((name, Some(label))).or_default() += value as f64;
        if let Some(used) = session.tokens {
            let kinds = ["input", "output", "cache_read", "cache_write"].into_iter();
            let amounts = [used.input, used.output, used.cache_read, used.cache_write];
            kinds.zip(amounts).for_each(|(kind, amount)| add("tokens", ("kind", kind.into()), amount));
        }
        if let Some(actor) = &session.killed_by {
            let by = if matches!(actor, crate::domain::event::Actor::Guard(_)) { "guard" } else { "operator" };
            add("kills", ("by", by.into()), 1);
        }
        for (server, used) in &session.server_use {
            add("server_calls", ("server", self.label_of(server)), used.calls);
            add("server_errors", ("server", self.label_of(server)), used.errors);
        }
        all
    }

    fn label_of(&mut self, server: &Name) -> Name {
        if self.servers.len() < MAX_SERVERS && !self.servers.contains(server) {
            self.servers.push(server.clone());
        }
        if self.servers.contains(server) { server.clone() } else { OTHER_SERVERS.into() }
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
    gauge(registry, "detections", "Detections that hold in live sessions", faults);
    let open = || snapshot.incidents.iter().filter(|incident| incident.is_open());
    let by_severity = |is_counted: fn(&str) -> bool| {
        [Severity::Info, Severity::Warning, Severity::Critical].map(|severity| {
            let total = open().filter(|incident| incident.level() == severity && is_counted(&incident.status)).count();
            (vec![("severity", severity.as_str().to_owned())], total as f64)
        })
    };
    gauge(registry, "incidents_open", "Open incidents", by_severity(|_| true));
    let unacknowledged = by_severity(|status| status != "acknowledged");
    gauge(registry, "incidents_unacknowledged", "Open incidents that nobody has taken", unacknowledged);
    gauge(registry, "problems", "Things that cannot be read or watched", only(snapshot.problems.len() as f64));
}

fn only(value: f64) -> Option<(Labels, f64)> {
    Some((Labels::new(), value))
}

/// Values with the same labels add up.
fn gauge(registry: &mut Registry, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
    registry.register(name, help, family);
}

fn counter(registry: &mut Registry, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
    let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
    registry.register(name, help, family);
}
