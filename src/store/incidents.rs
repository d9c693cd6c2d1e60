//! Filing our own incidents: Markdown with front matter, holding facts and no payloads.
//!
//! An incident's id follows from its fault, so however many processes meet the fault, one of them files it. That one
//! also leaves the notice, adds to the learnings and spools the page.

use std::io;
use std::path::PathBuf;

use super::incident_record::{REMEDIATION, ROOT_CAUSE, Record, TIMELINE};
use super::{Context, audit, clock, files, learnings, pages, resolution};
use crate::config::ConfigError;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::policy::Response;
use crate::domain::id::{self, Fingerprint, SessionId};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::view::paging::{Notice, Signal};
use crate::log::OrLog;
use crate::process;

pub const NOT_YET_KNOWN: &str = "Not recorded yet.";

pub fn path_of(context: &Context, id: &str) -> PathBuf {
    context.incidents_dir().join(format!("{id}.md"))
}

/// Files an incident, unless it exists. `trigger` is what caused it, and `response` is what mcpops did about it.
pub fn file(context: &Context, notice: &Notice, trigger: &str, response: &str) -> io::Result<()> {
    let mut text = "---\n".to_owned();
    // JSON is valid YAML, and keeps each value on one line whatever it holds.
    for (key, value) in serde_json::to_value(notice)?.as_object().into_iter().flatten() {
        if !value.is_null() && !["symptom", "advice"].contains(&key.as_str()) {
            text += &format!("{key}: {value}\n");
        }
    }
    let Notice { id, title, time, symptom, advice, .. } = notice;
    text += &format!("status: \"open\"\n---\n\n# {title}\n");
    let detected = format!("- {} mcpops: detected", time.rfc3339());
    let sections = [
        ("Symptom", symptom.as_str()),
        ("Trigger", trigger),
        ("Response", response),
        ("Next step", advice),
        (ROOT_CAUSE, NOT_YET_KNOWN),
        (REMEDIATION, NOT_YET_KNOWN),
        (TIMELINE, &detected),
    ];
    text.extend(sections.map(|(heading, body)| format!("\n## {heading}\n\n{body}\n")));

    let path = path_of(context, id);
    let filed = files::create_once(&path, text.as_bytes());
    if matches!(filed, Ok(false)) {
        return Ok(());
    }
    // Each step runs even if another failed, so that an unwritable folder cannot silence the pager.
    let paged = pages::spool(context, notice);
    let notice_text =
        format!("{title}\n\n{symptom}\n\nRecord: {}\nAcknowledge with: mcpops incidents ack {id}\n", path.display());
    let noticed = files::replace(&notice_path(context, id), notice_text.as_bytes());
    let server = notice.server.as_ref().filter(|_| !is_about_tenants(&notice.category));
    let learned = server.map_or(Ok(()), |server| {
        learnings::add(context, server, notice.tool.as_deref(), &format!("{}: {symptom}", notice.category))
    });
    filed.and(paged).and(noticed).and(learned)
}

/// Whether incidents of this category name tenants. Those stay out of the learnings, which every tenant's agents see.
pub fn is_about_tenants(category: &str) -> bool {
    [Kind::TenantMismatch, Kind::RetiredTenant].iter().any(|kind| kind.as_str() == category)
}

fn notice_path(context: &Context, id: &str) -> PathBuf {
    context.inbox_dir().join(format!("{id}.txt"))
}

pub fn clear_notice(context: &Context, id: &str) {
    _ = std::fs::remove_file(notice_path(context, id));
}

/// The id of a detection's incident. It depends only on the journal, so any process can find the file.
pub fn id_of(session: &Session, at: Time, fault: &Detection) -> String {
    if fault.is_shared {
        return shared_id(fault.kind, &fault.key);
    }
    let tag = session.opening.run.and(Fingerprint::of(&fault.key)).0 & 0xff_ffff;
    format!("{}-{}-{tag:06x}", at.utc().format("%Y%m%d-%H%M%S"), fault.kind.as_str().replace('_', "-"))
}

fn shared_id(kind: Kind, key: &str) -> String {
    format!("{}-{:010x}", kind.as_str().replace('_', "-"), Fingerprint::of(key).0 >> 24)
}

/// The ids of the incidents that a session's faults have, to pass to [`resolution::cure`].
pub fn ids_of(context: &Context, session: &Session, is_wanted: impl Fn(&Detection) -> bool) -> Vec<String> {
    let wanted = session.detections.iter().filter(|(_, fault)| is_wanted(fault));
    wanted.map(|(at, fault)| id_of(session, *at, fault)).filter(|id| path_of(context, id).exists()).collect()
}

/// What the incident of a fault outside any one session says, beside its detection.
#[derive(Default)]
pub struct Standalone<'a> {
    /// What has the fault, such as a job or a budget. It starts the title.
    pub subject: &'a str,
    pub job: Option<&'a str>,
    pub tenant: Option<&'a str>,
    /// How the fault was found.
    pub trigger: &'a str,
    /// What mcpops does about it.
    pub response: &'a str,
}

/// Files and pages the incident of a fault that belongs to no one session. Returns its id.
///
/// The fault's `kind` and `key` identify the incident, so any number of calls file one. A session's detection that has
/// the same two, and `is_shared`, joins it. It is filed again only after [`cure_standalone`].
pub fn file_standalone(context: &Context, fault: &Detection, about: &Standalone<'_>) -> io::Result<String> {
    let Detection { server, tool, severity, message, advice, .. } = fault.clone();
    let (id, title) = (shared_id(fault.kind, &fault.key), format!("{}: {}", about.subject, fault.headline()));
    let tenant = about.tenant.map(id::name);
    let notice = Notice { server, tool, severity, tenant, ..notice(id, title, fault.kind.as_str(), message, advice) };
    file(context, &notice, about.trigger, about.response).map(|()| notice.id)
}

