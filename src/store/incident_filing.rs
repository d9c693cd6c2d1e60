//! Turns a fault into a new incident, or adds it to the one that its group has.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::hit_log;
use super::incident_series::{self as series, Place, Returns};
use super::incidents::{Text, create, notice, path_of, raise, touch};
use crate::domain::engine::grouping;
use crate::domain::event::Identity;
use crate::domain::event::NotStarted;
use crate::domain::event::detection::{Detection, Kind};
use crate::domain::event::group::{Group, SharedFault, Target};
use crate::domain::event::policy::Response;
use crate::domain::id::{self, Name, SessionId};
use crate::domain::state::session::Session;
use crate::domain::text::count;
use crate::domain::time::Time;
use crate::domain::view::cost::Cost;
use crate::domain::view::hits::{Entry, Hit};
use crate::domain::view::incident::Affected;
use crate::domain::view::paging::{Notice, Signal};
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::{Context, clock, job_incidents, pages, resolution};

/// How often a session that keeps meeting a shared fault logs that it does.
const HIT_INTERVAL: Duration = Duration::from_secs(60);

/// The name of the session's job, if one key is likely to serve all its runs. A proxy's own session serves anyone.
pub fn key_holder(session: &Session, id: &SessionId) -> Option<Name> {
    let is_one_caller = session.opening.identity == Identity::Job || !session.opening.is_job();
    (is_one_caller && session.is_named(id)).then(|| session.job(id).as_str().into())
}

/// Files the incident of a recorded detection, or adds it to its group's. `met_at` is when the fault was last seen.
///
/// Any number of processes may call this for one detection.
pub fn file_detection(
    context: &Context,
    id: &SessionId,
    session: &Session,
    recorded: &(Time, Detection),
    met_at: Time,
) -> io::Result<()> {
    let (at, fault) = recorded;
    if !fault.is_incident() {
        return Ok(());
    }
    let group = group_in(context, session, recorded);
    let tenant = group.shared.as_ref().and_then(|(_, target)| target.tenant.clone()).or(session.opening.tenant.clone());
    // A fault that follows from an error that has since been cured is no return of that error.
    let met_at = fault.error.filter(|_| group.follows && group.shared.is_some()).map_or(met_at, |error| error.at);
    let hit = (group.shared.is_some() || fault.is_shared).then(|| Hit {
        at: met_at,
        session: Some(Affected {
            id: id.clone(),
            run_id: session.run_id(id),
            job: Some(session.job(id)),
            tenant: tenant.clone(),
        }),
        job: key_holder(session, id),
        shared: group.shared.clone(),
    });
    let is_state = fault.is_shared && fault.server.is_none();
    let returns = if is_state { Returns::AfterCure } else { Returns::AfterResolution };
    let place = series::place(context, &group.id, met_at, hit.as_ref(), returns);
    let spend = &session.spend;
    let notice = Notice {
        time: met_at.max(*at),
        session: Some(id.as_str().into()),
        job: Some(session.job(id).as_str().into()),
        run_id: Some(session.run_id(id)),
        tenant: tenant.map(|tenant| id::name(tenant.as_str())),
        cost: (!spend.turns().is_empty()).then(|| Cost { amount: spend.cost, is_estimate: spend.is_estimate() }),
        advice: fault.advice_for(id),
        is_shared: hit.is_some(),
        ..notice_of(&place, id.as_str(), fault, &group)
    };
    let response = match fault.response {
        Response::Off | Response::Alert if is_about_the_end(fault) => "An alert only: the run is over",
        Response::Off | Response::Alert => "An alert only: traffic goes on",
        Response::Refuse => "Further requests are refused",
        Response::Kill if session.ended.is_some() => "None was needed: the agent had exited",
        Response::Kill => "The session is killed",
    };
    let response = format!("{response} (profile `{}`).", session.policy().profile);
    let filed = file(context, &place, &notice, hit, &Text { trigger: &trigger(session, fault), response: &response });
    if group.follows && !notice.is_shared {
        // The incident of a broken config is no one session's, so it names each job that needs a rerun.
        let is_unset = session.ended.as_ref().is_some_and(|(_, it)| it.not_started == Some(NotStarted::Setup));
        let of_job = if is_unset { format!(" of {}", session.job(id)) } else { String::new() };
        log_consequence(context, &place.id, &format!("{}{of_job}", fault.kind.as_str()), fault);
    } else if !notice.is_shared {
        job_incidents::note_guard_incident(context, id, session, fault.kind, &place.id);
    }
    filed
}

