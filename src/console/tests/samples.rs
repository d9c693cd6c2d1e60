//! Snapshots and plans for the console's tests.

use std::sync::Arc;
use std::time::Duration;

use crate::domain::event::contract::{Change, Impact};
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::health::Headroom;
use crate::domain::event::policy::{Policy, Response};
use crate::domain::event::usage::{ErrorClass, ModelError, Source};
use crate::domain::event::{self, Actor, Call, Images, Reply};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::money::Usd;
use crate::domain::state::servers::ServerUse;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::controls::Controls;
use crate::domain::view::cost::Cost;
use crate::domain::view::detail::{SessionDetail, Trend};
use crate::domain::view::incident::Incident;
use crate::domain::view::machine::{Machine, Silence};
use crate::domain::view::plan::{Consent, Line, Outcome, Plan, Request};
use crate::domain::view::servers::ServerView;
use crate::domain::view::snapshot::Snapshot;
use crate::domain::view::standing::Standing;
use crate::domain::view::summary::{Coverage, Finding, Outside, State, Summary};
use crate::domain::view::traffic::{Entry, Item};

const NOW: Time = Time(1_780_315_471_000);

fn ago(seconds: u64) -> Time {
    NOW - Duration::from_secs(seconds)
}

fn cost(dollars: f64, is_estimate: bool) -> Option<Cost> {
    Some(Cost { amount: Usd::from_dollars(dollars).unwrap(), is_estimate })
}

pub fn session(id: &str) -> Summary {
    let outside = Outside { machine: "worker-1".into(), is_live: true, ..Outside::default() };
    Summary {
        program: Some("claude".into()),
        coverage: Coverage::Supervised,
        controls: Controls { mcp_calls: true, processes: true, ..Controls::default() },
        policy: Policy::unattended(),
        has_cost_source: true,
        started_at: ago(300),
        active_at: ago(3),
        ..Summary::new(id.parse().unwrap(), &Session::default(), &outside)
    }
}

fn finding(kind: Kind, message: &str, evidence: Option<EntryId>) -> Vec<Finding> {
    let detection = Detection::critical(kind, Response::Alert, message.to_owned(), "Fix the cause, then run it again.");
    vec![Finding { at: ago(19), active: true, detection: Detection { evidence, ..detection } }]
}

fn sessions() -> Vec<Summary> {
    let poison = "the model API rejects an image in every request (4 × 400); \
        the image came from stitch/get_screen_image, call 9 (image/png, 88 KB)";
    vec![
        Summary {
            tenant: "acme".parse().ok(),
            servers: vec!["stitch".into()],
            iterations: 9,
            cost: cost(0.31, false),
            burn: cost(0.0, false),
            errors_in_window: [9, 4, 3, 2].map(ago).into(),
            errors: 4,
            findings: finding(Kind::ImageCorruption, poison, Some(EntryId(6))),
            ..session("design-mockups")
        },
        Summary {
            iterations: 25,
            cost: cost(0.44, false),
            burn: cost(0.44, false),
            findings: finding(Kind::IterationCap, "made 25 tool calls and asked for more; the cap is 25", None),
            ..session("intel-scrape")
        },
        Summary {
            tenant: "東京商事".parse().ok(),
            iterations: 2,
            coverage: Coverage::Tapped,
            controls: Controls { mcp_calls: true, ..Controls::default() },
            ..session("週次-refresh")
        },
        Summary {
            policy: Policy::interactive(),
            iterations: 148,
            cost: cost(3.87, true),
            burn: cost(0.09, true),
            errors_in_window: vec![ago(20)],
            ..session("api-refactor")
        },
        Summary {
            state: State::Killed,
            is_live: false,
            killed_by: Some(Actor::Guard(Kind::CostCeiling)),
            iterations: 17,
            cost: cost(0.52, false),
            ..session("nightly-report")
        },
    ]
}

