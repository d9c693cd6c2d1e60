//! The fields of the rows that the lists show.

use super::Field::{self, Bytes, Count, Dollars, Names, Prose, Span, Tools};
use super::Filterable;
use crate::domain::event::RunOutcome;
use crate::domain::event::hook::Activity;
use crate::domain::event::tenancy::Tenancy;
use crate::domain::view::audit::AuditedAction;
use crate::domain::view::incident::Incident;
use crate::domain::view::jobs::JobView;
use crate::domain::view::roster::Tenant;
use crate::domain::view::servers::ServerView;
use crate::domain::view::summary::Summary;
use crate::domain::view::traffic::{Entry, Item};

impl Filterable for Summary {
    const FIELDS: &'static [(&'static str, Field<Summary>)] = &[
        ("session", Names(|session| session.id.as_str().rsplit('/').take(1).chain([session.id.as_str()]).collect())),
        ("job", Names(|session| vec![session.job.as_str()])),
        ("run_id", Names(|session| vec![session.run_id.as_str()])),
        ("outcome", Names(|session| session.outcome.map(RunOutcome::as_str).into_iter().collect())),
        ("tenant", Names(|session| session.tenant.iter().map(|tenant| tenant.as_str()).collect())),
        ("parent", Names(|session| session.parent.iter().flat_map(|run| run.as_str().rsplit('/').next()).collect())),
        ("project", Names(|session| session.project.as_deref().into_iter().collect())),
        ("title", Prose(|session| session.title.as_deref().into_iter().collect())),
        ("status", Names(statuses)),
        ("activity", Names(|session| session.activity.map(Activity::as_str).into_iter().collect())),
        ("coverage", Names(|session| vec![session.coverage.as_str()])),
        ("program", Names(|session| session.program.as_deref().into_iter().collect())),
        ("machine", Names(|session| vec![session.machine.as_str()])),
        ("server", Names(|session| session.servers.iter().map(|server| server.as_str()).collect())),
        ("tool", Tools(|session| session.tools.iter().map(|(used, _)| (&*used.server, &*used.tool)).collect())),
        ("detection", Names(|session| session.findings.iter().map(|found| found.detection.kind.as_str()).collect())),
        ("cost", Dollars(|session| session.with_jobs().cost.map(|cost| cost.amount))),
        ("burn", Dollars(|session| session.with_jobs().burn.map(|burn| burn.amount))),
        ("calls", Count(|session| Some(session.with_jobs().iterations))),
        ("builtin_calls", Count(|session| Some(session.with_jobs().builtin_calls))),
        ("errors", Count(|session| Some(session.errors_in_window.len() as u64))),
        ("age", Span(|session, now| Some(now.since(session.started_at)))),
        ("idle", Span(|session, now| Some(now.since(session.with_jobs().active_at)))),
    ];
}

fn statuses(session: &Summary) -> Vec<&str> {
    let error = (!session.errors_in_window.is_empty()).then_some("error");
    [session.status(), session.state.as_str()].into_iter().chain(error).collect()
}

impl Filterable for Entry {
    const FIELDS: &'static [(&'static str, Field<Entry>)] = &[
        ("server", Names(|entry| vec![entry.server()])),
        ("tool", Tools(|entry| vec![(entry.server(), entry.name())])),
        ("status", Names(|entry| entry.status().into_iter().collect())),
        ("type", Names(|entry| vec![type_of(entry)])),
        ("tenant", Names(tenant_of)),
        ("check", Names(|entry| entry.tenancy().map(Tenancy::as_str).into_iter().collect())),
        ("request", Prose(|entry| entry.request.as_deref().into_iter().collect())),
        ("reply", Prose(|entry| entry.response.as_deref().into_iter().collect())),
        ("cost", Dollars(|entry| if let Item::Turn(turn) = &entry.item { Some(turn.cost) } else { None })),
        ("latency", Span(Entry::elapsed)),
        ("size", Bytes(Entry::size)),
        ("age", Span(|entry, now| Some(now.since(entry.at)))),
    ];
}

fn type_of(entry: &Entry) -> &'static str {
    match entry.item {
        Item::Call(..) => "call",
        Item::Note(_) => "note",
        Item::Turn(_) => "turn",
        Item::ModelError(_) => "model_error",
    }
}

fn tenant_of(entry: &Entry) -> Vec<&str> {
    match &entry.item {
        Item::Call(call, _) => call.tenant.iter().map(|tenant| tenant.as_str()).collect(),
        _ => Vec::new(),
    }
}