/// The detection's group. An incident that an older mcpops filed for it, before faults were grouped, is kept while it
/// is open, so that nobody is paged a second time.
pub(super) fn group_in(context: &Context, session: &Session, recorded: &(Time, Detection)) -> Group {
    let (group, alone) = (grouping::group_of(session, recorded), grouping::alone(session, recorded.0, &recorded.1));
    let is_kept = |record: Record| record.status() != Signal::Resolve || !recorded.1.is_shared;
    if alone.id != group.id && Record::read(context, &alone.id).is_ok_and(is_kept) {
        return Group { id: alone.id, ..group };
    }
    group
}

/// Gives a failed job an incident of its own, if the one that it would join was resolved without having counted its
/// run. Nobody would hear of the failure otherwise.
pub fn alone_if_too_late(
    context: &Context,
    id: &SessionId,
    session: &Session,
    now: Time,
    fault: Detection,
) -> Detection {
    let shared = fault.group.as_ref().filter(|group| fault.kind == Kind::JobFailed && group.shared.is_some());
    let (Some(group), Some(error)) = (shared, fault.error) else { return fault };
    let (incident, run_id) = (series::latest(context, &group.id), session.run_id(id));
    let is_over = |record: Record| record.status() == Signal::Resolve && record.time("resolved_at") > Some(error.at);
    let is_counted = || hit_log::read(&context.state, &incident).sessions().iter().any(|it| it.run_id == run_id);
    if !Record::read(context, &incident).is_ok_and(is_over) || is_counted() {
        return fault;
    }
    Detection { group: Some(grouping::alone(session, now, &fault).into()), ..fault }
}

fn notice_of(place: &Place, subject: &str, fault: &Detection, group: &Group) -> Notice {
    let title = match &group.shared {
        Some((shared, target)) => format!("{} {}", name_of(target), shared.headline()),
        None => format!("{subject}: {}", fault.headline()),
    };
    let server = group.shared.as_ref().map_or(fault.server.clone(), |(_, target)| target.server.clone());
    Notice {
        severity: fault.severity,
        server,
        tool: fault.tool.clone(),
        error_class: fault.error.map(|error| error.class.as_str().into()),
        error_code: fault.error.and_then(|error| error.code_in_words()),
        error_entry: fault.error.map(|error| error.entry.0.to_string().into()),
        response: Some(fault.response),
        ..notice(place.id.clone(), title, fault.kind.as_str(), fault.message.clone(), fault.advice.clone())
    }
}

fn name_of(target: &Target) -> String {
    match (&target.server, target.name.as_str()) {
        (Some(server), _) => server.to_string(),
        (None, "") => "the model API".to_owned(),
        (None, model) => format!("the provider of {model}"),
    }
}

/// Whether the fault lies in how a run ended, or in its not starting.
fn is_about_the_end(fault: &Detection) -> bool {
    matches!(fault.kind, Kind::JobFailed | Kind::RestartLoop | Kind::CallsDenied)
}

fn trigger(session: &Session, fault: &Detection) -> String {
    let agent = session.opening.program.as_ref().map_or("The agent".to_owned(), |program| format!("`{program}`"));
    let action = match (&fault.server, &fault.tool, &session.progress.latest) {
        (Some(server), Some(tool), _) => format!("called {server}/{tool}"),
        (Some(server), None, None) => return format!("It showed in the traffic of {server}."),
        (_, _, Some(latest)) => format!("had last called {}", latest.tool),
        _ if is_about_the_end(fault) => "called no tool".to_owned(),
        _ => "made a request".to_owned(),
    };
    let started = session.opened_at.unwrap_or(session.active_at).rfc3339();
    format!("{agent} {action}. It had made {} since it started at {started}.", count(session.iterations, "tool call"))
}

/// Each step runs even if another failed, so that an unwritable folder cannot silence the pager.
fn file(context: &Context, place: &Place, notice: &Notice, hit: Option<Hit>, text: &Text<'_>) -> io::Result<()> {
    // The hit comes first, so that the page counts its session.
    let logged = hit.map_or(Ok(()), |hit| log_hit(context, &place.id, hit));
    let filed = match Record::read(context, &place.id) {
        Ok(record) if record.status() == Signal::Resolve => Ok(()),
        Ok(record) if record.severity() < notice.severity => raise(context, notice, text),
        // Whoever filed it may have been stopped before it could page.
        Ok(record) if notice.is_shared && record.field("shared").is_some() => pages::spool(context, notice),
        Ok(_) => Ok(()),
        Err(_) => create(context, place, notice, text),
    };
    if notice.is_shared {
        write_session_count(context, &place.id);
    }
    filed.and(logged)
}

fn log_hit(context: &Context, id: &str, hit: Hit) -> io::Result<()> {
    let is_logged = |known: &Hit| known.repeats(&hit) && hit.at.since(known.at) < HIT_INTERVAL;
    if hit_log::read(&context.state, id).all.iter().any(is_logged) {
        return Ok(());
    }
    let subject = hit.shared.as_ref().map(|(_, target)| target.server.clone().unwrap_or_default());
    hit_log::append(&context.state, id, &Entry::Hit(hit.into()))?;
    subject.map_or(Ok(()), |subject| hit_log::mark(&context.state, &subject, id))
}

