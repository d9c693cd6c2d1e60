//! Finds the open incidents whose faults are seen to be cured, and resolves them.

use std::cell::LazyCell;
use std::path::Path;

use super::incident_filing::group_in;
use super::{hit_log, incident_series as series};
use crate::domain::event::detection::{Detection, Kind, Severity};
use crate::domain::event::group::SharedFault;
use crate::domain::id::Name;
use crate::domain::state::session::Session;
use crate::domain::time::Time;
use crate::domain::view::hits::{Entry, Hits, Success};
use crate::domain::view::paging::Signal;
use crate::log::OrLog;
use crate::store::incident_record::Record;
use crate::store::tenants::Retired;
use crate::store::{Context, is_live, resolution};

/// The subject's open incidents that a cure may resolve now, with their logs.
fn curable(context: &Context, subject: &str) -> Vec<(String, Record, Hits)> {
    let open = hit_log::marked(&context.state, subject).into_iter().filter_map(|id| {
        // A mark is made just before its incident's file.
        let record = Record::read(context, &id).ok()?;
        if record.status() == Signal::Resolve {
            hit_log::unmark(&context.state, subject, &id);
            return None;
        }
        let hits = hit_log::read(&context.state, &id);
        (!series::is_flapping(&record, hits.last_at())).then_some((id, record, hits))
    });
    open.collect()
}

fn resolve(context: &Context, id: &str, proof: &str) {
    resolution::cure(context, id, proof).or_log("resolve a cured incident");
}

/// Resolves the shared incidents that these successes cure for the last of their tenants. `job` made the requests.
pub fn after_successes(context: &Context, successes: &[Success], job: Option<&Name>) {
    let mut subjects: Vec<Option<&Name>> = successes.iter().map(|success| success.target.server.as_ref()).collect();
    subjects.sort();
    subjects.dedup();
    let retired = LazyCell::new(|| Retired::read(&context.state));
    for (id, _, mut hits) in subjects.iter().flat_map(|server| curable(context, server.map_or("", Name::as_str))) {
        for success in successes {
            let tenants = hits.cured_by(success, job);
            for tenant in &tenants {
                let cure = Entry::Cured { tenant: tenant.clone(), at: success.asked_at };
                hit_log::append(&context.state, &id, &cure).or_log("log a cure");
            }
            if !tenants.is_empty() {
                // Another process may have logged another tenant's cure meanwhile.
                hits = hit_log::read(&context.state, &id);
                if hits.is_cured() {
                    resolve(context, &id, &in_words(success));
                }
            }
        }
        // A retired tenant makes no more requests, so none could show a cure.
        if hits.is_open_only_for(|tenant| retired.iter().any(|it| it.names().any(|name| name == tenant))) {
            resolve(context, &id, "requests succeed for each tenant that met the fault and is not retired");
        }
    }
}

fn in_words(Success { target, .. }: &Success) -> String {
    match (&target.server, target.name.as_str()) {
        (Some(server), "") => format!("a handshake with {server} succeeded"),
        (Some(server), tool) => format!("{server}/{tool} succeeded"),
        (None, model) => format!("model {model} answered"),
    }
}

/// Resolves the server's blocked version, now that it has started at one that is allowed, unless a live session still
/// has the blocked one.
pub fn after_allowed_version(context: &Context, server: &Name) {
    for (id, _, hits) in curable(context, server).into_iter().filter(|it| is_about(&it.2, SharedFault::BlockedVersion))
    {
        let has_it = |session: Session| {
            let mut faults = session.server_faults.get(server).into_iter().flatten();
            faults.any(|fault| fault.kind == Kind::BlockedVersion) && is_live(&session)
        };
        let mut dirs = hits.sessions().into_iter().map(|session| context.state.session(&session.id));
        if !dirs.any(|dir| dir.is_marked_live() && dir.outline().is_ok_and(has_it)) {
            resolve(context, &id, &format!("{server} started at a version that is not blocked"));
        }
    }
}

/// Resolves the server's breaking drift, unless it still has some: it was accepted, or the server was rolled back.
pub fn after_tool_list(context: &Context, server: &Name, has_drift: impl Fn() -> bool) {
    for (id, record, hits) in curable(context, server) {
        // Drift that came with a new key is only a warning, and is that key's baseline from the start.
        if is_about(&hits, SharedFault::Drift) && record.severity() == Severity::Critical && !has_drift() {
            resolve(context, &id, &format!("the tools of {server} match their accepted baseline"));
        }
    }
}

fn is_about(hits: &Hits, fault: SharedFault) -> bool {
    hits.all.iter().any(|hit| hit.shared.as_ref().is_some_and(|(shared, _)| *shared == fault))
}

/// Resolves the errors of a config file that now loads.
pub fn after_config_loaded(context: &Context, path: &Path) {
    for (id, ..) in curable(context, &path.to_string_lossy()) {
        resolve(context, &id, "the config loads again");
    }
}

/// Resolves the incident of a fault that is one session's own.
pub fn of_own_fault(context: &Context, session: &Session, recorded: &(Time, Detection), proof: &str) {
    let group = group_in(context, session, recorded);
    let id = series::latest(context, &group.id);
    let is_curable = |record: Record| !series::is_flapping(&record, None);
    if group.shared.is_none() && !group.follows && Record::read(context, &id).is_ok_and(is_curable) {
        resolve(context, &id, proof);
    }
}