/// Resolves the incident that [`file_standalone`] filed with this kind and key, if it is open.
pub fn cure_standalone(context: &Context, kind: Kind, key: &str, proof: &str) -> io::Result<bool> {
    resolution::cure(context, &shared_id(kind, key), proof)
}

pub fn path_for(context: &Context, session: &Session, at: Time, fault: &Detection) -> PathBuf {
    path_of(context, &id_of(session, at, fault))
}

/// A notice of a fault that belongs to no session.
pub fn notice(id: String, title: String, category: &str, symptom: String, advice: String) -> Notice {
    let (time, severity, category, machine) = (clock::now(), Severity::Critical, category.into(), process::machine());
    Notice {
        id,
        title,
        time,
        severity,
        category,
        machine,
        session: None,
        server: None,
        tool: None,
        tenant: None,
        symptom,
        advice,
    }
}

pub fn file_detection(
    context: &Context,
    id: &SessionId,
    session: &Session,
    at: Time,
    fault: &Detection,
) -> io::Result<()> {
    if !fault.is_incident() {
        return Ok(());
    }
    let notice = Notice {
        time: at,
        severity: fault.severity,
        session: Some(id.as_str().into()),
        server: fault.server.clone(),
        tool: fault.tool.clone(),
        tenant: session.opening.tenant.as_ref().map(|tenant| id::name(tenant.as_str())),
        ..notice(
            id_of(session, at, fault),
            format!("{id}: {}", fault.headline()),
            fault.kind.as_str(),
            fault.message.clone(),
            fault.advice_for(id),
        )
    };
    let response = match fault.response {
        Response::Off | Response::Alert => "An alert only: traffic goes on",
        Response::Refuse => "Further requests are refused",
        Response::Kill if session.ended.is_some() => "None was needed: the agent had exited",
        Response::Kill => "The session is killed",
    };
    file(context, &notice, &trigger(session, fault), &format!("{response} (profile `{}`).", session.policy().profile))
}

fn trigger(session: &Session, fault: &Detection) -> String {
    let agent = session.opening.program.as_ref().map_or("The agent".to_owned(), |program| format!("`{program}`"));
    let action = match (&fault.server, &fault.tool, &session.progress.latest) {
        (Some(server), Some(tool), _) => format!("called {server}/{tool}"),
        (Some(server), None, None) => return format!("It showed in the traffic of {server}."),
        (_, _, Some(latest)) => format!("had last called {}", latest.tool),
        _ => "made a request".to_owned(),
    };
    let started = session.opened_at.unwrap_or(session.active_at).rfc3339();
    format!("{agent} {action}. It had made {} since it started at {started}.", count(session.iterations, "tool call"))
}

/// Files the incident of a fault that a pre-flight found, outside any session. Returns its path.
pub fn file_server_fault(context: &Context, fault: &Detection) -> io::Result<PathBuf> {
    let Detection { server, tool, severity, message, advice, .. } = fault.clone();
    let title = format!("{}: {}", server.as_deref().unwrap_or_default(), fault.headline());
    let notice = Notice {
        server,
        tool,
        severity,
        ..notice(shared_id(fault.kind, &fault.key), title, fault.kind.as_str(), message, advice)
    };
    file(context, &notice, "A pre-flight checked the server.", "The pre-flight reported it.")?;
    Ok(path_of(context, &notice.id))
}

/// Files one incident for each config error, however many taps meet it.
pub fn file_config_error(context: &Context, error: &ConfigError, fallback: &str) -> io::Result<()> {
    let id = format!("config-{:08x}", Fingerprint::of(error.to_string()).0 >> 32);
    let notice = notice(
        id,
        format!("the config does not load: {error}"),
        "config",
        error.to_string(),
        "Mend the config.".to_owned(),
    );
    file(
        context,
        &notice,
        "The config was read.",
        &format!("Taps relay on {fallback}, and `mcpops run` starts nothing."),
    )
}

/// Adds what was done to a session to the timeline of each of its incidents that is not resolved.
pub fn log_action(context: &Context, session: &Session, action: &audit::Entry) {
    let who = action.guard.as_ref().map_or(action.person().to_string(), |guard| format!("the {guard} guard"));
    let reason = action.reason.as_ref().map(|reason| format!(" Reason: {reason}")).unwrap_or_default();
    for id in session.detections.iter().map(|(at, fault)| id_of(session, *at, fault)) {
        if Record::read(context, &id).is_ok_and(|record| record.status() != Signal::Resolve) {
            Record::update(context, &id, |record| {
                record.log(&who, &format!("{}: {}{reason}", action.action, action.detail))
            })
            .or_log("add an action to an incident's timeline");
        }
    }
}

/// Points a session's incidents at its new id, so that none seems to be about the run that took the old one.
pub fn follow_rename(context: &Context, session: &Session, old: &SessionId, new: &SessionId) {
    for (at, fault) in session.detections.iter().filter(|(_, fault)| !fault.is_shared) {
        _ = Record::update(context, &id_of(session, *at, fault), |record| {
            if record.field("session").as_deref() == Some(old.as_str()) {
                record.set("session", new.as_str());
                record.set("title", record.field("title").unwrap_or_default().replacen(old.as_str(), new.as_str(), 1));
            }
        });
    }
}
