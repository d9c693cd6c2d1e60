//! Decides which incident a detection belongs to.
//!
//! A fault of a server or a provider has one incident for all sessions. A fault that follows from another joins that
//! one's incident. Any other fault has an incident of its own, which no other run ever joins.

use crate::domain::event::detection::{Detection, Kind, Severity, Stage};
use crate::domain::event::group::{Group, SharedFault, Target};
use crate::domain::event::policy::Response;
use crate::domain::event::{Actor, Call};
use crate::domain::guard;
use crate::domain::id::{Fingerprint, Name};
use crate::domain::state::last_errors::LastError;
use crate::domain::state::session::Session;
use crate::domain::time::Time;

/// How many errors in a row show that a session ran into a limit because of them.
const ERRORS_BEHIND_LIMIT: u64 = 3;

type Recorded = (Time, Detection);

/// The detection with its group and its error, ready to be recorded at `now`.
pub fn grouped(session: &Session, now: Time, fault: Detection) -> Detection {
    if fault.group.is_some() || !fault.is_incident() {
        return fault;
    }
    if fault.is_shared {
        let group = of_contract(&fault).unwrap_or_else(|| alone(session, now, &fault));
        return Detection { group: Some(group.into()), ..fault };
    }
    let error = error_behind(session, &fault);
    let of_cause = |cause: &Recorded| Group { follows: true, ..group_of(session, cause) };
    let cause = cause_of(session, now, &fault);
    let group = cause
        .map(of_cause)
        .or_else(|| of_error(&fault, error?))
        .or_else(|| warning_before(session, &fault).map(|warning| group_of(session, warning)))
        .unwrap_or_else(|| alone(session, now, &fault));
    let error = cause.and_then(|(_, cause)| cause.error).or(error.map(|error| error.facts));
    Detection { group: Some(group.into()), error, ..fault }
}

/// The group of a recorded detection. One that an older mcpops recorded has none, and stands alone.
pub fn group_of(session: &Session, (at, fault): &Recorded) -> Group {
    fault.group.as_deref().cloned().unwrap_or_else(|| alone(session, *at, fault))
}

/// The group that the detection would have if nothing were grouped. Its id depends only on the journal.
pub fn alone(session: &Session, at: Time, fault: &Detection) -> Group {
    let id = match fault.is_shared {
        true => id_for_key(fault.kind, &fault.key),
        false => {
            let tag = session.opening.run.and(Fingerprint::of(&fault.key)).0 & 0xff_ffff;
            format!("{}-{}-{tag:06x}", at.utc().format("%Y%m%d-%H%M%S"), fault.kind.as_str().replace('_', "-")).into()
        }
    };
    Group { id, shared: None, follows: false }
}

/// The incident id of a fault that its kind and key identify on the whole machine.
pub fn id_for_key(kind: Kind, key: &str) -> Name {
    format!("{}-{:010x}", kind.as_str().replace('_', "-"), Fingerprint::of(key).0 >> 24).into()
}

/// The group of a server's drift or blocked version. The message identifies drift, since its key differs between the
/// baselines of two folders.
pub fn of_contract(fault: &Detection) -> Option<Group> {
    let (shared, identity) = match fault.kind {
        Kind::SchemaDrift if fault.is_shared => (SharedFault::Drift, fault.message.as_str()),
        Kind::BlockedVersion if fault.is_shared => (SharedFault::BlockedVersion, fault.key.as_str()),
        _ => return None,
    };
    let target = Target { server: fault.server.clone(), ..Target::default() };
    Some(Group::shared(shared, Fingerprint::of(identity), target))
}

fn of_error(fault: &Detection, error: &LastError) -> Option<Group> {
    // A host's own tools differ from one project to the next, so their errors have no cause in common.
    let shared = error.shared_fault().filter(|_| error.target.server.as_deref() != Some(Call::BUILTIN_SERVER))?;
    let follows = fault.kind.is_limit() || matches!(fault.kind, Kind::JobFailed | Kind::Loop | Kind::NoCost);
    Some(Group { follows, ..Group::of_error(shared, error.target.clone()) })
}

fn error_behind<'a>(session: &'a Session, fault: &Detection) -> Option<&'a LastError> {
    let errors = || session.errors.last.newest_first();
    let of_model = || errors().find(|error| error.target.server.is_none());
    match fault.kind {
        Kind::Auth | Kind::RateLimit | Kind::ErrorStorm | Kind::Unreachable | Kind::Loop => {
            let of_origin = || match (&fault.server, &fault.tool) {
                (Some(server), Some(tool)) => session.errors.last.of(Some(server), tool),
                (None, _) => of_model(),
                (Some(_), None) => None,
            };
            errors().find(|error| Some(error.facts.entry) == fault.evidence).or_else(of_origin)
        }
        // No cost arrives while the provider refuses every request.
        Kind::NoCost => of_model().filter(|error| error.is_last),
        Kind::JobFailed => errors().find(|error| error.is_last),
        kind if kind.is_limit() => errors().find(|error| error.is_last && error.count >= ERRORS_BEHIND_LIMIT),
        kind if kind.is_corruption() && fault.stage != Some(Stage::AtRisk) => of_model(),
        _ => None,
    }
}

/// The earlier detection that this one only follows from. It must still hold, or have killed the session.
fn cause_of<'a>(session: &'a Session, now: Time, fault: &Detection) -> Option<&'a Recorded> {
    let holding = guard::review(session, now);
    let explains = |(_, cause): &&Recorded| {
        let is_killer = session.killed.as_ref().is_some_and(|(_, by)| *by == Actor::Guard(cause.kind));
        let holds = holding.iter().any(|held| held.is_same_fault(cause));
        let is_critical = cause.severity == Severity::Critical;
        let refuses = cause.response >= Response::Refuse;
        let is_runaway = matches!(cause.kind, Kind::Loop | Kind::ErrorStorm) || cause.stage == Some(Stage::Stuck);
        let is_contract = cause.is_shared && matches!(cause.kind, Kind::SchemaDrift | Kind::BlockedVersion);
        match fault.kind {
            Kind::JobFailed => {
                is_critical && (is_killer || holds && (is_runaway || refuses || cause.is_shared && !is_contract))
            }
            kind if kind.is_limit() => is_critical && holds && (is_runaway || cause.kind.is_limit() && refuses),
            Kind::Loop | Kind::ErrorStorm => {
                is_critical && holds && is_contract && (&cause.server, &cause.tool) == (&fault.server, &fault.tool)
            }
            // Each tool and the model refuse a retired tenant's session on their own, for one reason.
            Kind::RetiredTenant => {
                session.opening.tenant.is_some() && (cause.kind, &cause.advice) == (fault.kind, &fault.advice)
            }
            Kind::HungCall => holds && cause.kind == Kind::ServerStopped && cause.server == fault.server,
            _ => false,
        }
    };
    session.detections.iter().rfind(explains)
}

/// The warning that a critical detection is the next stage of. Only the first one to follow a warning takes its
/// incident.
fn warning_before<'a>(session: &'a Session, fault: &Detection) -> Option<&'a Recorded> {
    let has_stages = matches!(fault.kind, Kind::Loop | Kind::ErrorStorm) && fault.severity == Severity::Critical;
    let is_alike =
        |(_, other): &&Recorded| (other.kind, &other.server, &other.tool) == (fault.kind, &fault.server, &fault.tool);
    let is_own_warning = |(_, other): &&Recorded| {
        other.severity == Severity::Warning && other.group.as_ref().is_none_or(|group| group.shared.is_none())
    };
    session.detections.iter().rfind(is_alike).filter(is_own_warning).filter(|_| has_stages)
}
