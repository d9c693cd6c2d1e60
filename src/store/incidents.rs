//! Our own incidents: Markdown with front matter, holding facts and no payloads.
//!
//! An incident's id follows from its fault's group, so however many processes meet the fault, one of them creates the
//! file. That one also leaves the notice, adds to the learnings and spools the page.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::incident_filing::group_in;
pub use super::incident_filing::{
    Standalone, alone_if_too_late, broken_config, cure_standalone, failed_preflight, file_detection, file_server_fault,
    file_standalone, key_holder,
};
use super::incident_record::{REMEDIATION, ROOT_CAUSE, Record, TIMELINE};
pub use super::incident_series::latest;
use super::incident_series::{self as series, Place, Returns};
use super::resolution::MCPOPS;
use super::{Context, audit, clock, files, hit_log, learnings, pages};
use crate::config::ConfigError;
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::id::{Fingerprint, SessionId};
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::hits::Entry;
use crate::domain::view::paging::{Notice, Signal};
use crate::log::OrLog;
use crate::process;

pub const NOT_YET_KNOWN: &str = "Not recorded yet.";
/// The fields of a notice that the front matter leaves out.
const NOT_IN_FRONT_MATTER: [&str; 4] = ["symptom", "advice", "cost", "response"];

pub fn path_of(context: &Context, id: &str) -> PathBuf {
    context.incidents_dir().join(format!("{id}.md"))
}

/// The sections of an incident that its notice lacks.
pub(super) struct Text<'a> {
    /// What caused the fault.
    pub trigger: &'a str,
    /// What mcpops did about it.
    pub response: &'a str,
}

impl Text<'_> {
    fn sections<'a>(&'a self, notice: &'a Notice) -> [(&'static str, &'a str); 4] {
        [
            ("Symptom", notice.symptom.as_str()),
            ("Trigger", self.trigger),
            ("Response", self.response),
            ("Next step", notice.advice.as_str()),
        ]
    }
}

fn front_matter(notice: &Notice) -> Vec<(String, serde_json::Value)> {
    let serde_json::Value::Object(fields) = serde_json::json!(notice) else { return Vec::new() };
    fields.into_iter().filter(|(key, value)| !value.is_null() && !NOT_IN_FRONT_MATTER.contains(&key.as_str())).collect()
}

/// Files an incident, unless it exists.
pub(super) fn create(context: &Context, place: &Place, notice: &Notice, text: &Text<'_>) -> io::Result<()> {
    let mut file = "---\n".to_owned();
    // JSON is valid YAML, and keeps each value on one line whatever it holds.
    file.extend(front_matter(notice).iter().map(|(key, value)| format!("{key}: {value}\n")));
    let mut detected = format!("- {} {MCPOPS}: detected", notice.time.rfc3339());
    if let Some(words) = series::return_in_words(place) {
        file += &format!("group: \"{}\"\nflaps: {}\n", place.group, place.flaps);
        detected += &format!("; {words}");
    }
    file += &format!("status: \"open\"\n---\n\n# {}\n", notice.title);
    let later = [(ROOT_CAUSE, NOT_YET_KNOWN), (REMEDIATION, NOT_YET_KNOWN), (TIMELINE, detected.as_str())];
    let sections = text.sections(notice).into_iter().chain(later);
    file.extend(sections.map(|(heading, body)| format!("\n## {heading}\n\n{body}\n")));

    match files::create_once(&path_of(context, &notice.id), file.as_bytes()) {
        Ok(false) => Ok(()),
        filed => filed.and(publish(context, notice)),
    }
}

/// Makes a warning's incident that of the critical fault that it has become. It is open again, since whoever
/// acknowledged the warning has not heard of this.
pub(super) fn raise(context: &Context, notice: &Notice, text: &Text<'_>) -> io::Result<()> {
    let is_raised = Record::update(context, &notice.id, |record| {
        let is_milder = record.severity() < notice.severity && record.status() != Signal::Resolve;
        if is_milder {
            record.retitle(&notice.title);
            // It is still the same fault, which began when it did.
            let changed =
                front_matter(notice).into_iter().filter(|(key, _)| !["time", "category"].contains(&key.as_str()));
            changed.for_each(|(key, value)| record.set(&key, value));
            record.set("status", "open");
            text.sections(notice).into_iter().for_each(|(heading, body)| record.add(heading, body));
            record.log(MCPOPS, &format!("became {}: {}", notice.severity.as_str(), notice.category));
        }
        is_milder
    });
    match is_raised {
        Ok(false) => Ok(()),
        raised => raised.and(publish(context, notice)),
    }
}