impl Filterable for Incident {
    const FIELDS: &'static [(&'static str, Field<Incident>)] = &[
        ("id", Names(|incident| vec![incident.id.as_str()])),
        ("title", Prose(|incident| vec![incident.title.as_str()])),
        ("severity", Names(|incident| vec![incident.severity.as_str(), incident.level().as_str()])),
        (
            "status",
            Names(|incident| {
                let open = (!incident.ours && incident.is_open()).then_some("open");
                incident.silenced_until.map(|_| "silenced").into_iter().chain(open).chain([&*incident.status]).collect()
            }),
        ),
        ("category", Names(|incident| incident.category.as_deref().into_iter().collect())),
        ("session", Names(Incident::session_names)),
        ("job", Names(jobs_of)),
        ("server", Names(|incident| incident.server.as_deref().into_iter().collect())),
        ("tenant", Names(tenants_of)),
        ("machine", Names(|incident| incident.machine.iter().map(|machine| machine.as_str()).collect())),
        ("age", Span(|incident, now| incident.time.map(|time| now.since(time)))),
    ];
}

fn jobs_of(incident: &Incident) -> Vec<&str> {
    let shared = incident.sessions.iter().filter_map(|hit| Some(hit.job.as_ref()?.as_str()));
    incident.job.as_deref().into_iter().chain(shared).collect()
}

fn tenants_of(incident: &Incident) -> Vec<&str> {
    let shared = incident.sessions.iter().filter_map(|hit| Some(hit.tenant.as_ref()?.as_str()));
    incident.tenant.as_deref().into_iter().chain(shared).chain(incident.aliases.iter().map(|it| it.as_str())).collect()
}

impl Filterable for ServerView {
    const FIELDS: &'static [(&'static str, Field<ServerView>)] = &[
        ("server", Names(|server| vec![server.name.as_str()])),
        ("status", Names(|server| vec![server.status().0])),
        ("version", Names(|server| server.version.as_deref().into_iter().collect())),
        ("protocol", Names(|server| server.protocol.as_deref().into_iter().collect())),
        ("calls", Count(|server| Some(server.used.calls))),
        ("errors", Count(|server| Some(server.used.errors))),
        ("latency", Span(|server, _| server.used.latency(95))),
    ];
}

impl Filterable for JobView {
    const FIELDS: &'static [(&'static str, Field<JobView>)] = &[
        ("job", Names(|job| job.name.as_str().rsplit('/').take(1).chain([job.name.as_str()]).collect())),
        ("tenant", Names(|job| job.tenant.iter().map(|tenant| tenant.as_str()).collect())),
        ("status", Names(|job| vec![job.status().0])),
        ("outcome", Names(|job| job.last_outcome().map(RunOutcome::as_str).into_iter().collect())),
        ("machine", Names(|job| job.name.as_str().split_once('/').map(|(machine, _)| machine).into_iter().collect())),
        ("cost", Dollars(JobView::last_cost)),
        ("calls", Count(|job| Some(job.last_run()?.calls))),
        ("duration", Span(|job, _| Some(job.last_run()?.duration))),
        ("age", Span(|job, now| Some(now.since(job.runs.last()?.started_at)))),
    ];
}

impl Filterable for Tenant {
    const FIELDS: &'static [(&'static str, Field<Tenant>)] = &[
        (
            "tenant",
            Names(|tenant| [&tenant.id].into_iter().chain(&tenant.standing.aliases).map(|id| id.as_str()).collect()),
        ),
        ("status", Names(|tenant| vec![tenant.status()])),
        ("cost", Dollars(|tenant| tenant.cost.map(|cost| cost.amount))),
        ("sessions", Count(|tenant| Some(tenant.sessions.len() as u64))),
        ("idle", Span(|tenant, now| Some(now.since(tenant.active_at?)))),
    ];
}

impl Filterable for AuditedAction {
    const FIELDS: &'static [(&'static str, Field<AuditedAction>)] = &[
        ("who", Names(|audited| audited.who.split(' ').filter(|word| *word != "as").collect())),
        ("action", Names(|audited| vec![audited.action.as_str()])),
        ("target", Names(|audited| vec![audited.target.as_str()])),
        ("status", Names(|audited| vec![audited.status()])),
        ("machine", Names(|audited| vec![audited.machine.as_str()])),
        ("detail", Prose(|audited| vec![audited.detail()])),
        ("reason", Prose(|audited| audited.reason.as_deref().into_iter().collect())),
        ("age", Span(|audited, now| Some(now.since(audited.time)))),
    ];
}