fn call(id: u64, tool: &str, reply: Option<Reply>, response: Option<&str>) -> Entry {
    let call = Call {
        id: EntryId(id),
        server: "stitch".into(),
        name: tool.into(),
        role: event::Role::Tool,
        size: 112,
        arguments: Fingerprint(1),
        tenant: None,
        read_only: true,
        ..Call::default()
    };
    Entry {
        id: EntryId(id),
        at: ago(30 - id),
        item: Item::Call(call, reply),
        request: Some(r#"{"screen":"home"}"#.to_owned()),
        response: response.map(str::to_owned),
    }
}

fn rejection(id: u64) -> Entry {
    let error = ModelError {
        id: EntryId(id),
        model: "claude-sonnet".into(),
        status: Some(400),
        class: ErrorClass::ImageCorruption,
        fingerprint: Fingerprint(7),
        source: Source::Meter,
        latency_ms: Some(90),
        retry: false,
        gave_up: false,
        account: Default::default(),
    };
    let response = Some("Could not process image".to_owned());
    Entry { id: EntryId(id), at: ago(30 - id), item: Item::ModelError(error), request: None, response }
}

fn traffic() -> Vec<Entry> {
    let reply = |id, micros, size| Reply { size, ..Reply::without_result(EntryId(id), event::Outcome::Ok, micros) };
    let images = Some(Images { count: 1, replaced: 0, media_type: "image/png".into(), bytes: 88_000 });
    let code = r#"{"content":[{"type":"text","text":"<main>Welcome</main>"}],"isError":false}"#;
    let mut entries = vec![
        call(1, "get_screen_code", Some(reply(1, 412_000, 9_000)), Some(code)),
        call(2, "get_screen_image", Some(Reply { images, ..reply(2, 1_300_000, 118_000) }), None),
    ];
    entries.extend((3..=6).map(rejection));
    entries.push(call(7, "list_screens", None, None));
    entries
}

fn incidents() -> Vec<Incident> {
    let ours = Incident {
        job: None,
        silenced_until: None,
        aliases: Vec::new(),
        machine: None,
        key: Default::default(),
        id: "design-mockups-1".into(),
        title: "design-mockups: conversation poisoned by an image".into(),
        time: Some(ago(19)),
        severity: "critical".into(),
        status: "open".into(),
        category: Some("image_corruption".into()),
        session: Some("design-mockups".into()),
        server: Some("stitch".into()),
        tenant: Some("acme".into()),
        path: "/home/ana/.local/state/mcpops/incidents/design-mockups-1.md".into(),
        recovery_seconds: None,
        sessions: Vec::new(),
        session_count: 1,
        ours: true,
        body: "## Symptom\n\nThe model API rejects an image in every request.\n".into(),
    };
    let theirs = Incident {
        id: "OPS-41".into(),
        title: "Scraper pool is short of workers".into(),
        time: Some(ago(170)),
        severity: "sev2".into(),
        session: Some("intel-scrape".into()),
        path: "/srv/ops/incidents/41.md".into(),
        ours: false,
        ..ours.clone()
    };
    vec![ours, theirs]
}

pub fn empty() -> Snapshot {
    Snapshot { now: NOW, user: "ana".into(), state_dir: "/home/ana/.local/state/mcpops".into(), ..Snapshot::default() }
}

pub fn busy() -> Snapshot {
    Snapshot {
        sessions: sessions().into_iter().map(Arc::new).collect(),
        incidents: Arc::new(incidents()),
        traffic: Some(("design-mockups".parse().unwrap(), Arc::new(traffic()))),
        tenants: ["acme", "client_a", "client_ab"].map(|tenant| tenant.parse().unwrap()).into(),
        spent_today: cost(14.2, true),
        ..empty()
    }
}

fn detail() -> SessionDetail {
    let mut trend = Trend::default();
    for (seconds, step) in [280, 240, 200, 160, 120, 80, 50, 30, 10].into_iter().zip(1..) {
        trend.calls.note(ago(seconds), step);
        trend.cost.note(ago(seconds), 310_000_000 * step / 9);
    }
    [9, 4, 3, 2].into_iter().zip(1..).for_each(|(seconds, total)| trend.errors.note(ago(seconds), total));
    let processes =
        [(0, "pid 410  mcpops run -- claude -p"), (1, "pid 411  claude -p"), (2, "pid 430  node stitch.js")];
    let processes = processes.map(|(depth, words)| (depth, words.to_owned())).into();
    SessionDetail { session: "design-mockups".parse().unwrap(), trend: Arc::new(trend), processes, story: None }
}

fn servers() -> Vec<ServerView> {
    let mut used = ServerUse::default();
    (1..=40).for_each(|call| used.count(&Reply::without_result(EntryId(call), event::Outcome::Ok, call * 20_000)));
    used.count(&Reply::without_result(EntryId(41), event::Outcome::Lost, 0));
    let change = |impact, field: &str, what: &str| Change {
        impact,
        tool: "get_screen_code".into(),
        field: field.into(),
        what: what.into(),
        is_membership: false,
    };
    let stitch = ServerView {
        name: "stitch".into(),
        can_preflight: true,
        version: Some("2.4.0".into()),
        protocol: Some("2025-11-25".into()),
        used,
        auth_ok_at: Some(ago(400)),
        headroom: Some(Headroom {
            remaining: 7,
            limit: Some(60),
            resets_at: Some(NOW + Duration::from_secs(20)),
            seen_at: ago(2),
        }),
        drift: vec![
            change(Impact::Breaking, "input.screen", "was removed"),
            change(Impact::Additive, "input.theme", "is new"),
        ],
        ..ServerView::default()
    };
    vec![stitch, ServerView { name: "site".into(), ..ServerView::default() }]
}

fn audit() -> Vec<AuditedAction> {
    let purge = AuditedAction {
        number: 1,
        time: ago(900),
        who: "ana".into(),
        machine: "worker-1".into(),
        action: "purge".into(),
        target: "client_a".into(),
        reason: Some("contract ended".into()),
        intent: Some("Purge client_a?".into()),
        outcome: Some((true, "Purged client_a: 30 entries, verified gone.".into())),
    };
    let (action, target, intent) = ("kill".into(), "nightly-report".into(), Some("spent $0.52".into()));
    let who = "cost_ceiling guard".into();
    let kill = AuditedAction {
        number: 3,
        time: ago(3),
        who,
        action,
        target,
        intent,
        reason: None,
        outcome: None,
        ..purge.clone()
    };
    vec![purge, kill]
}

/// The busy machine, and one that has gone silent.
pub fn fleet() -> Snapshot {
    let machine = |name: &str, silence| Machine {
        id: name.parse().unwrap(),
        heard_at: ago(95),
        silence,
        takes_actions: true,
        has_twin: false,
        version: None,
        live_sessions: 0,
        burn: None,
        purges: None,
    };
    let (heard, silent, busy) = (machine("worker-1", None), machine("worker-2", Some(Silence::Unexplained)), busy());
    let lost = session("nightly").on(&silent.id).silenced(silent.heard_at);
    let live =
        busy.sessions.iter().filter(|session| session.is_live).map(|session| Summary::clone(session).on(&heard.id));
    let incidents = busy.incidents.iter().map(|it| Incident { machine: Some(heard.id.clone()), ..it.clone() });
    Snapshot {
        sessions: live.chain([lost]).map(Arc::new).collect(),
        incidents: Arc::new(incidents.collect()),
        problems: Vec::from_iter(silent.staleness(busy.now)),
        machines: Some(Arc::new([heard, silent].map(|machine| (machine.id.clone(), machine)).into())),
        ..busy
    }
}

/// A snapshot with content for every view.
pub fn full() -> Snapshot {
    let standing = Standing { aliases: vec!["client_ab".parse().unwrap()], retired: Some((ago(900), "ana".into())) };
    let mut snapshot = Snapshot {
        servers: Arc::new(servers()),
        standings: [("client_a".parse().unwrap(), standing)].into(),
        detail: Some(Arc::new(detail())),
        audit: Arc::new(audit()),
        ..busy()
    };
    Arc::make_mut(&mut snapshot.sessions[0]).blocked.insert("site/publish".into());
    snapshot
}

pub fn plan(mut request: Request) -> Plan {
    if let Request::Recover { without, .. } = &mut request {
        without.get_or_insert(crate::domain::event::Without::ImageTools);
    }
    let (consent, items) = match &request {
        Request::Purge { tenant, .. } => (Consent::Typed(tenant.to_string()), 30),
        Request::Recover { task: None, .. } => (Consent::Task, 1),
        _ => (Consent::Yes, 3),
    };
    let mut lines = vec![Line::Text("This affects:".into())];
    lines.extend((1..=items).map(|number| Line::Item(format!("item {number}"))));
    lines.push(Line::Warning("it cannot be undone.".into()));
    let title = format!("Really {} {}?", request.verb(), request.target());
    Plan { request, target: Fingerprint(1), title, lines, consent }
}

pub fn outcome(verified: bool, summary: &str) -> Outcome {
    Outcome::new(verified, summary.into(), vec![Line::Item("one detail".into())])
}