/// Spools the page, leaves the notice and adds to the learnings. Each step runs even if another failed.
fn publish(context: &Context, notice: &Notice) -> io::Result<()> {
    let Notice { id, title, symptom, .. } = notice;
    let paged = pages::spool(context, notice);
    let path = path_of(context, id);
    let notice_text =
        format!("{title}\n\n{symptom}\n\nRecord: {}\nAcknowledge with: mcpops incidents ack {id}\n", path.display());
    let noticed = files::replace(&notice_path(context, id), notice_text.as_bytes());
    let server = notice.server.as_ref().filter(|_| !is_about_tenants(&notice.category));
    let learned = server.map_or(Ok(()), |server| {
        learnings::add(context, server, notice.tool.as_deref(), &format!("{}: {symptom}", notice.category))
    });
    paged.and(noticed).and(learned)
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

/// The file of the latest incident of a recorded detection's group.
pub fn path_for(context: &Context, session: &Session, recorded: &(Time, Detection)) -> PathBuf {
    path_of(context, &series::latest(context, &group_in(context, session, recorded).id))
}

/// The ids of the incidents of a session's faults, each group's oldest first. Those of a shared fault that were resolved
/// before the session began are left out.
pub fn ids_of(context: &Context, session: &Session, is_wanted: impl Fn(&Detection) -> bool) -> Vec<String> {
    let wanted = session.detections.iter().filter(|(_, fault)| fault.is_incident() && is_wanted(fault));
    let mut groups: Vec<_> = wanted.map(|recorded| group_in(context, session, recorded).id).collect();
    groups.sort();
    groups.dedup();
    let is_earlier = |id: &String| {
        let resolved_at = Record::read(context, id).ok().and_then(|record| record.time("resolved_at"));
        resolved_at.is_some() && resolved_at < session.opened_at
    };
    let newest_first = groups.iter().flat_map(|group| series::all(context, group).take_while(|id| !is_earlier(id)));
    Vec::from_iter(newest_first).into_iter().rev().collect()
}

/// A notice of a fault that belongs to no session.
pub fn notice(id: String, title: String, category: &str, symptom: String, advice: String) -> Notice {
    let (time, severity, category, machine) = (clock::now(), Severity::Critical, category.into(), process::machine());
    Notice { symptom, advice, machine, ..Notice::new(id, title, time, severity, category) }
}

/// Files one incident for each config error, however many taps meet it.
pub fn file_config_error(context: &Context, error: &ConfigError, fallback: &str) -> io::Result<()> {
    let group = format!("config-{:08x}", Fingerprint::of(error.to_string()).0 >> 32);
    let place = series::place(context, &group, clock::now(), None, Returns::AfterResolution);
    let title = format!("the config does not load: {error}");
    let notice = notice(place.id.clone(), title, "config", error.to_string(), "Mend the config.".to_owned());
    let response = format!("Taps relay on {fallback}, and `mcpops run` starts nothing.");
    let filed = create(context, &place, &notice, &Text { trigger: "The config was read.", response: &response });
    let subject = context.config_file().map(Path::to_string_lossy);
    filed.and(subject.map_or(Ok(()), |subject| hit_log::mark(&context.state, &subject, &place.id)))
}

/// Adds what was done to a session to the timeline of each of its incidents that is not resolved.
pub fn log_action(context: &Context, session: &Session, action: &audit::Entry) {
    let who = action.guard.as_ref().map_or(action.person().to_string(), |guard| format!("the {guard} guard"));
    let reason = action.reason.as_ref().map(|reason| format!(" Reason: {reason}")).unwrap_or_default();
    let is_wanted = |record: Record| {
        // The guards of a hundred sessions would bury the timeline of the incident that they share.
        let is_anothers = record.field("shared").is_some() && record.field("session").as_ref() != Some(&action.target);
        record.status() != Signal::Resolve && !(is_anothers && action.guard.is_some())
    };
    for id in ids_of(context, session, |_| true).iter().filter(|id| Record::read(context, id).is_ok_and(is_wanted)) {
        Record::update(context, id, |record| {
            record.log(&who, &format!("{}: {}{reason}", action.action, action.detail))
        })
        .or_log("add an action to an incident's timeline");
    }
}

/// Points a session's incidents at its new id, so that none seems to be about the run that took the old one.
pub fn follow_rename(context: &Context, session: &Session, old: &SessionId, new: &SessionId) {
    let run_id = session.run_id(old);
    let is_about_it = |record: &Record| {
        record.field("session").as_deref() == Some(old.as_str())
            && record.field("run_id").is_none_or(|run| run == run_id.as_str())
    };
    for id in &ids_of(context, session, |_| true) {
        if hit_log::read(&context.state, id).sessions().iter().any(|hit| hit.run_id == run_id) {
            let renamed = Entry::Renamed { run_id: run_id.clone(), session: new.clone() };
            hit_log::append(&context.state, id, &renamed).or_log("log a session's new id");
            touch(context, id);
        }
        if Record::read(context, id).is_ok_and(|record| is_about_it(&record)) {
            let follow = |record: &mut Record| {
                record.set("session", new.as_str());
                if let Some(rest) = record.field("title").unwrap_or_default().strip_prefix(&format!("{old}: ")) {
                    record.set("title", format!("{new}: {rest}"));
                }
            };
            Record::update(context, id, follow).or_log("give an incident its session's new id");
        }
    }
}

/// Marks an incident's file as changed, since only then does a console read its log again.
pub(super) fn touch(context: &Context, id: &str) {
    let touched = std::fs::File::open(path_of(context, id)).and_then(|file| file.set_modified(SystemTime::now()));
    touched.or_log("mark an incident as changed");
}