/// Copies the count of sessions into the incident's file, without waiting for its lock. Whoever holds the lock to do
/// the same looks again afterwards.
fn write_session_count(context: &Context, id: &str) {
    let sessions = || hit_log::read(&context.state, id).sessions().len();
    let is_behind = |record: Record| record.field("session_count") != Some(sessions().to_string());
    while Record::read(context, id).is_ok_and(is_behind) {
        if !matches!(Record::try_update(context, id, |record| record.set("session_count", sessions())), Ok(Some(()))) {
            return touch(context, id);
        }
    }
}

fn log_consequence(context: &Context, id: &str, what: &str, fault: &Detection) {
    let line = format!("then {what}: {}", fault.message);
    let is_news = |record: &Record| !record.mentions(&format!("then {what}: "));
    if Record::read(context, id).is_ok_and(|record| is_news(&record)) {
        Record::update(context, id, |record| is_news(record).then(|| record.log(resolution::MCPOPS, &line)))
            .or_log("add a fault to an incident's timeline");
    }
}

/// Files the incident of a fault that a pre-flight found, outside any session. Returns its path.
pub fn file_server_fault(context: &Context, fault: &Detection) -> io::Result<PathBuf> {
    let now = clock::now();
    let fault =
        Detection { group: fault.group.clone().or(grouping::of_contract(fault).map(Box::new)), ..fault.clone() };
    let group = group_in(context, &Session::default(), &(now, fault.clone()));
    let hit = Hit { at: now, session: None, job: None, shared: group.shared.clone() };
    let place = series::place(context, &group.id, now, Some(&hit), Returns::AfterResolution);
    let subject = fault.server.as_deref().unwrap_or_default();
    let notice = Notice { is_shared: true, response: None, ..notice_of(&place, subject, &fault, &group) };
    let text = Text { trigger: "A pre-flight checked the server.", response: "The pre-flight reported it." };
    file(context, &place, &notice, Some(hit), &text).map(|()| path_of(context, &place.id))
}

/// The group of the fault that has just failed the pre-flight of one of these servers, if there is one.
pub fn failed_preflight(context: &Context, servers: &[Name]) -> Option<Group> {
    let is_open = |id: &String| Record::read(context, id).is_ok_and(|record| record.status() != Signal::Resolve);
    let open = servers.iter().flat_map(|server| hit_log::marked(&context.state, server)).filter(is_open);
    let hits = open.flat_map(|id| hit_log::read(&context.state, &id).all.into_iter().map(move |hit| (id.clone(), hit)));
    let is_recent = |hit: &Hit| hit.session.is_none() && clock::now().since(hit.at) < HIT_INTERVAL * 2;
    let stops_runs = |hit: &Hit| !matches!(hit.shared, Some((SharedFault::RateLimit, _)));
    let (id, hit) = hits.filter(|(_, hit)| is_recent(hit)).max_by_key(|(_, hit)| (stops_runs(hit), hit.at))?;
    let group = Record::read(context, &id).ok()?.field("group").unwrap_or(id);
    Some(Group { id: group.into(), shared: hit.shared, follows: true })
}

/// The group of the open incident of this context's config, if that does not load.
pub fn broken_config(context: &Context) -> Option<Group> {
    let subject = context.config_file().filter(|_| context.config_path().is_none())?.to_string_lossy();
    let records = hit_log::marked(&context.state, &subject).into_iter();
    let open = records.filter_map(|id| Some((Record::read(context, &id).ok()?, id)));
    let (record, id) = open.filter(|(it, _)| it.status() != Signal::Resolve).max_by_key(|(it, _)| it.time("time"))?;
    Some(Group { id: record.field("group").unwrap_or(id).into(), shared: None, follows: true })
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
    let group = Group { id: grouping::id_for_key(fault.kind, &fault.key), shared: None, follows: false };
    let place = series::place(context, &group.id, clock::now(), None, Returns::AfterCure);
    let (job, tenant) = (about.job.map(id::name), about.tenant.map(id::name));
    let notice = Notice { job, tenant, ..notice_of(&place, about.subject, fault, &group) };
    file(context, &place, &notice, None, &Text { trigger: about.trigger, response: about.response }).map(|()| place.id)
}

/// Resolves the incident that [`file_standalone`] filed with this kind and key, if it is open.
pub fn cure_standalone(context: &Context, kind: Kind, key: &str, proof: &str) -> io::Result<bool> {
    resolution::cure(context, &series::latest(context, &grouping::id_for_key(kind, key)), proof)
}
