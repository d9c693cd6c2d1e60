//! Snapshots and plans for the console's tests.

use std::sync::Arc;
use std::time::Duration;

use crate::domain::detection::{Detection, Kind};
use crate::domain::event::{self, Actor, Call, Images, Reply};
use crate::domain::id::{EntryId, Fingerprint};
use crate::domain::incident::Incident;
use crate::domain::money::Usd;
use crate::domain::plan::{Consent, Line, Outcome, Plan, Request};
use crate::domain::policy::{Policy, Response};
use crate::domain::session::Session;
use crate::domain::snapshot::{Cost, Snapshot};
use crate::domain::summary::{Coverage, Finding, Outside, State, Summary};
use crate::domain::time::Time;
use crate::domain::traffic::{Entry, Item};
use crate::domain::usage::{ErrorClass, ModelError, Source};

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
        policy: Policy::unattended(),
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

pub fn plan(request: Request) -> Plan {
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
    Outcome { verified, summary: summary.into(), lines: vec![Line::Item("one detail".into())], started: None }
}
